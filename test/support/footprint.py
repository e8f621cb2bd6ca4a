"""Measures what heapledger itself uses: its processes, their memory, and the room of its files."""

import os
from pathlib import Path


def room_of(folder, pattern="*.pb.gz*"):
    """As du counts it. A file counts only if it is still there when all have been listed, so the
    files that count were all there at one moment."""
    total = 0
    for path in [Path(folder), *Path(folder).glob(pattern)]:
        try:
            total += os.lstat(path).st_blocks * 512
        except FileNotFoundError:
            pass
    return total
