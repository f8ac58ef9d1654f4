"""Compiled code that no formula changes: vectorised exp and log, and loops over one tile.

Only large inputs import this module, and Numba with it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from mercer.engine.jit.cache import DiskCache
from mercer.inputs import Floats, Integers

OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
INLINED = OPTIONS | {"forceinline": True}
# Cody and Waite's split of ln 2: the first part's product with an exponent is exact.
LN2_HEAD = 0.693359375
LN2_TAIL = -2.1219444005469057e-4
PANEL_COLUMNS = 16
PANEL_BYTES = 2048
CACHE_LINE = 64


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


@overload(exp, jit_options=INLINED)  # type: ignore[untyped-decorator]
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


@overload(log, jit_options=INLINED)  # type: ignore[untyped-decorator]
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


@overload(square, jit_options=INLINED)  # type: ignore[untyped-decorator]
def _square(x: Any) -> Any:
    real, _, info = _formats(x)
    least = real(math.sqrt(info.tiny))

    def vector_square(x: Any) -> Any:
        kept = real(0) if abs(x) < least else x
        return kept * kept

    return vector_square


def differences(x: Floats, y: Floats, *, squared: bool) -> Floats:
    """Σ (x − y)² or Σ |x − y| over columns, for every pair of rows."""
    out = aligned((len(x), len(y)), x.dtype)
    fill_differences(read_only(x), read_only(y), squared, out, new_panel(x.dtype))
    return out


def subset_sums(tile: Floats, of_rows: NDArray[np.bool_], of_columns: NDArray[np.bool_]) -> Floats:
    """The sum of `tile` over each subset of its rows and columns; both are subsets × members.

    The method of Four Russians: sums of four rows have only 16 values, so a table of them does a
    quarter of a product's work.
    """
    codes = np.zeros((len(of_rows), -(-len(tile) // 32) * 4), np.uint8)
    codes[:, : -(-len(tile) // 8)] = np.packbits(of_rows, axis=1, bitorder="little")
    table = aligned((8, 16, 512 // tile.itemsize), tile.dtype)
    table[...] = 0
    sums = np.zeros(len(codes))
    flags = np.ascontiguousarray(of_columns).view(np.uint8)
    _subset_sums(np.ascontiguousarray(tile), codes.view("<u4"), flags, table, sums)
    return sums


def new_panel(dtype: np.dtype[Any]) -> Floats:
    """Scratch space for `fill_differences`."""
    return aligned((PANEL_COLUMNS, PANEL_BYTES // dtype.itemsize), dtype)


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    """An empty array on a cache line: a vector that straddles two loads at half the speed."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE)


def read_only(rows: Floats) -> Floats:
    """A view of one type, as Numba compiles again for each mix of writable and read-only."""
    view = np.ascontiguousarray(rows).view()
    view.flags.writeable = False
    return view


@jit
def fill_differences(x: Floats, y: Floats, squared: bool, out: Floats, panel: Floats) -> None:
    """`differences`, into `out`."""
    for left in range(0, len(y), panel.shape[1]):
        for start in range(0, x.shape[1], PANEL_COLUMNS):
            _add_panel(x, y[left : left + panel.shape[1]], start, squared, out, left, panel)


@jit
def _add_panel(
    x: Floats, y: Floats, start: int, squared: bool, out: Floats, left: int, panel: Floats
) -> None:
    # A few columns of y, transposed to stay in the first cache, and padded to fours.
    width = min(PANEL_COLUMNS, x.shape[1] - start)
    for j in range(len(y)):
        source = y[j, start:]
        for k in range(width):
            panel[k, j] = source[k]
    panel[width : -(-width // 4) * 4] = 0
    own = np.zeros(PANEL_COLUMNS, x.dtype)
    for i in range(len(x)):
        totals, source = out[i, left:], x[i, start:]
        for k in range(width):
            own[k] = source[k]
        for k in range(0, width, 4):
            p, q, r, s = panel[k], panel[k + 1], panel[k + 2], panel[k + 3]
            a, b, c, d = own[k], own[k + 1], own[k + 2], own[k + 3]
            for j in range(len(y)):
                e, f, g, h = a - p[j], b - q[j], c - r[j], d - s[j]
                term = (
                    e * e + f * f + g * g + h * h if squared else abs(e) + abs(f) + abs(g) + abs(h)
                )
                totals[j] = totals[j] + term if start + k else term


@jit
def add_rows(tile: Floats, targets: Integers, sums: Floats, left: int) -> None:
    """Add each row of `tile` to its target row of `sums`, from column `left` on."""
    for i in range(len(tile)):
        totals, row = sums[targets[i], left:], tile[i]
        for j in range(len(row)):
            totals[j] += row[j]


@partial(jit, reorder_sums=True)
def _subset_sums(tile: Floats, codes: Any, flags: Any, table: Floats, sums: Floats) -> None:
    for top in range(0, len(tile), 32):
        for left in range(0, tile.shape[1], table.shape[2]):
            width = min(table.shape[2], tile.shape[1] - left)
            for i in range(min(32, len(tile) - top)):
                group, bit, row = i >> 2, 1 << (i & 3), tile[top + i, left:]
                for code in range(bit):
                    for j in range(width):
                        table[group, bit + code, j] = table[group, code, j] + row[j]
            for subset in range(len(codes)):
                chosen, inside = codes[subset, top >> 5], flags[subset, left:]
                total = table.dtype.type(0)
                for j in range(width):
                    column = table[0, chosen & 15, j]
                    for group in range(1, 8):
                        column += table[group, (chosen >> 4 * group) & 15, j]
                    total += column * table.dtype.type(inside[j])
                sums[subset] += total
