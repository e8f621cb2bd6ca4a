"""Our own faults: the host carries on, no half-written file appears, and the user is told once."""

import gzip
import os
import resource
import shutil
import signal

import pytest
from support import paths
from support.namespaces import unshare
from support.pprof import Profile, pprof
from support.profiler import wait_for


@pytest.fixture
def puppet(build):
    return build("programs/puppet.c")


def assert_all_whole(profiler, folder="."):
    for path in profiler.files(f"{folder}/*"):
        assert path.name.startswith("heap.") and b"inuse_space" in gzip.decompress(
            path.read_bytes()
        )


def test_a_storm_of_signals_under_load_leaves_every_dump_consistent(profiler, build):
    host = profiler.start(build("programs/steady.c"))
    assert host.stdout.readline() == "ready\n"
    while len(profiler.files()) < 100:
        for _ in range(100):
            host.send_signal(signal.SIGUSR2)
    assert host.finish() == ""
    assert_all_whole(profiler)
    for path in profiler.files()[::10]:
        # Each of two threads may have a realloc in flight.
        assert 4000 - 2 <= Profile(path).total("inuse_objects", leaf="move_blocks") <= 4000
    assert profiler.read(host.pid).total("inuse_objects", leaf="move_blocks") == 4000


def start_with_busy_dumper(profiler, puppet):
    """A dump of this many blocks takes longer than the interval."""
    host = profiler.start(puppet, interval="10ms")
    host.ask("hold 3000000 16")
    earlier = set(profiler.files())
    wait_for(lambda: set(profiler.files()) - earlier, "a dump")
    [dumper] = profiler.dumpers()
    return host, dumper


def test_a_host_outlives_a_dumper_killed_in_mid_dump(profiler, puppet):
    host, _ = start_with_busy_dumper(profiler, puppet)
    profiler.kill_dumper()
    for command in ["release 2000000", "hold 1000 16"]:
        host.send_signal(signal.SIGUSR2)
        host.ask(command)
    child = host.ask("fork")
    assert host.finish() == ""
    assert profiler.read(host.pid).total(leaf="hold") == 1001000 * 16
    assert profiler.read(child).total(leaf="hold") == 7000
    assert_all_whole(profiler)


@pytest.mark.release_only
def test_a_stopped_dumper_holds_up_the_exit_only_for_a_while(profiler, puppet):
    host, dumper = start_with_busy_dumper(profiler, puppet)
    os.kill(dumper, signal.SIGSTOP)
    try:
        host.ask("release 2999990")
        [warning] = host.finish().splitlines()
        assert_all_whole(profiler)
    finally:
        os.kill(dumper, signal.SIGCONT)
    assert "does not answer" in warning
    assert profiler.wait(host.pid, "final").total(leaf="hold") == 160


def test_the_dumper_outlives_the_signals_that_end_a_service(profiler, puppet):
    host = profiler.start(puppet)
    host.ask("hold 10 100")
    [dumper] = wait_for(profiler.dumpers, "the dumper")
    for number in [signal.SIGHUP, signal.SIGINT, signal.SIGUSR2, signal.SIGTERM]:
        os.kill(dumper, number)
    host.terminate()
    assert profiler.wait(host.pid, "final").total(leaf="hold") == 1000


def test_without_the_command_a_whole_tree_runs_on_after_one_warning(profiler, puppet):
    library = shutil.copy(paths.library(), profiler.folder)
    script = f"{puppet}; {puppet}; kill -USR2 $$; echo done"
    host = profiler.run(
        "/bin/bash", "-c", script, preload=library, env={"PATH": "/none"}, warns=True
    )
    [warning] = host.errors.splitlines()
    assert "cannot find the heapledger command" in warning
    assert host.output == "done\n"


def test_a_command_that_cannot_run_gets_one_warning(profiler, puppet):
    library = shutil.copy(paths.library(), profiler.folder)
    for content, cause in [("no program", "Exec format error"), ("#!/bin/sh\n", "has died")]:
        (profiler.folder / "heapledger").write_text(content)
        (profiler.folder / "heapledger").chmod(0o755)
        [warning] = profiler.run(puppet, preload=library, warns=True).errors.splitlines()
        assert cause in warning


