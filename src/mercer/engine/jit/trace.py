"""A kernel's formula run on symbols, to get its source code, or on dual numbers, for dk/d(r²)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from mercer.kernels.base import Kernel
from mercer.kernels.vocabulary import Array, Ops, Pairs

# The functions that have a vector form. Others are quicker left to NumPy.
FUNCTIONS = {
    "exp": "exp({})",
    "log": "log({})",
    "square": "square({})",
    "sqrt": "np.sqrt({})",
    "abs": "abs({})",
    "sign": "np.sign({})",
    "maximum": "np.maximum({}, {})",
    "power": "exp(log({}) * {})",
}
# What a formula raises when it goes beyond the vocabulary, as by calling NumPy itself.
BEYOND_VOCABULARY = TypeError, AttributeError, ValueError
ROW_SUBSCRIPTS = {"left_squared_norm": "[i, 0]", "right_squared_norm": "[j]"}


@dataclass
class Trace(Pairs, Ops):
    """A formula's steps. Constants are parameters, so that every bandwidth shares one program."""

    facts: list[str] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @property
    def tiles(self) -> list[str]:
        """The facts that have a value for each pair, and not just for each row."""
        return [name for name in self.facts if name not in ROW_SUBSCRIPTS]

    def source(self, indent: int) -> dict[str, str]:
        """The code that unpacks the `constants`, and that of the `steps`, by those names."""
        unpacked = (f"c{n} = constants[{n}]" for n in range(len(self.constants)))
        return {"constants": "; ".join(unpacked), "steps": ("\n" + " " * indent).join(self.steps)}

    def compute(self, name: str) -> Symbol:
        self.facts.append(name)
        return self.step(name + ROW_SUBSCRIPTS.get(name, "[i, j]"))

    def apply(self, function: Callable[[Array, Array], Array]) -> Array:
        raise TypeError("a function of whole blocks cannot be traced")

    def call(self, name: str, *arguments: Array) -> Array:
        if name not in FUNCTIONS or (name == "power" and arguments[1] == 0):
            raise TypeError(f"{name} has no vector form")
        return self.step(FUNCTIONS[name], *arguments)

    def step(self, template: str, *operands: Any) -> Symbol:
        symbol = Symbol(self, f"v{len(self.steps)}")
        self.steps.append(f"{symbol.name} = {template.format(*map(self._name, operands))}")
        return symbol

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Symbol):
            return operand.name
        if not isinstance(operand, Real):
            raise TypeError("only numbers can be constants")
        self.constants.append(float(operand))
        return f"c{len(self.constants) - 1}"


def _operator(template: str) -> Callable[..., Symbol]:
    return lambda symbol, *others: symbol.trace.step(template, symbol, *others)


class _Operand:
    """A stand-in for an array, which refuses what would depend on the array's values."""

    __array_ufunc__ = None

    def __eq__(self, other: object) -> bool:
        raise TypeError("a formula that compares values cannot be traced")

    def __bool__(self) -> bool:
        raise TypeError("a formula that branches cannot be traced")


