"""The mean and covariance of features, gathered batch by batch in float64."""

import copy
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from mercer.data.lazy import lazy_rows, sum_blocks
from mercer.features.files import (
    Location,
    Model,
    common_model,
    dump_record,
    model_of,
    parse_record,
    reading,
)
from mercer.features.models import INCEPTION, PYTORCH_FID
from mercer.inputs import (
    Floats,
    Names,
    Numbers,
    as_rows,
    check_same_width,
    column_key,
    column_names,
    is_dask,
)
from mercer.storage import replacing


class FeatureStatistics:
    """All that FID needs of a sample, in memory that does not grow with it.

    Each batch is centred on its own mean, and adds nm / (n + m) · δδᵀ for the gap δ between the
    means, so that a large mean costs no precision (Chan, Golub and LeVeque, 1983). `a + b` pools
    two sets of statistics.

    Attributes
    ----------
    count
        The rows seen. None for a file that does not say.
    mean, covariance
        As `rows.mean(0)` and `numpy.cov(rows.T)`.
    model
        The model behind the features, where they record it.
    columns
        The first table's column names, by which later tables are matched.

    Examples
    --------
    >>> statistics = FeatureStatistics().update([[0.0], [1.0]]).update([[2.0]])
    >>> statistics.mean, statistics.covariance
    (array([1.]), array([[1.]]))
    """

    def __init__(self, rows: Numbers | None = None) -> None:
        self.count: int | None = 0
        self.model: Model | None = None
        self.columns: Names = None
        self.mean: Floats = np.zeros(0)
        # Only the lower triangle is kept up, in the column order that BLAS updates in place.
        self._scatter: Floats = np.zeros((0, 0))
        if rows is not None:
            self.update(rows)

    def __repr__(self) -> str:
        return f"FeatureStatistics(count={self.count}, features={len(self.mean)})"

    def update(self, batch: Numbers) -> Self:
        """Take in more rows. A 1-D batch is one column, so give a single row as `row[None]`."""
        columns = self.columns or column_names(batch)
        if is_dask(batch):
            gathered = gather_statistics(batch, "batch", minimum=0, columns=columns)
            vars(self).update(vars(self + gathered))
        else:
            rows = as_rows(batch, "batch", minimum=0, columns=columns)
            self._admit(rows, model_of(batch))
            self.add_checked(rows)
        self.columns = columns
        return self

    def add_checked(self, rows: Floats, *, width: type[np.floating[Any]] = np.float64) -> Self:
        """`update`, for checked rows. Each chunk's products are taken in floats of this `width`."""
        for chunk in chunks(rows):
            mean = np.einsum("ij->j", chunk, dtype=np.float64) / len(chunk)
            centred = np.empty((len(chunk) + 1, chunk.shape[1]), width)
            np.subtract(chunk, mean, out=centred[:-1])
            centred[-1] = self._move_mean(mean, len(chunk))
            self._add_products(centred)
        return self

    def __add__(self, other: FeatureStatistics) -> Self:
        if not isinstance(other, FeatureStatistics):
            return NotImplemented
        pooled = copy.deepcopy(self)
        pooled.columns = common_columns(self, other)
        if other.count != 0:
            pooled._admit(other.mean[None], other.model)
            pooled._add_products(pooled._move_mean(other.mean, other._known_count())[None])
            pooled._scatter += other._scatter
        return pooled

    def __radd__(self, other: int) -> Self:
        return copy.deepcopy(self) if other == 0 else NotImplemented  # sum() starts from 0

    @property
    def covariance(self) -> Floats:
        lower = self.lower_covariance()
        return lower + np.tril(lower, -1).T

    def lower_covariance(self) -> Floats:
        """A new array with the covariance's lower triangle, and zeros above."""
        if self.count is not None and self.count < 2:
            raise ValueError(f"the statistics have {self.count} row(s), and need at least 2")
        return self._scatter / self._degrees

    def save(self, path: Location) -> None:
        """Write the `.npz` of `mu` and `sigma` that pytorch-fid reads, with the count and model."""
        record = dump_record(count=self.count, model=self.model, columns=self.columns)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, mu=self.mean, sigma=self.covariance, mercer=record)

    @classmethod
    def load(cls, path: Location) -> Self:
        """Read an `.npz` of `mu` and `sigma`, as `save` or pytorch-fid writes."""
        statistics = cls()
        statistics.count = None
        with reading(path, "statistics", "the arrays mu and sigma"):
            with Path(path).open("rb") as archive, np.lib.npyio.NpzFile(archive) as file:
                mean = as_rows(file["mu"], "mu")
                covariance = as_rows(np.atleast_2d(file["sigma"]), "sigma")
                if "mercer" in file:
                    statistics.model, record = parse_record(str(file["mercer"]))
                    statistics.count = record["count"]
                    statistics.columns = record["columns"] and tuple(record["columns"])
            _check_covariance(covariance, mean.size)
        statistics.mean = mean.astype(np.float64).ravel()
        statistics._scatter = np.asfortranarray(np.tril(covariance), float) * statistics._degrees
        return statistics

    @property
    def _degrees(self) -> int:
        return self.count - 1 if self.count else 1

    def _known_count(self) -> int:
        if self.count is None:
            raise ValueError("these statistics come without a count, so no rows can join them")
        return self.count

    def _admit(self, rows: Floats, model: Model | None) -> None:
        if self._known_count():
            check_same_width({"the batch": rows, "each earlier row": self.mean[None]})
        self.model = common_model({"the batch": model, "each earlier row": self.model})

    def _move_mean(self, mean: Floats, count: int) -> Floats:
        """Pool the means, and return the row whose square is the scatter between them."""
        before = self._known_count()
        if before == 0:
            self.mean = np.zeros(len(mean))
            self._scatter = np.zeros((len(mean), len(mean)), order="F")
        self.count = before + count
        gap = mean - self.mean
        self.mean = self.mean + gap * (count / self.count)
        return gap * float(np.sqrt(before * count / self.count))

    def _add_products(self, rows: Floats) -> None:
        if rows.dtype == np.float32:
            self._scatter += blas.ssyrk(1.0, rows.T, lower=1)
        else:
            self._scatter = blas.dsyrk(1.0, rows.T, 1.0, self._scatter, lower=1, overwrite_c=1)


