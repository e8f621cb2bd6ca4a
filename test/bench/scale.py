"""The benchmark's part `scale`: many processes, many threads, and long lives."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from compare import print_table, spread
from measure import TIME_CAP, Capped, Tool, measure, reap_all
from support import paths
from support.footprint import Installation, open_files, room_of, status_of
from support.profiler import Host, wait_for
from support.servers import Postgres
from tools import EXACT, HERE, NATIVE, OUT, Options, build, build_library, with_variables

MIB = 1 << 20
UNUSED_USER = 61234
PROGRAMS = paths.TESTS / "programs"

Lines = Iterator[tuple[str, str, str]]  # what is measured, the result, and the target


def mib(size: float) -> str:
    return f"{size / MIB:.1f} MiB"


@dataclass
class Scale:
    """Each method that `ROWS` names measures one thing."""

    rounds: int
    divisor: int  # of every size and time

    ROWS = "idle tasks convoy threads shrink stacks capped plugins latency postgres".split()

    def start(
        self, profiler: Installation, name: str, *arguments: object, **settings
    ) -> tuple[Host, int]:
        """Returns once the program is ready to be measured, with the number that it has printed."""
        host = profiler.start(shutil.copy(OUT / name, profiler.folder), *arguments, **settings)
        if not select.select([host.stdout], [], [], TIME_CAP)[0]:
            raise Capped(f"over {TIME_CAP} s")
        if not (line := host.stdout.readline()):
            raise Capped(f"status {host.wait()}")
        return host, int(line.split()[-1])

    def added_memory(
        self, *arguments: object, wait: float = 0, dumps: bool = False, **options
    ) -> tuple[int, int]:
        """What we add to the host, with its ledger; and the private memory of our own processes,
        which if it `dumps` is the most during a dump. Otherwise it leaves out the symbol workers,
        which may or may not have ended yet."""
        with Installation() as profiler:
            native = status_of(self.start(profiler, *arguments, preload="")[0].pid)["RssAnon"]
        with Installation() as profiler:
            host, _ = self.start(profiler, *arguments, **options)
            time.sleep(wait)
            usage = profiler.usage()
            added = status_of(host.pid)["RssAnon"] - native + usage["ledgers"]
            most = usage["lasting memory"]
            if dumps:
                host.send_signal(signal.SIGUSR2)
                while not profiler.files("out/*.pb.gz") and profiler.processes():
                    most = max(most, profiler.usage()["memory"])
            return added, most

    def report(self, profiler: Installation, host: Host, kind: str) -> dict:
        if host.returncode is None:
            host.finish()
        [path] = profiler.files(f"out/*.{host.pid}.final.pb.gz")
        command = [profiler.command, "report", "--format=json", f"--type={kind}", "--top=1000", path]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    def idle(self) -> Lines:
        """A minute holds one round of the periodic dumps."""
        for workers, blocks in [(300, 20_000), (3000, 1000)]:
            workers //= self.divisor
            with Installation() as profiler:
                self.start(profiler, "scale", "workers", workers, blocks)
                time.sleep(5 / self.divisor)
                start, first = time.monotonic(), profiler.usage()
                readings = [time.sleep(6 / self.divisor) or profiler.usage() for _ in range(10)]
                share = (readings[-1]["cpu"] - first["cpu"]) / (time.monotonic() - start)
                tasks = max(reading["tasks"] for reading in [first, *readings])
                dumps = len(profiler.files("out/*.pb.gz"))
            result = f"{share:.1%} of a core, {tasks} tasks, {mib(readings[-1]['memory'])}"
            yield f"{workers:,} idle workers", f"{result}, {dumps:,} dumps", "2%, 16 tasks"

    def tasks(self) -> Lines:
        """The limit counts all of a user's tasks, and does not bind root."""
        user, limit = os.getuid() or UNUSED_USER, 40 + 160 // self.divisor
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                limit += status_of(entry.name)["Threads"] if entry.stat().st_uid == user else 0
        popen = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))}
        popen |= {"user": user} if user == UNUSED_USER else {}
        command, forks = ["scale", "workers", 400, 10], []
        for preload in ["", None]:
            with Installation() as profiler:
                forks += self.start(profiler, *command, preload=preload, popen=popen)[1:]
            reap_all()
        yield f"Forks lost, of {forks[0]} that a limit on tasks allows", str(forks[0] - forks[1]), "16"

    def convoy(self) -> Lines:
        def slowdown(threads: int) -> float:
            command = [str(OUT / "thread_convoy"), str(threads), str(8_000_000 // self.divisor)]
            return measure(EXACT, command).wall / measure(NATIVE, command).wall

        many = 1000 // self.divisor
        pairs = [(slowdown(2), slowdown(many)) for _ in range(self.rounds)]
        yield "Slowdown with 2 threads on one table", spread([few for few, _ in pairs]), ""
        yield f"The same with {many:,} threads", spread([more for _, more in pairs]), ""
        yield "The second against the first", spread([more / few for few, more in pairs]), "1.5"

    def threads(self) -> Lines:
        """What the threads alone and the stacks alone take is the part that may grow."""
        threads, stacks = 1000 // self.divisor, 2000
        both, only_threads, only_stacks, neither = (
            sum(self.added_memory("scale", "same_stacks", *sizes, wait=1))
            for sizes in [(threads, stacks), (threads, 1), (1, stacks), (1, 1)]
        )
        each = (both - only_threads - only_stacks + neither) / (threads * stacks)
        result = f"{mib(both)}, {each:.1f} bytes for each pair"
        yield f"{threads:,} threads on the same {stacks:,} stacks", result, "Threads plus stacks"

    def shrink(self) -> Lines:
        blocks = 10_000_000 // self.divisor
        host, ours = self.added_memory("shrink", blocks, wait=10 / self.divisor)
        result = f"{mib(host)} in the host, {mib(ours)} outside"
        yield f"{blocks:,} blocks, then none for ten seconds", result, "32 MiB"

    def stacks(self) -> Lines:
        stacks = 2_000_000 // self.divisor
        host, ours = self.added_memory("new_stacks", stacks, wait=2, dumps=True, sample="512k")
        result = f"{mib(host)} in the host, {mib(ours)} outside, in a dump"
        yield f"{stacks:,} stacks that hold nothing, sampled", result, "40 and 64 MiB"

    def capped(self) -> Lines:
        stacks = 2_000_000 // self.divisor
        with Installation() as profiler:
            host, _ = self.start(profiler, "new_stacks", stacks, sample="512k", max_memory="32M")
            report = self.report(profiler, host, "alloc_space")
            live = self.report(profiler, host, "inuse_space")
        is_named = [site["function"] for site in live["sites"][:1]] == ["late_leak"]
        share = report["total"] / (stacks * 100_000 + 16 * MIB)
        result = f"{'Named' if is_named else 'Not named'}; {share:.1%} of the bytes allocated"
        yield "A later leak, with `max_memory=32M`", result, "Named; 100%"

    def plugins(self) -> Lines:
        count = 100
        with Installation() as profiler:
            host, _ = self.start(profiler, "plugin_reload", OUT / "plugin.so", profiler.folder)
            time.sleep(10 / self.divisor)
            held = set()
            for pid in profiler.processes():
                with suppress(OSError):
                    held |= {path for path, _ in open_files(pid)}
                    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
                    held |= {row.split(maxsplit=5)[-1] for row in maps}
            sites = self.report(profiler, host, "alloc_objects")["sites"]
        named = sum(site["value"] for site in sites if site["function"] == "plugin_allocate")
        result = f"{named} named, {sum('/plugin-' in path for path in held)} files held"
        yield f"{count} plugins loaded and deleted", result, f"{count} named, none held"

    def latency(self) -> Lines:
        blocks = 20_000_000 // self.divisor
        dumping = with_variables(EXACT, HEAPLEDGER_INTERVAL="250ms")
        command = [str(OUT / "latency"), str(blocks)]

        def worst(tool: Tool) -> float:
            return float(measure(tool, command).text.split()[0])

        def worst_beside_a_loop() -> float:
            """The dumps keep a second core busy, where the kernel's own threads would else run."""
            with subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) as loop:
                result = subprocess.run(command, capture_output=True, check=True, timeout=60)
                loop.terminate()
            return float(result.stdout.split()[0])

        runs = [
            [worst(NATIVE), worst_beside_a_loop(), worst(dumping)]
            for _ in range(self.rounds)
        ]
        native, crowded, ours = map(spread, zip(*runs))
        yield f"Worst `malloc` of {blocks:,} blocks in ms, no profiler", native, ""
        yield "The same, beside a process that only loops", crowded, ""
        yield "With heapledger, and a dump every 250 ms", ours, "1, or as above"

    def postgres(self) -> Lines:
        """The limit is small, so that nearly all the connections are merged."""
        seconds, limit = 6 / self.divisor, 2 * MIB // min(self.divisor, 8)
        costs = []
        for max_disk in ["off", limit]:
            with Installation() as profiler:
                server = Postgres(profiler, max_disk=max_disk)
                deadline, most, first = time.monotonic() + seconds, 0, profiler.usage()
                while time.monotonic() < deadline:
                    server.serve_one()
                    most = max(most, room_of(profiler.out) if max_disk == limit else 0)
                costs.append((profiler.usage()["cpu"] - first["cpu"]) / server.sessions * 1000)
                server.stop()
                wait_for(lambda: not profiler.processes(), "the final profiles")
                most = max(most, room_of(profiler.out))
                result = f"{server.sessions} connections, {len(profiler.files('out/*'))} files"
        yield "PostgreSQL, a process for each connection", f"{result}, {mib(most)}", mib(limit)
        result = f"{costs[1]:.1f} ms, against {costs[0]:.1f} ms with `max_disk=off`"
        yield "Our CPU time for each connection", result, ""

    def lines(self, row: str) -> Lines:
        try:
            yield from getattr(self, row)()
        except Capped as error:
            yield row, str(error), ""
        reap_all()


def scale(options: Options) -> None:
    for name in ["scale", "latency"]:
        build(name, HERE / f"{name}.c")
    for name in ["thread_convoy", "shrink", "new_stacks", "plugin_reload"]:
        build(name, PROGRAMS / f"{name}.c")
    build_library("plugin.so", "-Wl,--build-id", PROGRAMS / "plugin_lib.c")
    bench = Scale(rounds=max(options.rounds // 2, 1), divisor=options.divide)
    print_table("Many processes, many threads, long lives", ["What", "Result", "Target"], [])
    for row in options.rows:
        for line in bench.lines(row):
            print("| " + " | ".join(line) + " |", flush=True)
