"""`heapledger validate`, and the files of the first format."""

import gzip
import json
import random
import time

import pytest
from support import busy, handmade, paths
from support.command import heapledger
from support.pprof import Profile


@pytest.fixture
def ledger(profiler, start_puppet):
    """The ledger of a host that exited after its dumper died, so no change is under way in it."""
    host = start_puppet(ledger_dir="ledgers", max_memory="1M")
    host.ask("hold 300 1000")
    profiler.kill_dumper()
    profiler.finish_without_dumper(host)
    return profiler.files("ledgers/*")[0]


@pytest.mark.parametrize(
    "part, fault",
    [
        ("header", "header fails its checksum"),
        ("segment", "sites are missing"),
        ("module", "module 1 is not valid"),
        ("text", "fails its hash"),
        ("cycle", "chain"),
        ("dangling", "leads to no live block"),
        ("merged", "is in two chains"),
        ("twice", "address of another live block"),
        ("freelist", "is live, but on a free list"),
        ("tree", "broken in the tree"),
        ("frame", "broken in the tree"),
        ("counter", "more than it ever allocated"),
        ("temporaries", "contradict"),
        ("site", "names a site that does not exist"),
        ("level", "where its host counted"),
    ],
)
def test_a_fault_in_each_structure_is_named(profiler, build, ledger, part, fault):
    assert heapledger("validate", ledger).stdout == f"{ledger}: a sound ledger\n"
    profiler.run(build("programs/corrupt.c", f"-I{paths.ROOT}/src"), ledger, part, preload="")
    damaged = ledger.read_bytes()
    assert fault in heapledger("validate", ledger, status=1).stdout
    assert ledger.read_bytes() == damaged


@pytest.mark.parametrize("options", [{}, {"sample": "4k"}, {"events": "heap,cpu,lock"}])
def test_a_kill_in_the_middle_of_a_change_is_no_fault(profiler, build, options):
    moments = random.Random(1)
    for turn in range(12):
        host = busy.start(profiler, build, ledger_dir="ledgers", interval="10ms", **options)
        if turn % 3 == 0:
            heapledger("start", host.pid)
        time.sleep(moments.uniform(0, 0.04))
        profiler.kill_dumper()
        host.kill()
        host.wait()
    heapledger("validate", *profiler.files("ledgers/*"), *profiler.files("*.pb.gz"))


def test_a_running_hosts_ledger_and_a_missing_file_cannot_be_checked(profiler, start_puppet):
    start_puppet(ledger_dir="ledgers")
    assert "is running" in heapledger("validate", *profiler.files("ledgers/*"), status=2).stderr
    assert "No such file" in heapledger("validate", profiler.folder / "absent", status=2).stderr


def test_a_profile_that_is_cut_or_contradicts_itself_is_faulty(profiler, build):
    path = profiler.profile(build("programs/known_sites.c")).path
    assert json.loads(heapledger("validate", "--format=json", path).stdout)["fault"] is None
    plain = gzip.decompress(path.read_bytes())

    def with_sample(*values):
        return plain + handmade.field(2, b"".join(handmade.field(2, value) for value in values))

    for content, fault in [
        (path.read_bytes()[:-20], "cut short"),
        (with_sample(1), "wrong number of values"),
        (with_sample(0, 0, 0, 5, 0, 0, 0, 0), "no live blocks"),
        (with_sample(0, 2**64 - 1, 0, 0, 0, 0, 0, 0), "negative alloc_space"),
        (with_sample(0, 0, 10**9, 0, 0, 0, 0, 0), "inuse_objects is larger"),
    ]:
        path.write_bytes(content)
        assert fault in heapledger("validate", path, status=1).stdout
