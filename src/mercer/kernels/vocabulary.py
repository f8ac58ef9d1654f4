"""What a kernel's formula may use. Each engine supplies these, so a formula is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

type Array = Any
"""A NumPy array, a tensor or a traced value. It supports + - * / with its own kind and numbers."""


def _fact(name: str) -> Any:
    return property(lambda pairs: pairs.fact(name))


def _elementwise(name: str) -> Callable[[Ops, Array], Array]:
    return lambda op, x: op.call(name, x)


class Pairs(ABC):
    """Facts about pairs of rows (x, y). Each is computed when a formula first asks for it."""

    squared_distance = _fact("squared_distance")
    """‖x − y‖₂²."""
    l1_distance = _fact("l1_distance")
    """‖x − y‖₁."""
    dot = _fact("dot")
    """x · y."""
    left_squared_norm = _fact("left_squared_norm")
    """‖x‖₂²."""
    right_squared_norm = _fact("right_squared_norm")
    """‖y‖₂²."""

    def fact(self, name: str) -> Array:
        """The property called `name`, computed at most once."""
        known = vars(self).setdefault("known", {})
        if name not in known:
            known[name] = self.compute(name)
        return known[name]

    @abstractmethod
    def compute(self, name: str) -> Array:
        """The property called `name`."""

    @abstractmethod
    def apply(self, function: Callable[[Array, Array], Array]) -> Array:
        """The values of a function from two sets of rows to their Gram matrix."""


class Ops:
    """Elementwise functions. These are NumPy's; other engines override `call`."""

    exp = _elementwise("exp")
    log = _elementwise("log")
    sqrt = _elementwise("sqrt")
    square = _elementwise("square")
    cos = _elementwise("cos")
    sin = _elementwise("sin")
    tanh = _elementwise("tanh")
    abs = _elementwise("abs")
    sign = _elementwise("sign")

    def call(self, name: str, *arguments: Array) -> Array:
        """The function that NumPy calls `name`."""
        return getattr(np, name)(*arguments)

    def decay(self, x: Array, rate: float) -> Array:
        """exp(−rate · x), with one array fewer."""
        exponents = x * -rate
        is_plain = type(exponents) is np.ndarray
        return np.exp(exponents, out=exponents) if is_plain else self.exp(exponents)

    def maximum(self, x: Array, floor: float) -> Array:
        return self.call("maximum", x, floor)

    def power(self, x: Array, exponent: float) -> Array:
        """x to a fixed power, by products and roots where those will do: they are far quicker."""
        if exponent == 1:
            return x
        if exponent == 0.5:
            return self.sqrt(x)
        if exponent == 0 or (2 * exponent) % 1:
            return self.call("power", x, exponent)
        if exponent < 0:
            return 1.0 / self.power(x, -exponent)
        if exponent % 2:
            return x * self.power(x, exponent - 1)
        return self.square(self.power(x, exponent / 2))


NUMPY = Ops()
