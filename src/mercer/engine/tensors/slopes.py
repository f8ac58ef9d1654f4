"""A kernel of the distance and its slope, on a tile: in PyTorch, or on a CPU as machine code."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mercer.engine.dual import differentiate
from mercer.engine.tensors.gram import TORCH
from mercer.engine.trace import Trace
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Gaussian, MultiScale

SOURCE = """\
import numpy as np
from mercer.engine.vector import exp, jit, log, square

@jit
def formula(squared_distance, slopes, constants):
    {constants}
    for i in range(slopes.shape[0]):
        for j in range(slopes.shape[1]):
            {steps}
            squared_distance[i, j], slopes[i, j] = {value}, {slope}
"""


class Sloped(NamedTuple):
    """k, and its derivative in ‖x − y‖², which is `factor · slopes`."""

    values: Tensor
    slopes: Tensor
    factor: float


def has_slope(kernel: Kernel) -> bool:
    """Whether a resolved kernel is a function of the distance, in the vocabulary alone."""
    if type(kernel) in (Gaussian, MultiScale):
        return True
    record = Trace()
    try:
        differentiate(kernel, record.squared_distance, record)
    except (TypeError, AttributeError, ValueError):
        return False
    return True


def evaluator(kernel: Kernel, *, compiled: bool) -> Callable[[Tensor], Sloped]:
    """The function from squared distances, which it may overwrite, to k and its slope."""
    return _compile(kernel) if compiled else partial(_evaluate, kernel)


def _evaluate(kernel: Kernel, squared: Tensor) -> Sloped:
    dual = differentiate(kernel, squared, TORCH)
    slopes = torch.ones_like(squared) if dual.slope is None else dual.slope
    return Sloped(dual.value, slopes, dual.factor)


def _compile(kernel: Kernel) -> Callable[[Tensor], Sloped]:
    from mercer.engine.compiled import _load

    record = Trace()
    dual = differentiate(kernel, record.squared_distance, record)
    slope = record.step("{}", 1.0) if dual.slope is None else dual.slope
    source = SOURCE.format(
        constants="; ".join(f"c{n} = constants[{n}]" for n in range(len(record.constants))),
        steps=("\n" + " " * 12).join(record.steps),
        value=dual.value.name,
        slope=slope.name,
    )
    formula = _load(source).formula

    def evaluate(squared: Tensor) -> Sloped:
        tile, slopes = squared.numpy(), torch.empty_like(squared)
        formula(tile, slopes.numpy(), np.array(record.constants, tile.dtype))
        return Sloped(squared, slopes, dual.factor)

    return evaluate
