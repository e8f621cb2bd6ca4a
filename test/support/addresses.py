"""Turns address randomisation off, for programs that cannot bear it."""

import contextlib
import ctypes
import subprocess

import pytest

ADDR_NO_RANDOMIZE = 0x40000
QUERY = 0xFFFFFFFF


@contextlib.contextmanager
def fixed():
    """Applies to what is started inside. Under a kernel with 32 bits of entropy, the sanitizers of
    gcc 12 crash at random, whenever a mapping lands in the space that they reserve."""
    personality = ctypes.CDLL(None).personality
    personality.argtypes = [ctypes.c_ulong]
    before = personality(QUERY)
    if personality(before | ADDR_NO_RANDOMIZE) == -1 and not has_little_entropy():
        pytest.skip("the sandbox keeps addresses random, in more bits than a sanitizer allows")
    yield
    personality(before)


def has_little_entropy():
    """With 28 bits, libraries lie in the top 1.5 TiB. The setting itself needs root to read."""
    for _ in range(8):
        line = subprocess.check_output(["grep", "-m1", "libc", "/proc/self/maps"], text=True)
        if int(line.split("-")[0], 16) < 0x7E8000000000:
            return False
    return True
