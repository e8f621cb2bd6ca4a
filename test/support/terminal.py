"""A real terminal: a shell in tmux, on a private socket in the test's folder."""

import os
import shlex
import subprocess
from pathlib import Path

from support.command import command_line
from support.profiler import wait_for


class Terminal:
    def __init__(self, folder, width=120, height=24):
        self.folder = folder
        shell = ["env", "PS1=$ ", "HISTFILE=", "bash", "--norc", "--noediting"]
        self.tmux("new-session", "-d", "-x", width, "-y", height, *shell)
        self.shell = int(self.property("pane_pid"))
        self.wait("$")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server", check=False)

    def tmux(self, *arguments, check=True):
        return subprocess.run(
            ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *map(str, arguments)],
            cwd=self.folder,
            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "SHELL": "/bin/sh"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=check,
        ).stdout

    def property(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", text)

    def enter(self, line):
        self.type(line + "\n")

    def heapledger(self, *arguments, before=""):
        """Starts the command. `before` is shell text, such as settings of variables."""
        self.enter(f"{before} {shlex.join(command_line(*arguments))}")

    def job(self):
        """The id of the shell's one child."""
        [pid] = Path(f"/proc/{self.shell}/task/{self.shell}/children").read_text().split()
        return int(pid)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def lines(self, styled=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if styled else [])).splitlines()

    def until(self, condition, styled=False):
        """Waits for a screen whose lines meet the condition, and returns them."""
        seen = []

        def look():
            seen[:] = self.lines(styled)
            return condition(seen)

        try:
            wait_for(look, "the screen")
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *seen])) from None
        return seen

    def wait(self, *texts, without=None):
        """Waits for a screen with all the texts. Runs of spaces count as one."""

        def shows(lines):
            screen = "\n".join(" ".join(line.split()) for line in lines)
            return all(text in screen for text in texts) and not (without and without in screen)

        return self.until(shows)
