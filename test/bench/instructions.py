"""The parts that count under valgrind, so that their figures do not depend on the machine's load.

A program and its dumper are counted in separate runs, in each of which the other has its usual
speed. The counts stay in build/bench/counts, for callgrind_annotate and cg_annotate.
"""

import os
import re
import shlex
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compare import print_table
from measure import Tool, measure, prepare
from support import workloads
from tools import DORMANT, EXACT, FLOOR, HERE, JEMALLOC_SAMPLED, LIBRARY, NATIVE, OUT, SAMPLED
from tools import Options, allocations_in, build_folder, build_library, with_variables

COUNTS = OUT / "counts"
TIME_CAP = 1200
CACHES = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"]
EVENTS = {
    "Instructions": ["Ir"],
    "Misses of a 32 KiB data cache": ["D1mr", "D1mw"],
    "Misses of an 8 MiB last-level cache": ["ILmr", "DLmr", "DLmw"],
}


@dataclass(frozen=True)
class Job:
    program: str
    command: list[str]
    tool: Tool
    process: str  # host or dumper
    simulate_caches: bool

    @property
    def folder(self) -> Path:
        tool = re.sub(r"\W+", "-", self.tool.name).strip("-")
        return COUNTS / f"{self.program}.{tool}.{self.process}"

    def valgrind(self) -> list[str]:
        """Cachegrind keeps no call graph, which makes it fast enough for the full workloads."""
        name = "callgrind" if self.simulate_caches else "cachegrind"
        caches = ["--cache-sim=yes", *CACHES] if self.simulate_caches else ["--cache-sim=no"]
        files = [f"--{name}-out-file={self.folder}/out.%p", f"--log-file={self.folder}/log"]
        return [shutil.which("valgrind"), f"--tool={name}", "--fair-sched=yes", *caches, *files]


@dataclass
class Count:
    events: dict[str, int]
    allocations: int  # by the final profile


def wrap_dumper(job: Job, build: Path) -> Tool:
    """The library starts the `heapledger` that is beside it, which here is a script."""
    command = shlex.join([*job.valgrind(), str(build / "heapledger")])
    script = job.folder / "heapledger"
    script.write_text(f'#!/bin/sh\nLD_PRELOAD={OUT}/libno_children.so exec {command} "$@"\n')
    script.chmod(0o755)
    return with_variables(job.tool, LD_PRELOAD=shutil.copy(build / LIBRARY, job.folder))


def read_events(folder: Path) -> dict[str, int]:
    """The library's helper processes leave files too, with a copy of their host's counts so far."""
    files = []
    for text in filter(None, (path.read_text() for path in folder.glob("out.*"))):
        names = re.findall(r"^events: (.*)", text, re.M)[0].split()
        totals = re.findall(r"^(?:summary|totals): (.*)", text, re.M)[-1].split()
        files.append(dict.fromkeys(names, 0) | dict(zip(names, map(int, totals))))
    return max(files, key=lambda events: events["Ir"])


def count(job: Job) -> Count:
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir(parents=True)
    build = build_folder(job.tool)
    if job.process == "dumper":
        measure(job.tool, job.command)  # fills the cache of glibc's lines
        tool, command = wrap_dumper(job, build), job.command
    else:
        tool, command = job.tool, [*job.valgrind(), *job.command]
    name = Path(job.command[0]).name
    tool = with_variables(tool, HEAPLEDGER_ONLY=name, HEAPLEDGER_DIR=job.folder, HEAPLEDGER_SEED="1")
    measure(tool, command, time_cap=TIME_CAP)
    is_exact = build and job.tool.key == "exact"
    return Count(read_events(job.folder), allocations_in(build, job.folder) if is_exact else 0)


def count_all(
    commands: dict[str, list[str]], tools: list[Tool], simulate_caches: bool
) -> dict[tuple[str, str, str], Count]:
    """By the names of the program, the tool and the process."""
    build_library("libno_children.so", HERE / "no_children.c")
    jobs = [
        Job(program, command, tool, process, simulate_caches)
        for program, command in commands.items()
        for tool in tools
        for process in (["host", "dumper"] if build_folder(tool) else ["host"])
    ]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), initializer=prepare) as pool:
        counts = pool.map(count, jobs)
        return {(job.program, job.tool.name, job.process): each for job, each in zip(jobs, counts)}


def instructions(options: Options) -> None:
    """The library's cost is all that the host runs beyond the floor, start-up and exit included."""
    programs = options.programs([*workloads.NAMES, "bash"])
    builds = options.tools(EXACT)[1:]
    if not programs or not builds:
        return
    commands = {
        name: workloads.command(name) if options.full else workloads.medium_command(name, OUT)
        for name in programs
    }
    counts = count_all(commands, [NATIVE, FLOOR, *builds], simulate_caches=True)
    allocations = {name: counts[name, EXACT.name, "host"].allocations for name in programs}

    def row(title: str, events: list[str], tool: Tool, process: str, less: Tool | None) -> list[str]:
        cells = []
        for name in programs:
            total = sum(counts[name, tool.name, process].events[event] for event in events)
            if less:
                total -= sum(counts[name, less.name, process].events[event] for event in events)
            cells.append(f"{total / allocations[name]:z,.{0 if events == ['Ir'] else 2}f}")
        return [title, *cells]

    for title, events in EVENTS.items():
        rows = [
            row("the program and its allocator", events, NATIVE, "host", None),
            row("added by the floor", events, FLOOR, "host", NATIVE),
        ]
        for tool in builds:
            rows.append(row(f"{tool.name}: library, above the floor", events, tool, "host", FLOOR))
            rows.append(row(f"{tool.name}: dumper and symbols", events, tool, "dumper", None))
        print_table(f"{title}, for each allocation and its free", ["", *programs], rows)
    rows = [["allocations", *(f"{allocations[name]:,}" for name in programs)]]
    for tool in builds:
        totals = [counts[name, tool.name, "dumper"].events["Ir"] for name in programs]
        rows.append([f"{tool.name}: dumper's instructions", *(f"{total:,}" for total in totals)])
    print_table("Totals", ["", *programs], rows)


def sampled_instructions(options: Options) -> None:
    """The workloads have their full length, as start-up alone would be a large part of 1%."""
    if not (programs := options.programs(workloads.NAMES)):
        return
    # A dormant profiler is counted only on request.
    dormant = [DORMANT] if options.only_tools else []
    tools = options.tools(FLOOR, SAMPLED, *dormant, JEMALLOC_SAMPLED)
    commands = {name: workloads.command(name) for name in programs}
    counts = count_all(commands, tools, simulate_caches=False)

    def row(title: str, tool: Tool, *processes: str) -> list[str]:
        ratios = [
            sum(counts[name, tool.name, process].events["Ir"] for process in processes)
            / counts[name, tool.baseline.name, "host"].events["Ir"]
            for name in programs
        ]
        return [title, *(f"{ratio:.4f}" for ratio in ratios)]

    rows = []
    for tool in filter(lambda tool: tool.baseline, tools):
        rows.append(row(tool.name, tool, "host"))
        if build_folder(tool):
            rows.append(row(f"{tool.name}, with its dumper", tool, "host", "dumper"))
    print_table("Instructions, as a ratio", ["", *programs], rows)
