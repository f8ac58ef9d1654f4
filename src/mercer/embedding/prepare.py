"""The first step of every statistic: checked rows, and a kernel with its bandwidth chosen."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from mercer.engine.resident import KernelRows, stays_on_device
from mercer.inputs import Floats, Numbers, as_samples
from mercer.kernels.bandwidth import EXACT_ROWS, caches_distances, pool
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.distances import CachedDistances, far_offset
from mercer.kernels.formulas import MultiScale, Radial, kernel_or_default
from mercer.kernels.vocabulary import Array, Ops, Pairs
from mercer.runtime.threads import single_blas_thread
lazy from mercer.engine.torch.resident import DeviceRows, on_one_device

# In more columns, a median's distances are worth all of BLAS's threads.
WIDE_COLUMNS = 1024


def prepare(
    kernel: KernelLike | None, *, minimum: int = 1, **samples: Numbers
) -> tuple[Kernel, list[Floats]]:
    """`prepare_rows`, of samples that are not checked yet."""
    rows = as_samples(minimum=minimum, **samples)
    return prepare_rows(kernel_or_default(kernel), rows)


def prepare_pooled(kernel: Kernel, x: Numbers, y: Numbers) -> tuple[KernelRows, int]:
    """x's rows and then y's, prepared on the host or their device, and how many are x's."""
    if stays_on_device([kernel], [x, y]):
        x, y = on_one_device(2, x=x, y=y)
        return DeviceRows.fit(kernel, x=x, y=y), len(x)
    kernel, samples = prepare(kernel, minimum=2, x=x, y=y)
    return KernelRows(kernel, pool(samples)), len(samples[0])


def prepare_rows(kernel: Kernel, samples: Sequence[Floats]) -> tuple[Kernel, list[Floats]]:
    """The kernel fitted to the pooled `samples`, and their rows, changed only as MMD allows.

    Where the fit took every distance, they are a `Precomputed` kernel and the rows' numbers.
    """
    sizes = list(map(len, samples))
    needs_distances = isinstance(kernel, Radial | MultiScale) and not kernel.resolved
    if needs_distances and sum(sizes) <= EXACT_ROWS and caches_distances(samples[0]):
        rows = pool(samples).view(CachedDistances)
        kernel = kernel.fitted(rows)
        precomputed = Precomputed(kernel, kernel.gram(rows, rows))
        numbers = np.arange(len(rows), dtype=precomputed.table.dtype)[:, None]
        return precomputed, np.split(numbers, np.cumsum(sizes)[:-1])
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


@dataclass(frozen=True, eq=False, repr=False)
class Precomputed(Kernel):
    """k(i, j) = `table[i, j]`, the values of a stationary `source`.

    The numbers are a column of floats as wide as the table's, so they go wherever rows do.
    """

    source: Kernel
    table: Floats

    stationary = True

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return pairs.apply(self._block)

    @property
    def bound(self) -> float | None:
        return self.source.bound

    def widened(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return x, y

    def __repr__(self) -> str:
        return repr(self.source)

    def _block(self, x: Floats, y: Floats) -> Floats:
        rows, columns = (numbers[:, 0].astype(np.intp) for numbers in (x, y))
        return self.table.take(rows, axis=0).take(columns, axis=1)


def source_of(kernel: Kernel) -> Kernel:
    """The kernel to show in a result."""
    return kernel.source if isinstance(kernel, Precomputed) else kernel
