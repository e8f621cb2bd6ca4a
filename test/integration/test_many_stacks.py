"""Memory for stacks stays bounded, however many threads share them and however many pass."""

import random
import re
import struct
from collections import Counter
from pathlib import Path

import pytest
from support.command import as_json, heapledger
from support.pprof import Profile
from support.profiler import wait_for
from test_http import serve  # noqa: F401

OLDER = "[older stacks]"
SIZE = 100000
MIB = 1 << 20


@pytest.fixture
def new_stacks(build):
    return build("programs/new_stacks.c")


def start(profiler, *command, **options):
    host = profiler.start(*command, **options)
    assert host.stdout.readline().startswith("ready")
    return host


def memory(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def passed(profile, kind="alloc_objects"):
    """Blocks of other sizes come from starting threads, and their stacks are never folded."""
    return profile.total(kind, leaf="pass") + profile.total(kind, leaf=OLDER)


def dump(profiler, host):
    return Profile(profiler.folder / heapledger("dump", host.pid).stdout.strip())


def assert_names_the_leak(profile):
    assert profile.total(leaf=OLDER) == profile.total("peak_space", leaf=OLDER) == 0
    assert [frame.function for frame in profile.stack("late_leak")[:2]] == ["late_leak", "main"]
    assert not profile.select("[unknown]") and profile.comment("warning") is None


@pytest.mark.parametrize("threads", [1, 4])
def test_a_leak_after_many_stacks_is_named_and_the_totals_are_whole(profiler, new_stacks, threads):
    profile = profiler.profile(new_stacks, 40000 // threads, threads, max_memory="4M")
    assert_names_the_leak(profile)
    assert profile.total(leaf="late_leak") == 16 * MIB
    assert profile.total("alloc_objects", leaf=OLDER) > 30000
    assert passed(profile) == passed(profile, "temp_objects") == 40000
    assert passed(profile, "alloc_space") == 40000 * SIZE
    # Each stack that is left has its own path, and so one allocation.
    left = profile.select("pass")
    assert {sample.values["alloc_objects"] for sample in left} == {1}
    assert {sample.functions.count("descend") for sample in left} == {33}
    heapledger("validate", profile.path)
    assert "is no function" in heapledger("report", "--type=alloc_space", profile.path).stdout


@pytest.mark.release_only
def test_sampled_totals_are_the_same_as_if_nothing_were_folded(profiler, new_stacks):
    folded = profiler.profile(new_stacks, 20000, sample="64k", max_memory="2M")
    profiler.run(new_stacks, 20000, sample="64k", dir="whole")
    whole = as_json("report", "--type=alloc_space", profiler.folder / "whole")
    assert_names_the_leak(folded)
    assert folded.total("alloc_objects", leaf=OLDER) > 10000
    assert folded.total("alloc_space") == whole["total"]


@pytest.mark.parametrize(
    "kind, sample_type, each", [("realloc", "alloc_objects", 2), ("pool", "pool_objects", 1), ("mmap", "alloc_objects", 0)]
)
def test_other_kinds_of_block_let_their_stacks_go(profiler, new_stacks, kind, sample_type, each):
    profile = profiler.profile(new_stacks, 20000, 1, kind, max_memory="2M", interval="10ms", keep=1)
    assert_names_the_leak(profile)
    assert profile.total(sample_type, under="pass") + profile.total(sample_type, leaf=OLDER) == each * 20000


def test_the_stacks_of_lock_waits_are_folded_too(profiler, new_stacks):
    profiler.run(new_stacks, 20000, 1, "lock", max_memory="8M", events="heap,lock")
    [path] = profiler.files("lock.*.final.pb.gz")
    waits = Profile(path)
    assert waits.total("contentions") == 20000 and waits.total("contentions", leaf=OLDER) > 10000
    assert not waits.select("[unknown]") and waits.comment("lost_records") == "0"


@pytest.fixture
def progress(profiler):
    path = profiler.folder / "progress"
    path.write_bytes(bytes(8))
    return lambda: struct.unpack("Q", path.read_bytes())[0]


@pytest.mark.release_only
def test_a_dump_amid_the_folds_counts_each_allocation_once(profiler, new_stacks, progress):
    host = profiler.start(new_stacks, 10**9, 2, "malloc", "progress", max_memory="2M")
    wait_for(lambda: progress() > 10000, "folds")
    dumps = []
    for _ in range(5):
        dumps.append((progress(), heapledger("dump", host.pid).stdout.strip(), progress()))
    host.kill()
    for before, path, after in dumps:
        profile = Profile(profiler.folder / path)
        assert before <= passed(profile) <= after + 2
        assert not profile.select("[unknown]") and profile.comment("warning") is None


@pytest.mark.release_only
@pytest.mark.parametrize("seed", range(3))
def test_a_kill_amid_the_folds_leaves_whole_totals(profiler, new_stacks, progress, seed):
    count = random.Random(seed).randrange(10000, 30000)
    host = profiler.start(
        new_stacks, 10**9, 2, "malloc", "progress", max_memory="2M", ledger_dir="ledgers"
    )
    wait_for(lambda: progress() > count, "folds")
    profiler.kill_dumper()
    host.kill()
    host.wait()
    heapledger("recover", "ledgers", cwd=profiler.folder)
    [path] = profiler.files("**/heap.*.final.pb.gz")
    profile = Profile(path)
    assert profile.comment("damage") is None
    assert progress() <= passed(profile) <= progress() + 2


def test_a_start_forgets_the_older_stacks_too(profiler, new_stacks):
    host = start(profiler, new_stacks, 10000, max_memory="2M")
    for _ in range(3):
        heapledger("start", host.pid)
        host.stdin.write("\n")
        host.stdin.flush()
        host.stdout.readline()
    profile = dump(profiler, host)
    assert_names_the_leak(profile)
    assert passed(profile) == 10000 and profile.total(leaf="late_leak") == 16 * MIB


def test_a_stack_that_is_folded_between_two_profiles_shows_no_fall(profiler, new_stacks):
    host = start(profiler, new_stacks, 10000, max_memory="2M")
    old = dump(profiler, host)
    host.ask("")
    new = dump(profiler, host)
    change = profiler.folder / "change.pb.gz"
    heapledger("diff", old.path, new.path, "-o", change)
    by_stack = Counter()
    for sample in Profile(change).samples:
        by_stack[tuple(sample.functions)] += sample.values["alloc_objects"]
    assert min(by_stack.values()) >= 0 and sum(by_stack.values()) == 10000 + 16


@pytest.mark.release_only
def test_a_served_difference_takes_no_fold_for_a_restart(profiler, new_stacks, serve):
    host = start(profiler, new_stacks, 10000, max_memory="2M", interval=0)
    served = profiler.folder / "served"
    served.mkdir()
    old = profiler.folder / heapledger("dump", host.pid).stdout.strip()
    host.ask("")
    new = profiler.folder / heapledger("dump", host.pid).stdout.strip()
    old.rename(served / old.name)
    change = serve(served).difference(lambda: new.rename(served / new.name))
    assert change.comment("warning") is None
    assert min(sample.values["alloc_space"] for sample in change.samples) >= 0
    assert passed(change) == 10000


@pytest.mark.release_only
def test_a_child_that_is_forked_inside_a_hook_waits_for_no_other_thread(profiler, build):
    profiler.run(build("programs/fork_amid_stacks.c"), max_memory="2M")


def memory_with(profiler, new_stacks, stacks, threads):
    host = start(profiler, new_stacks, stacks, threads, "same", sample=1)
    used = memory(host.pid, "RssAnon") + memory(host.pid, "RssShmem")
    host.finish()
    return used, profiler.read(host.pid)


@pytest.mark.parametrize(
    "stacks, threads",
    [pytest.param(1000, 200, marks=pytest.mark.release_only), pytest.param(5000, 1000, marks=pytest.mark.long)],
)
def test_memory_grows_with_threads_plus_stacks(profiler, new_stacks, stacks, threads):
    few_stacks, _ = memory_with(profiler, new_stacks, 10, threads)
    many_stacks, profile = memory_with(profiler, new_stacks, stacks, threads)
    assert passed(profile) == stacks * threads
    # A site for each pair would take 100 bytes.
    assert many_stacks - few_stacks < 30 * stacks * threads


@pytest.mark.long
@pytest.mark.parametrize("options", [{"sample": "512k"}, {"sample": "64k", "max_memory": "32M"}, {"max_memory": "32M"}])
def test_two_million_stacks_fit_the_bounds(profiler, new_stacks, options):
    host = start(profiler, new_stacks, 2000000, **options)
    profile = dump(profiler, host)
    [dumper] = profiler.dumpers()
    assert memory(host.pid, "VmHWM") <= 40 * MIB and memory(dumper, "VmHWM") <= 64 * MIB
    assert_names_the_leak(profile)
    error = 0.01 if "sample" in options else 0
    assert passed(profile, "alloc_space") == pytest.approx(2000000 * SIZE, rel=error)
