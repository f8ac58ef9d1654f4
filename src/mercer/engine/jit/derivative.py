"""A kernel's formula run on dual numbers, to get its slope in the squared distance with it."""

from collections.abc import Callable
from dataclasses import dataclass

from mercer.kernels.base import Kernel
from mercer.kernels.vocabulary import Array, Ops, Pairs


@dataclass(slots=True, eq=False)
class Dual:
    """A value whose derivative is `factor · slope`. A slope of None is 1.

    With the number kept apart, a Gaussian's slope is its own value, and costs nothing.
    """

    value: Array
    factor: float
    slope: Array
    op: "DualOps"

    __array_ufunc__ = None

    def then(self, value: Array, factor: float, slope: Array = None) -> "Dual":
        """The chain rule, for a function of this with the derivative `factor · slope`."""
        if self.slope is not None:
            slope = self.slope if slope is None else slope * self.slope
        return Dual(value, factor * self.factor, slope, self.op)

    def plus_slope(self, other: "Dual") -> "Dual":
        """This value, with both derivatives added."""
        if not self.factor:
            return Dual(self.value, other.factor, other.slope, self.op)
        mine, theirs = (1.0 if one.slope is None else one.slope for one in (self, other))
        ratio = other.factor / self.factor
        if self.slope is None and other.slope is None:
            return self.then(self.value, 1 + ratio)
        return Dual(self.value, self.factor, mine + theirs * ratio, self.op)

    def __add__(self, other: "Dual | float") -> "Dual":
        if isinstance(other, Dual):
            return self.then(self.value + other.value, 1.0).plus_slope(other)
        return self.then(self.value + _number(other), 1.0)

    def __mul__(self, other: "Dual | float") -> "Dual":
        if isinstance(other, Dual):
            value = self.value * other.value
            return self.then(value, 1.0, other.value).plus_slope(other.then(value, 1.0, self.value))
        return self.then(self.value * _number(other), other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Dual":
        return self * -1.0

    def __sub__(self, other: "Dual | float") -> "Dual":
        return self + -other

    def __rsub__(self, other: float) -> "Dual":
        return self.then(_number(other) - self.value, -1.0)

    def __truediv__(self, other: "Dual | float") -> "Dual":
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> "Dual":
        inverse = 1.0 / self.value
        reciprocal = self.then(inverse, -1.0, inverse * inverse)
        return reciprocal if _number(other) == 1 else reciprocal * other

    def __pow__(self, exponent: float) -> Array:
        return self.op.power(self, _number(exponent))

    def __eq__(self, other: object) -> bool:
        raise TypeError("a formula that compares values has no slope here")

    def __bool__(self) -> bool:
        raise TypeError("a formula that branches has no slope here")


@dataclass
class DualOps(Pairs, Ops):
    """The squared distances `squared` as the variable, with the functions of `inner`."""

    squared: Array
    inner: Ops

    def compute(self, name: str) -> Array:
        if name != "squared_distance":
            raise TypeError(f"the formula reads {name}")
        return Dual(self.squared, 1.0, None, self)

    def apply(self, function: Callable[[Array, Array], Array]) -> Array:
        raise TypeError("the formula reads whole rows")

    def call(self, name: str, *arguments: Array) -> Array:
        x, *rest = arguments
        if not isinstance(x, Dual):
            return Ops().call(name, _number(x), *map(_number, rest))
        value = self.inner.call(name, x.value, *map(_number, rest))
        if name == "square" and x.slope is x.value:
            return Dual(value, 2 * x.factor, value, self)
        if name == "square":
            return x.then(value, 2.0, x.value)
        if name == "exp":
            return x.then(value, 1.0, value)
        if name == "sqrt":
            return x.then(value, 0.5, 1.0 / value)
        if name == "log":
            return x.then(value, 1.0, 1.0 / x.value)
        if name == "power":
            return x.then(value, rest[0], self.inner.power(x.value, rest[0] - 1))
        raise TypeError(f"{name} has no slope here")


class NormFree(DualOps):
    """For a kernel that is free of the origin, whose norms cancel in MMD and HSIC."""

    def compute(self, name: str) -> Array:
        return 0.0 if name.endswith("_norm") else super().compute(name)


def differentiate(kernel: Kernel, squared: Array, op: Ops) -> Dual:
    """k and its slope at `squared`. Raises TypeError unless k is a plain function of these."""
    pairs = (NormFree if kernel.origin_free else DualOps)(squared, op)
    result = kernel.formula(pairs, pairs)
    if not isinstance(result, Dual):
        raise TypeError("the formula does not read the distance")
    return result


def _number(value: Array) -> float:
    # A tensor here could be a parameter, whose gradient would be lost.
    if not isinstance(value, int | float):
        raise TypeError("only numbers can be constants")
    return value