def test_the_command_is_found_on_path(profiler, puppet):
    library = shutil.copy(paths.library(), profiler.folder)
    profile = profiler.profile(puppet, preload=library, env={"PATH": f"/none:{paths.BUILD}"})
    assert profile.comment("trigger") == "exit"


def test_a_full_disk_gets_one_warning_and_no_file(profiler, puppet):
    script = f"""mkdir out && mount -t tmpfs -o size=4k none out && echo > out/filler &&
        LD_PRELOAD={paths.library()} bash -c '{puppet}; {puppet}; true' && ls -A out"""
    host = profiler.run(*unshare("-Urm"), "sh", "-c", script, preload="", dir="out", warns=True)
    [warning] = host.errors.splitlines()
    assert warning.startswith(f"heapledger: cannot write {profiler.folder}/out/heap.puppet.")
    assert warning.endswith(".final.pb.gz: No space left on device")
    assert host.output == "filler\n"


def test_a_write_that_fails_half_way_leaves_nothing_and_is_told_at_once(profiler, puppet):
    host = profiler.start(puppet, interval="10ms")
    host.ask("hold 10 100")
    [dumper] = wait_for(profiler.dumpers, "the dumper")
    limits = resource.prlimit(dumper, resource.RLIMIT_FSIZE)
    resource.prlimit(dumper, resource.RLIMIT_FSIZE, (100, limits[1]))
    os.set_blocking(host.stderr.fileno(), False)
    warning = wait_for(lambda: host.ask("hold 1 8") and host.stderr.buffer.read(), "the warning")
    assert warning.endswith(b"File too large\n")
    resource.prlimit(dumper, resource.RLIMIT_FSIZE, limits)
    assert host.finish() == ""
    assert profiler.read(host.pid).total(leaf="hold", bytes="64 bytes") == 1000
    assert_all_whole(profiler)


def test_a_deleted_folder_is_made_again(profiler, puppet):
    host = profiler.start(puppet, dir="a/b")
    host.ask("hold 10 100")
    shutil.rmtree(profiler.folder / "a")
    assert host.finish() == ""
    assert profiler.read(host.pid, folder="a/b").total(leaf="hold") == 1000


def test_a_ledger_too_small_for_its_threads_and_stacks_says_so(profiler, build):
    host = profiler.run(build("workloads/churn.c"), 30, 20000, max_memory="1M", warns=True)
    assert host.output == "ok\n" and host.errors.count("\n") == 1
    comments = profiler.read(host.pid).comments
    assert any(text.startswith("lost_records: ") and "incomplete" in text for text in comments)


def test_an_allocation_that_interrupts_a_hook_is_counted_as_lost(profiler, build):
    allocator = build.library("programs/bump_allocator.c", "libbump.so")
    host = profiler.run(build("programs/interrupted.c"), preload=f"{paths.library()} {allocator}")
    profile = profiler.read(host.pid)
    lost = int(profile.comment("lost_records").split()[0])
    assert lost > 0 and "signal handlers" in profile.comment("lost_records")
    assert profile.total("alloc_objects", leaf="on_timer") + lost == int(host.output)
    assert profile.comment("allocator") == "libbump.so"


@pytest.mark.release_only
def test_a_process_outside_the_tree_cannot_hand_over_a_ledger(profiler, puppet):
    member = profiler.start("bash", "-c", "echo $HEAPLEDGER_TREE; read; true")
    socket, secret, rest = member.stdout.readline().strip().split(":", 2)
    wrong = f"{socket}:{int(secret, 16) ^ 1:x}:{rest}"
    stranger = profiler.run(puppet, env={"HEAPLEDGER_TREE": wrong}, warns=True)
    member.finish()
    assert "heapledger: " in stranger.errors
    assert profiler.files(f"heap.*.{stranger.pid}.*") == []


@pytest.mark.parametrize("seed", range(20))
def test_a_host_that_scribbles_on_its_ledger_cannot_harm_the_dumper(profiler, build, puppet, seed):
    script = f"{build('programs/scribbler.c')} {seed} 2>/dev/null; {puppet}; true"
    host = profiler.run("bash", "-c", script)
    assert profiler.read(host.pid).comment("trigger") == "exit"
    for path in profiler.files("heap.scribbler.*"):
        pprof("-top", path)  # This fails the test if pprof refuses the file.
