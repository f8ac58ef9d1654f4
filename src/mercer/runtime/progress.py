"""A progress bar for long work, shown only where someone is watching."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 2.0


def with_progress(items: Iterable[T], total: int | None, label: str = "mercer") -> Iterator[T]:
    """Pass `items` through. After two seconds, show a bar on a terminal or in a notebook."""
    remaining = iter(items)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline and _is_watched():
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {remaining} left" if total else "{desc}: {elapsed}"
            yield from tqdm(remaining, label, total, leave=False, initial=done, bar_format=layout)


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())
