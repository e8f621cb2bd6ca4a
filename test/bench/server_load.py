"""Servers under their own load generators, each in a folder of its own and under one tool."""

import csv
import os
import re
import signal
import socket
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from measure import TIME_CAP, Tool, descendants
from support.footprint import Installation
from support.profiler import Host, stat_of, wait_for
from support.servers import Postgres, Redis
from tools import build_folder

BURST_SECONDS = 0.2
CORES = sorted(os.sched_getaffinity(0))


@dataclass
class Burst:
    requests: float
    seconds: float
    p99: float  # in microseconds


def cpu_time(pid: int) -> float:
    """With that of its children that have ended."""
    try:
        children = sum(map(int, stat_of(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
        return children + time.clock_gettime(~pid << 3 | 2)  # the id from clock_getcpuclockid
    except OSError:
        return 0


class Sandbox(Installation):
    """The server and its profiler share one core, and the load generator has another."""

    def __init__(self, tool: Tool) -> None:
        super().__init__(build_folder(tool))
        self.tool = tool

    def start(self, *command: object, popen: dict | None = None) -> Host:
        variables = self.tool.variables | {"LD_PRELOAD": self.library}
        pinned = ["taskset", "-c", CORES[0], *self.tool.prefix, *command]
        env = variables if build_folder(self.tool) else {}
        return super().start(*pinned, popen=popen, preload="", env=env)

    def start_client(self, *command: object) -> Host:
        return super().start("taskset", "-c", CORES[-1], *command, preload="")

    def run_client(self, *command: object) -> str:
        client = self.start_client(*command)
        output, errors = client.communicate(timeout=TIME_CAP)
        assert client.returncode == 0, errors
        return output

    def cpu_times(self, server: int) -> tuple[float, float]:
        """Of the server's processes, and of the profiler's own."""
        started, own = self.hosts[0].pid, set(self.processes())
        serving = {server, *descendants(server)} - own
        own |= {started, *descendants(started)} - serving
        return sum(map(cpu_time, serving)), sum(map(cpu_time, own))

    def stop(self, server: int, number: int) -> str:
        """Returns what the server and its profiler have written to standard error. Under heaptrack,
        the process that we started is only a script."""
        os.kill(server, number)
        return self.hosts[0].finish()


class RedisLoad:
    TITLE = "redis-benchmark: SET of 100 bytes on 100,000 keys, from 16 connections"
    REQUESTS = 15_000

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.pid = int(Redis(sandbox).info("process_id"))
        self.benchmark("-n", 300_000, "-P", 32)

    def benchmark(self, *arguments: object) -> dict[str, str]:
        command = "redis-benchmark -s socket -t set -d 100 -r 100000 -c 16 --csv".split()
        [row] = csv.DictReader(self.sandbox.run_client(*command, *arguments).splitlines())
        return row

    def burst(self) -> Burst:
        row = self.benchmark("-n", self.REQUESTS)
        seconds = self.REQUESTS / float(row["rps"])
        return Burst(self.REQUESTS, seconds, float(row["p99_latency_ms"]) * 1000)

    def stop(self) -> str:
        return self.sandbox.stop(self.pid, signal.SIGTERM)


NGINX = """daemon off; master_process off; pid nginx.pid; error_log errors.log;
events {}
http {
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:PORT; root .; }
}
"""
WRK_REPORT = """function done(all, latency)
  local e = all.errors
  print(all.requests, all.duration, latency:percentile(99), e.connect + e.read + e.write + e.status)
end
"""


class NginxLoad:
    """nginx runs as one process, as heaptrack would not follow it into a worker."""

    TITLE = "wrk: a file of 1 KiB, from 16 connections"

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, folder = sandbox, sandbox.folder
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(self.port)))
        (folder / "page.html").write_text("x" * 1024)
        (folder / "report.lua").write_text(WRK_REPORT)
        arguments = ["-p", folder, "-c", "nginx.conf", "-e", "errors.log"]
        sandbox.start("/usr/sbin/nginx", *arguments)
        pid_file = folder / "nginx.pid"  # written once it has the port
        self.pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text(), "nginx"))

    def burst(self) -> Burst:
        """wrk runs for whole seconds, or to the first tenth after SIGINT."""
        command = "stdbuf -oL wrk -t 1 -c 16 -d 2 -s report.lua".split()
        client = self.sandbox.start_client(*command, f"http://127.0.0.1:{self.port}/page.html")
        client.stdout.readline()
        time.sleep(BURST_SECONDS - 0.05)
        client.send_signal(signal.SIGINT)
        report = client.communicate(timeout=TIME_CAP)[0].splitlines()[-1]
        requests, microseconds, p99, errors = map(float, report.split())
        assert errors == 0
        return Burst(requests, microseconds / 1e6, p99)

    def stop(self) -> str:
        return self.sandbox.stop(self.pid, signal.SIGQUIT)


class PostgresLoad:
    """One pgbench is stopped between the bursts. A new one for each would measure the start and
    the end of its connections' processes."""

    TITLE = "pgbench: select only, from 4 connections"

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.server = Postgres(sandbox)
        self.pid = int((sandbox.folder / "data/postmaster.pid").read_text().split()[0])
        command = ["pgbench", "-h", sandbox.folder, "-p", "5432", "-U", "test"]
        sandbox.run_client(*command, "-i", "postgres")
        self.client = sandbox.start_client(*command, *"-n -S -c 4 -T 86400 -l postgres".split())
        self.log: Path = wait_for(lambda: sandbox.files("pgbench_log.*"), "pgbench")[0]
        wait_for(lambda: self.log.stat().st_size, "the first queries")
        self.client.send_signal(signal.SIGSTOP)

    def burst(self) -> Burst:
        """The log lacks the last few queries, which are taken to come at the same rate."""
        offset, start = self.log.stat().st_size, time.time()
        self.client.send_signal(signal.SIGCONT)
        time.sleep(BURST_SECONDS)
        wait_for(lambda: self.log.stat().st_size > offset + 8192, "some queries")
        self.client.send_signal(signal.SIGSTOP)
        seconds = time.time() - start
        with self.log.open() as log:
            log.seek(offset)
            rows = re.findall(r"\n\d+ \d+ (\d+) \d+ (\d+) (\d+)(?=\n)", log.read())
        queries = [(int(took), int(whole) + int(part) / 1e6) for took, whole, part in rows]
        latencies = [took for took, end in queries if end - took / 1e6 >= start]
        rate = len(latencies) / (queries[-1][1] - start)
        return Burst(rate * seconds, seconds, statistics.quantiles(latencies, n=100)[98])

    def stop(self) -> str:
        self.client.kill()
        self.sandbox.stop(self.pid, signal.SIGINT)
        return self.server.log()


LOADS = {"redis": RedisLoad, "nginx": NginxLoad, "postgres": PostgresLoad}
