"""Mean embeddings: a distribution as one function, Σ wᵢ k(xᵢ, ·)."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
lazy from matplotlib.axes import Axes

from mercer.embedding.mmd import rounding_error
from mercer.embedding.prepare import centred, fit
from mercer.engine.reductions import diagonal, product
from mercer.engine.tiles import Gram
from mercer.inputs import (
    Floats,
    Names,
    Numbers,
    as_number,
    as_rows,
    as_samples,
    check_count,
    check_same_width,
    column_names,
    column_positions,
    first_column_names,
)
from mercer.kernels.base import Kernel, KernelLike, check_values
from mercer.kernels.distances import EVERY
from mercer.kernels.formulas import kernel_or_default
from mercer.runtime.threads import with_progress
lazy from mercer.report.plots import plot_embedding

HERD_TILE_ROWS = 2048


@dataclass(frozen=True, eq=False, repr=False)
class Embedding:
    """The function Σ wᵢ k(xᵢ, ·), a vector in the kernel's Hilbert space. `embed` makes one.

    Call it on rows to evaluate it. Embeddings under one kernel add, subtract and scale.
    """

    rows: Floats
    weights: Floats
    kernel: Kernel
    columns: Names = None

    __array_ufunc__ = None  # so that a NumPy number times an embedding comes to __rmul__

    def __call__(self, points: Numbers) -> Floats:
        """The function's value at each row of `points`."""
        return product(self.kernel, self._as_points(points, "points"), self.rows, self.weights)

    def inner(self, other: Embedding) -> float:
        """⟨self, other⟩ = Σᵢⱼ wᵢ vⱼ k(xᵢ, yⱼ)."""
        if other is self:
            return self._squared_norm
        rows = self._aligned(other)
        return float(self.weights @ product(self.kernel, self.rows, rows, other.weights))

    def norm(self) -> float:
        """√⟨self, self⟩. For `p - q` it is the biased MMD."""
        return float(np.sqrt(max(self.inner(self), 0.0)))

    def herd(self, count: int, *, candidates: Numbers | None = None) -> Floats:
        """`count` rows whose plain mean embedding is close to this one, chosen greedily.

        This is kernel herding (Chen, Welling and Smola, 2010). The rows come from `candidates`, by
        default the embedding's own, and may repeat.
        """
        check_count(count, "count")
        rows = self.rows if candidates is None else self._as_points(candidates, "candidates")
        gram = Gram(self.kernel, rows, rows)
        # One tile is quicker than many single rows of it.
        whole = gram.tile(EVERY, EVERY) if len(rows) <= min(HERD_TILE_ROWS, 16 * count) else None
        if candidates is not None:
            target = product(self.kernel, rows, self.rows, self.weights)
        elif whole is None:
            target = self._at_own_rows(rows)
        else:
            target = check_values(np.einsum("ij,j->i", whole, self.weights), self.kernel)
        # With t rows chosen, adding z lowers the squared distance most where this is largest:
        # (t + 1) μ(z) − Σ k(z, chosen) − k(z, z) / 2.
        gain = -diagonal(self.kernel, rows) / 2
        chosen = []
        for _ in with_progress(range(count), count):
            gain += target
            chosen.append(best := int(gain.argmax()))
            gain -= gram.tile(slice(best, best + 1), EVERY)[0] if whole is None else whole[best]
        return rows[chosen]

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the function over its rows, which must have one or two columns."""
        return plot_embedding(self, ax=ax)

    def __add__(self, other: Embedding) -> Embedding:
        if not isinstance(other, Embedding):
            return NotImplemented
        rows = np.concatenate([self.rows, self._aligned(other)])
        weights = np.concatenate([self.weights, other.weights])
        return Embedding(rows, weights, self.kernel, self.columns or other.columns)

    def __radd__(self, other: int) -> Embedding:
        return self if other == 0 else NotImplemented  # sum() starts from 0

    def __sub__(self, other: Embedding) -> Embedding:
        return self + -other if isinstance(other, Embedding) else NotImplemented

    def __mul__(self, factor: float) -> Embedding:
        if not isinstance(factor, Real):
            return NotImplemented
        return replace(self, weights=self.weights * as_number(factor, "a factor", above=-np.inf))

    __rmul__ = __mul__

    def __neg__(self) -> Embedding:
        return self * -1.0

    def __truediv__(self, divisor: float) -> Embedding:
        return self * (1 / float(divisor))

    def __repr__(self) -> str:
        count, width = self.rows.shape
        return f"Embedding({count:,} rows × {width:,} columns, kernel={self.kernel!r})"

    @cached_property
    def _squared_norm(self) -> float:
        # A difference of distributions can move to the origin, where less cancels.
        balanced = abs(self.weights.sum()) <= 1e-14 * np.abs(self.weights).sum()
        rows = centred(self.kernel, [self.rows])[0] if balanced else self.rows
        return float(self.weights @ self._at_own_rows(rows))

    def _at_own_rows(self, rows: Floats) -> Floats:
        others = product(self.kernel, rows, None, self.weights)
        return others + diagonal(self.kernel, rows) * self.weights

    def _as_points(self, points: Numbers, name: str) -> Floats:
        rows = as_rows(points, name, columns=self.columns)
        check_same_width({name: rows, "the embedding": self.rows})
        return rows

    def _aligned(self, other: Embedding) -> Floats:
        if not isinstance(other, Embedding):
            raise TypeError(f"other must be an Embedding, not {type(other).__name__}; use embed")
        if other.kernel != self.kernel:
            raise ValueError(
                f"embeddings under different kernels cannot combine: {self.kernel!r} and "
                f"{other.kernel!r}. Embed both with one, such as kernel.resolve(x, y)"
            )
        check_same_width({"one embedding": self.rows, "the other": other.rows})
        if self.columns and other.columns and self.columns != other.columns:
            return other.rows[:, column_positions(other.columns, self.columns, "the other")]
        return other.rows


def embed(
    x: Numbers, kernel: KernelLike | None = None, *, weights: Numbers | None = None
) -> Embedding:
    """The mean embedding μ = Σ wᵢ k(xᵢ, ·) of the rows of `x`.

    Parameters
    ----------
    x : array or table
    kernel : kernel or function, default `Gaussian()`
        A median bandwidth is chosen from `x` alone. To compare embeddings, give them all one
        kernel, such as `Gaussian().resolve(x, y)`.
    weights : array, optional
        One for each row, divided by their sum. They may be negative. Equal by default.

    Examples
    --------
    >>> from mercer import Linear
    >>> p, q = embed([1, 3], Linear()), embed([5, 7], Linear())
    >>> (p - q).norm(), (0.5 * p + 0.5 * q)([1.0])
    (4.0, array([4.]))
    """
    rows = as_rows(x, "x")
    kernel = fit(kernel_or_default(kernel), [rows])
    # A copy, so that the embedding stays as it is when the caller's array changes.
    return Embedding(rows.copy(), _shares(weights, len(rows)), kernel, column_names(x))


def witness(x: Numbers, y: Numbers, *, kernel: KernelLike | None = None) -> Embedding:
    """The function (μx − μy) / ‖μx − μy‖: high where `x` has more rows, low where `y` has.

    Its mean over `x` minus its mean over `y` is the biased MMD, the most that any function of
    unit norm attains. Where the two embeddings are equal, it is 0.

    Examples
    --------
    >>> f = witness([0.0, 1.0], [4.0, 5.0])
    >>> f([0.5, 2.5, 4.5]).round(2) + 0
    array([ 0.49,  0.  , -0.49])
    """
    samples = as_samples(x=x, y=y)
    kernel = fit(kernel_or_default(kernel), samples)
    n, m = map(len, samples)
    rows, _ = kernel.widened(*[np.concatenate(samples)] * 2)
    weights = np.repeat([1 / n, -1 / m], [n, m])
    gap = Embedding(rows, weights, kernel, first_column_names(x, y))
    if gap.inner(gap) <= rounding_error(kernel, centred(kernel, [rows])[0], min(n, m)):
        return 0.0 * gap
    return gap / gap.norm()


def _shares(weights: Numbers | None, count: int) -> Floats:
    """Weights that sum to 1. Unlike an estimator's, they may be negative."""
    if weights is None:
        return np.full(count, 1 / count)
    given = as_rows(weights, "weights").astype(np.float64)
    if given.shape != (count, 1):
        raise ValueError(f"weights needs one number for each of x's {count:,} rows")
    if given.sum() <= 1e-12 * np.abs(given).sum():
        raise ValueError("weights must have a positive sum; for a difference, subtract embeddings")
    return np.asarray(given[:, 0] / given.sum())
