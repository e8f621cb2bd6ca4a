"""The benchmark's part `start`: what each short process costs."""

import statistics

from compare import print_table, spread
from measure import Run, Tool, measure
from tools import EXACT, HERE, NATIVE, SAMPLED, Options, build


def rows_of(
    title: str, command: list[str], processes: int, tools: list[Tool], rounds: int
) -> list[list[str]]:
    runs: dict[str, list[Run]] = {tool.name: [] for tool in tools}
    for turn in range(rounds):
        for tool in tools[:: -1 if turn % 2 else 1]:
            runs[tool.name].append(measure(tool, command))
    native = runs[NATIVE.name]
    milliseconds = 1000 / processes
    usual = statistics.median(run.wall for run in native) * milliseconds
    rows, this_build = [], {}
    for tool in tools[1:]:
        pairs = list(zip(runs[tool.name], native))
        added = [(run.wall - base.wall) * milliseconds for run, base in pairs]
        first = this_build.setdefault(tool.key, added)
        rows.append(
            [
                title,
                tool.name,
                f"{usual:.2f}",
                spread(added),
                spread([run.wall / base.wall for run, base in pairs]),
                spread([run.cpu / base.cpu for run, base in pairs]),
                f"{min(run.final_profiles for run, _ in pairs):,}",
                "" if first is added else spread([a / b for a, b in zip(first, added)]),
            ]
        )
    return rows


def start(options: Options) -> None:
    commands, forks = 1000 // options.divide, 2000 // options.divide
    loop = ["bash", "-c", f"for ((i = 0; i < {commands}; i++)); do /bin/echo $i; done"]
    server = [build("fork_rate", HERE / "fork_rate.c"), str(forks)]
    cases = {
        "echo": ("/bin/echo alone", ["/bin/echo"], 1, [EXACT], 20),
        "loop": (f"Each of {commands:,} in a shell loop", loop, commands, [EXACT], 1),
        "fork": (f"Each of {forks:,} forks", server, forks, [SAMPLED, EXACT], 1),
    }
    rows = []
    for name in options.programs(list(cases)):
        title, command, processes, modes, repeats = cases[name]
        if tools := options.tools(*modes):
            rows += rows_of(title, command, processes, tools, repeats * options.rounds)
    heads = ["", "", "No profiler, ms", "Added, ms", "Wall time, ratio", "CPU time, ratio"]
    heads += ["Final profiles", "This build's added time, against that one's"]
    shown = len(heads) if options.against else -1
    print_table("Short processes: median (range)", heads[:shown], [row[:shown] for row in rows])
