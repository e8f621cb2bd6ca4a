"""Which blocks are lost and who holds the rest, at exit and in a running host."""

import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import paths, workloads
from support.command import command_line, heapledger
from support.pprof import Profile
from support.profiler import wait_for
from support.servers import Redis

ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2"}

SHAPES = {
    ("track_session", "reachable", "sessions"): 100 * 48,
    ("keep_middle", "reachable", "middle"): 2 * 200,
    ("keep_empty", "reachable", "empty"): 0,
    ("keep_local", "reachable", "[thread-local]"): 2 * 56,
    ("keep_specific", "reachable", "[thread-local]"): 104,
    ("keep_mapped", "reachable", "[mapping]"): 2 * 88,
    ("keep_on_stack", "reachable", "[stack]"): 3 * 72,
    ("keep_in_registers", "reachable", "[registers]"): 2 * 152,
    ("lose_plain", "lost", None): 10 * 24,
    ("lose_large", "lost", None): 1 << 20,
    ("lose_large", "indirect", "list()"): 1 << 20,
    ("lose_list", "lost", None): 32,
    ("lose_list", "indirect", "list()"): 49 * 32,
    ("lose_ring", "lost", None): 64,
    ("lose_ring", "indirect", "list()"): 4 * 64,
    ("lose_ring_holder", "lost", None): 96,
    ("make_held_ring", "indirect", "list()"): 3 * 80,
    ("lose_member", "lost", None): 112,
    ("lose_in_thread", "lost", None): 2 * 120,
    ("lose_argument", "lost", None): 136,
}


@pytest.fixture(params=ALLOCATORS)
def preload(request):
    return f"{paths.library()} {ALLOCATORS[request.param]}"


def marks(profile, functions):
    """Live bytes by (function, reach, held_by)."""
    found = Counter()
    for sample in profile.samples:
        named = [name for name in sample.functions if name in functions]
        if named and sample.values["inuse_objects"]:
            key = (named[0], sample.labels.get("reach"), sample.labels.get("held_by"))
            found[key] += sample.values["inuse_space"]
    return dict(found)


def shapes(profile):
    return marks(profile, {function for function, _, _ in SHAPES})


def unreachable(profile):
    assert profile.comment("scan") == "done"
    return [s.functions for s in profile.samples if s.labels.get("reach") in ("lost", "indirect")]


def scan(host):
    return Profile(heapledger("dump", "--scan", host.pid).stdout.strip())


def refusal(host):
    return heapledger("dump", "--scan", host.pid, status=2).stderr


def states(host):
    """The (state, tracer) of its threads."""
    found = set()
    for path in Path(f"/proc/{host.pid}/task").glob("*/status"):
        try:
            text = path.read_text()
        except OSError:
            continue
        found.add(re.search(r"State:\t(.).*TracerPid:\t(\d+)", text, re.DOTALL).groups())
    return found


def is_free(host):
    return all(state not in "tT" and tracer == "0" for state, tracer in states(host))


def test_every_shape_has_its_reach_and_holder_at_exit(profiler, build, preload):
    profile = profiler.profile(build("programs/scan_shapes.c"), scan=1, preload=preload)
    assert shapes(profile) == SHAPES
    assert all("reach" in s.labels for s in profile.samples if s.values["inuse_objects"])


def test_a_running_host_has_the_same_marks_and_goes_on(profiler, build, preload):
    host = profiler.start(build("programs/scan_shapes.c"), "stay", preload=preload)
    host.ask("")
    profile = scan(host)
    assert shapes(profile) == SHAPES
    assert float(profile.comment("scan_pause").split()[0]) >= 0
    assert is_free(host) and host.ask("") == "ok"
    host.finish()
    assert not profiler.read(host.pid).select(reach="lost")


def test_lost_bytes_agree_with_valgrind(profiler, build):
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    program = build("programs/scan_shapes.c")
    command = ["env", "FOR_VALGRIND=1", *paths.VALGRIND, program]
    text = subprocess.run(command, capture_output=True, text=True).stderr
    profile = profiler.profile(program, scan=1, env={"FOR_VALGRIND": "1"})
    for theirs, ours in [("definitely", "lost"), ("indirectly", "indirect")]:
        figures = re.search(rf"{theirs} lost: (\d+) bytes in (\d+)", text.replace(",", "")).groups()
        kinds = ["inuse_space", "inuse_objects"]
        assert [profile.total(kind, reach=ours) for kind in kinds] == list(map(int, figures))


