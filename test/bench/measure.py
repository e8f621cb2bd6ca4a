"""Runs one command under one tool, and measures it with everything that it starts."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

TIME_CAP = 60
MEMORY_CAP = 6 << 30
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Tool:
    name: str
    variables: dict[str, str] = field(default_factory=dict)
    prefix: tuple[str, ...] = ()
    baseline: "Tool | None" = None
    key: str = ""  # what --tools calls it


@dataclass
class Run:
    wall: float
    cpu: float
    memory: int
    output: int
    final_profiles: int
    text: str


class Capped(Exception):
    """The command ran out of time or memory."""


def descendants(pid: int) -> list[int]:
    children = []
    try:
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, listing.read_text().split())
    except OSError:
        pass  # it, or one of its threads, has just ended
    return [each for child in children for each in [child, *descendants(child)]]


def proportional_size(pid: int) -> int:
    try:
        rows = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(row.split()[1]) * 1024 for row in rows if row.startswith("Pss:"))


class Watch(threading.Thread):
    """Ends a run at the time cap. If asked, it also follows the memory of all its processes.
    We adopt orphans, so those include the dumper, its keeper and its symbol workers."""

    def __init__(self, follow_memory: bool, time_cap: int) -> None:
        super().__init__()
        self.pause = 0.01 if follow_memory else time_cap
        self.time_cap = time_cap
        self.over = threading.Event()
        self.peak = 0

    def run(self) -> None:
        deadline = time.monotonic() + self.time_cap
        while not self.over.wait(self.pause):
            processes = descendants(os.getpid())
            self.peak = max(self.peak, sum(map(proportional_size, processes)))
            if time.monotonic() >= deadline:
                for pid in processes:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                return


def reap_all() -> float:
    """Waits for every orphan, such as the dumper, and returns the CPU time of all children so far."""
    try:
        while True:
            os.wait()
    except ChildProcessError:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime


def prepare() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # The dumper lifts a soft limit, as it maps the ledgers of thousands of hosts.
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, resource.getrlimit(resource.RLIMIT_AS)[1]))


def measure(
    tool: Tool, command: list[str], follow_memory: bool = False, time_cap: int = TIME_CAP
) -> Run:
    """The wall time runs until the command has ended and the last of its files is in place.
    Following memory slows a run, so its times should not be used."""
    folder = Path(tempfile.mkdtemp(prefix="bench-"))
    watch = Watch(follow_memory, time_cap)
    cpu = reap_all()
    watch.start()
    start = time.time()
    result = subprocess.run(
        [*tool.prefix, *command],
        cwd=folder,
        env={**os.environ, **tool.variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    wall = time.time() - start
    cpu = reap_all() - cpu
    watch.over.set()
    watch.join()
    files = [path.stat() for path in folder.iterdir()]
    wall = max([wall, *(file.st_ctime - start for file in files)])
    output = sum(file.st_size for file in files)
    final_profiles = len(list(folder.glob("*.final.pb.gz")))
    shutil.rmtree(folder)
    if result.returncode != 0:
        raise Capped(f"over {time_cap} s" if wall >= time_cap else f"status {result.returncode}")
    return Run(wall, cpu, watch.peak, output, final_profiles, result.stdout)
