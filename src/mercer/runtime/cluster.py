"""Dask's workers in place of threads. Scheduling, retries and transport are Dask's own."""

# mypy: allow-untyped-calls
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain
from operator import add
from typing import Any
lazy import asyncio

lazy import dask
lazy from dask.delayed import delayed
lazy from distributed import Security
lazy from distributed.comm.core import connect

from mercer.runtime.allocator import reusing_memory
from mercer.runtime.threads import one_thread

FAN_IN = 8
CONNECT_SECONDS = 10
# Dask advises scattering what is large, but scattered data is lost with the worker that holds it.
SETTINGS = {"distributed.admin.large-graph-warning-threshold": "256 MB"}


def reduce_on_workers[T](
    function: Callable[..., T], tasks: Iterable[Sequence[Any]], combine: Callable[[Iterable[T]], T]
) -> T:
    """`function(*task)` for each task, whose members may be `Delayed`, combined on the workers.

    Results are combined in a fixed tree, so that rounding does not depend on who ran what.
    """
    # As a task of its own, the function and what it holds reach each worker once.
    shared = delayed(partial(function), traverse=False)
    results = [delayed(mercer_map)(shared, *task) for task in tasks]
    while len(results) > 1:
        starts = range(0, len(results), FAN_IN)
        results = [delayed(mercer_combine)(combine, results[at : at + FAN_IN]) for at in starts]
    # Imported within the block, `distributed` would lose all its settings at the block's end.
    with dask.config.set(SETTINGS if "distributed" in sys.modules else {}):
        result: T = results[0].compute() if results else combine([])
    return result


def map_on_workers[T](function: Callable[..., T], tasks: Iterable[Sequence[Any]]) -> list[T]:
    """`function(*task)` for each task, in order."""
    return reduce_on_workers(partial(_listed, function), tasks, joined)


def total[T](terms: Iterable[T]) -> T:
    """The sum of one or more terms of any kind."""
    return reduce(add, terms)


def joined[T](lists: Iterable[list[T]]) -> list[T]:
    """Several lists as one."""
    return list(chain.from_iterable(lists))


def mercer_map[T](function: Callable[..., T], *arguments: Any) -> T:
    """Dask already runs a task on each core. This name is what its dashboard shows."""
    with one_thread(), reusing_memory():
        return function(*arguments)


def mercer_combine[T](combine: Callable[[Iterable[T]], T], results: list[T]) -> T:
    """A name of its own, as Dask learns how long tasks take by their names."""
    return mercer_map(combine, results)


@contextmanager
def connected(address: str) -> Iterator[int]:
    """Meanwhile, Dask's work goes to the scheduler at `address`. Yields its number of workers."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            'a scheduler needs Dask; in a clone of Mercer, run: pip install ".[dask]"'
        ) from error
    try:
        # A client would wait for ever on a port that opens but says nothing, as the dashboard's.
        asyncio.run(asyncio.wait_for(_greet(address), CONNECT_SECONDS))
        client: Any = Client(address, timeout=CONNECT_SECONDS)
    except Exception as error:  # what another kind of server says can fail in any way
        cause = str(error) or f"nothing in {CONNECT_SECONDS} s"
        raise ConnectionError(
            f"no Dask scheduler answers at {address!r} ({cause}); give the address that "
            "`dask scheduler` printed, as in tcp://HOST:8786"
        ) from error
    with client:
        yield len(client.nthreads())


async def _greet(address: str) -> None:
    link = await connect(address, **Security().get_connection_args("client"))
    await link.close()


def _listed[T](function: Callable[..., T], *arguments: Any) -> list[T]:
    return [function(*arguments)]
