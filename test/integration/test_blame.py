"""Which code gets the blame for a leak: its callers, their shares, and the wrappers in between."""

import json
import re

import pytest
from support import handmade
from support.command import as_json, heapledger
from support.pprof import Profile, pprof


def shares(site):
    return [(each["function"], each["bytes"], each["blocks"]) for each in site["callers"]]


def functions(site):
    return [frame["function"] for frame in site["frames"]]


def blamed(path):
    return [site["function"] for site in as_json("report", path)["sites"]]


def test_check_shows_each_caller_of_a_helper(build):
    program = build("programs/shared_helper.c")
    verdict = json.loads(heapledger("check", "--format=json", "--", program, status=1).stdout)
    [site] = verdict["leaks"][0]["lost"]
    assert (site["function"], site["bytes"], site["blocks"]) == ("make_record", 224, 6)
    assert shares(site) == [("handle_request", 160, 5), ("load_config", 64, 1)]
    assert shares(site["callers"][0]) == [("on_upload", 120, 4), ("on_login", 40, 1)]
    assert functions(site)[:3] == ["make_record", "handle_request", "on_upload"]
    assert functions(site["callers"][1])[:3] == ["make_record", "load_config", "main"]
    text = heapledger("check", "--", program, status=1).stderr
    assert "64 B (29%) in 1 block through load_config" in text
    assert "40 B (18%) in 1 block through on_login" in text


def test_leaks_divides_growth_by_caller_and_by_reach_and_finds_mappings(profiler, build):
    # A busy machine can stall a run, which then rightly shows no trend.
    for steps in 700, 1500, 3000, 6000:
        path = profiler.profile(build("programs/shared_helper.c"), steps, scan=1).path
        found = {site["function"]: site for site in as_json("leaks", path)["growing"]}
        if sum(site["bytes"] for site in found.values()) == (160 + 300 + 8192) * steps:
            break
    text = heapledger("leaks", path).stdout

    site = found["make_record"]
    assert shares(site) == [("on_upload", 120 * steps, 4 * steps), ("on_login", 40 * steps, steps)]
    assert [each["share"] for each in site["callers"]] == [0.75, 0.25]
    assert "on_upload" in functions(site) and re.search(r"\(75%\) .* through on_upload", text)
    assert (site["held_by"], site["held_bytes"]) == ("lost", 0)

    site = found["partly_held"]
    assert (site["lost_bytes"], site["held_bytes"]) == (200 * steps, 100 * steps)
    assert site["held_by"] == "held" and [each["share"] for each in site["callers"]] == [0.6667, 0.3333]
    assert re.search(r"blocks; \S+ \S+ of it is lost, and \S+ \S+ is held by the global held\n", text)

    site = found["map_buffer"]
    assert (site["bytes"], site["mapped_bytes"]) == (8192 * steps, 8192 * steps)
    assert f"in {steps:,} mappings" in text
    other = profiler.profile(build("programs/shared_helper.c")).path
    assert f"in {steps:,} mappings" in heapledger("leaks", path, other).stdout


@pytest.mark.parametrize(
    "wrappers",
    [
        ["__rustc::__rdl_alloc", "alloc::raw_vec::finish_grow"],
        ["app::take", "<app::Counting as core::alloc::global::GlobalAlloc>::alloc"],
        ["app::take", "__rustc::__rust_alloc"],
        ["AllocSetAllocFromNewBlock", "AllocSetAlloc", "palloc0"],
        ["postgres+0x5c78fb", "MemoryContextAlloc"],
        ["postgres+0x5c78fb", "palloc"],
        ["AllocSetAlloc", "MemoryContextStrdup", "pstrdup"],
    ],
)
def test_allocators_are_looked_through(tmp_path, wrappers):
    stack = [name.encode() for name in [*wrappers, "work", "main"]]
    assert blamed(handmade.write(tmp_path / "a", [(stack, 1, b"t")])) == ["work"]


@pytest.mark.release_only
def test_a_rust_release_build_is_blamed_inside_the_program(profiler, build):
    path = profiler.profile(build("programs/own_allocator.rs", "-O", "-Cdebuginfo=0")).path
    first, second = blamed(path)[:2]
    assert first == "own_allocator::fill" and second.endswith("__rust_begin_short_backtrace")
    assert "line-tables-only" in heapledger("report", path).stdout


def test_pprof_drops_operator_new_and_the_file_keeps_it(tmp_path):
    stacks = [
        [b"operator new", b"plain", b"main"],
        [b"operator new[]", b"array", b"main"],
        [b"operator new", b"std::__new_allocator<int>::allocate", b"vector", b"main"],
        [b"__rustc::__rdl_alloc", b"alloc::raw_vec::finish_grow", b"rust", b"main"],
        [b"callback", b"std::sort<int>", b"main"],
    ]
    source = handmade.write(tmp_path / "a", [(stack, 1, b"t") for stack in stacks])
    heapledger("report", "--format=pprof", "-o", tmp_path / "b", source)
    flat = re.findall(r"^ *1B +\S+% +\S+% +\S+ +\S+% +(.*)", pprof("-top", tmp_path / "b"), re.MULTILINE)
    assert sorted(flat) == ["array", "callback", "plain", "rust", "vector"]
    assert Profile(tmp_path / "b").total(leaf="__rustc::__rdl_alloc") == 1
