"""Runs programs under the library, in a folder of the test's own."""

import os
import signal
import subprocess
import time
from pathlib import Path

from support import paths
from support.pprof import Profile

PATIENCE = 120


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def has_ended(pid):
    try:
        return len(os.listdir(f"/proc/{pid}/task")) == 1 and not os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return True


class Host(subprocess.Popen):
    def ask(self, command):
        """Sends a line to programs/puppet.c, or a program like it, and returns its answer."""
        self.stdin.write(command + "\n")
        self.stdin.flush()
        answer = self.stdout.readline()
        assert answer, "the host has ended"
        return answer.strip()

    def finish(self):
        """Ends its input, expects status 0, and returns its standard error."""
        _, errors = self.communicate(timeout=PATIENCE)
        assert self.returncode == 0, errors
        return errors


class Profiler:
    def __init__(self, folder):
        self.folder = folder
        self.hosts = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            host.kill()
            host.wait()

    def environment(self, env=None, preload=None, **options):
        variables = {f"HEAPLEDGER_{name.upper()}": str(value) for name, value in options.items()}
        preload = str(paths.library() if preload is None else preload)
        return {**os.environ, "LD_PRELOAD": preload, **variables, **(env or {})}

    def start(self, *command, popen=None, **settings):
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        host = Host(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment(**settings),
            errors="backslashreplace",
            **{**pipes, **(popen or {})},
        )
        self.hosts.append(host)
        return host

    def run(self, *command, status=0, warns=False, patience=PATIENCE, **settings):
        """Runs to the end. Unless it `warns`, the library must print nothing."""
        host = self.start(*command, **settings)
        host.output, host.errors = host.communicate(timeout=patience)
        assert host.returncode == status, host.errors
        assert warns or "heapledger" not in (host.errors or "")
        return host

    def files(self, pattern="heap.*"):
        return sorted(self.folder.glob(pattern))

    def read(self, pid, ordinal="final", folder="."):
        [path] = self.files(f"{folder}/heap.*.{pid}.{ordinal}.pb.gz")
        return Profile(path)

    def wait(self, pid, ordinal, folder="."):
        pattern = f"{folder}/heap.*.{pid}.{ordinal}.pb.gz"
        wait_for(lambda: self.files(pattern), pattern)
        return self.read(pid, ordinal, folder)

    def profile(self, *command, **settings):
        """The final profile, which must be there as soon as the program has ended."""
        return self.read(self.run(*command, **settings).pid)

    def kill_dumper(self):
        [dumper] = wait_for(self.dumpers, "the dumper")
        os.kill(dumper, signal.SIGKILL)
        wait_for(lambda: has_ended(dumper), "the dumper's end")

    def dumpers(self):
        """The ids of the dumpers that this test's hosts have started."""
        wanted = b"heapledger\0dumper\0" + bytes(self.folder)
        found = []
        for entry in Path("/proc").glob("[0-9]*/cmdline"):
            try:
                command = entry.read_bytes()
            except OSError:
                continue
            if command.startswith((wanted + b"\0", wanted + b"/")):
                found.append(int(entry.parent.name))
        return found
