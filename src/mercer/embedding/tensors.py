"""MMD² and HSIC of tensors, as tensors that can be differentiated.

Here a row that is not finite makes the result NaN, as is PyTorch's way: a gradient scaler relies on
it. The public functions turn that into an error.
"""

from collections.abc import Callable
from functools import wraps

import numpy as np
import torch
from torch import Tensor

from mercer.embedding.estimators import (
    FEWEST_ROWS,
    check_paired,
    hsic_values,
    linear_order,
    mmd2_from_sums,
)
from mercer.engine.torch.devices import widest, without_autocast
from mercer.engine.torch.gram import TensorGram, paired_sums
from mercer.engine.torch.inputs import as_tensors, gram_of, pool, refuse_non_finite
from mercer.engine.torch.mmd import PooledSum
from mercer.inputs import Integers, Numbers
from mercer.kernels.base import Kernel, check_values
from mercer.kernels.vocabulary import Array


def eager[**P](function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Keep `torch.compile` out of a function whose steps depend on the values that it meets."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Tensor:
        plain = function
        if torch.compiler.is_compiling():  # only then, since `disable` takes a second to import
            plain = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
        return plain(*arguments, **options)

    return call


@eager
def mmd2(
    x: Numbers,
    y: Numbers,
    kernel: Kernel,
    estimator: str,
    *,
    weights: tuple[Numbers | None, Numbers | None] = (None, None),
    log_scale: Tensor | None = None,
    strict: bool = False,
    always_compile: bool = False,
) -> Tensor:
    """MMD². `log_scale` widens the kernel once it is fitted, and `strict` refuses NaN."""
    biased = estimator == "biased"
    _check_same_shape(x, y)
    x, y = as_tensors(minimum=1 if biased else 2, x=x, y=y)
    dtype = torch.promote_types(x.dtype, y.dtype)
    with without_autocast(x):
        gram = gram_of(kernel, pool(x=x, y=y))
        if gram is None:
            return _not_finite(strict, x=x, y=y)
        if log_scale is not None:
            # Shrinking the rows is widening the kernel. Centred first, they lose no digits by it.
            centre, shrink = gram.geometry.centre, (-log_scale).exp()
            x, y = (x - centre) * shrink, (y - centre) * shrink
            if (gram := gram_of(gram.kernel, pool(x=x, y=y))) is None:
                return _not_finite(strict, x=x, y=y)
        if estimator == "linear":
            value = _linear_mmd2(gram.attached(x, y), len(x), len(y))
        else:
            (xx, xy, yy), scaled = _coefficients(x, y, weights, biased)
            value = PooledSum(gram, x.shape[0], xx, xy, yy, scaled, biased, always_compile).of(x, y)
    if gram.geometry.largest_norm == 0:  # all rows are equal, and what is left is rounding
        value = value - value.detach()
    if strict:
        _refuse_overflow(value, gram)
    return value.to(dtype)


@eager
def hsic(
    x: Numbers,
    y: Numbers,
    kernel_x: Kernel,
    kernel_y: Kernel,
    estimator: str,
    *,
    normalize: bool,
    strict: bool = False,
) -> Tensor:
    """HSIC. `strict` refuses NaN."""
    labelled = isinstance(y, Tensor) and not y.is_floating_point()
    x, y = as_tensors(minimum=FEWEST_ROWS[estimator], x=x, y=y)
    check_paired(x=x, y=y)
    with without_autocast(x):
        of_x, of_y = gram_of(kernel_x, x), gram_of(kernel_y, y)
        if of_x is None or of_y is None:
            return _not_finite(strict, x=x, y=y)
        sums = paired_sums(of_x.attached(x), of_y.attached(y), diagonals=estimator == "biased")
        if strict:
            _refuse_overflow(sums.totals[1], of_x)
            _refuse_overflow(sums.totals[2], of_y)
        xy, xx, yy = hsic_values(sums, biased=estimator == "biased")
        if normalize and xx and yy:
            xy = (xy / (xx.sqrt() * yy.sqrt())).clamp(-1, 1)
    # Integer labels beside float features do not make the result wider than the features.
    return xy.to(x.dtype if labelled else torch.promote_types(x.dtype, y.dtype))  # type: ignore[no-any-return]


def _check_same_shape(x: Numbers, y: Numbers) -> None:
    """Flattened, images with their channels first would pass for ones with their channels last."""
    shapes = [tuple(getattr(one, "shape", ()))[1:] for one in (x, y)]
    of_x, of_y = ([side for side in shape if side != 1] for shape in shapes)
    if of_x != of_y and min(len(of_x), len(of_y)) > 1:
        raise ValueError(
            f"the rows of x have shape {shapes[0]}, and those of y {shapes[1]}; "
            "give both the same axes in the same order"
        )


def _not_finite(strict: bool, **samples: Tensor) -> Tensor:
    if strict:
        refuse_non_finite(**samples)
    first, second = samples.values()
    return (first.sum() + second.sum()) * torch.nan


def _refuse_overflow(total: Array, gram: TensorGram) -> None:
    check_values(np.array(total.item()), gram.kernel)


def _coefficients(
    x: Tensor, y: Tensor, weights: tuple[Numbers | None, Numbers | None], biased: bool
) -> tuple[list[Array], Tensor | None]:
    """What the sums within x, between the samples and within y count, and what each row does."""
    if weights[0] is None and weights[1] is None:
        sums = (1, 0, 0), (0, 1, 0), (0, 0, 1)
        return [mmd2_from_sums(*one, len(x), len(y), biased=biased) for one in sums], None
    of_x, of_y = _scaled(weights[0], x, "x", biased), _scaled(weights[1], y, "y", biased)
    return [1.0, -2 / (of_x.sum() * of_y.sum()), 1.0], torch.cat([of_x, of_y])


def _scaled(given: Numbers | None, rows: Tensor, name: str, biased: bool) -> Tensor:
    """Weights for which Σ wᵢwⱼ is 1, over the pairs that the estimator counts."""
    given = torch.ones(len(rows), device=rows.device) if given is None else given
    weights = torch.as_tensor(given, dtype=widest(rows), device=rows.device)
    if weights.shape != (len(rows),):
        raise ValueError(
            f"weights_{name} needs one number for each of {name}'s {len(rows)} rows, "
            f"but has shape {tuple(weights.shape)}"
        )
    fewest = 1 if biased else 2
    if (weights < 0).any() or (weights != 0).sum() < fewest:
        raise ValueError(f"weights_{name} needs {fewest} or more above 0, and none below")
    shares = weights / weights.sum()
    # 1 − Σw² would cancel to nothing where one row has nearly all the weight, as after a softmax.
    return shares if biased else shares / (2 * shares[1:] @ shares[:-1].cumsum(0)).sqrt()


def _linear_mmd2(gram: TensorGram, n: int, m: int) -> Tensor:
    x, y = linear_order(n, m)

    def mean(first: Integers, second: Integers) -> Tensor:
        return gram.matched(first[:-1], second[1:]).mean()

    return mean(x, x) + mean(n + y, n + y) - mean(x, n + y) - mean(n + y, x)
