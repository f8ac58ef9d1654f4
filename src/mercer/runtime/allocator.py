"""Keep glibc from handing each tile's memory back to the system, to fault it in for the next.

glibc does so with large blocks until it has seen a larger one freed, and then raises its own
thresholds; see M_MMAP_THRESHOLD in mallopt(3). On other C libraries, nothing is done.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
FIRST_MMAP_BYTES, LAST_MMAP_BYTES = 1 << 17, 1 << 25

_lock = threading.Lock()
_users: set[object] = set()


@cache
def warm_up_allocator() -> None:
    """Free 16 MB that were never touched, once. That makes NumPy's temporaries up to 8× quicker.

    It has the lasting effect of freeing any array of that size, and no other. To set the
    thresholds and put them back would do more: `mallopt` stops them from adapting for good.
    """
    if libc := _glibc():
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(LAST_MMAP_BYTES // 2))))


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Meanwhile, the thresholds that glibc would reach, where the environment has fixed them.

    Dask starts its workers with MALLOC_TRIM_THRESHOLD_ set, which slows the engine 3 to 5 times.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(FIRST_MMAP_BYTES))
    if not (trim.isdecimal() and mmap.isdecimal() and (libc := _glibc())):
        yield
        return
    with _lock:
        _users.add(user := object())
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LAST_MMAP_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, LAST_MMAP_BYTES)
    try:
        yield
    finally:
        with _lock:
            _users.remove(user)
            if not _users:
                libc.mallopt(M_TRIM_THRESHOLD, int(trim))
                libc.mallopt(M_MMAP_THRESHOLD, int(mmap))


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
