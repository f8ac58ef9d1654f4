"""What every score returns, and what it takes: rows, statistics, or the files of either."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mercer.embedding.interval import ConfidenceInterval
from mercer.features.files import Features, Location, check_one_model, read_features
from mercer.inputs import Numbers
from mercer.scores.statistics import FeatureStatistics

type Rows = Numbers | Location

# Halves of a sample each need a variance, and so does the variance of an MMD.
FEWEST_ROWS = 4
TOO_FEW_ROWS = f"an interval needs at least {FEWEST_ROWS} rows in each sample"


class Estimate(NamedTuple):
    """An estimate of the populations' score, and half the length of its interval."""

    centre: float
    standard_error: float
    margin: float


@dataclass(frozen=True, eq=False)
class Score:
    """A score as it is usually published, and what it says about the populations.

    Attributes
    ----------
    value
        The score of these two samples.
    estimate
        The populations' score, without the bias that depends on the samples' sizes: unbiased for
        KID and CMMD, and extrapolated to infinite samples for FID. It can be negative.
    standard_error, interval
        Of `estimate`. The interval has `low` and `high`, and is centred on it.
    counts
        The rows in each sample. None for statistics that do not say.
    """

    name: str
    value: float
    counts: tuple[int | None, int | None]
    confidence: float
    _estimator: Callable[[], Estimate] | str = field(repr=False)
    """A function that gives the estimate on first use, or why there is none."""

    def __float__(self) -> float:
        return self.value

    @property
    def has_interval(self) -> bool:
        return not isinstance(self._estimator, str)

    @property
    def estimate(self) -> float:
        return self._estimate.centre

    @property
    def standard_error(self) -> float:
        return self._estimate.standard_error

    @property
    def interval(self) -> ConfidenceInterval:
        centre, _, margin = self._estimate
        return ConfidenceInterval(centre - margin, centre + margin)

    @cached_property
    def _estimate(self) -> Estimate:
        if isinstance(self._estimator, str):
            raise ValueError(f"this {self.name} has a value alone: {self._estimator}")
        return self._estimator()


def open_samples(**samples: Rows | FeatureStatistics) -> dict[str, Any]:
    """The samples, with paths read as features or statistics, refused if their models differ."""
    opened = {name: _open(data, name) for name, data in samples.items()}
    check_one_model(**opened)
    return opened


def save_sample(features: Features, path: Location) -> None:
    """Write a file that `open_samples` reads: the features, or in a `.npz` their statistics."""
    (FeatureStatistics(features) if is_statistics_file(path) else features).save(path)


def is_statistics_file(path: Location) -> bool:
    """Whether `path` is named as a file of `mu` and `sigma`."""
    return Path(path).suffix.lower() == ".npz"


def _open(data: object, name: str) -> object:
    if not isinstance(data, str | os.PathLike):
        return data
    path = Path(data).expanduser()
    if path.suffix.lower() == ".npy":
        return read_features(path)
    if is_statistics_file(path):
        return FeatureStatistics.load(path)
    raise ValueError(f"{name} is no .npy or .npz file; for images or texts, use load_features")
