"""`diff` matches stacks across runs, load addresses and rebuilds."""

import re

import pytest
from support.command import as_json, heapledger
from support.paths import TESTS
from support.pprof import Profile


@pytest.fixture
def pair(profiler, build):
    """The second build has other lines and addresses, keeps more in `kept` and less in `inner`."""
    source = profiler.folder / "known_sites.c"
    text = (TESTS / "programs/known_sites.c").read_text()
    source.write_text("\n\n" + text.replace("malloc(100)", "malloc(150)").replace("777", "700"))
    programs = [build("programs/known_sites.c"), build(source, "-O1", f"-I{TESTS}/programs")]
    return [profiler.profile(program).path for program in programs]


def test_only_what_changed_between_two_builds_is_listed(pair):
    change = as_json("diff", *pair)
    assert [
        (each["function"], each["old"], each["new"], each["value"]) for each in change["sites"]
    ] == [
        ("kept", 100000, 150000, 50000),
        ("inner", 777, 700, -77),
    ]
    assert [each["value"] for each in change["stacks"]] == [50000, -77]
    assert change["total"] == 49923


def test_text_lists_growth_and_shrinkage_apart(pair):
    grew, shrank = heapledger("diff", *pair).stdout.split("Stacks")[0].split("Sites that shrank")
    assert re.search(r"\+48.8 KiB +97.7 KiB -> 146 KiB +kept", grew)
    assert re.search(r"-77 B +777 B -> 700 B +inner", shrank)


def test_the_flame_graph_has_two_colours(pair):
    svg = heapledger("diff", "--format=svg", *pair).stdout
    colours = dict(re.findall(r'<title>(\w+) .*?fill="rgb\((.*?)\)"', svg))
    red, _, blue = map(int, colours["kept"].split(","))
    assert red > blue + 50
    red, _, blue = map(int, colours["inner"].split(","))
    assert blue > red + 50


def test_collapsed_and_pprof_carry_both_sides(pair, tmp_path):
    assert ";main;kept 100000 150000\n" in heapledger("diff", "--format=collapsed", *pair).stdout
    heapledger("diff", *pair, "-o", tmp_path / "change.pb.gz")
    assert Profile(tmp_path / "change.pb.gz").total(leaf="kept") == 50000


def test_two_runs_of_one_build_differ_by_line(profiler, build):
    runs = [profiler.profile(build("workloads/hoard.c"), count).path for count in (10, 30)]
    [site] = as_json("diff", *runs)["sites"]
    assert (site["function"], site["value"]) == ("hoard_block", 640) and site["line"] > 0
    assert as_json("diff", runs[0], runs[0])["sites"] == []


def test_two_stripped_builds_differ_only_by_what_changed(profiler, build):
    source = profiler.folder / "renamed.c"
    text = (TESTS / "programs/known_sites.c").read_text()
    source.write_text(text.replace("malloc(100)", "malloc(150)"))
    programs = [
        build("programs/known_sites.c", "-s"),
        build("programs/known_sites.c", "-s", "-falign-functions=256"),
        build(source, "-s", "-falign-functions=256", f"-I{TESTS}/programs"),
    ]
    old, moved, grown = [profiler.profile(program).path for program in programs]
    change = as_json("diff", old, moved)
    assert change["sites"] == change["stacks"] == []
    [site] = as_json("diff", old, grown)["sites"]
    assert (site["function"], site["value"]) == (f"[unnamed in {programs[2].name}]", 1000 * 50)


def test_two_runs_of_one_stripped_build_differ_by_offset(profiler, build):
    runs = [profiler.profile(build("workloads/hoard.c", "-s"), count).path for count in (10, 30)]
    [site] = as_json("diff", *runs)["sites"]
    assert "+0x" in site["function"] and site["value"] == 640
