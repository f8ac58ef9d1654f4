"""Run small tasks on one thread per core, with BLAS held to one thread meanwhile."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from mercer.runtime.progress import with_progress

T = TypeVar("T")
R = TypeVar("R")

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
BATCH_ROWS = 1 << 15
BATCH_CELLS = 1 << 21


def batch_rows(width: int) -> int:
    """How many rows make one task. It depends on the columns alone, so that results repeat."""
    return max(64, min(BATCH_ROWS, BATCH_CELLS // max(width, 1)))


def run(function: Callable[[T], R], tasks: Iterable[T], *, total: int | None = None) -> Iterator[R]:
    """`function` of each task, in order, so that sums do not depend on the number of threads.

    Keep a task under a tenth of a second: those that have started outlive Ctrl-C.
    """
    if getattr(_this_thread, "is_worker", False):
        return map(function, tasks)
    total = len(tasks) if isinstance(tasks, Sized) else total
    return with_progress(_run(function, iter(tasks)), total)


def thread_count() -> int:
    """The cores that this process may use, unless a setting or `threadpool_limits` says fewer."""
    if getattr(_this_thread, "is_worker", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = [os.environ.get(name, "").split(",")[0].strip() for name in THREAD_SETTINGS]
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting) > 0]
    return min([cores or 1, *limits, *_hold.blas_threads()])


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Its idle threads spin, and would take cores from ours."""
    hold = _hold
    hold.enter()
    try:
        yield
    finally:
        hold.leave()


@contextmanager
def one_thread() -> Iterator[None]:
    """Start no threads meanwhile, as the caller is already one of a pool's."""
    was_worker, _this_thread.is_worker = getattr(_this_thread, "is_worker", False), True
    try:
        with single_blas_thread():
            yield
    finally:
        _this_thread.is_worker = was_worker


def _run(function: Callable[[T], R], tasks: Iterator[T]) -> Iterator[R]:
    threads = thread_count()
    first = list(islice(tasks, 2))
    with single_blas_thread():
        if threads == 1 or len(first) < 2:
            yield from map(function, chain(first, tasks))
            return
        pool = ThreadPoolExecutor(threads, "mercer", initializer=_mark_worker)
        pending: deque[Future[R]] = deque()
        try:
            for task in chain(first, tasks):
                pending.append(pool.submit(function, task))
                if len(pending) > 3 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # After Ctrl-C, a task that is still compiling must not hold us up.
            pool.shutdown(wait=sys.exception() is None, cancel_futures=True)


def _mark_worker() -> None:
    _this_thread.is_worker = True
    for library in _hold.libraries():
        if library.num_threads != 1:  # MKL's and OpenMP's limits are each thread's own
            _set_threads(library, 1)


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    # threadpoolctl 3.8 now ignores every other thread's requests, until this one ends a limit.
    with _blas().select(user_api=[]).limit():
        pass


def _blas() -> Any:
    return _find_blas("scipy.linalg" in sys.modules)


@cache
def _find_blas(scipy_loaded: bool) -> Any:
    # Finding the libraries takes a millisecond, and SciPy brings a second one.
    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """BLAS's limit is global, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders = 0
        self.original: dict[str, tuple[Any, int]] = {}

    def libraries(self) -> list[Any]:
        return list(_blas().lib_controllers)

    def blas_threads(self) -> list[int]:
        with self.lock:
            held = [threads for _, threads in self.original.values()]
            return held or [library.num_threads for library in self.libraries()]

    def enter(self) -> None:
        with self.lock:
            self.holders += 1
            for library in self.libraries():
                if library.filepath not in self.original:
                    self.original[library.filepath] = library, library.num_threads
                    _set_threads(library, 1)

    def leave(self) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.restore()

    def restore(self) -> None:
        while self.original:
            library, threads = self.original.popitem()[1]
            _set_threads(library, threads)


def _forget_parent_threads() -> None:
    global _hold
    _hold.restore()
    _hold = _BlasHold()


# glibc hands memory back to the system, to fault it in again for the next tile, until it has seen
# a larger block freed. This one is never touched, and makes NumPy's temporaries up to 8× quicker.
np.empty(1 << 24, np.uint8)

_this_thread = threading.local()
_hold = _BlasHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent_threads)
