"""Keep glibc from handing each tile's memory back to the system, to fault it in for the next.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_ set. That also stops glibc from raising its
thresholds as it does elsewhere, and makes the engine three to five times slower.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_OPTION, MMAP_OPTION = -1, -3
FIRST_MMAP_BYTES, LAST_MMAP_BYTES = 1 << 17, 1 << 25

_lock = threading.Lock()
_users: set[object] = set()


@contextmanager
def reusing_memory() -> Iterator[None]:
    """The thresholds that glibc would reach by itself, and afterwards the worker's own again."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(FIRST_MMAP_BYTES))
    if not (trim.isdecimal() and mmap.isdecimal() and platform.libc_ver()[0] == "glibc"):
        yield
        return
    with _lock:
        _users.add(user := object())
        _set_thresholds(2 * LAST_MMAP_BYTES, LAST_MMAP_BYTES)
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            if not _users:
                _set_thresholds(int(trim), int(mmap))


def _set_thresholds(trim: int, mmap: int) -> None:
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(TRIM_OPTION, trim)
    mallopt(MMAP_OPTION, mmap)
