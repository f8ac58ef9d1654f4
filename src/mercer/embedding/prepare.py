"""The first step of every statistic: checked rows, and a kernel with its bandwidth chosen."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from mercer.inputs import Data, Floats, as_samples
from mercer.kernels.bandwidth import EXACT_ROWS, is_measurable, pool
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.distances import Measured, far_offset
from mercer.kernels.formulas import MultiScale, Radial, kernel_or_default
from mercer.kernels.lookup import Lookup
from mercer.runtime.threads import single_blas_thread

WIDE_COLUMNS = 1024


def prepare(
    kernel: KernelLike | None, *, minimum: int = 1, **samples: Data
) -> tuple[Kernel, list[Floats]]:
    """`prepare_rows`, of samples that are not checked yet."""
    rows = as_samples(minimum=minimum, **samples)
    return prepare_rows(kernel_or_default(kernel), rows)


def prepare_rows(kernel: Kernel, samples: Sequence[Floats]) -> tuple[Kernel, list[Floats]]:
    """The kernel fitted to the pooled `samples`, and their rows, changed only as MMD allows.

    Where the fit took every distance, they are a `Lookup` and the rows' numbers.
    """
    sizes = list(map(len, samples))
    needs_distances = isinstance(kernel, Radial | MultiScale) and not kernel.resolved
    if needs_distances and sum(sizes) <= EXACT_ROWS and is_measurable(samples[0]):
        rows = pool(samples).view(Measured)
        kernel = kernel.fitted(rows)
        lookup = Lookup(kernel, kernel.gram(rows, rows))
        numbers = np.arange(len(rows), dtype=lookup.table.dtype)[:, None]
        return lookup, np.split(numbers, np.cumsum(sizes)[:-1])
    kernel = fit(kernel, samples)
    return kernel, centred(kernel, samples)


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
    movable = kernel.origin_free and not kernel.stationary
    if not movable or (centre := far_offset(max(samples, key=len))) is None:
        return list(samples)
    # Halves of float32's range could overflow when subtracted.
    wide = np.abs(centre).max() > 1e30
    return [np.subtract(rows, centre, dtype=np.float64 if wide else None) for rows in samples]