@pytest.mark.parametrize("way", ["exit", "_exit", "quick_exit", "pthread_exit", "unparked"])
def test_live_frames_hold_and_dead_ones_do_not(profiler, build, way):
    profile = profiler.profile(build("programs/scan_endings.c"), way, scan=1)
    expected = {("hold", "reachable", "[stack]"): 200, ("lose", "lost", None): 100}
    assert marks(profile, {"hold", "lose"}) == expected


def test_an_epoll_entry_holds_its_data(profiler, build):
    profile = profiler.profile(build("programs/epoll_data.c"), scan=1)
    expected = {("watch", "reachable", "[kernel]"): 100, ("watch", "lost", None): 20}
    assert marks(profile, {"watch"}) == expected


def test_a_host_whose_main_thread_has_ended_can_be_scanned(profiler, build):
    host = profiler.start(build("programs/scan_endings.c"), "pthread_exit")
    host.ask("")
    profile = scan(host)
    assert (profile.total(leaf="hold", reach="reachable"), profile.total(reach="lost")) == (
        200,
        100,
    )


def test_a_forked_child_keeps_what_inherited_blocks_hold(profiler, build):
    child = profiler.run(build("programs/scan_shapes.c"), "fork", scan=1).output.strip()
    profile = profiler.read(child)
    assert profile.total(reach="reachable") == 4 * 168
    assert profile.total(reach="lost") == 10 * 24
    assert profile.comment("scan_limit") is None


def test_threads_that_ended_and_the_loader_lose_nothing(profiler, build, preload):
    profile = profiler.profile(build("programs/scan_clean.cc"), scan=1, preload=preload)
    assert unreachable(profile) == []
    assert profile.total(held_by="app::cache") == profile.total(under="fill_cache") > 100 * 100


@pytest.mark.parametrize("handlers", [63, 64])
def test_our_exit_handler_does_not_cut_off_the_hosts(profiler, build, handlers):
    library = build.library("programs/scan_handlers.c", "libscan_handlers.so")
    settings = {"preload": f"{paths.library()} {library}", "env": {"HANDLERS": str(handlers)}}
    assert unreachable(profiler.profile("true", scan=1, **settings)) == []


@pytest.mark.parametrize("name", ["python", "sqlite", "lua"])
def test_real_programs_lose_nothing(profiler, preload, name):
    command = workloads.short_command(name, profiler.folder)
    assert unreachable(profiler.profile(*command, scan=1, preload=preload)) == []


def test_redis_loses_nothing_under_load(profiler):
    redis = Redis(profiler, scan=1)
    load = redis.load(20000)
    wait_for(lambda: redis.ask("dbsize") != "0", "the load")
    assert unreachable(scan(redis.host)) == []
    load.communicate()
    redis.ask("shutdown")
    redis.host.finish()
    assert unreachable(profiler.read(redis.host.pid)) == []


def test_a_long_list_sparse_memory_and_many_holders(profiler, build):
    profile = profiler.profile(build("programs/scan_many.c", "-s"), 1000000, scan=1)
    assert unreachable(profile) == []
    holders = Counter()
    for sample in profile.select(reach="reachable"):
        holders[sample.labels["held_by"]] += sample.values["inuse_space"]
    [(name, size)] = holders.most_common(1)
    assert re.fullmatch(r"scan_many\+0x[0-9a-f]+", name) and size == 32 * 1000000
    assert holders["[mapping]"] == 500 and holders["[globals]"] > 0 and len(holders) < 300


@pytest.fixture
def churn(profiler, build):
    host = profiler.start(build("programs/scan_churn.c"))
    host.ask("")
    return host


def test_threads_that_start_end_and_reallocate_lose_nothing(profiler, build, preload):
    host = profiler.start(build("programs/scan_churn.c"), scan=1, preload=preload)
    host.ask("")
    for _ in range(10):
        assert unreachable(scan(host)) == []
    host.finish()
    assert unreachable(profiler.read(host.pid)) == []


