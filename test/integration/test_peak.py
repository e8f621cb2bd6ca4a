"""The peak, temporaries and the history."""

import json
import math
import signal
import statistics

import pytest
from support.command import as_json, heapledger
from support.pprof import Profile
from support.profiler import wait_for


@pytest.mark.parametrize("threads", [1, 8])
def test_a_peak_between_dumps_is_right_to_a_percent(profiler, build, threads):
    profile = profiler.profile(build("programs/peaks.c"), threads)
    sites = ["before_peak", "through_peak", "after_peak"]
    assert [profile.total("peak_space", leaf=site) for site in sites] == [0, 2000000, 0]
    assert 10000000 - 120000 <= profile.total("peak_space", leaf="at_peak") <= 10000000


@pytest.mark.parametrize("spike", [False, True])
def test_a_sampled_peak_is_not_the_luckiest_estimate(profiler, build, spike):
    """The largest estimate of the level heap would be 2 of these deviations too high each time."""
    seeds, period, true = 16, 64 * 1024, 1600 * 4000 * (1 + spike)
    deviation = math.sqrt(true * 4000 / math.expm1(4001 / (2 * period)))
    command = [build("programs/sampled_peak.c"), *["spike"] * spike]
    peaks, covered = [], 0
    for seed in range(1, seeds + 1):
        path = profiler.read(profiler.run(*command, sample=period, seed=seed).pid).path
        report = as_json("report", "--type=peak_space", path)
        assert report["total"] >= report["totals"]["inuse_space"]
        peaks.append(report["total"])
        covered += abs(report["total"] - true) <= report["error"]
    assert statistics.mean(peaks) == pytest.approx(true, abs=deviation)
    assert covered >= seeds - 3


def test_the_peak_is_never_below_what_is_live(profiler, build):
    profile = profiler.profile(build("workloads/hoard.c"), 100001)
    assert profile.total("peak_space", leaf="hoard_block") == 3200032


def test_the_peak_holds_in_dumps_taken_while_its_blocks_are_freed(profiler, build):
    host = profiler.start(build("programs/puppet.c"), interval="10ms", keep=0)
    host.ask("hold 1000000 100")
    count = len(profiler.files()) + 2
    wait_for(lambda: len(profiler.files()) > count, "a dump")
    for _ in range(20):
        host.ask("release 50000")
        host.send_signal(signal.SIGUSR2)
    host.finish()
    for path in profiler.files()[count:][-12:]:
        assert 99000000 <= Profile(path).total("peak_space", leaf="hold") <= 100000000


@pytest.mark.parametrize("period", [0, 2048])
def test_a_temporary_is_freed_before_its_thread_allocates_again(profiler, build, period):
    profile = profiler.profile(build("programs/peaks.c"), 1, sample=period)
    for site, count in {"temporary": 30000, "overlapping": 0, "regrown": 60000}.items():
        error = 6 * math.sqrt(count * period / 200)
        assert profile.total("temp_objects", leaf=site) == pytest.approx(count, abs=error)


def test_the_history_shows_a_site_that_has_come_and_gone(profiler, build):
    host = profiler.start(build("programs/puppet.c"), interval="20ms")
    host.ask("hold 100 70000")

    def history(path):
        return json.loads(heapledger("report", "--format=json", path).stdout)["history"]

    def moments_of_holding(path):
        sites = [moment["sites"] for moment in history(path)]
        return sum(
            [(s["function"], s["value"]) for s in each[:1]] == [("hold", 7000000)] for each in sites
        )

    wait_for(lambda: profiler.files() and moments_of_holding(profiler.files()[-1]) > 1, "history")
    host.ask("release 100")
    host.finish()
    final = profiler.read(host.pid)
    moments = history(final.path)
    assert moments_of_holding(final.path) > 0
    assert [moments[0]["total"], moments[-1]["total"]] == [0, final.total()]
    assert [each["seconds"] for each in moments] == sorted(each["seconds"] for each in moments)
