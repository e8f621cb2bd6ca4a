"""Real servers that fork, reload and lose workers cost no more as time goes on."""

import os
import re
import statistics
import time
from functools import partial
from pathlib import Path

import pytest
from support.command import heapledger
from support.footprint import Installation, room_of
from support.pprof import Profile
from support.profiler import wait_for
from support.servers import Nginx, Postgres

KIB = 1024
ROUND_SECONDS, TICKS = 5, 40
MAX_TASKS = 16
SPANS = 8
MEASURES = ["tasks", "descriptors", "lasting memory", "memory", "ledgers", "ledger files", "first process"]


def count_processes(profiler):
    wait_for(lambda: not profiler.processes(), "the end of heapledger's processes")
    heapledger("report", "-o", "all.pb.gz", "out", cwd=profiler.folder)
    total = Profile(profiler.folder / "all.pb.gz")
    assert total.total("inuse_space") == 0, "some process has no final profile"
    assert total.comment("lost_records") in (None, "0")
    return int(total.comment("processes").split(",")[0])


@pytest.mark.release_only
def test_postgresql_with_a_process_for_each_connection_stays_within_max_disk():
    with Installation() as profiler:
        postgres = Postgres(profiler, max_disk="256k", sample="4k")
        for _ in range(40):
            postgres.serve_one()
            assert room_of(profiler.out) <= 256 * KIB
        postgres.stop()
        assert count_processes(profiler) > postgres.sessions
        assert "heapledger:" not in postgres.log()
        merged = Profile(profiler.out / "heap.postgres.merged.pb.gz")
        assert merged.total("alloc_space", under="PostgresMain") > 0


def private_mappings(pid):
    """The private bytes outside the program's own heap and stack. The library's are among them."""
    text = Path(f"/proc/{pid}/smaps").read_text()
    rows = re.findall(r"^([0-9a-f]+-.*)\n(?:.*\n)*?Anonymous: *(\d+)", text, re.MULTILINE)
    return sum(int(size) * KIB for head, size in rows if not head.endswith(("[heap]", "[stack]")))


class Record:
    """What one tree has used: for each round, the readings that were taken during it."""

    def __init__(self, name, profiler, server, max_disk):
        self.name, self.profiler, self.server, self.max_disk = name, profiler, server, max_disk
        self.rounds = []

    def read(self):
        usage = self.profiler.usage()
        usage["profiles"] = room_of(self.profiler.out)
        usage["ledger files"] = len(self.profiler.files("out/*.ledger*"))
        usage["first process"] = private_mappings(self.server.host.pid)
        assert usage["profiles"] <= self.max_disk and usage["tasks"] <= MAX_TASKS, (self.name, usage)
        self.rounds[-1].append(usage)

    def peak(self, measure, rounds):
        return max(reading[measure] for readings in self.rounds[rounds] for reading in readings)

    def levels(self, measure, rounds):
        """The median passes over what a dump or a fork holds for a moment."""
        return [
            statistics.median_low(reading[measure] for reading in readings)
            for readings in self.rounds[rounds]
        ]

    def growths(self, warm, calm):
        for measure in MEASURES:
            peak = self.peak(measure, slice(warm))
            later = max(self.levels(measure, slice(warm, None)))
            levels = self.levels(measure, slice(warm, calm))
            length = len(levels) // SPANS
            floors = [min(levels[i * length :][:length]) for i in range(SPANS)]
            print(f"{self.name}, {measure}: {peak} in the warm-up, then {later}; floors {floors}")
            # A symbol worker's memory depends on which file it happens to be reading.
            if later > peak and measure != "memory":
                yield f"{self.name}: {measure} rose from {peak} to {later}"
            if floors == sorted(set(floors)):
                yield f"{self.name}: {measure} keeps rising: {floors}"


def run_load(nginx, postgres, records):
    start = time.monotonic()
    for record in records:
        record.rounds.append([])
    for tick in range(TICKS):
        # On a busy machine, processes that wait for their final profiles must not pile up.
        backend = Path("/proc", str(postgres.serve_one()))
        assert [nginx.fetch() for _ in range(5)] == [b"hello"] * 5
        wait_for(lambda: not backend.exists(), "the end of a connection's process")
        for record in records if tick % 8 == 4 else []:
            record.read()
        time.sleep(max(0, start + (tick + 1) * ROUND_SECONDS / TICKS - time.monotonic()))


def run_phase(nginx, postgres, records, rounds, until=0, extra=0, kills_dumpers=False):
    """Runs at least so many rounds, with `extra` further processes in each server. Returns how many
    rounds all phases have had."""
    first = len(records[0].rounds)
    while (number := len(records[0].rounds)) < first + rounds or time.monotonic() < until:
        nginx.reload(workers=2 + extra)
        nginx.kill_worker()
        postgres.reload()
        if number % 4 == 0:
            postgres.kill_worker()
        idle = [postgres.connect() for _ in range(extra)]
        for record in records if kills_dumpers else []:
            record.profiler.replace_dumper()
        run_load(nginx, postgres, records)
        for session in idle:
            session.close()
    return number


@pytest.mark.long
def test_an_hour_of_nginx_and_postgresql_leaves_our_use_flat():
    """doc/developing.md says what flat means."""
    seconds, start = int(os.environ.get("UPTIME_SECONDS", 3600)), time.monotonic()
    # PostgreSQL itself leaks 8 KiB at each restart. This keeps all that it allocates in [heap].
    options = {"interval": "1s", "keep": 10, "env": {"MALLOC_MMAP_MAX_": "0"}}
    with Installation() as web, Installation() as database:
        nginx = Nginx(web, max_disk="192k", **options)
        postgres = Postgres(database, max_disk="512k", **options)
        records = [
            Record("nginx", web, nginx, 192 * KIB),
            Record("PostgreSQL", database, postgres, 512 * KIB),
        ]
        phase = partial(run_phase, nginx, postgres, records)
        phase(rounds=3, extra=6, kills_dumpers=True)
        warm = phase(rounds=5, until=start + seconds / 6, extra=6)
        for record in records:
            assert record.profiler.files("out/*.merged.pb.gz")
            assert record.peak("profiles", slice(warm)) > record.max_disk * 3 / 4
        # A new dumper starts afresh, which would hide a leak. So one lives through the middle.
        calm = phase(rounds=SPANS, until=start + seconds * 0.97)
        phase(rounds=3, until=start + seconds, kills_dumpers=True)
        growths = [growth for record in records for growth in record.growths(warm, calm)]
        assert nginx.stop() == ""
        postgres.stop()
        assert growths == []
        assert "heapledger:" not in nginx.log() + postgres.log()
        assert count_processes(web) == len(nginx.started()) + 1
        assert count_processes(database) > postgres.sessions
        for record in records:
            assert room_of(record.profiler.out, "*") <= record.max_disk