@dataclass(eq=False)
class Symbol(_Operand):
    """One value of a trace."""

    trace: Trace
    name: str

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = _operator("{} * {}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __neg__ = _operator("-{}")

    def __pow__(self, exponent: float) -> Array:
        return self.trace.power(self, exponent)


def trace(kernel: Kernel) -> Trace | None:
    """The steps of a resolved kernel's formula, if it keeps to the vocabulary. The last is k."""
    record = Trace()
    with suppress(*BEYOND_VOCABULARY):
        result = kernel.formula(record, record)
        if record.tiles and isinstance(result, Symbol):
            record.step("{}", result)
            return record
    return None


@dataclass(slots=True, eq=False)
class Dual(_Operand):
    """A dual number, for forward differentiation. Its derivative is `factor · partial`.

    A `partial` of None is 1. With the constant kept apart, a Gaussian's `partial` is its own value,
    and costs nothing.
    """

    value: Array
    factor: float
    partial: Array
    op: DualOps

    def chain(self, value: Array, factor: float, partial: Array = None) -> Dual:
        """The chain rule, for a function of this with the derivative `factor · partial`."""
        if self.partial is not None:
            partial = self.partial if partial is None else partial * self.partial
        return Dual(value, factor * self.factor, partial, self.op)

    def plus_derivative(self, other: Dual) -> Dual:
        """This value, with both derivatives added."""
        if not self.factor:
            return Dual(self.value, other.factor, other.partial, self.op)
        mine, theirs = (1.0 if one.partial is None else one.partial for one in (self, other))
        ratio = other.factor / self.factor
        if self.partial is None and other.partial is None:
            return self.chain(self.value, 1 + ratio)
        return Dual(self.value, self.factor, mine + theirs * ratio, self.op)

    def __add__(self, other: Dual | float) -> Dual:
        if isinstance(other, Dual):
            return self.chain(self.value + other.value, 1.0).plus_derivative(other)
        return self.chain(self.value + _number(other), 1.0)

    def __mul__(self, other: Dual | float) -> Dual:
        if isinstance(other, Dual):
            value = self.value * other.value
            mine, theirs = self.chain(value, 1.0, other.value), other.chain(value, 1.0, self.value)
            return mine.plus_derivative(theirs)
        return self.chain(self.value * _number(other), other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Dual | float) -> Dual:
        return self + -other

    def __rsub__(self, other: float) -> Dual:
        return self.chain(_number(other) - self.value, -1.0)

    def __truediv__(self, other: Dual | float) -> Dual:
        return self * (1 / other)

    def __rtruediv__(self, other: float) -> Dual:
        inverse = 1.0 / self.value
        reciprocal = self.chain(inverse, -1.0, inverse * inverse)
        return reciprocal if _number(other) == 1 else reciprocal * other

    def __pow__(self, exponent: float) -> Array:
        return self.op.power(self, _number(exponent))


@dataclass
class DualOps(Pairs, Ops):
    """The squared distances `squared` as the variable, with the functions of `inner`."""

    squared: Array
    inner: Ops
    without_norms: bool
    """Whether the rows' norms count as 0, as they cancel in MMD and HSIC."""

    def compute(self, name: str) -> Array:
        if self.without_norms and name.endswith("_norm"):
            return 0.0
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
        if name == "square" and x.partial is x.value:
            return Dual(value, 2 * x.factor, value, self)
        if name == "square":
            return x.chain(value, 2.0, x.value)
        if name == "exp":
            return x.chain(value, 1.0, value)
        if name == "sqrt":
            return x.chain(value, 0.5, 1.0 / value)
        if name == "log":
            return x.chain(value, 1.0, 1.0 / x.value)
        if name == "power":
            return x.chain(value, rest[0], self.inner.power(x.value, rest[0] - 1))
        raise TypeError(f"{name} cannot be differentiated here")


def differentiate(kernel: Kernel, squared: Array, op: Ops) -> Dual:
    """k and its derivative at `squared`. Raises TypeError unless k is a plain function of these."""
    pairs = DualOps(squared, op, without_norms=kernel.origin_free)
    result = kernel.formula(pairs, pairs)
    if not isinstance(result, Dual):
        raise TypeError("the formula does not read the distance")
    return result


def is_differentiable(kernel: Kernel) -> bool:
    """Whether a resolved kernel is a function of the distance, in the vocabulary alone."""
    record = Trace()
    with suppress(*BEYOND_VOCABULARY):
        differentiate(kernel, record.squared_distance, record)
        return True
    return False


def _number(value: Array) -> float:
    # A tensor here could be a parameter, whose gradient would be lost.
    if not isinstance(value, int | float):
        raise TypeError("only numbers can be constants")
    return value
