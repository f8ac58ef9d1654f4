"""The Hilbert-Schmidt independence criterion: ‖μxy − μx ⊗ μy‖²."""

from __future__ import annotations  # reading them would run a lazy import

from typing import Literal, TypedDict, Unpack, overload

import numpy as np
lazy from torch import Tensor

from mercer.embedding.estimators import (
    FEWEST_ROWS,
    ROUNDING,
    check_paired,
    hsic_values,
    paired_hsic,
)
from mercer.embedding.prepare import fit, prepare_rows
from mercer.engine.resident import KernelRows, stays_on_device
from mercer.inputs import Numbers, as_rows, check_choice, is_tensor
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.formulas import kernel_or_default
from mercer.kernels.vocabulary import Array
lazy from mercer.embedding import tensors
lazy from mercer.engine.torch.resident import DeviceRows, on_one_device


class _HSICOptions(TypedDict, total=False):
    kernel_x: KernelLike | None
    kernel_y: KernelLike | None
    estimator: Literal["unbiased", "biased"]
    normalize: bool


@overload
def hsic(x: Tensor, y: Numbers, **options: Unpack[_HSICOptions]) -> Tensor: ...
@overload
def hsic(x: Numbers, y: Tensor, **options: Unpack[_HSICOptions]) -> Tensor: ...
@overload
def hsic(x: Numbers, y: Numbers, **options: Unpack[_HSICOptions]) -> float: ...
def hsic(
    x: Numbers,
    y: Numbers,
    *,
    kernel_x: KernelLike | None = None,
    kernel_y: KernelLike | None = None,
    estimator: Literal["unbiased", "biased"] = "unbiased",
    normalize: bool = False,
) -> float | Tensor:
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
    kernels = kernel_or_default(kernel_x, "kernel_x"), kernel_or_default(kernel_y, "kernel_y")
    if is_tensor(x) or is_tensor(y):
        return tensors.hsic(x, y, *kernels, estimator, normalize=normalize, strict=True)
    of_x, of_y = prepare_paired(*kernels, x, y, FEWEST_ROWS[estimator])
    if is_constant(of_x.rows) or is_constant(of_y.rows):
        return 0.0
    sums, biased = of_x.paired_sums(of_y, squares=normalize), estimator == "biased"
    if not normalize:
        value = float(paired_hsic(sums, 0, biased=biased))
        return value if abs(value) > ROUNDING * abs(sums.totals[0]) / len(of_x) ** 2 else 0.0
    xy, xx, yy = map(float, hsic_values(sums, biased=biased))
    return float(np.clip(xy / (xx**0.5 * yy**0.5), -1, 1)) if xx and yy else 0.0


def prepare_paired(
    kernel_x: Kernel, kernel_y: Kernel, x: Numbers, y: Numbers, minimum: int
) -> tuple[KernelRows, KernelRows]:
    """Each variable's checked rows, with its kernel fitted to them, on the host or their device."""

    def on_host(kernel: Kernel, data: Numbers, name: str) -> KernelRows:
        rows = as_rows(data, name, minimum=minimum)
        if is_constant(rows):
            return KernelRows(fit(kernel, [rows]), rows)
        kernel, [rows] = prepare_rows(kernel, [rows])
        return KernelRows(kernel, rows)

    if stays_on_device([kernel_x, kernel_y], [x, y]):
        x, y = on_one_device(minimum, x=x, y=y)
        check_paired(x=x, y=y)
        return DeviceRows.fit(kernel_x, x=x), DeviceRows.fit(kernel_y, y=y)
    of_x, of_y = on_host(kernel_x, x, "x"), on_host(kernel_y, y, "y")
    check_paired(x=of_x, y=of_y)
    return of_x, of_y


def is_constant(rows: Array) -> bool:
    """Whether all rows of an array or a tensor are equal."""
    return bool((rows[0] == rows[-1]).all() and (rows == rows[0]).all())
