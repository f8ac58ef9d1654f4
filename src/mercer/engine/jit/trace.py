"""Run a kernel's formula on symbols, to get it as straight-line source code."""

from collections.abc import Callable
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
PLACES = {"left_squared_norm": "[i, 0]", "right_squared_norm": "[j]"}


@dataclass
class Trace(Pairs, Ops):
    """A formula's steps. Constants are parameters, so that every bandwidth shares one program."""

    facts: list[str] = field(default_factory=list)
    constants: list[float] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @property
    def tiles(self) -> list[str]:
        """The facts that have a value for each pair, and not just for each row."""
        return [name for name in self.facts if name not in PLACES]

    def compute(self, name: str) -> "Symbol":
        self.facts.append(name)
        return self.step(name + PLACES.get(name, "[i, j]"))

    def apply(self, function: Callable[[Array, Array], Array]) -> Array:
        raise TypeError("a function of whole blocks cannot be traced")

    def call(self, name: str, *arguments: Array) -> Array:
        if name not in FUNCTIONS or (name == "power" and arguments[1] == 0):
            raise TypeError(f"{name} has no vector form")
        return self.step(FUNCTIONS[name], *arguments)

    def step(self, template: str, *operands: Any) -> "Symbol":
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


def _operator(template: str) -> Callable[..., "Symbol"]:
    return lambda symbol, *others: symbol.trace.step(template, symbol, *others)


class Symbol:
    """One value of a trace."""

    __array_ufunc__ = None

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    __add__ = __radd__ = _operator("{} + {}")
    __mul__ = __rmul__ = _operator("{} * {}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __neg__ = _operator("-{}")

    def __pow__(self, exponent: float) -> Array:
        return self.trace.power(self, exponent)

    def __eq__(self, other: object) -> bool:
        raise TypeError("a formula that compares values cannot be traced")

    def __bool__(self) -> bool:
        raise TypeError("a formula that branches cannot be traced")


def trace(kernel: Kernel) -> Trace | None:
    """The steps of a resolved kernel's formula, of which the last gives its value.

    None if the formula goes beyond the vocabulary, as by calling NumPy itself.
    """
    record = Trace()
    try:
        result = kernel.formula(record, record)
    except (TypeError, AttributeError, ValueError):
        return None
    if not record.tiles or not isinstance(result, Symbol):
        return None
    record.step("{}", result)
    return record
