"""The benchmark. Prints its tables as Markdown, and leaves a chart in build/bench."""

import argparse
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import chart
from compare import Result, compare, print_comparison, print_table, spread
from measure import Tool, measure, prepare
from scale import Scale
from support import paths, workloads

HERE = paths.TESTS / "bench"
OUT = paths.BUILD / "bench"
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
PROFILING = "prof:true,prof_final:true,prof_prefix:out"


def ours(name: str, **options: str) -> Tool:
    variables = {f"HEAPLEDGER_{key.upper()}": value for key, value in options.items()}
    return Tool(name, {"LD_PRELOAD": str(paths.library()), **variables}, baseline=NATIVE)


NATIVE = Tool("no profiler")
ON_JEMALLOC = Tool("jemalloc, no profiler", JEMALLOC)
EXACT = ours("heapledger")
SAMPLED = ours("heapledger, sample=512k", sample="512k")
DORMANT = ours("heapledger, active=0", active="0")
EXACT_PEERS = [
    Tool("heaptrack", prefix=("heaptrack", "-o", "out"), baseline=NATIVE),
    Tool("gperftools", {"LD_PRELOAD": "libtcmalloc.so.4", "HEAPPROFILE": "out"}, baseline=NATIVE),
    Tool(
        "jemalloc, exact",
        {**JEMALLOC, "MALLOC_CONF": f"{PROFILING},lg_prof_sample:0"},
        baseline=ON_JEMALLOC,
    ),
]
SAMPLED_PEER = Tool(
    "jemalloc, sampled", {**JEMALLOC, "MALLOC_CONF": PROFILING}, baseline=ON_JEMALLOC
)
REAL = {name: workloads.command(name) for name in workloads.NAMES}


def build(name: str, *arguments: str | Path, compiler: str = "gcc") -> str:
    flags = ["-O2", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{paths.ROOT}/src"]
    subprocess.run([compiler, *flags, *map(str, arguments), "-o", OUT / name], check=True)
    return str(OUT / name)


def compare_on(
    programs: dict[str, list[str]], tools: list[Tool], rounds: int, memory: bool = False
) -> dict[str, dict[str, Result]]:
    table = {name: compare(tools, command, rounds, memory) for name, command in programs.items()}
    print_comparison(tools, table)
    return table


def exact(rounds: int) -> None:
    table = compare_on(REAL, [NATIVE, EXACT, ON_JEMALLOC, *EXACT_PEERS], rounds, memory=True)
    names = [tool.name for tool in [EXACT, *EXACT_PEERS]]
    (OUT / "performance.svg").write_text(chart.draw(table, names))


def quick(rounds: int) -> None:
    compare_on(REAL, [NATIVE, EXACT], rounds)


def sampled(rounds: int) -> None:
    compare_on(REAL, [NATIVE, SAMPLED, DORMANT, ON_JEMALLOC, SAMPLED_PEER], 2 * rounds)


def cpu(rounds: int) -> None:
    peer = Tool(
        "gperftools, CPU", {"LD_PRELOAD": "libprofiler.so.0", "CPUPROFILE": "out"}, baseline=NATIVE
    )
    tools = [
        ours("heapledger, events=cpu", events="cpu"),
        ours("heapledger, events=cpu,wall,lock", events="cpu,wall,lock"),
    ]
    compare_on(REAL, [NATIVE, *tools, peer], 2 * rounds)


def others(rounds: int) -> None:
    compare_on(workloads.other_commands(OUT), [NATIVE, EXACT], rounds)


def instructions(_rounds: int) -> None:
    """Subtracts a short run from a long one, which leaves out the cost of start-up and exit."""
    churn = build("churn", workloads.FOLDER / "churn.c")
    short, long = 500_000, 2_500_000

    def per_pair(tool: Tool) -> float:
        totals = []
        for pairs in (short, long):
            counts = OUT / "callgrind.out"
            command = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}", churn]
            only = Tool(tool.name, {**tool.variables, "HEAPLEDGER_ONLY": "churn"})
            measure(only, [*command, "1", str(pairs)])
            totals.append(int(re.findall(r"totals: (\d+)", counts.read_text())[0]))
        return (totals[1] - totals[0]) / (long - short)

    native = per_pair(NATIVE)
    rows = [[tool.name, f"{per_pair(tool) - native:.1f}"] for tool in [SAMPLED, DORMANT, EXACT]]
    print_table("Instructions added to a malloc and free on churn", ["", "Instructions"], rows)


