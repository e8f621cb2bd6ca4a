"""With default settings, a kill that takes the dumper too still leaves a profile."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest
from support import paths
from support.command import as_json, heapledger
from support.namespaces import unshare
from support.pprof import Profile
from support.profiler import wait_for

DAY = 24 * 60 * 60
# A mock cgroup, so that this machine's own is no sign.
MOCK = {"cgroup": "cgroup", "near_limit": "off"}


def ledgers(profiler):
    return profiler.files("**/*.ledger*")


def stop_descendants(pid):
    for task in Path(f"/proc/{pid}/task").glob("*"):
        children = []
        with contextlib.suppress(OSError):
            children = (task / "children").read_text().split()
        for child in children:
            with contextlib.suppress(OSError):
                os.kill(int(child), signal.SIGSTOP)
                stop_descendants(child)


@pytest.fixture
def container(profiler, build):
    """Starts a puppet in a PID namespace, below some shells. `first` is the namespace's PID 1."""

    def start(shells=0, program=None, setup="true", **options):
        inside = ["env", f"LD_PRELOAD={paths.library()}", program or build("programs/puppet.c")]
        wrappers = ["sh", "-c", f'{setup} && exec "$@"', "sh"]
        wrappers += ["sh", "-c", '"$@"; exit', "sh"] * shells
        flags = unshare("-Urpf", "--mount-proc", "--kill-child")
        options = {"ledger_dir": "auto", **options}
        outer = profiler.start(*flags, *wrappers, *inside, preload="", **options)
        outer.ask("release 0")
        children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
        outer.first = int(children.read_text())
        return outer

    return start


def kill(outer):
    """The kernel kills the rest of a container a moment later, and a quick dumper would win."""
    stop_descendants(outer.first)
    os.kill(outer.first, signal.SIGKILL)
    outer.wait()


def test_the_next_start_recovers_a_killed_container(profiler, container):
    first = container()
    first.ask("hold 7 1000")
    kill(first)
    assert profiler.files() == [] and len(ledgers(profiler)) == 1
    second = container()
    profile = profiler.wait(1, "final")
    assert (profile.comment("trigger"), profile.total(leaf="hold")) == ("recovered", 7000)
    wait_for(lambda: len(ledgers(profiler)) == 1, "the old ledger to go")
    second.ask("fork")
    assert second.finish() == "" and ledgers(profiler) == []
    assert profiler.read("1-2").comment("trigger") == "exit"


def test_recover_finds_them_in_the_profile_folder(profiler, container):
    host = container(shells=2, dir="profiles")
    host.ask("hold 7 1000")
    kill(host)
    assert ledgers(profiler)[0].name.startswith(".puppet.")
    hint = heapledger("report", "profiles", cwd=profiler.folder, status=2).stderr
    assert "heapledger recover profiles" in hint
    assert heapledger("recover", "profiles", cwd=profiler.folder).stdout.startswith("profiles/heap.")
    assert profiler.read("*", folder="profiles").total(leaf="hold") == 7000
    assert ledgers(profiler) == []


@pytest.mark.parametrize("options", [{"shells": 4}, {"ledger_dir": "none"}])
def test_there_is_no_file_under_a_supervisor_or_on_request(profiler, container, options):
    host = container(**MOCK, **options)
    assert ledgers(profiler) == []
    assert host.finish() == "" and not (profiler.folder / "none").exists()


@pytest.mark.parametrize("flag", "01")
def test_a_cgroup_that_is_killed_whole_is_a_sign(profiler, start_puppet, flag):
    (profiler.folder / "cgroup").mkdir()
    (profiler.folder / "cgroup/memory.oom.group").write_text(flag + "\n")
    shells = ["sh", "-c", '"$@"; exit', "sh"] * 4
    inside = ["env", f"LD_PRELOAD={paths.library()}"]
    host = start_puppet(*shells, *inside, preload="", ledger_dir="auto", **MOCK)
    assert len(ledgers(profiler)) == int(flag)
    assert host.finish() == "" and ledgers(profiler) == []


@pytest.mark.parametrize("depth, count", [(0, 1), (1, 1), (4, 0)])
def test_so_is_being_the_main_process_of_a_service(profiler, start_puppet, depth, count):
    service = ["sh", "-c", 'SYSTEMD_EXEC_PID=$$ exec "$@"', "sh"]
    shells = ["sh", "-c", '"$@"; exit', "sh"] * depth
    inside = ["env", f"LD_PRELOAD={paths.library()}"]
    host = start_puppet(*service, *shells, *inside, preload="", ledger_dir="auto", **MOCK)
    assert len(ledgers(profiler)) == count
    host.finish()


