"""Sampled figures are unbiased, and say that they are estimates. The bounds are six standard
deviations wide, which chance crosses twice in a billion."""

import math
import signal

import pytest
from support.expected import KNOWN_SITES
from support.pprof import Profile, pprof
from support.profiler import Profiler, wait_for

PERIOD = 4096

# size, blocks allocated, blocks live
SITES = {
    "tiny": (8, 2000000, 500000),
    "empty": (0, 8000000, 0),
    "huge": (1000000, 100, 100),
    "after_huge": (1024, 10000, 10000),
    "after_failure": (1000, 10000, 0),
    "first_quarter": (1023, 10000, 0),
    "other_quarters": (3071, 10000, 0),
    "seeded": (3000, 10000, 0),
    "shrunk": (1500, 10000, 10000),
    "short_thread": (500, 10000, 10000),
}


def sample_sites(profiler, build):
    """The parent's profile, and its children's."""
    parent = profiler.profile(build("programs/sampled_sites.c"), sample="4k")
    return parent, [Profile(path) for path in profiler.files() if path != parent.path]


@pytest.fixture(scope="module")
def sampled(tmp_path_factory, build):
    with Profiler(tmp_path_factory.mktemp("sampled")) as profiler:
        return sample_sites(profiler, build)


@pytest.mark.parametrize("site", SITES)
def test_an_estimate_is_within_the_error_of_the_theory(sampled, site):
    size, allocated, live = SITES[site]
    odds = 1 / math.expm1(min((size + 1) / PERIOD, 100))
    expected = [
        pytest.approx(count * unit, abs=6 * unit * math.sqrt(count * odds))
        for count in (allocated, live)
        for unit in (1, size)
    ]
    assert list(sampled[0].figures(site)) == expected


def test_forked_children_draw_their_own_numbers(sampled):
    estimates = [child.total(leaf="in_child") for child in sampled[1]]
    truth = sum(range(2000))
    assert len(set(estimates)) >= 3
    assert estimates == [pytest.approx(truth, abs=6 * math.sqrt(truth * PERIOD))] * 4


def bytes_at(profile, site):
    """Bytes follow from the samples alone. A count is also rounded for each age of its blocks, and
    ages depend on the clock."""
    return profile.total("alloc_space", leaf=site), profile.total("inuse_space", leaf=site)


def test_the_same_seed_gives_the_same_figures_in_threads_and_children_too(sampled, profiler, build):
    """conftest.py gives both runs the same seed."""

    def figures(parent, children):
        in_children = sorted(bytes_at(child, "in_child") for child in children)
        return {site: bytes_at(parent, site) for site in SITES}, in_children

    assert figures(*sample_sites(profiler, build)) == figures(*sampled)


def test_another_seed_or_none_gives_other_figures(profiler, build, monkeypatch):
    """Several sites each have hundreds of samples, so two draws do not agree on all by chance."""
    monkeypatch.delenv("HEAPLEDGER_SEED")

    def figures(**seed):
        profile = profiler.profile(build("programs/known_sites.c"), sample=256, **seed)
        return tuple(bytes_at(profile, site) for site in KNOWN_SITES)

    seeded = [figures(seed=seed) for seed in (1, 2, 3)]
    unseeded = [figures(), figures(), figures(seed=0), figures(seed=0)]
    assert len(set(seeded + unseeded)) == 7
    assert figures(seed=2) == seeded[1]


def test_a_sampled_profile_says_so_and_gives_each_figure_its_size_class(sampled):
    profile = sampled[0]
    assert "sample: 4096 (figures are estimates" in pprof("-top", profile.path)
    assert "Period: 4096\n" in pprof("-raw", profile.path)
    assert {sample.labels["bytes"] for sample in profile.select("shrunk")} == {"1024 bytes"}
    assert profile.comment("lost_records") == "0"


def test_a_dormant_host_records_nothing_and_says_so_when_asked(profiler, build):
    host = profiler.start(build("programs/puppet.c"), active=0, interval="10ms")
    host.ask("hold 1000 100000")
    host.ask("fork")
    host.send_signal(signal.SIGUSR2)
    profile = profiler.wait(host.pid, "0001")
    assert host.finish() == ""
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    assert profile.samples == [] and "HEAPLEDGER_ACTIVE" in profile.comment("warning")
    assert profiler.files() == [profile.path]


def test_a_program_too_small_to_be_sampled_gets_no_warning(profiler, build):
    profile = profiler.profile(build("programs/puppet.c"), sample="1G")
    assert profile.comment("warning") is None
