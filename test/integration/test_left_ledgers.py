"""Ledger files that outlive their hosts, in a folder that others can write to."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support import paths
from support.command import heapledger
from support.pprof import Profile
from support.profiler import has_ended, wait_for
from test_forks import TABLE, entries, forking, inherited  # noqa: F401

NOBODY = 65534
KEY_OFFSET = 56  # in doc/formats.md
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def start_daemon(profiler, forking, **options):
    """Returns the first process, which has ended, and the daemon's id."""
    host = profiler.start(*forking("load daemon pid pause"), ledger_dir="ledgers", **options)
    pid = int(host.stdout.readline())
    wait_for(lambda: profiler.files("ledgers/*.ancestor"), "the first process's end")
    heapledger("status", pid)
    return host, pid


def test_an_ancestor_stays_for_a_child_whose_profile_could_not_be_written(profiler, forking):
    host, pid = start_daemon(profiler, forking, dir="out")
    shutil.rmtree(profiler.folder / "out")
    (profiler.folder / "out").touch()
    host.stdin.close()
    wait_for(lambda: has_ended(pid) and not profiler.dumpers(), "the end of the tree")
    heapledger("recover", "ledgers", cwd=profiler.folder)
    assert inherited(profiler.read(pid), "load_table") == entries(TABLE)
    assert profiler.files("ledgers/*") == []


@needs_root
def test_another_users_file_is_not_taken_for_an_ancestor(profiler, forking):
    _, pid = start_daemon(profiler, forking)
    profiler.kill_dumper()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid), "the daemon's end")
    os.chown(*profiler.files("ledgers/*.ancestor"), NOBODY, NOBODY)
    heapledger("recover", "ledgers", cwd=profiler.folder)
    assert "inherited_space" not in profiler.read(pid).types


def test_a_file_in_the_place_of_a_ledger_is_not_renamed_or_removed(profiler, forking):
    script = "load fork pause end pid pause"
    host = profiler.start(*forking(script), ledger_dir="ledgers")
    heapledger("status", int(host.stdout.readline()))
    [ledger] = profiler.files(f"ledgers/*.{host.pid}.*")
    ledger.rename(profiler.folder / "moved")
    ledger.write_text("not ours")
    host.kill()
    profiler.wait(host.pid, "final")
    host.stdin.close()
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    assert ledger.read_text() == "not ours"


def test_a_child_cannot_choose_its_ancestors_by_its_key(profiler, forking):
    host, pid = start_daemon(profiler, forking)
    [ledger] = profiler.files("ledgers/*.ledger")
    with open(ledger, "r+b") as file:
        os.pwrite(file.fileno(), b"\x55" * 8, KEY_OFFSET)
    os.kill(pid, signal.SIGKILL)
    assert inherited(profiler.wait(pid, "final"), "load_table") == entries(TABLE)


def test_a_link_is_not_taken_for_a_left_ledger(tmp_path):
    (tmp_path / "own").touch()
    (tmp_path / ".link.auto.ledger").symlink_to("own")
    assert "heapledger recover" not in heapledger("report", tmp_path, status=2).stderr


@pytest.mark.release_only
def test_recovery_at_the_next_start_keeps_within_max_disk(profiler, build):
    workers, limit = 100, 256 * 1024
    service = ["sh", "-c", f'SYSTEMD_EXEC_PID=$$ LD_PRELOAD={paths.library()} exec "$@"', "sh"]
    command = [*service, build("programs/idle_workers.c"), workers, 10]
    options = {"preload": "", "ledger_dir": "auto", "max_disk": limit}
    host = profiler.start(*command, popen={"process_group": 0}, **options)
    assert host.stdout.readline().startswith("ready")
    pids = Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text().split()
    os.killpg(host.pid, signal.SIGSTOP)
    profiler.kill_dumper()
    os.killpg(host.pid, signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, [host.pid, *pids])), "their ends")
    heapledger("recover-left", profiler.folder, env={"HEAPLEDGER_MAX_DISK": str(limit)})
    assert sum(path.stat().st_blocks * 512 for path in profiler.files()) <= limit
    blocks = [Profile(path).total("inuse_objects", leaf="worker_setup") for path in profiler.files()]
    assert sum(blocks) == workers * 10
    assert profiler.files(".*") == []


def leave_automatic_ledger(profiler, start_puppet):
    """Returns a killed host's id, and its ledger under a name that the next start recovers."""
    host = start_puppet(ledger_dir="ledgers")
    host.ask("hold 3 1000")
    [ledger] = profiler.files("ledgers/*")
    heapledger("status", host.pid)
    profiler.kill_dumper()
    host.kill()
    host.wait()
    return host.pid, ledger.rename(profiler.folder / ".puppet.auto.ledger")


@needs_root
def test_root_reads_no_file_that_another_users_left_ledger_names(profiler, start_puppet):
    _, ledger = leave_automatic_ledger(profiler, start_puppet)
    os.chown(ledger, NOBODY, NOBODY)
    heapledger("recover-left", profiler.folder)
    assert ledger.exists() and profiler.files() == []


@pytest.mark.parametrize("max_disk", ["0", "1"], ids=["room", "no room"])
def test_a_ledger_that_outlives_its_final_profile_gets_no_second(profiler, start_puppet, max_disk):
    host = start_puppet(ledger_dir="ledgers")
    host.ask("hold 3 1000")
    os.link(*profiler.files("ledgers/*"), profiler.folder / ".puppet.auto.ledger")
    host.finish()
    wait_for(lambda: not profiler.dumpers(), "the dumper's end")
    [final] = profiler.files()
    heapledger("recover-left", profiler.folder, env={"HEAPLEDGER_MAX_DISK": max_disk})
    assert profiler.files() == [final] and profiler.files(".*") == []


def test_nor_does_one_whose_recovery_was_killed(profiler, start_puppet):
    pid, ledger = leave_automatic_ledger(profiler, start_puppet)
    other = profiler.folder / f"heap.puppet.{pid}.final.pb.gz"
    other.write_text("of an earlier process with this id")
    for _ in range(2):
        os.link(ledger, profiler.folder / "kept")
        heapledger("recover-left", profiler.folder)
        assert not ledger.exists() and len(profiler.files()) == 2
        (profiler.folder / "kept").rename(ledger)
    assert profiler.read(f"{pid}-2").total(leaf="hold") == 3000


def test_an_ancestor_whose_child_has_no_file_goes_once_no_dumper_holds_it(profiler, forking):
    _, pid = start_daemon(profiler, forking)
    [ledger] = profiler.files("ledgers/*.ledger")
    ledger.unlink()
    heapledger("recover", "ledgers", cwd=profiler.folder)
    assert profiler.files("ledgers/*.ancestor")
    profiler.kill_dumper()
    os.kill(pid, signal.SIGKILL)
    service = ["sh", "-c", f"SYSTEMD_EXEC_PID=$$ LD_PRELOAD={paths.library()} exec /bin/true"]
    profiler.run(*service, preload="", dir="ledgers", ledger_dir="auto", warns=True)
    assert profiler.files("ledgers/*.ancestor") == []
