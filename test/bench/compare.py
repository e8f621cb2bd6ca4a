"""Runs tools in turn on the same programs, and gives each one's time as a ratio within its round."""

import statistics
from dataclasses import dataclass

from measure import Capped, Run, Tool, measure

SLOW_SECONDS = 15  # a tool that takes longer is run once


@dataclass
class Result:
    wall: list[float]
    cpu: list[float]
    memory: int = 0
    output: int = 0
    error: str = ""


def compare(tools: list[Tool], command: list[str], rounds: int, memory: bool) -> dict[str, Result]:
    """Each tool's baseline must be among `tools`."""
    runs: dict[str, list[Run]] = {tool.name: [] for tool in tools}
    results = {tool.name: Result([], []) for tool in tools}

    def should_repeat(tool: Tool) -> bool:
        slow = tool.baseline is not None and any(run.wall > SLOW_SECONDS for run in runs[tool.name])
        return not slow and not results[tool.name].error

    measure(tools[0], command)
    for turn in range(rounds):
        for tool in filter(should_repeat, tools[:: -1 if turn % 2 else 1]):
            try:
                runs[tool.name].append(measure(tool, command))
            except Capped as error:
                results[tool.name].error = str(error)
    for tool in tools:
        result = results[tool.name]
        for run, base in zip(runs[tool.name], runs[(tool.baseline or tool).name]):
            result.wall.append(run.wall / base.wall)
            result.cpu.append(run.cpu / base.cpu)
            result.output = run.output
        if memory and should_repeat(tool):
            result.memory = measure(tool, command, follow_memory=True).memory
    return results


def spread(ratios: list[float]) -> str:
    if len(ratios) == 1:
        return f"{ratios[0]:.2f}"
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"


def mean_of(results: list[Result], kind: str) -> str:
    if any(result.error for result in results):
        return "–"
    medians = [statistics.median(getattr(result, kind)) for result in results]
    return f"{statistics.geometric_mean(medians):.2f}"


def megabytes(size: int) -> str:
    return "–" if size == 0 else f"{size / 2**20:.{0 if size > 10 * 2**20 else 2}f}"


def print_table(title: str, heads: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in [heads, ["---"] * len(heads), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


def print_comparison(tools: list[Tool], table: dict[str, dict[str, Result]]) -> None:
    rows = []
    for tool in filter(lambda tool: tool.baseline, tools):
        results = [row[tool.name] for row in table.values()]
        cells = [result.error or spread(result.wall) for result in results]
        rows.append([tool.name, *cells, mean_of(results, "wall"), mean_of(results, "cpu")])
    heads = ["", *table, "Geometric mean", "CPU time, mean"]
    print_table("Wall time, as a ratio: median (range)", heads, rows)
    if any(result.memory for row in table.values() for result in row.values()):
        rows = []
        for tool in tools:
            results = [row[tool.name] for row in table.values()]
            cells = [f"{megabytes(each.memory)} / {megabytes(each.output)}" for each in results]
            rows.append([tool.name, *cells])
        print_table("Peak memory / output, in MiB", ["", *table], rows)
