"""Run small tasks on one thread per core, with BLAS held to one thread meanwhile."""

import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

from threadpoolctl import ThreadpoolController
lazy from tqdm import tqdm

from mercer.runtime.allocator import warm_up_allocator

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)
BATCH_ROWS = 1 << 15
BATCH_CELLS = 1 << 21
# Where each call to NumPy handles fewer numbers, threads spend their time waiting for the GIL.
THREADED_COST = 1 << 17
QUIET_SECONDS = 2.0

_this_thread = threading.local()
# By process id, so that a forked child does not wait for threads that it did not inherit.
_locks: dict[int, Any] = {}
_holders: Counter[int] = Counter()
# Each BLAS library that is held to one thread, and its own limit, by its path.
_held: dict[str, tuple[Any, int]] = {}


def batch_rows(width: int) -> int:
    """How many rows make one task. It depends on the columns alone, so that results repeat."""
    return max(64, min(BATCH_ROWS, BATCH_CELLS // max(width, 1)))


def spans(stop: int, step: int, start: int = 0) -> list[slice]:
    """Slices of `step` rows that cover those from `start` up to `stop`."""
    return [slice(top, min(top + step, stop)) for top in range(start, stop, step)]


def run[T, R](
    function: Callable[[T], R],
    tasks: Iterable[T],
    *,
    total: int | None = None,
    cost: float | None = None,
) -> Generator[R]:
    """`function` of each task, in order, so that sums do not depend on the number of threads.

    `total` counts the tasks for the progress bar. Work that may be small states its `cost`: about
    how many numbers a task handles in one call to NumPy. If that is under `THREADED_COST`, or
    there is one task, this is a plain `map`, which leaves BLAS alone.

    Keep a task under a tenth of a second: those that have started outlive Ctrl-C.
    """
    warm_up_allocator()
    total = len(tasks) if isinstance(tasks, Sized) else total
    if _is_worker() or (cost is not None and (cost < THREADED_COST or total == 1)):
        yield from map(function, tasks)
        return
    with closing(_run(function, iter(tasks))) as results:
        yield from with_progress(results, total)


def thread_count() -> int:
    """The cores that this process may use, unless a setting or `threadpool_limits` says fewer."""
    if _is_worker():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = [os.environ.get(name, "").split(",")[0].strip() for name in THREAD_SETTINGS]
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting) > 0]
    with _lock():
        held = [threads for _, threads in _held.values()]
        blas = held or [library.num_threads for library in _blas().lib_controllers]
    return min([cores or 1, *limits, *blas])


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Its idle threads spin, and would take cores from ours.

    The limit is global, so the first caller in sets it and the last one out lifts it.
    """
    warm_up_allocator()
    process = os.getpid()
    with _lock():
        _holders[process] += 1
        for library in _blas().lib_controllers:
            if library.filepath not in _held:
                _held[library.filepath] = library, library.num_threads
                _set_threads(library, 1)
    try:
        yield
    finally:
        with _lock():
            _holders[process] -= 1
            while _held and not _holders[os.getpid()]:
                _set_threads(*_held.popitem()[1])


@contextmanager
def one_thread() -> Iterator[None]:
    """Start no threads meanwhile, as the caller is already one of a pool's."""
    was_worker, _this_thread.is_worker = _is_worker(), True
    try:
        with single_blas_thread():
            yield
    finally:
        _this_thread.is_worker = was_worker


def _run[T, R](function: Callable[[T], R], tasks: Iterator[T]) -> Generator[R]:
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


def _is_worker() -> bool:
    return getattr(_this_thread, "is_worker", False)


def _mark_worker() -> None:
    _this_thread.is_worker = True
    for library in _blas().lib_controllers:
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


def _lock() -> Any:
    return _locks.setdefault(os.getpid(), threading.RLock())


def with_progress[T](items: Iterable[T], total: int | None, label: str = "mercer") -> Iterator[T]:
    """Pass `items` through. After two seconds, show a bar on a terminal or in a notebook."""
    remaining = iter(items)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline and _is_watched():
            layout = "{l_bar}{bar}| {remaining} left" if total else "{desc}: {elapsed}"
            yield from tqdm(remaining, label, total, leave=False, initial=done, bar_format=layout)


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
