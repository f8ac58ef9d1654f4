"""The first step of every statistic: checked rows, and a kernel with its bandwidth chosen."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from mercer.engine.parallel import single_blas_thread
from mercer.inputs import Data, Floats, as_samples
from mercer.kernels.bandwidth import pool
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.dense import central_row
from mercer.kernels.formulas import kernel_or_default

WIDE_COLUMNS = 1024


def prepare(
    kernel: KernelLike | None, *, minimum: int = 1, **samples: Data
) -> tuple[Kernel, list[Floats]]:
    """The kernel fitted to the pooled `samples`, and their rows, moved only as MMD allows."""
    rows = as_samples(minimum=minimum, **samples)
    fitted = fit(kernel_or_default(kernel), rows)
    return fitted, centred(fitted, rows)


def fit(kernel: Kernel, samples: Sequence[Floats]) -> Kernel:
    """`kernel` fitted to checked samples, which are pooled only if it needs their distances."""
    if kernel.resolved:
        return kernel.fitted(samples[0])
    # Once woken, BLAS's threads spin for a tenth of a second, on cores that the tiles need next.
    with single_blas_thread() if samples[0].shape[1] <= WIDE_COLUMNS else nullcontext():
        return kernel.fitted(pool(samples))


def centred(kernel: Kernel, samples: Sequence[Floats]) -> list[Floats]:
    """Samples moved together to the origin, where that changes nothing but the rounding.

    Under `Linear` or `Energy` the statistic would otherwise be a difference of huge sums.
    """
    if kernel.stationary or not kernel.origin_free:
        return list(samples)
    centre = central_row(max(samples, key=len))
    # Halves of float32's range could overflow when subtracted.
    wide = np.abs(centre).max() > 1e30
    return [np.subtract(rows, centre, dtype=np.float64 if wide else None) for rows in samples]
