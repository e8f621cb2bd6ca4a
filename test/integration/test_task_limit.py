"""A tree has at most 16 tasks of ours, even with every kind of work going on at once."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.command import heapledger
from support.footprint import Installation, status_of
from support.profiler import has_ended, wait_for
from test_listen import metrics
from test_symbol_worker import children, hanging

MAX_TASKS = 16
SERVICE = ["sh", "-c", 'SYSTEMD_EXEC_PID=$$ LD_PRELOAD="$0" exec "$@"']

# A process cannot be stopped for a scan while it waits for a child to execute its program, and
# these children first wait for a FIFO.
SERVER = """
import ctypes, os, sys
for _ in range(3):
    if os.fork() == 0:
        os.write(1, b"%d\\n" % os.getpid())
        wait = [(os.POSIX_SPAWN_OPEN, 0, "fifo", os.O_RDONLY, 0)]
        os.posix_spawn("/bin/true", ["true"], {}, file_actions=wait)
        os._exit(0)
for line in sys.stdin:
    for path in line.split():
        ctypes.CDLL(path).plugin_run()
    print("loaded", flush=True)
"""


def tasks_by_role(ours, others):
    roles = {}
    for pid in set(ours.processes()) - others:
        with contextlib.suppress(OSError, IndexError):
            role = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1]
            roles[role] = roles.get(role, 0) + status_of(pid)["Threads"]
    return roles


def plugins_with_one_debug_file(folder, original):
    debug = folder / "plugin.debug"
    subprocess.run(["objcopy", "--only-keep-debug", original, debug], check=True)
    plugins = [folder / f"libplugin{number}.so" for number in range(12)]
    for number, plugin in enumerate(plugins):
        flags = ["-g", "-R", ".note.gnu.build-id", f"--add-gnu-debuglink={debug}"]
        subprocess.run(["objcopy", *flags, original, plugin], check=True)
        os.utime(plugin, (number, number))
    return debug, plugins


@pytest.mark.release_only
def test_scans_symbols_recovery_samples_and_http_at_once(build, port):
    with Installation() as ours, contextlib.ExitStack() as stack:
        service = {"preload": "", "ledger_dir": "auto"}
        old = Path(shutil.copy(build("programs/puppet.c"), ours.folder))
        killed = ours.start(*SERVICE, ours.library, old, **service)
        killed.ask("hold 7 1000")
        wait_for(lambda: not ours.kill_all(), "the end of the first tree")
        killed.kill()
        killed.wait()
        debug, plugins = plugins_with_one_debug_file(
            ours.folder, build.library("programs/plugin.c", "libplugin.so")
        )
        os.mkfifo(ours.folder / "fifo")
        is_recovering = stack.enter_context(hanging(old))
        stack.enter_context(hanging(debug))
        python = ["/usr/bin/python3", "-IS", "-c", SERVER]
        host = ours.start(*SERVICE, ours.library, *python, listen=port, events="heap,cpu", **service)
        workers = [int(host.stdout.readline()) for _ in range(3)]
        wait_for(lambda: all(map(children, workers)), "the children that wait")
        wait_for(is_recovering, "the recovery")
        assert metrics(port)

        scans = [
            subprocess.Popen([ours.command, "dump", "--scan", str(pid)], stdout=subprocess.DEVNULL)
            for pid in workers
        ]
        wait_for(lambda: any(status_of(pid)["TracerPid"] for pid in workers), "a scan")
        host.ask(" ".join(map(str, plugins)))
        readings = []

        def read_tasks():
            readings.append(tasks_by_role(ours, {scan.pid for scan in scans}))
            assert sum(readings[-1].values()) <= MAX_TASKS, readings[-1]
            return readings[-1]

        wait_for(lambda: read_tasks().get("symbol-worker", 0) >= 3, "three symbol workers")
        assert (readings[-1]["listener"], readings[-1]["recover-left"]) == (2, 1)
        stack.close()
        with open(ours.folder / "fifo", "r+b", buffering=0):
            wait_for(lambda: read_tasks() and None not in [s.poll() for s in scans], "the scans")
        assert ours.wait(killed.pid, "final", "out").total(leaf="hold") == 7000


def test_the_helpers_of_a_killed_dumper_end_with_it(profiler, start_puppet, build, port):
    """They would come on top of its successor's, and one that hangs does not notice by itself."""
    host = start_puppet(listen=port)
    wait_for(lambda: metrics(port), "the server")
    heapledger("status", host.pid)
    [keeper], [dumper] = wait_for(profiler.keepers, "the keeper"), profiler.dumpers()
    host.ask(f"plugin {build.library('programs/plugin.c', 'libplugin.so')}")
    heapledger("status", host.pid)
    helpers = set(children(dumper)) - {keeper}
    for pid in helpers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
    profiler.replace_dumper()
    wait_for(lambda: all(map(has_ended, helpers)), "the helpers' end")
