"""The Hilbert-Schmidt independence criterion: ‖μxy − μx ⊗ μy‖²."""

from collections.abc import Sized
from typing import Any, Literal

import numpy as np

from mercer.embedding.prepare import fit, prepare_rows
from mercer.engine.products import PairedSums, Side, paired_sums
from mercer.inputs import Data, Floats, as_rows, check_choice, is_tensor
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.formulas import kernel_or_default
from mercer.kernels.vocabulary import Array

FEWEST_ROWS = {"unbiased": 4, "biased": 2}
ROUNDING = 1e-14


def hsic(
    x: Data,
    y: Data,
    *,
    kernel_x: KernelLike | None = None,
    kernel_y: KernelLike | None = None,
    estimator: Literal["unbiased", "biased"] = "unbiased",
    normalize: bool = False,
) -> Any:
    """HSIC: the squared MMD between the joint distribution and the product of its margins.

    Parameters
    ----------
    x, y : array or table
        Row i of `x` goes with row i of `y`. Their columns may differ.
    kernel_x, kernel_y : kernel or function, default `Gaussian()`
        Each is fitted to its own variable. Under `Energy()`, HSIC is the squared distance
        covariance, and two single columns cost n log n.
    estimator : {"unbiased", "biased"}
        "unbiased" (Song et al., 2012) can be negative. "biased" is tr(KHLH) / (n − 1)².
    normalize : bool
        Divide by √(HSIC(x, x) · HSIC(y, y)). That is the centred kernel alignment, and under
        `Energy()` the squared distance correlation. It is 0 if a variable is constant.

    Returns
    -------
    float or tensor
        For tensors, a tensor on their device, which can be differentiated.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 101)
    >>> round(hsic(x, x**2, normalize=True), 2)
    0.31
    """
    check_choice(estimator, "estimator", FEWEST_ROWS)
    if is_tensor(x) or is_tensor(y):
        from mercer.embedding import tensors

        kernels = kernel_or_default(kernel_x, "kernel_x"), kernel_or_default(kernel_y, "kernel_y")
        return tensors.hsic(x, y, *kernels, estimator, normalize=normalize, strict=True)
    kernel_x, x, kernel_y, y = prepare_paired(kernel_x, x, kernel_y, y, FEWEST_ROWS[estimator])
    if is_constant(x) or is_constant(y):
        return 0.0
    sums, biased = paired_sums(kernel_x, x, kernel_y, y, squares=normalize), estimator == "biased"
    if not normalize:
        value = float(_from_sums(sums.xy, sums.x, sums.y, biased))
        return value if abs(value) > ROUNDING * abs(sums.xy) / len(x) ** 2 else 0.0
    xy, xx, yy = estimates(sums, biased=biased)
    return float(np.clip(xy / (xx**0.5 * yy**0.5), -1, 1)) if xx and yy else 0.0


def hsic_from_sums(products: Array, rows_x: Array, rows_y: Array, *, biased: bool = False) -> Array:
    """HSIC from Σ KᵢⱼLᵢⱼ and the sums of K's and L's rows. Only biased sums have a diagonal."""
    n = len(rows_x)
    matched, totals = (rows_x * rows_y).sum(), rows_x.sum() * rows_y.sum()
    if biased:
        return (products - 2 * matched / n + totals / n**2) / (n - 1) ** 2
    return (products - 2 * matched / (n - 2) + totals / ((n - 1) * (n - 2))) / (n * (n - 3))


def estimates(sums: PairedSums, *, biased: bool = False) -> tuple[float, float, float]:
    """`hsic_values`, as plain numbers."""
    xy, xx, yy = map(float, hsic_values(sums, biased=biased))
    return xy, xx, yy


def hsic_values(sums: PairedSums, *, biased: bool = False) -> tuple[Array, Array, Array]:
    """HSIC(x, y), HSIC(x, x) and HSIC(y, y). Where a variable does not vary, they are exactly 0."""

    def alone(squares: Array, side: Side) -> Array:
        value = _from_sums(squares, side, side, biased)
        return value if value > ROUNDING * squares / len(side.rows) ** 2 else 0 * abs(value)

    xx, yy = alone(sums.xx, sums.x), alone(sums.yy, sums.y)
    xy = _from_sums(sums.xy, sums.x, sums.y, biased)
    return xy if xx and yy else 0 * abs(xy), xx, yy


def _from_sums(products: Array, x: Side, y: Side, biased: bool) -> Array:
    if not biased:
        return hsic_from_sums(products, x.rows, y.rows)
    return hsic_from_sums(products + x.own @ y.own, x.rows + x.own, y.rows + y.own, biased=True)


def prepare_paired(
    kernel_x: KernelLike | None, x: Data, kernel_y: KernelLike | None, y: Data, minimum: int
) -> tuple[Kernel, Floats, Kernel, Floats]:
    """Each variable's kernel, fitted to it, and its checked rows."""

    def one(kernel: KernelLike | None, data: Data, name: str) -> tuple[Kernel, Floats]:
        rows = as_rows(data, name, minimum=minimum)
        given = kernel_or_default(kernel, f"kernel_{name}")
        if is_constant(rows):
            return fit(given, [rows]), rows
        fitted, [rows] = prepare_rows(given, [rows])
        return fitted, rows

    (kernel_x, x), (kernel_y, y) = one(kernel_x, x, "x"), one(kernel_y, y, "y")
    check_paired(x=x, y=y)
    return kernel_x, x, kernel_y, y


def check_paired(**variables: Sized) -> None:
    """Refuse variables whose rows cannot go together one to one."""
    if len(set(map(len, variables.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(rows)}" for name, rows in variables.items())
        raise ValueError(f"rows are paired, so each variable needs as many, but {lengths}")


def is_constant(rows: Floats) -> bool:
    """Whether all rows are equal."""
    return bool((rows[0] == rows[-1]).all() and (rows == rows[0]).all())
