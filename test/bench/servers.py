"""The benchmark's part `servers`: throughput, latency and CPU time under load.

A server is kept running for each tool, and in each round they get a short burst of load in turn.
A second server with no profiler shows how large a difference comes about by chance.
"""

import random
import re
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from compare import print_table
from measure import Tool, reap_all
from server_load import LOADS, Burst, Sandbox
from support.profiler import wait_for
from tools import EXACT, HEAPTRACK, NATIVE, SAMPLED, Options, allocations_in, build_folder

CONTROL = replace(NATIVE, name="no profiler, again")
ROUNDS_FOR_EACH = 8  # of --rounds
RESAMPLES = 1000


@dataclass
class Round:
    """The times count from the end of the server's last burst, as a dumper also works in between."""

    burst: Burst
    elapsed: float
    cpu: float
    profiler_cpu: float


Figure = Callable[[list[Round]], float]


def throughput(rounds: list[Round]) -> float:
    return sum(each.burst.requests for each in rounds) / sum(each.burst.seconds for each in rounds)


def p99(rounds: list[Round]) -> float:
    return statistics.median(each.burst.p99 for each in rounds)


def cpu_for_request(rounds: list[Round]) -> float:
    return sum(each.cpu for each in rounds) / sum(each.burst.requests for each in rounds) * 1e6


def profiler_time(rounds: list[Round]) -> str:
    """A server rests for most of the run, so the first figure is higher than under a steady load."""
    total = sum(each.profiler_cpu for each in rounds)
    of_server = total / sum(each.cpu for each in rounds)
    of_core = total / sum(each.elapsed for each in rounds)
    return f"{of_server:.1%} of the server's, {of_core:.2%} of a core" if total else "–"


def ratio(figure: Figure, rounds: list[Round], native: list[Round]) -> str:
    """With its 95% confidence interval, from drawing whole rounds with replacement."""
    draws = [random.choices(range(len(rounds)), k=len(rounds)) for _ in range(RESAMPLES)]
    ratios = [figure([rounds[i] for i in at]) / figure([native[i] for i in at]) for at in draws]
    low, *_, high = statistics.quantiles(ratios, n=40)
    return f"{figure(rounds) / figure(native):.3f} ({low:.3f}–{high:.3f})"


def allocations_seen(sandbox: Sandbox, errors: str) -> str:
    """In the server's whole life. It shows what a profiler misses."""
    if build := build_folder(sandbox.tool):
        wait_for(lambda: not sandbox.processes(), "the final profiles")
        return f"{allocations_in(build, sandbox.out):,}"
    found = re.search(r"heaptrack stats:\s+allocations:\s+(\d+)", errors)
    return f"{int(found[1]):,}" if found else "–"


def run(name: str, tools: list[Tool], count: int) -> tuple[list[list[Round]], list[str]]:
    """Returns each tool's rounds, and the allocations that it has seen."""
    with ExitStack() as stack:
        sandboxes = [stack.enter_context(Sandbox(tool)) for tool in tools]
        loads = [LOADS[name](sandbox) for sandbox in sandboxes]
        rounds: list[list[Round]] = [[] for _ in tools]
        clocks = [[0.0] * 3 for _ in tools]
        for _ in range(1 + count):
            for i in random.sample(range(len(tools)), len(tools)):
                burst = loads[i].burst()
                now = [time.monotonic(), *sandboxes[i].cpu_times(loads[i].pid)]
                rounds[i].append(Round(burst, *(new - old for new, old in zip(now, clocks[i]))))
                clocks[i] = now
        seen = [allocations_seen(sandbox, load.stop()) for sandbox, load in zip(sandboxes, loads)]
    reap_all()
    return [each[1:] for each in rounds], seen  # the first warms up


def servers(options: Options) -> None:
    tools = [NATIVE, CONTROL, *options.tools(SAMPLED, EXACT, HEAPTRACK)[1:]]
    count = ROUNDS_FOR_EACH * options.rounds
    heads = ["", "Requests a second", "Ratio", "99th percentile, µs", "Ratio"]
    heads += ["Server's CPU time for each request, µs", "Ratio"]
    heads += ["CPU time of the profiler's processes", "Allocations seen"]
    for name in options.programs(list(LOADS)):
        rounds, seen = run(name, tools, count)
        rows = []
        for tool, own, allocations in zip(tools, rounds, seen):
            row = [tool.name]
            for figure, digits in [(throughput, 0), (p99, 0), (cpu_for_request, 2)]:
                row.append(f"{figure(own):,.{digits}f}")
                row.append("" if tool is NATIVE else ratio(figure, own, rounds[0]))
            rows.append([*row, profiler_time(own), allocations])
        title = f"{name} under {LOADS[name].TITLE}; {count} rounds (95% confidence interval)"
        print_table(title, heads, rows)