def test_a_thread_inside_realloc_holds_what_it_has_moved(profiler, build):
    library = build.library("programs/scan_realloc.c", "libscan_realloc.so", "-DLIBRARY")
    host = profiler.start(build("programs/scan_realloc.c"), preload=f"{paths.library()} {library}")
    host.ask("")
    assert scan(host).total(leaf="fill", reach="reachable") == 100 * (8 + 16)


def test_signals_that_come_during_scans_are_delivered(churn):
    sent = 0
    for _ in range(5):
        command = subprocess.Popen(command_line("dump", "--scan", churn.pid))
        for _ in range(500):
            if command.poll() is None:
                churn.send_signal(signal.SIGRTMIN)
                sent += 1
                churn.ask("")
        assert command.wait() == 0
    wait_for(lambda: int(churn.ask("")) == sent, "the signals")


def test_a_stopped_host_stays_stopped(profiler, start_puppet):
    host = start_puppet()
    host.send_signal(signal.SIGSTOP)
    wait_for(lambda: states(host) == {("T", "0")}, "the stop")
    assert scan(host).comment("scan") == "done"
    wait_for(lambda: states(host) == {("T", "0")}, "the stop to go on")
    host.send_signal(signal.SIGCONT)
    host.ask("release 0")


@pytest.mark.release_only
def test_a_thread_that_does_not_stop_is_given_up_and_goes_on(churn):
    assert churn.ask("vfork") == "waiting"
    assert f"thread {churn.pid} did not stop" in refusal(churn)
    wait_for(lambda: is_free(churn), "the threads to go on")
    assert churn.ask("") == "0"


def test_a_host_goes_on_if_the_dumper_dies_during_the_pause(profiler, churn):
    churn.ask("vfork")
    command = subprocess.Popen(command_line("dump", "--scan", churn.pid))
    wait_for(lambda: not is_free(churn), "the pause")
    profiler.kill_dumper()
    assert command.wait() == 2
    wait_for(lambda: is_free(churn), "the threads to go on")
    assert churn.ask("") == "0"


def test_a_host_that_is_killed_during_the_pause_is_refused_and_reaped(churn):
    churn.ask("vfork")
    command = subprocess.Popen(command_line("dump", "--scan", churn.pid))
    wait_for(lambda: not is_free(churn), "the pause")
    churn.kill()
    churn.stdin.close()
    assert (command.wait(), churn.wait()) == (2, -signal.SIGKILL)


def test_a_traced_host_is_scanned_at_exit_but_not_before(profiler, build):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    host = profiler.start(build("programs/scan_shapes.c"), "stay", scan=1)
    host.ask("")
    tracer = subprocess.Popen(["strace", "-f", "-o", os.devnull, "-p", str(host.pid)])
    wait_for(lambda: tracer.poll() or {t for _, t in states(host)} == {str(tracer.pid)}, "strace")
    if tracer.returncode:
        pytest.skip("this machine forbids strace to attach")
    assert f"process {tracer.pid} is tracing it" in refusal(host)
    host.finish()
    tracer.wait()
    assert shapes(profiler.read(host.pid)) == SHAPES


@pytest.mark.parametrize(
    "options, verb, cause",
    [
        ({"sample": "512k"}, None, "HEAPLEDGER_SAMPLE=0"),
        ({"active": 0}, "start", "not been recording from its start"),
        ({}, "start", "not been recording from its start"),
        ({}, "stop", "recording was stopped"),
        ({"max_memory": "2M"}, None, "lost records"),
    ],
)
def test_an_incomplete_ledger_is_refused(profiler, start_puppet, options, verb, cause):
    host = start_puppet(scan=1, **options)
    host.ask("hold 200000 16")
    if verb:
        heapledger(verb, host.pid)
    assert cause in refusal(host)
    assert "the scan at exit was refused" in host.finish()
    profile = profiler.read(host.pid)
    assert cause in profile.comment("scan")
    assert not any("reach" in sample.labels for sample in profile.samples)


def test_a_hidden_allocator_is_refused(profiler, start_puppet):
    host = start_puppet(preload=f"libjemalloc.so.2 {paths.library()}")
    assert "loaded ahead of heapledger" in refusal(host)


def test_a_killed_host_is_refused_rather_than_called_lost(profiler, start_puppet):
    host = start_puppet(scan=1)
    host.ask("hold 5 100")
    host.kill()
    profile = profiler.wait(host.pid, "final")
    assert "killed" in profile.comment("scan") and not profile.select(reach="lost")
