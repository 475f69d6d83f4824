"""Giving freed memory back to the system.

Each paused pass keeps a few small objects between the large blocks that it has freed. glibc can then use few of those
blocks again, and would hold them all: about a gigabyte, in a job that needs a fraction of that.
"""

import ctypes
import mmap
from pathlib import Path

_SLACK_BYTES = 160 << 20
# Other C libraries lack it, and give large blocks back by themselves.
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


class Heap:
    """Pages that were given back cost time to get again, so that is done only when many have gathered."""

    def __init__(self) -> None:
        self._limit = 0

    def trim(self) -> None:
        if _malloc_trim and _resident_bytes() > self._limit:
            _malloc_trim(0)
            self._limit = _resident_bytes() + _SLACK_BYTES
