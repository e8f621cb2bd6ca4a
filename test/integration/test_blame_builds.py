"""The blame in optimized C++ and Rust, in our reports and in pprof's."""

import os
import re
from collections import Counter

import pytest
from support import handmade
from support.command import as_json, heapledger
from support.pprof import pprof


def sites(path):
    found = Counter()
    for site in as_json("report", "--top=0", path)["sites"]:
        found[site["function"]] += site["value"]
    return found


def flat(path):
    table = pprof("-top", "-unit=B", "-nodefraction=0", path)
    rows = re.findall(r"^ *(\d+)B +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \(\S*inline\))?$", table, re.MULTILINE)
    return Counter({name: int(size) for size, name in rows})


@pytest.mark.release_only
@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_pprof_blames_the_callers_of_containers(profiler, build, debug):
    path = profiler.profile(build("programs/containers.cc", debug)).path
    ours, theirs = sites(path), flat(path)
    assert ours["fill_vector"] >= 1024 * (4 + 8)
    for function in "fill_vector", "fill_map", "fill_hash":
        assert theirs[function] == ours[function] > 0
    assert theirs["Owner::Owner"] == 20 * 777
    assert not [name for name in theirs if re.search("allocate|operator new", name)]


def test_pprof_keeps_a_wrapper_whose_name_it_cannot_tell_from_a_caller_of_the_program(tmp_path):
    stacks = [
        [b"std::grow", b"std::call<void (int)>", b"first", b"main"],
        [b"callback", b"std::call<void (long)>", b"main"],
        [b"std::a<(anonymous namespace)::b*>::operator()", b"second", b"main"],
        [b"std::c<void (int)>", b"third", b"main"],
    ]
    source = handmade.write(tmp_path / "a", [(stack, 1, b"t") for stack in stacks])
    heapledger("report", "--format=pprof", "-o", tmp_path / "b", source)
    assert set(flat(tmp_path / "b")) == {"std::call<void (int)>", "callback", "second", "third"}


def test_a_part_of_an_allocator_is_known_where_its_entry_was_inlined(tmp_path):
    """These stacks are from rustc 1.95, which inlines GlobalAlloc::alloc into its callers."""
    stacks = [
        ([b"app::take", b"alloc::raw_vec::RawVecInner<A>::finish_grow", b"app::push", b"main"], 1, b"t"),
        ([b"app::refill", b"app::take", b"app::boxed", b"main"], 2, b"t"),
    ]
    source = handmade.write(tmp_path / "a", stacks)
    heapledger("report", "--format=pprof", "-o", tmp_path / "b", source)
    assert sites(source) == flat(tmp_path / "b") == {"app::push": 1, "app::boxed": 2}


@pytest.mark.release_only
@pytest.mark.parametrize("linking", ["-Cprefer-dynamic=no", "-Cprefer-dynamic"])
def test_rust_is_blamed_neither_on_libstd_nor_on_glibc(profiler, build, linking):
    path = profiler.profile(build("programs/std_callers.rs", "-Cdebuginfo=0", linking)).path
    found = sites(path)
    assert found["std_callers::read"] >= os.path.getsize("/bin/bash")
    [destructor] = [name for name, size in found.items() if size == 700000]
    assert "destroy" in destructor or "drop" in destructor
    assert "line-tables-only" in heapledger("report", path).stdout


@pytest.mark.release_only
def test_a_stripped_program_is_told_how_to_get_names(profiler, build):
    path = profiler.profile(build("programs/own_allocator.rs", "-Cstrip=symbols")).path
    assert sites(path).most_common(1)[0][0].startswith("own_allocator+0x")
    assert "do not strip" in heapledger("report", path).stdout
