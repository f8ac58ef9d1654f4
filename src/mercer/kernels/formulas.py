"""The built-in kernels. Below, r = ‖x − y‖₂ and σ is the bandwidth."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, Self

import numpy as np

from mercer.inputs import LARGEST, Floats, as_number, check_count
from mercer.kernels.bandwidth import MOST_RUNGS, ladder, median_distance, positive_distances
from mercer.kernels.base import Kernel, KernelLike, as_kernel
from mercer.kernels.distances import row_codes
from mercer.kernels.vocabulary import Array, Ops, Pairs


@dataclass(frozen=True)
class Local(Kernel):
    """A kernel that falls with distance, on the scale `bandwidth`: a number, or "median"."""

    bandwidth: float | Literal["median"] = "median"
    stationary = True

    def __post_init__(self) -> None:
        if not isinstance(self.bandwidth, str):
            object.__setattr__(self, "bandwidth", _as_length(self.bandwidth, "bandwidth"))
        elif self.bandwidth != "median":
            raise ValueError(f"bandwidth must be a number or 'median', not {self.bandwidth!r}")

    @property
    def resolved(self) -> bool:
        return self.bandwidth != "median"

    def fitted(self, rows: Floats) -> Self:
        return self if self.resolved else replace(self, bandwidth=self.median(rows))

    def median(self, rows: Floats) -> float:
        """The median positive distance, in the kernel's own norm."""
        return median_distance(rows)


class Radial(Local):
    """A kernel that is a function of s = r² / σ². Subclass it with `profile`.

    Examples
    --------
    >>> class Cauchy(Radial):
    ...     def profile(self, s, op):
    ...         return 1 / (1 + s)
    >>> Cauchy(2.0)([0.0], [2.0])
    array([[0.5]])
    """

    @abstractmethod
    def profile(self, s: Array, op: Ops) -> Array:
        """k as a function of s, from the functions of `op` and arithmetic."""

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return self.profile(pairs.squared_distance * float(self.bandwidth) ** -2, op)


class Gaussian(Radial):
    """exp(−r² / 2σ²). Characteristic: it tells any two distributions apart.

    Examples
    --------
    >>> Gaussian(1.0)([0.0], [0.0, 1.0]).round(4)
    array([[1.    , 0.6065]])
    >>> Gaussian().resolve([0, 1, 3])
    Gaussian(bandwidth=2.0)
    """

    characteristic = True
    bound = 1.0

    def profile(self, s: Array, op: Ops) -> Array:
        return op.decay(s, 0.5)

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        if type(self).profile is not Gaussian.profile:
            return super().formula(pairs, op)
        # Without s, the default kernel saves a pass over every tile.
        return op.decay(pairs.squared_distance, 0.5 * float(self.bandwidth) ** -2)

    @property
    def resolution(self) -> float:
        return float(self.bandwidth)


@dataclass(frozen=True)
class MultiScale(Kernel):
    """Σₗ exp(−r² / 2σₗ²): Gaussians that see coarse and fine differences at once.

    By default the bandwidths halve from twice the median distance to half the 1% quantile,
    in 4 to 12 steps.

    Examples
    --------
    >>> MultiScale().resolve([0, 1, 2])
    MultiScale(bandwidths=(2.0, 1.0, 0.5, 0.25))
    """

    bandwidths: Sequence[float] | None = None
    characteristic = stationary = True

    def __post_init__(self) -> None:
        if self.bandwidths is None:
            return
        if isinstance(self.bandwidths, str) or not isinstance(self.bandwidths, Iterable):
            raise TypeError(f"bandwidths must be a list of numbers, not {self.bandwidths!r}")
        lengths = tuple(_as_length(one, "each of bandwidths") for one in self.bandwidths)
        if not lengths:
            raise ValueError("bandwidths is empty; give at least one, or None to fit them")
        object.__setattr__(self, "bandwidths", lengths)

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        total = term = None
        previous = 0.0
        for rung, bandwidth in enumerate(sorted(self.bandwidths or (), reverse=True)):
            # Halving σ takes a fourth power. That multiplies rounding by 4, so start afresh often.
            halved = previous == 2 * bandwidth and rung % 4 > 0
            term = op.power(term, 4) if halved else Gaussian(bandwidth).formula(pairs, op)
            total, previous = term if total is None else total + term, bandwidth
        return total

    @property
    def bound(self) -> float:
        return float(len(self.bandwidths) if self.bandwidths else MOST_RUNGS)

    @property
    def resolution(self) -> float:
        return min(self.bandwidths or (0.0,))

    @property
    def resolved(self) -> bool:
        return self.bandwidths is not None

    def fitted(self, rows: Floats) -> Self:
        return self if self.resolved else replace(self, bandwidths=ladder(positive_distances(rows)))


class Laplace(Local):
    """exp(−‖x − y‖₁ / σ). Characteristic. On one column it costs n log n.

    Examples
    --------
    >>> Laplace(2.0)([[0, 0]], [[1, 1]]).round(4)
    array([[0.3679]])
    """

    characteristic = True
    bound = 1.0

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return op.decay(pairs.l1_distance, 1 / float(self.bandwidth))

    def median(self, rows: Floats) -> float:
        return median_distance(rows, l1=True)