def gather_statistics(data: Any, name: str, *, minimum: int, columns: Names) -> FeatureStatistics:
    """The statistics of a Dask collection: a set for each block, added up on the workers."""
    rows = lazy_rows(data, name, minimum=minimum, columns=columns)
    pooled = sum_blocks(lambda block: FeatureStatistics().add_checked(block), rows)
    return pooled or FeatureStatistics()


def chunks(rows: Floats) -> list[Floats]:
    """Parts of `rows`: long enough for BLAS's full speed, and in cache if they are narrow."""
    step = max(2000, (1 << 17) // rows.shape[1])
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def common_columns(*samples: object) -> Names:
    """The column names of the statistics among `samples`, which must all have them in one order."""
    orders = [one.columns for one in samples if isinstance(one, FeatureStatistics) and one.columns]
    if len({tuple(map(column_key, names)) for names in orders}) > 1:
        raise ValueError(
            "the statistics come from tables whose columns differ in name or order; "
            "select the same columns, in one order, in each"
        )
    return next(iter(orders), None)


def check_same_resizing(samples: Mapping[str, object], model_names: Collection[str]) -> None:
    """Refuse statistics from another program beside the features of `inception`."""
    if INCEPTION not in model_names:
        return
    for name, one in samples.items():
        if isinstance(one, FeatureStatistics) and one.count is None and one.model is None:
            raise ValueError(
                f"{name} holds statistics that record no model, as pytorch-fid's do, and that "
                f"program resizes images otherwise than {INCEPTION}, which moves FID. If they are "
                f"pytorch-fid's, embed the other images with the model {PYTORCH_FID}. If not, "
                f"make them again: mercer features IMAGES --model {INCEPTION} -o FILE.npz"
            )


def _check_covariance(sigma: Floats, width: int) -> None:
    if sigma.shape != (width, width):
        raise ValueError(f"mu has {width} entries, but sigma has the shape {sigma.shape}")
    # The slack allows for a covariance that was rounded to single precision.
    slack = 1e-5 * max(float(np.abs(sigma).sum(axis=1).max()), 1e-30)
    try:
        np.linalg.cholesky(sigma + slack * np.eye(width))
    except np.linalg.LinAlgError:
        raise ValueError("sigma has a negative eigenvalue, so it is no covariance") from None
    if np.abs(sigma - sigma.T).max() > slack:
        raise ValueError("sigma is not symmetric, so it is no covariance")
