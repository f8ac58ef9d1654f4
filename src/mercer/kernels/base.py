"""What every kernel is, and how kernels add, multiply and scale."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from mercer.inputs import Floats, Numbers, as_number, as_samples
from mercer.kernels.bandwidth import caches_distances, pool
from mercer.kernels.distances import (
    EVERY,
    WIDE,
    CachedDistances,
    Geometry,
    MatchedPairs,
    TilePairs,
    spaced,
)
from mercer.kernels.vocabulary import NUMPY, Array, Ops, Pairs
from mercer.runtime.threads import spans

type KernelLike = Callable[[Any, Any], Any]
"""A `Kernel`, or any function from two sets of rows to their Gram matrix."""


class Kernel(ABC):
    """A positive-definite function of two rows. Subclass it, or `Radial`, with one formula.

    Kernels are immutable values. `k(x, y)` is the Gram matrix, and `k1 + k2`, `k1 * k2` and
    `2 * k` are kernels.

    Examples
    --------
    >>> class Exponential(Kernel):
    ...     def formula(self, pairs, op):
    ...         return op.exp(pairs.dot)
    >>> Exponential()([0.0, 1.0], [1.0]).round(3)
    array([[1.   ],
           [2.718]])
    """

    __array_ufunc__ = None  # so that a NumPy number times a kernel comes to __rmul__

    @abstractmethod
    def formula(self, pairs: Pairs, op: Ops) -> Array:
        """k(x, y), from the properties of `pairs`, the functions of `op` and arithmetic."""

    @property
    def characteristic(self) -> bool:
        """Whether the kernel is known to tell any two distributions apart."""
        return False

    @property
    def bound(self) -> float | None:
        """K, if 0 ≤ k ≤ K everywhere."""
        return None

    @property
    def stationary(self) -> bool:
        """Whether k depends on x − y alone."""
        return False

    @property
    def origin_free(self) -> bool:
        """Whether MMD and HSIC stay the same when all rows move together."""
        return self.stationary

    @property
    def resolution(self) -> float:
        """A length under which k is smooth in the squared distance. 0 asks for exact distances."""
        return 0.0

    @property
    def resolved(self) -> bool:
        """Whether the kernel leaves no bandwidth to be chosen from the data."""
        return True

    def fitted(self, rows: Floats) -> Self:
        """`resolve`, for rows that are already checked and pooled."""
        return self

    def resolve(self, *samples: Numbers) -> Self:
        """This kernel, with whatever it leaves to the data chosen from the pooled `samples`."""
        if not samples:
            raise TypeError("resolve needs at least one sample")
        named = {f"sample {index + 1}": sample for index, sample in enumerate(samples)}
        return self.fitted(pool(as_samples(minimum=1, **named)))

    def __call__(self, x: Numbers, y: Numbers | None = None) -> Floats:
        """The Gram matrix of the rows of `x` against those of `y`, or against themselves."""
        samples = as_samples(x=x) if y is None or y is x else as_samples(x=x, y=y)
        if len(samples) == 1 and not self.resolved and caches_distances(samples[0]):
            samples = [samples[0].view(CachedDistances)]
        kernel = self.fitted(samples[0] if self.resolved else pool(samples))
        return check_values(kernel.gram(samples[0], samples[-1]), kernel)

    def gram(self, x: Floats, y: Floats) -> Floats:
        """`k(x, y)`, for a resolved kernel and checked rows."""
        geometry = Geometry(*self.working_rows(x, y), self.resolution)
        gram = np.empty((len(x), len(y)), geometry.x.dtype)
        # Strips stay in cache. Where the product is most of the work, BLAS is best left whole.
        whole = x.shape[1] > WIDE and not isinstance(geometry.x, CachedDistances)
        step = (1 << 24) // len(y) + WIDE if whole else max(32, (1 << 17) // len(y))
        for start in range(0, len(x), step):
            rows = slice(start, start + step) if step < len(x) else EVERY
            gram[rows] = self.evaluate(TilePairs(geometry, rows, EVERY))
        if x is y:
            np.fill_diagonal(gram, self.diagonal(x))
        return gram

    def diagonal(self, x: Floats) -> Floats:
        """k(xᵢ, xᵢ), in float64, for a resolved kernel and checked rows."""
        return self.matched(x[:1], x[:1]).repeat(len(x)) if self.stationary else self.matched(x, x)

    def matched(self, x: Floats, y: Floats) -> Floats:
        """k(xᵢ, yᵢ) for each i, in float64, for a resolved kernel and checked rows."""
        values = np.empty(len(x))
        for span in spans(len(x), max(1, (1 << 16) // x.shape[1])):
            left = np.asarray(x[span], np.float64)
            right = left if x is y else np.asarray(y[span], np.float64)
            values[span] = self.evaluate(MatchedPairs(left, right))
        return values

    def evaluate(self, pairs: Pairs) -> Array:
        """The formula in NumPy. Whoever reduces the values checks that they are finite."""
        with np.errstate(all="ignore"):
            return self.formula(pairs, NUMPY)

    def working_rows(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Rows that have the Gram matrix of `x` and `y`, and give it sooner or more exactly."""
        return self.widened(x, y)

    def widened(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """`x` and `y` in one float width: float32 only if both are, and it loses nothing."""
        if x.dtype == y.dtype and (x.dtype == np.float64 or self._suits_float32(x, y)):
            return x, y
        wide = np.asarray(x, np.float64)
        return wide, wide if x is y else np.asarray(y, np.float64)

    def _suits_float32(self, x: Floats, y: Floats) -> bool:
        """Whether a few rows are in float32's range, and k varies by 2⁻¹⁰ of its size on them."""
        sides = [x] if x is y else [x, y]
        extremes = [
            rows[at // rows.shape[1]] for rows in sides for at in (rows.argmin(), rows.argmax())
        ]
        count = 16 if x.shape[1] <= WIDE else 8 // len(sides)
        probe = np.vstack([*(spaced(rows, count) for rows in sides), *extremes]).astype(np.float64)
        own = self.matched(probe, probe)
        # Squared distances in feature space: what a statistic has left once the rest cancels.
        gaps = np.sort(own[1:] + own[:-1] - 2 * self.matched(probe[1:], probe[:-1]))
        gap, height = gaps[3 * len(gaps) // 4], np.abs(own).max()
        in_range = 1e-12 < np.abs(probe).max() < 1e12 and 1e-24 < height < 1e24
        return bool(in_range and gap > height * 2.0**-10)

    def __add__(self, other: KernelLike) -> Kernel:
        return Sum(self, as_kernel(other)) if callable(other) else NotImplemented

    def __radd__(self, other: KernelLike | int) -> Kernel:
        if callable(other):
            return Sum(as_kernel(other), self)
        return self if other == 0 else NotImplemented  # sum() starts from 0

    def __mul__(self, other: KernelLike | float) -> Kernel:
        if isinstance(other, Real):
            return Product(Constant(as_number(other, "a kernel's factor")), self)
        return Product(self, as_kernel(other)) if callable(other) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Kernel:
        return self * (1 / as_number(divisor, "a kernel's divisor"))


@dataclass(frozen=True, repr=False)
class Constant(Kernel):
    """The same value for every pair: the 2 of `2 * k`."""

    value: float
    stationary = True
    resolution = np.inf

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return self.value

    @property
    def bound(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True)
class Function(Kernel):
    """A user's `f(x, y) -> matrix`, called on blocks of rows, from several threads."""

    function: Callable[[Any, Any], Any]

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return pairs.apply(self.function)


@dataclass(frozen=True, repr=False)
class Combination(Kernel):
    """Two kernels made one."""

    left: Kernel
    right: Kernel

    @property
    def stationary(self) -> bool:
        return self.left.stationary and self.right.stationary

    @property
    def resolution(self) -> float:
        return min(self.left.resolution, self.right.resolution)

    @property
    def resolved(self) -> bool:
        return self.left.resolved and self.right.resolved

    def fitted(self, rows: Floats) -> Self:
        return replace(self, left=self.left.fitted(rows), right=self.right.fitted(rows))


class Sum(Combination):
    """k1 + k2."""

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return self.left.formula(pairs, op) + self.right.formula(pairs, op)

    @property
    def characteristic(self) -> bool:
        return self.left.characteristic or self.right.characteristic

    @property
    def bound(self) -> float | None:
        return self.left.bound and self.right.bound and self.left.bound + self.right.bound

    @property
    def origin_free(self) -> bool:
        return self.left.origin_free and self.right.origin_free

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(Combination):
    """k1 * k2."""

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return self.left.formula(pairs, op) * self.right.formula(pairs, op)

    @property
    def characteristic(self) -> bool:
        if isinstance(self.left, Constant):
            return self.right.characteristic
        # Stationary kernels' spectra convolve, so one with full support is enough.
        enough = any if self.stationary else all
        return enough((self.left.characteristic, self.right.characteristic))

    @property
    def bound(self) -> float | None:
        return self.left.bound and self.right.bound and self.left.bound * self.right.bound

    @property
    def origin_free(self) -> bool:
        return self.right.origin_free if isinstance(self.left, Constant) else self.stationary

    def __repr__(self) -> str:
        parts = (self.left, self.right)
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in parts)


def as_kernel(kernel: KernelLike, name: str = "kernel") -> Kernel:
    """A kernel as it is, or a function wrapped as one."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type):
        raise TypeError(f"{name} is a class; pass an instance, {kernel.__name__}()")
    if not callable(kernel):
        raise TypeError(
            f"{name} must be a kernel, such as mercer.Gaussian(), or a function "
            f"f(x, y) -> matrix, not {kernel!r}"
        )
    return Function(kernel)


def check_values(values: Floats, kernel: Kernel) -> Floats:
    """`values`, which came from `kernel`, unless one is NaN or infinite."""
    if not np.isfinite(values).all():
        raise ValueError(
            f"kernel {kernel!r} gave NaN or infinity on these rows; "
            "rescale them, or check its formula"
        )
    return values
