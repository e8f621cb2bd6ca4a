"""The samples of a large ledger are compressed in batches, and make the same profile."""

import gzip
import re
from collections import Counter

import pytest
from support import paths
from support.command import as_json, heapledger
from support.pprof import Profile, pprof
from support.profiler import wait_for

SIZE, DIGITS, REPEATED = 4096, 5, 64
STACKS = 8**DIGITS
SPACE = sum(SIZE + number for number in range(STACKS))
GZIP_HEADER_SIZE = 10


@pytest.fixture
def stack_tree(build):
    return build("programs/stack_tree.c")


def samples_by_number(profile):
    """Each sample, with the number that its stack spells."""
    source = (paths.ROOT / "test/programs/stack_tree.c").read_text().splitlines()
    calls = {line: re.search(r"\* 8 \+ (\d)", text) for line, text in enumerate(source, 1)}
    for sample in profile.select(under="leaf"):
        lines = [frame.line for frame in sample.frames[::-1] if frame.function == "branch"]
        yield int("".join(calls[line][1] for line in lines[:DIGITS]), 8), sample.values


def total_of(path, kind):
    return as_json("report", f"--type={kind}", path)["total"]


def test_each_stack_has_its_own_figures_and_threads_of_one_name_share_samples(profiler, stack_tree):
    profile = profiler.profile(stack_tree, "threads")
    totals, live = [], Counter()
    for number, values in samples_by_number(profile):
        live[number] += values["inuse_space"]
        if values["alloc_objects"] != 0:
            totals.append((number, values["alloc_objects"], values["alloc_space"]))
    times = [2] * REPEATED + [1] * (STACKS - REPEATED)
    assert sorted(totals) == [(n, times[n], times[n] * (SIZE + n)) for n in range(STACKS)]
    assert +live == {n: times[n] * (SIZE + n) for n in range(0, STACKS, 8)}
    heapledger("validate", profile.path)


def test_sampled_counts_are_rounded_in_every_batch(profiler, stack_tree):
    """Blocks of 64 periods are all sampled, with a weight of one."""
    profiler.run(stack_tree, sample=SIZE // 64)
    [path] = profiler.files()
    assert total_of(path, "alloc_objects") == STACKS
    assert total_of(path, "inuse_objects") == STACKS // 8


def test_pprof_drops_a_wrapper_that_only_the_first_batch_has(profiler, stack_tree):
    profiler.run(stack_tree)
    [path] = profiler.files()
    top = pprof("-top", "-nodefraction=0", "-sample_index=alloc_objects", path)
    assert re.search(rf"^ *{STACKS} .* leaf$", top, re.MULTILINE) and "xmalloc" not in top


def test_pprof_drops_a_function_that_only_the_last_batch_shows_in_an_allocator(profiler, stack_tree):
    profiler.run(stack_tree, "part")
    [path] = profiler.files()
    top = pprof("-top", "-nodefraction=0", "-sample_index=alloc_objects", path)
    assert re.search(rf"^ *{STACKS} .* leaf$", top, re.MULTILINE)
    assert "carve" not in top and "g_malloc" not in top


def test_a_large_child_has_its_own_blocks_and_those_it_inherited(profiler, stack_tree):
    child = int(profiler.run(stack_tree, "fork").output)
    [path] = profiler.files(f"heap.*.{child}.final.pb.gz")
    assert (total_of(path, "alloc_space"), total_of(path, "inherited_space")) == (SPACE, SIZE)


def test_a_large_child_is_merged_whole(profiler, stack_tree):
    profiler.run(stack_tree, "fork", max_disk="64k")
    merged = Profile(profiler.folder / "heap.stack_tree.merged.pb.gz")
    assert (merged.total("alloc_objects"), merged.total("alloc_space")) == (STACKS, SPACE)


def test_a_large_automatic_dump_is_marked_and_a_fetched_one_is_whole(profiler, stack_tree):
    host = profiler.start(stack_tree, "wait", interval="100ms", keep=0)
    assert host.stdout.readline() == "ready\n"
    assert total_of(host.pid, "alloc_objects") == STACKS

    def whole_dump():
        dumps = profiler.files(f"heap.*.{host.pid}.[0-9]*.pb.gz")
        return next((path for path in dumps[::-1] if total_of(path, "alloc_space") == SPACE), None)

    content = wait_for(whole_dump, "a dump of all the stacks").read_bytes()
    assert content[GZIP_HEADER_SIZE:].startswith(b"heapledger automatic ")
    assert b"branch" in gzip.decompress(content)
