"""Numba, and the functions that it would leave scalar. Only large inputs import this module."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload

from mercer.engine.jit.cache import DiskCache

OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
# ln 2 in two parts, the first short enough that its product with an exponent is exact.
LN2_HEAD = 0.693359375
LN2_TAIL = -2.1219444005469057e-4


def jit(function: Callable[..., Any], *, reorder_sums: bool = False) -> Any:
    """`function` compiled to run without the GIL, and kept on disk where that is possible.

    A loop that adds up vectorises only with `reorder_sums`, which `exp` and `log` do not survive.
    """
    options = OPTIONS | {"fastmath": {"contract", "reassoc"}} if reorder_sums else OPTIONS
    compiled = numba.njit(nogil=True, **options)(function)
    compiled._cache = DiskCache(function)
    return compiled


def exp(x: float) -> float:
    """eˣ, flushed to 0 where it would be denormal. Numba leaves `math.exp` scalar."""
    return math.exp(x)


def log(x: float) -> float:
    """ln x. Numba leaves `math.log` scalar."""
    return math.log(x)


def square(x: float) -> float:
    """x², flushed to 0 where it would be denormal, since denormals are slow."""
    return x * x


def _formats(x: Any) -> tuple[Any, Any, Any]:
    # Bare literals would promote float32 to float64, so every constant is given x's type.
    real, whole = (np.float32, np.int32) if x.bitwidth == 32 else (np.float64, np.int64)
    return real, whole, np.finfo(real)


@intrinsic  # type: ignore[untyped-decorator]
def _reinterpret(_: Any, value: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return like(value, like), generate


@overload(exp, jit_options=OPTIONS | {"forceinline": True})  # type: ignore[untyped-decorator]
def _exp(x: Any) -> Any:
    real, whole, info = _formats(x)
    degree = 7 if real is np.float32 else 12
    series = tuple(real(1 / math.factorial(power)) for power in range(degree, -1, -1))
    lowest, highest = real(math.log(info.tiny) + 1), real(math.log(info.max) - 1)
    shift = info.nmant
    # Adding this rounds to a whole number, and leaves its biased exponent in the last bits.
    rounder = real(1.5 * 2.0**shift + info.maxexp - 1)

    def vector_exp(x: Any) -> Any:
        rounded = x * real(1 / math.log(2)) + rounder
        twos = rounded - rounder
        rest = x - twos * real(LN2_HEAD) - twos * real(LN2_TAIL)
        value = series[0]
        for coefficient in series[1:]:
            value = value * rest + coefficient
        value *= _reinterpret(whole(_reinterpret(rounded, whole(0)) << shift), x)
        value = real(0) if x < lowest else value
        return real(np.inf) if x > highest else value

    return vector_exp


@overload(log, jit_options=OPTIONS | {"forceinline": True})  # type: ignore[untyped-decorator]
def _log(x: Any) -> Any:
    real, whole, info = _formats(x)
    terms = 5 if real is np.float32 else 10
    series = tuple(real(2 / (2 * power + 1)) for power in range(terms - 1, -1, -1))
    shift, root_half = info.nmant, real(math.sqrt(0.5)).view(whole)

    def vector_log(x: Any) -> Any:
        bits = _reinterpret(x, whole(0))
        twos = np.int32(whole(bits - root_half) >> shift)
        rest = _reinterpret(whole(bits - (whole(twos) << shift)), x)  # within [√½, √2)
        ratio = (rest - real(1)) / (rest + real(1))
        value = series[0]
        for coefficient in series[1:]:
            value = value * (ratio * ratio) + coefficient
        value = value * ratio + real(twos) * real(math.log(2))
        value = value if x < real(np.inf) else x
        value = real(-np.inf) if x == real(0) else value
        return real(np.nan) if x < real(0) else value

    return vector_log


@overload(square, jit_options=OPTIONS | {"forceinline": True})  # type: ignore[untyped-decorator]
def _square(x: Any) -> Any:
    real, _, info = _formats(x)
    least = real(math.sqrt(info.tiny))

    def vector_square(x: Any) -> Any:
        kept = real(0) if abs(x) < least else x
        return kept * kept

    return vector_square