@dataclass(frozen=True)
class Matern(Radial):
    """With t = √(2ν) r / σ: e⁻ᵗ, (1 + t) e⁻ᵗ or (1 + t + t²/3) e⁻ᵗ for ν = 0.5, 1.5 or 2.5.

    Characteristic. A larger ν is smoother.

    Examples
    --------
    >>> Matern(1.0, nu=0.5)([0.0], [1.0]).round(4)
    array([[0.3679]])
    """

    _: KW_ONLY
    nu: float = 1.5
    characteristic = True
    bound = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nu", as_number(self.nu, "nu"))
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}")

    def profile(self, s: Array, op: Ops) -> Array:
        t = op.sqrt(2 * self.nu * s)
        if self.nu == 0.5:
            return op.decay(t, 1.0)
        return (1 + t if self.nu == 1.5 else 1 + t + s * (5 / 3)) * op.decay(t, 1.0)


@dataclass(frozen=True)
class RationalQuadratic(Radial):
    """(1 + r² / 2ασ²)^−α. Characteristic, with heavy tails; α = ½ is the inverse multiquadric.

    Examples
    --------
    >>> RationalQuadratic(1.0, alpha=0.5)([0.0], [3**0.5])
    array([[0.5]])
    """

    _: KW_ONLY
    alpha: float = 1.0
    characteristic = True
    bound = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "alpha", as_number(self.alpha, "alpha"))

    def profile(self, s: Array, op: Ops) -> Array:
        return op.power(1 + s * (0.5 / self.alpha), -self.alpha)

    @property
    def resolution(self) -> float:
        return float(self.bandwidth) * math.sqrt(min(1.0, self.alpha))


@dataclass(frozen=True)
class Energy(Kernel):
    """‖x‖ᵖ + ‖y‖ᵖ − rᵖ, for 0 < p ≤ 2. Characteristic below 2, and it has no bandwidth.

    Its MMD² is the energy distance, and its HSIC the squared distance covariance. On one column,
    with p = 1, it costs n log n.

    Examples
    --------
    >>> Energy()([1.0], [3.0])
    array([[2.]])
    """

    exponent: float = 1.0
    origin_free = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "exponent", as_number(self.exponent, "exponent"))
        if self.exponent > 2:
            raise ValueError(f"exponent must be at most 2, not {self.exponent}")

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        squares = pairs.left_squared_norm, pairs.right_squared_norm, pairs.squared_distance
        left, right, between = (op.power(square, self.exponent / 2) for square in squares)
        return left + right - between

    @property
    def characteristic(self) -> bool:
        return self.exponent < 2


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(γ x·y + c)^degree, with γ = 1 / columns by default. It sees moments up to `degree` only.

    Examples
    --------
    >>> Polynomial(2)([[1, 1]], [[2, 2]])
    array([[9.]])
    """

    degree: int = 3
    _: KW_ONLY
    gamma: float | None = None
    coef0: float = 1.0

    def __post_init__(self) -> None:
        check_count(self.degree, "degree", maximum=1000)
        object.__setattr__(self, "degree", int(self.degree))
        if self.gamma is not None:
            object.__setattr__(self, "gamma", as_number(self.gamma, "gamma"))
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0", above=-LARGEST))
        if self.coef0 < 0:
            raise ValueError(f"coef0 must be at least 0 to give a kernel, not {self.coef0}")

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return op.power(self.gamma * pairs.dot + self.coef0, self.degree)

    def fitted(self, rows: Floats) -> Self:
        return self if self.gamma else replace(self, gamma=1 / rows.shape[1])


@dataclass(frozen=True)
class Linear(Kernel):
    """x·y. Its MMD is the distance between the means.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    origin_free = True

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return pairs.dot


@dataclass(frozen=True)
class Delta(Kernel):
    """1 where the rows are equal, else 0. Characteristic for discrete data, such as labels' codes.

    Examples
    --------
    >>> Delta()([1, 2], [2])
    array([[0.],
           [1.]])
    """

    characteristic = stationary = True
    bound = 1.0

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return 1 - op.sign(pairs.l1_distance)

    def working_rows(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        if x.shape[1] <= 2 or len(x) + len(y) > 1 << 24:
            return self.widened(x, y)
        samples = [x] if x is y else [x, y]
        codes = [one[:, None].astype(np.result_type(x, y)) for one in row_codes(*samples)]
        return codes[0], codes[-1]


def kernel_or_default(kernel: KernelLike | None, name: str = "kernel") -> Kernel:
    """A user's `kernel` argument as a kernel. None is `Gaussian()`."""
    return Gaussian() if kernel is None else as_kernel(kernel, name)


def gaussian_bandwidths(kernel: Kernel) -> Sequence[float]:
    """Those of a resolved sum of Gaussians, the widest first; none for any other kernel."""
    if type(kernel) is MultiScale:
        return sorted(kernel.bandwidths or (), reverse=True)
    return [kernel.resolution] if type(kernel) is Gaussian else []


def _as_length(value: object, name: str) -> float:
    length = as_number(value, name)
    if not 1e-153 < length < 1e153:
        raise ValueError(f"{name} is {length:g}, which float64 cannot square; rescale the rows")
    return length
