"""Measures what heapledger itself uses: its processes, their memory, and the room of its files."""

import os
import re
import shutil
import signal
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from support import paths
from support.profiler import Profiler, wait_for


def room_of(folder, pattern="*.pb.gz*"):
    """As du counts it. A file counts only if it is still there when all have been listed, so the
    files that count were all there at one moment."""
    total = 0
    for path in [Path(folder), *Path(folder).glob(pattern)]:
        with suppress(FileNotFoundError):
            total += os.lstat(path).st_blocks * 512
    return total


def status_of(pid):
    """The numbers of /proc/PID/status, with sizes in bytes. A missing one is 0."""
    rows = re.findall(r"^(\w+):\s*(\d+)( kB)?$", Path(f"/proc/{pid}/status").read_text(), re.M)
    return Counter({key: int(value) * (1024 if unit else 1) for key, value, unit in rows})


def open_files(pid):
    """The path and the status of each."""
    files = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.append((os.readlink(link), link.stat()))
    return files


class Installation(Profiler):
    """A profiler with a copy of the build, in a temporary folder that any user can work in. All that
    runs the copied command is ours, whatever its role and its parent. Profiles go to `out`."""

    def __init__(self, build=None):
        super().__init__(Path(tempfile.mkdtemp(prefix="heapledger-")).resolve())
        self.folder.chmod(0o777)
        self.out = self.folder / "out"
        build = build or paths.BUILD
        self.command = shutil.copy(build / "heapledger", self.folder)
        self.library = shutil.copy(build / paths.library().name, self.folder)

    def __exit__(self, *_):
        for host in self.hosts:
            with suppress(ProcessLookupError):
                os.killpg(host.pid, signal.SIGKILL)
        super().__exit__()
        wait_for(lambda: not self.kill_all(), "the end of heapledger's processes")
        shutil.rmtree(self.folder, ignore_errors=True)

    def environment(self, env=None, preload=None, **options):
        env = {"XDG_CACHE_HOME": str(self.folder / "cache"), **(env or {})}
        preload = self.library if preload is None else preload
        return super().environment(env, preload, dir=self.out, **options)

    def start(self, *command, popen=None, **settings):
        return super().start(*command, popen={"process_group": 0, **(popen or {})}, **settings)

    def processes(self):
        found = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if os.readlink(f"/proc/{name}/exe") == self.command:
                    found.append(int(name))
        return found

    def kill_all(self):
        processes = self.processes()
        for pid in processes:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return processes

    def usage(self):
        """Of all our processes: `tasks`, `descriptors`, seconds of `cpu`, bytes of private `memory`,
        and the bytes of the `ledgers` that they have open. `lasting memory` leaves out the symbol
        workers, which end when they are idle."""
        usage, ledgers = Counter(), {}
        for pid in self.processes():
            with suppress(OSError):
                status, files = status_of(pid), open_files(pid)
                times = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
                usage.update(
                    tasks=status["Threads"],
                    descriptors=len(files),
                    cpu=sum(map(int, times)) / os.sysconf("SC_CLK_TCK"),
                    memory=status["RssAnon"] + status["VmSwap"],
                )
                if b"symbol-worker" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                    usage["lasting memory"] += status["RssAnon"] + status["VmSwap"]
                for path, file in files:
                    if "memfd:" in path or re.search(r"\.ledger( \(deleted\))?$", path):
                        ledgers[file.st_dev, file.st_ino] = file.st_blocks * 512
        usage["ledgers"] = sum(ledgers.values())
        return usage
