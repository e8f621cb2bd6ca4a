"""Namespaces for the tests that need them."""

import subprocess

import pytest


def unshare(*flags):
    """The start of a command line. Skips the test on a machine that forbids it."""
    command = ["unshare", *flags]
    if subprocess.run([*command, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"this machine forbids {' '.join(command)}")
    return command
