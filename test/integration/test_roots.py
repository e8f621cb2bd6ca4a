"""Roots, from the API and by name, and the counts of instrumented programs."""

from collections import Counter

import pytest
from support import paths
from support.command import as_json, heapledger
from support.servers import Redis

CALLS = 3 * 100
COUNTED = "-finstrument-functions"


def roots_of(*arguments):
    return {root["name"]: root for root in as_json("report", *arguments)["roots"]}


def counts_by_path(root):
    paths_, counts = [], Counter()
    for node in root["contexts"]:
        paths_.append((*paths_[node["parent"]], node["function"]) if paths_ else ())
        counts[paths_[-1]] += node.get("calls", 0)
    return +counts


@pytest.mark.parametrize("sample", [0, 1])
def test_a_root_of_the_api_gives_figures_for_each_call(profiler, build, sample):
    path = profiler.profile(build("programs/rooted.cc"), "api", sample=sample).path
    [(name, root)] = roots_of(path).items()
    assert (name, root["entries"]) == ("handle", CALLS)
    # Each throw allocates too.
    assert root["per_call"]["allocations"] == pytest.approx(1.1) and root["per_call"]["kept"] == 48
    text = heapledger("report", path).stdout
    assert "handle: 1.1 allocations, 561 B a call, 48 B of it kept (300 calls)" in text
    assert "outside" in text.split("Under no root")[1].split("Top stacks")[0]
    assert "filter" in roots_of("--focus=odd", path)["handle"]["uncounted"]


def test_a_root_by_name_says_why_it_has_no_figures_for_each_call(profiler, build):
    program = build("programs/rooted.cc")
    profile = profiler.profile(program, roots=" handle , missing")
    assert profile.total(root="handle") == 96 * CALLS / 2 and "missing" in profile.comment("roots")
    root = roots_of(profile.path)["handle"]
    assert root["entries"] is None and "per_call" not in root and COUNTED in root["uncounted"]
    assert set(roots_of("--roots=ev?n,odd", profiler.profile(program).path)) == {"even", "odd"}


@pytest.mark.parametrize(
    "compiler, flags", [("g++", ()), ("g++", ("-O0",)), ("g++", ("-g0",)), ("clang++", ())]
)
@pytest.mark.parametrize("by_api", [False, True])
def test_every_context_has_its_exact_count(profiler, build, compiler, flags, by_api):
    program = build("programs/rooted.cc", COUNTED, *flags, compiler=compiler)
    path = (
        profiler.profile(program, "api") if by_api else profiler.profile(program, roots="handle")
    ).path
    root = roots_of(path)["handle"]
    counts = counts_by_path(root)
    counts = {
        tuple(name.split("(")[0] for name in path): count
        for path, count in counts.items()
        if "keep" not in " ".join(path)
    }
    # The calls of fibonacci(5) at each depth, and those of fibonacci(3).
    depths = [1 + 1, 2 + 2, 4 + 2, 6, 2]
    assert counts == {
        (): CALLS,
        **{("fibonacci",) * (depth + 1): count * CALLS for depth, count in enumerate(depths)},
        ("even",): CALLS / 2,
        ("odd",): CALLS / 2,
        ("odd", "tiny"): CALLS / 2,
        ("handle",): CALLS,
        ("handle", "thrower"): CALLS / 10,
        ("handle", "after_catch"): CALLS / 10,
    }
    if "-g0" not in flags:
        lines = {
            node["call_line"]: node["calls"]
            for node in root["contexts"]
            if node["parent"] == 0 and node["function"] == "fibonacci"
        }
        assert lines == {
            paths.line_of("programs/rooted.cc", f"/* {word} */"): CALLS
            for word in ("first", "second")
        }
    assert "after_catch  30 calls" in heapledger("report", "--format=tree", path).stdout


def test_auto_picks_a_thread_pools_handlers(profiler, build):
    for flags in [(), ("-O0",)]:
        profile = profiler.profile(build("programs/thread_pool.cc", *flags), roots="auto")
        assert set(roots_of(profile.path)) == {"handle_get", "handle_put"}


def test_auto_picks_the_handlers_of_redis(profiler):
    redis = Redis(profiler, roots="auto")
    redis.load(20000).communicate()
    roots = roots_of(redis.host.pid)
    assert next(iter(roots)) == "readQueryFromClient" and not {"main", "aeMain"} & set(roots)


def test_stacks_that_are_cut_above_a_root_give_no_figures_for_each_call(profiler, build):
    profile = profiler.profile(build("programs/rooted.cc", COUNTED), roots="handle", depth=4)
    root = roots_of(profile.path)["handle"]
    assert root["entries"] is None and "too deep" in root["uncounted"]
    assert "HEAPLEDGER_DEPTH" in profile.comment("roots_cut")
