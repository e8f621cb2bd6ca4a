"""The labels `trend` and `age`, and `heapledger leaks`."""

import socket
import time

import pytest
from support import paths
from support.command import as_json, command_line, heapledger
from support.pprof import Profile, pprof
from support.profiler import wait_for
from support.servers import Redis

STEPS, STEPS_A_SECOND = 3000, 500
RATES = {
    "fast_leak": 400 * STEPS_A_SECOND,
    "growing_buffer": 100 * STEPS_A_SECOND,
    "late_leak": 100 * STEPS_A_SECOND,
    "spread_leak": 64 * STEPS_A_SECOND / 8,
    "slow_leak": 24 * 40 * STEPS_A_SECOND / STEPS,
}
GROWING = {*RATES, "leaky_requests", "doubling_buffer"}
STEADY = "fifo_cache random_cache filling_table kept_burst freed_burst noisy_queue".split()


def growing(source):
    return {site["function"]: site for site in as_json("leaks", source)["growing"]}


def trends_of(profile, leaf):
    return {sample.labels["trend"] for sample in profile.select(leaf) if "trend" in sample.labels}


def wait_until_aged(host, seconds):
    wait_for(lambda: time.sleep(0.2) or as_json("status", host.pid)["seconds"] > seconds, "time")


def test_one_profile_tells_leaks_from_what_only_looks_like_them(profiler, build):
    program = build("programs/trends.c")
    run = profiler.run(*command_line("run", "--", program, STEPS, 1), preload="", warns=True)
    [path] = profiler.files()
    profile = Profile(path)
    found = growing(path)
    assert set(found) == GROWING and next(iter(found)) == "fast_leak"
    for name, rate in RATES.items():
        assert found[name]["rate"] == pytest.approx(rate, rel=0.2), name
        assert found[name]["bytes"] == profile.total(leaf=name, trend="growing")
    assert found["fast_leak"]["line"] == paths.line_of("programs/trends.c", "MAKER(fast_leak)")
    assert trends_of(profile, "startup_table") == {"startup"}
    # The saw ends on a rising tooth, which may be higher than the dumper has seen any before.
    assert trends_of(profile, "sawtooth") <= {"steady", "unknown"}
    for name in STEADY:
        assert trends_of(profile, name) <= {"steady", "startup"}, name

    assert "fast_leak" in run.errors.split("Growing fastest")[1]
    assert "filling_table" in heapledger("leaks", path).stdout.split("Grew, then stopped")[1]
    assert as_json("report", path)["leaks"] == as_json("leaks", path)
    assert "startup_table" not in pprof("-top", "-tagfocus=trend=growing", path)
    only = as_json("report", "--tag", "trend=startup", path)["totals"]
    assert only["inuse_space"] == profile.total(trend="startup") and "alloc_space" not in only


def test_a_sampled_profile_finds_the_leaks_that_it_has_samples_of(profiler, build):
    profile = profiler.profile(build("programs/trends.c"), STEPS, 16, sample="64k")
    found = growing(profile.path)
    assert {"fast_leak", "growing_buffer"} <= set(found)
    assert not {"startup_table", "sawtooth", "kept_burst"} & set(found)
    assert found["fast_leak"]["rate"] == pytest.approx(16 * RATES["fast_leak"], rel=0.35)
    assert found["fast_leak"]["error"] > 0 and "~" in heapledger("leaks", profile.path).stdout


def test_a_run_that_is_too_short_says_so(profiler, start_puppet):
    host = start_puppet(active=0)
    heapledger("start", host.pid)
    host.ask("hold 100 100")
    host.finish()
    profile = profiler.read(host.pid)
    if as_json("report", profile.path)["history"][-1]["seconds"] >= 1:
        pytest.skip("the machine was too slow for a short run")
    assert trends_of(profile, "hold") == {"unknown"}
    assert "Too early to tell" in heapledger("leaks", profile.path).stdout


def test_a_block_is_at_least_as_old_as_its_label(profiler, start_puppet):
    host = start_puppet(ledger_dir="ledgers")
    began = time.monotonic()
    host.ask("hold 3 1000")
    wait_until_aged(host, as_json("status", host.pid)["seconds"] + 2.7)
    second = time.monotonic()
    host.ask("hold 1 100")
    dumped = Profile(heapledger("dump", host.pid).stdout.strip())
    profiler.kill_dumper()
    host.kill()
    host.wait()
    ended = time.monotonic()
    heapledger("recover", "ledgers", cwd=profiler.folder)
    for profile in (dumped, profiler.read(host.pid)):
        ages = {s.values["inuse_space"]: s.labels.get("age", "0") for s in profile.select("hold")}
        assert 2 <= int(ages[3000].split()[0]) <= ended - began
        assert int(ages[100].split()[0]) <= ended - second
    assert as_json("report", "--focus=^hold$", "--tag", "age=2s:", dumped.path)["total"] >= 3000


def test_a_recovered_profile_has_its_trends(profiler, build):
    host = profiler.start(build("programs/trends.c"), 10**6, 1, ledger_dir="ledgers")
    wait_until_aged(host, 3)
    profiler.kill_dumper()
    host.kill()
    host.wait()
    path = profiler.folder / heapledger("recover", "ledgers", cwd=profiler.folder).stdout.strip()
    assert growing(path)["fast_leak"]["rate"] == pytest.approx(RATES["fast_leak"], rel=0.25)


def redis_leaks(profiler, *settings, **options):
    """What grows under a steady load of new keys."""
    redis = Redis(profiler, **options)
    for setting in settings:
        assert redis.ask("config", "set", *setting.split()) == "OK"
    began = time.monotonic()
    with redis.connect() as connection:
        for batch in range(10**6):
            time.sleep(max(0, began + batch / 1000 - time.monotonic()))
            if time.monotonic() - began > 6:
                return as_json("leaks", redis.host.pid)["growing"]
            connection.sendall(
                b"".join(b"SET %d:%d %s\r\n" % (batch, i, b"x" * 200) for i in range(20))
            )
            assert connection.recv(100, socket.MSG_WAITALL) == b"+OK\r\n" * 20


def under(site, function):
    return function in [frame["function"] for frame in site["frames"]]


@pytest.mark.parametrize("sample", [0, "64k"])
def test_redis_grows_without_maxmemory(profiler, sample):
    found = redis_leaks(profiler, sample=sample)
    assert sum(site["bytes"] for site in found) > 10**7
    assert any(under(site, "setGenericCommand") for site in found)


def test_redis_with_maxmemory_grows_only_by_a_planted_leak(profiler, build):
    shim = build.library("programs/planted_leak.c", "libplanted.so")
    settings = ["maxmemory 6mb", "maxmemory-policy allkeys-lru"]
    found = redis_leaks(profiler, *settings, preload=f"{paths.library()} {shim}")
    assert [site["function"] for site in found] == ["planted_leak"]


def test_leaks_refuses_what_has_no_trends():
    assert (
        "heapledger diff"
        in heapledger("leaks", paths.TESTS / "data/profile-1.pb.gz", status=2).stderr
    )
    assert "needs a profile" in heapledger("leaks", status=2).stderr


def test_a_site_that_is_mostly_held_shows_its_lost_part_and_a_late_one_is_named(profiler, build):
    path = profiler.profile(build("programs/forgetful.c"), scan=1).path
    site = growing(path)["make_entry"]
    assert site["held_by"] == "cache" and site["lost_bytes"] == pytest.approx(300000, abs=2000)
    text = heapledger("leaks", path).stdout
    assert "KiB of it is lost" in text and "burst" in text.split("Too new to judge")[1].split("Live")[0]
