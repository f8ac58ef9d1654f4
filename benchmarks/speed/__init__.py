"""Mercer against its peers, side by side. Each module here lists its `ROWS`."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Race:
    """Two ways to do one job. `peer` imports its library itself, so that ours is measured alone."""

    ours: Callable[[], Any]
    peer: Callable[[], Any] | None = None
    agree: Callable[[Any, Any], bool] | None = None

    @property
    def sides(self) -> list[Callable[[], Any]]:
        return [self.ours, self.peer] if self.peer else [self.ours]

    def check(self, job: str, *answers: Any) -> None:
        """Stop if the sides' answers disagree."""
        if self.agree and not self.agree(*answers):
            raise SystemExit(f"{job}: the answers disagree: {answers[0]} and {answers[1]}")


@dataclass(frozen=True)
class Row:
    """`prepare` takes the `shape`, which is each sample's rows and columns.

    `target` is the least ratio of the peer's time to ours; `megabytes` caps our peak memory.
    """

    job: str
    shape: tuple[int, ...]
    peer: str
    prepare: Callable[..., Race]
    target: float | None = None
    megabytes: float | None = None
    scales: tuple[tuple[float, float], ...] = ((0.7, 1.3), (1.4, 0.75))
    """What the rows and the columns are multiplied by, for nearby shapes."""

    def nearby(self) -> list[tuple[int, ...]]:
        """Shapes at which the target must hold too."""
        scales = self.scales if self.shape and self.target else ()
        return [tuple(np.multiply(self.shape, one).round().astype(int).tolist()) for one in scales]


def areas(beside: str) -> list[str]:
    """The public modules in the folder of the file `beside`."""
    names = (module.name for module in pkgutil.iter_modules([str(Path(beside).parent)]))
    return [name for name in names if not name.startswith("_")]


def noise(rows: int, columns: int, dtype: type = np.float32, shift: float = 0.0) -> list[Any]:
    """Two samples of Gaussian noise, the second moved by `shift` in each column."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal((rows, columns), dtype) + dtype(mean) for mean in (0, shift)]


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    """A check that two answers agree to a relative tolerance."""
    return lambda ours, peer: bool(np.allclose(ours, peer, rtol=tolerance, atol=0))