def threads(rounds: int) -> None:
    churn = build("churn", workloads.FOLDER / "churn.c")
    counts, pairs = [1, 2, 64], 12_800_000
    rows = []
    for tool in [NATIVE, EXACT]:
        times = [
            [measure(tool, [churn, str(count), str(pairs // count)]).cpu for count in counts]
            for _ in range(rounds)
        ]
        first = statistics.median(row[0] for row in times) / pairs * 1e9
        ratios = [spread([row[column] / row[0] for row in times]) for column in (1, 2)]
        rows.append([tool.name, f"{first:.0f} ns", *ratios])
    heads = ["", "1 thread", "2 threads, as a ratio", "64 threads, as a ratio"]
    print_table("CPU time for each allocation on churn", heads, rows)


def table(rounds: int) -> None:
    recorder = build("librecorder.so", "-shared", "-fPIC", HERE / "recorder.c")
    sources = sorted(paths.ROOT.glob("src/common/*/*.c"))
    maps = build("maps.o", "-c", HERE / "replay_maps.cc", compiler="g++")
    replay = build("replay", HERE / "replay.c", maps, *sources, "-lstdc++")
    trace, rows = OUT / "trace", []
    for name in ["python", "lua"]:
        measure(Tool("recorder", {"LD_PRELOAD": recorder, "TRACE": str(trace)}), REAL[name])
        times = [
            [float(word) for word in measure(NATIVE, [replay, str(trace)]).text.split()]
            for _ in range(rounds)
        ]
        ratios = [spread([row[column] / row[1] for row in times]) for column in (0, 2)]
        rows.append([name, f"{statistics.median(row[1] for row in times):.0f} ns", *ratios])
    trace.unlink()
    heads = [
        "Trace",
        "std::map, each operation",
        "heapledger, as a ratio",
        "std::unordered_map, as a ratio",
    ]
    print_table("The block table alone", heads, rows)


def large(rounds: int) -> None:
    hoard = build("hoard", workloads.FOLDER / "hoard.c")
    latency = build("latency", HERE / "latency.c")
    blocks = 20_000_000
    rows = []
    for tool in [NATIVE, EXACT]:
        growth = [
            measure(tool, [hoard, str(blocks)]).wall
            / measure(tool, [hoard, str(blocks // 10)]).wall
            for _ in range(rounds)
        ]
        rows.append([f"Time against 2 million, {tool.name}", spread(growth)])
    resident = [int(measure(tool, [latency, str(blocks)]).text.split()[1]) for tool in [NATIVE, EXACT]]
    rows.append(["Bytes added for each live block", f"{(resident[1] - resident[0]) / blocks:.1f}"])
    print_table("20 million live blocks", ["", ""], rows)


def scale(rounds: int, rows: list[str] = Scale.ROWS, divisor: int = 1) -> None:
    programs = [
        build("scale", HERE / "scale.c"),
        build("plugin.so", "-shared", "-fPIC", "-Wl,--build-id", HERE / "scale.c"),
        build("latency", HERE / "latency.c"),
    ]
    bench = Scale(*programs, rounds=max(rounds // 2, 1), divisor=divisor)
    print_table("Many processes, many threads, long lives", ["What", "Result", "Target"], [])
    for row in rows:
        for line in bench.lines(row):
            print("| " + " | ".join(line) + " |", flush=True)


def start(rounds: int) -> None:
    loop = ["bash", "-c", "for ((i = 0; i < 1000; i++)); do /bin/echo $i; done"]
    rows = []
    for name, command, count, repeats in [
        ("/bin/echo alone", ["/bin/echo"], 1, 20 * rounds),
        ("Each of 1,000 in a shell loop", loop, 1000, rounds),
    ]:
        added = [
            measure(EXACT, command).wall - measure(NATIVE, command).wall for _ in range(repeats)
        ]
        rows.append([name, spread([time * 1000 / count for time in added])])
    print_table("Time added to a small program", ["", "Milliseconds"], rows)


def main() -> None:
    parts = {
        part.__name__: part
        for part in [exact, sampled, cpu, others, instructions, threads, table, large, scale, start]
    }
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "part", nargs="*", help=f"any of {', '.join(parts)}; or quick: exact with no peers"
    )
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument(
        "--rows", nargs="+", choices=Scale.ROWS, default=Scale.ROWS, help="only these rows of scale"
    )
    parser.add_argument("--divide", type=int, default=1, help="divide the sizes of scale by this")
    arguments = parser.parse_args()
    chosen = arguments.part or list(parts)
    parts["quick"] = quick
    parts["scale"] = lambda rounds: scale(rounds, arguments.rows, arguments.divide)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    OUT.mkdir(exist_ok=True)
    os.environ.update(workloads.ENVIRONMENT, XDG_CACHE_HOME=str(OUT.resolve()))
    prepare()
    for name in chosen:
        print(f"\n## {name}", flush=True)
        parts[name](arguments.rounds)


if __name__ == "__main__":
    main()