def test_short_lived_children_leave_nothing(profiler):
    script = "for i in 1 2 3 4 5 6 7 8; do /bin/true; (:); done; read line"
    service = ["sh", "-c", f'SYSTEMD_EXEC_PID=$$ LD_PRELOAD={paths.library()} exec "$@"', "sh"]
    profiler.run(*service, "bash", "-c", script, preload="", ledger_dir="auto", status=1)
    wait_for(lambda: not ledgers(profiler), "the ledgers to go")


def test_a_folder_with_little_room_is_told_only_by_status(profiler, container):
    (profiler.folder / "small").mkdir()
    host = container(setup="mount -t tmpfs -o size=8m none small", dir="small")
    status = heapledger("status", host.first)
    assert "No space left on device" in status.stdout + status.stderr
    assert as_json("status", host.first)["ledger_file"] is None
    assert host.finish() == ""


def test_a_child_in_a_new_root_is_still_profiled(profiler):
    inner = profiler.folder / "root" / profiler.folder.relative_to("/")
    inner.mkdir(parents=True)
    script = "import os; os.chroot('root'); os.fork() or os._exit(len(bytes(1 << 20)) and 0); os.wait()"
    inside = ["env", f"LD_PRELOAD={paths.library()}", "/usr/bin/python3", "-c", script]
    profiler.run(*unshare("-Urpf", "--mount-proc"), *inside, preload="", ledger_dir="auto")
    assert len(profiler.files("heap.*.final.pb.gz")) == 2 and ledgers(profiler) == []


def test_what_cannot_be_recovered_here_and_now_is_left_for_a_while(profiler, container, build):
    program = Path(shutil.copy(build("programs/puppet.c"), profiler.folder / "other"))
    host = container(program=program)
    host.ask("hold 7 1000")
    kill(host)
    program.unlink()
    (profiler.folder / "unfinished.auto.ledger").touch()
    left = ledgers(profiler)
    heapledger("recover-left", profiler.folder)
    assert ledgers(profiler) == left and profiler.files() == []
    for ledger in left:
        os.utime(ledger, (0, ledger.stat().st_mtime - 2 * DAY))
    heapledger("recover-left", profiler.folder)
    assert ledgers(profiler) == [] and profiler.read(1).total() >= 7000


def test_two_first_processes_share_a_folder(profiler, container):
    def dump(host):
        return Path(heapledger("dump", host.first).stdout.strip())

    quiet = container(interval="0")
    quiet.ask("hold 3 1000")
    kept = {dump(quiet) for _ in range(2)}
    [in_use] = ledgers(profiler)
    busy = container(interval="10ms", keep=4)
    busy.ask("hold 5 1000")
    wait_for(lambda: as_json("status", busy.first)["dumps"] > 20, "dumps that are thinned out")
    assert "its process is running" in heapledger("recover", profiler.folder).stderr
    kill(busy)

    third = container(interval="0")
    assert profiler.wait("1-2", "final").total(leaf="hold") == 5000
    assert in_use.exists() and not profiler.files("heap.puppet.1.final*")
    assert quiet.finish() == third.finish() == ""
    assert set(profiler.files("heap.puppet.1.0*")) == kept
    assert [profiler.read(1, each).total(leaf="hold") for each in ("0001", "final")] == [3000] * 2
    assert profiler.read("1-3").total(leaf="hold") == 0
    wait_for(lambda: not ledgers(profiler), "the ledgers to go")


def test_a_killed_server_is_recovered_with_its_workers(profiler):
    script = """
import os, sys
kept = bytes(3 << 20)
if os.fork() == 0:
    own = bytes(5 << 20)
    print("ready", flush=True)
sys.stdin.read()
"""
    inside = ["env", f"LD_PRELOAD={paths.library()}", "/usr/bin/python3", "-c", script]
    flags = unshare("-Urpf", "--mount-proc", "--kill-child")

    def start():
        outer = profiler.start(*flags, *inside, preload="", ledger_dir="auto")
        assert outer.stdout.readline() == "ready\n"
        outer.first = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        return outer

    kill(start())
    left = set(ledgers(profiler))
    start()
    wait_for(lambda: not any(path.exists() for path in left), "the old ledgers to go")
    wait_for(lambda: len(profiler.files("*")) == 4, "two profiles and the two new ledgers")
    [worker] = [Profile(path) for path in profiler.files() if ".1." not in path.name]
    assert worker.total() >> 20 == 5 and worker.total("inherited_space") >> 20 in (3, 4)
