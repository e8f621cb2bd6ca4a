"""Debian's redis-server, on a Unix socket in the test's folder."""

import os
import socket
import subprocess

from support.profiler import wait_for


class Redis:
    def __init__(self, profiler, **options):
        self.folder = profiler.folder
        arguments = ["--port", "0", "--unixsocket", "socket", "--save", "", "--logfile", "log"]
        self.host = profiler.start("redis-server", *arguments, **options)
        wait_for(lambda: self.ask("ping") == "PONG", "redis")

    def client(self, program, *arguments):
        return subprocess.Popen(
            [program, "-s", "socket", *arguments],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        # The path itself may be longer than a socket's address.
        folder = os.open(self.folder, os.O_PATH)
        connection.connect(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
        return connection

    def ask(self, *words):
        return self.client("redis-cli", *words).communicate()[0].strip()

    def info(self, key):
        return dict(row.split(":", 1) for row in self.ask("info").splitlines() if ":" in row)[key]

    def load(self, requests):
        arguments = f"-n {requests} -r 1000000 -d 200 -P 16 -c 4 -t set,lpush -q"
        return self.client("redis-benchmark", *arguments.split())
