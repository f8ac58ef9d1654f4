"""The textbook two-sample test: MMD² under one kernel (Gretton et al., 2012)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mercer.embedding.estimators import mmd2_from_sums
from mercer.embedding.interval import hoeffding_estimate
from mercer.embedding.mmd import ROUNDING_ROWS, rounding_error
from mercer.embedding.prepare import prepare_pooled, source_of
from mercer.engine.resident import KernelRows
from mercer.inference.result import Result
from mercer.inputs import Floats, Numbers, Seed, as_generator, check_choice
from mercer.kernels.bandwidth import FEW_COLUMNS
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.distances import subsample
from mercer.kernels.formulas import kernel_or_default
from mercer.resampling.designs import MOST_RUNS, ShuffledRuns, check_bins
from mercer.resampling.draws import check_resamples
from mercer.resampling.pvalues import permutation_pvalue
from mercer.runtime.cluster import total
from mercer.runtime.threads import run

STRIP = 192
# The eigenvalues cost the cube of this.
SPECTRUM_ROWS = 512


@dataclass(frozen=True, eq=False)
class MMDResult(Result):
    """`statistic` is the unbiased MMD² under `kernel`. Rows were permuted `bin_size` at a time."""

    kernel: Kernel
    bin_size: int | None = None


def mmd_test(
    x: Numbers,
    y: Numbers,
    *,
    kernel: KernelLike | None = None,
    null: Literal["permutation", "spectral", "hoeffding"] = "permutation",
    n_resamples: int = 999,
    bins: int | Literal["auto"] | None = "auto",
    rng: Seed = None,
) -> MMDResult:
    """Test that `x` and `y` come from one distribution, by the unbiased MMD² under one kernel.

    This is the textbook test, which takes the rows to be independent. `two_sample_test` allows for
    series, groups and copies, is usually more powerful, and has no kernel to choose.

    Parameters
    ----------
    null : {"permutation", "spectral", "hoeffding"}
        "permutation" has an exact level. "spectral" draws from the limit of nm / (n + m) · MMD²,
        Σ λₗ (zₗ² − 1), and needs some hundreds of rows a side. "hoeffding" is the bound
        exp(−⌊n / 2⌋ MMD⁴ / 8K²), which is very cautious; see `mmd2_interval`.
    bins : "auto", int or None
        Each sample is shuffled into equal bins, about so many in all, and whole bins are permuted.
        The level stays exact, and the test costs little more than the statistic. None permutes
        single rows.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal([[0], [1]], size=(2, 100))
    >>> mmd_test(x, y, rng=0).pvalue
    0.001
    """
    check_choice(null, "null", ("permutation", "spectral", "hoeffding"))
    check_resamples(n_resamples)
    check_bins(bins, maximum=4 * MOST_RUNS)
    generator = as_generator(rng)
    if null == "hoeffding":
        kernel, statistic, scale = hoeffding_estimate(kernel, x, y)
        pvalue = max(np.exp(-((max(statistic, 0.0) / scale) ** 2)), np.finfo(float).tiny)
        return MMDResult(statistic, float(pvalue), None, null, kernel)

    pooled, split = prepare_pooled(kernel_or_default(kernel), x, y)
    positions = np.arange(len(pooled))
    small, large = sorted([positions[:split], positions[split:]], key=len)
    n, m = len(small), len(large)
    # Shuffled, so that a bin is a random part of its sample even when the rows are sorted.
    order = np.concatenate([generator.permutation(small), generator.permutation(large)])
    pooled = pooled.take(order).widened()
    if null == "spectral":
        (xx, xy), (_, yy) = pooled.block_sums(np.array([0, n, n + m]))
        size, mean, statistic = None, None, float(mmd2_from_sums(xx, xy, yy, n, m))
        few = pooled.take(subsample(positions, SPECTRUM_ROWS, generator))
        draws = _spectrum_draws(few, n_resamples, generator) * (1 / n + 1 / m)
    else:
        size = (runs := ShuffledRuns.of(n, m, bins)).size
        # Single rows take a second pass over the pairs, which is costly if they are wide.
        most = MOST_RUNS if pooled.rows.shape[1] > FEW_COLUMNS else 2 * STRIP
        permute = _permute_rows if bins != "auto" and size == 1 and n + m > most else _permute_bins
        within, touching, whole = permute(pooled, runs, n_resamples, generator)
        values = mmd2_from_sums(within, touching - within, whole - 2 * touching + within, n, m)
        statistic, draws, mean = float(values[0]), values[1:], whole / (n + m) ** 2
    rounding = rounding_error(pooled.kernel, pooled.on_host(ROUNDING_ROWS), n, mean)
    pvalue = permutation_pvalue(statistic, draws, rounding=rounding)
    return MMDResult(statistic, pvalue, draws, null, source_of(pooled.kernel), size)


def _permute_bins(
    pooled: KernelRows, runs: ShuffledRuns, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """For each labelling, k's sum within the small sample and from it to all; then the total."""
    sums = pooled.block_sums(runs.edges)
    totals = sums.sum(axis=1)
    parts = [
        [_sums_within(sums, labels), np.einsum("pb,b->p", labels, totals)]
        for labels in runs.relabellings(count, rng)
    ]
    within, touching = np.hstack(parts)
    return within, touching, float(totals.sum())


def _sums_within(sums: Floats, labels: Floats) -> Floats:
    """The sum of a symmetric matrix over each labelling's bins, which are equally many."""
    if 16 * labels[0].sum() < len(sums):
        chosen = np.nonzero(labels)[1].reshape(len(labels), -1)
        return np.asarray(total(sums[one[:, None], chosen].sum(axis=1) for one in chosen.T))

    def strip(start: int) -> Floats:
        upper = sums[: start + STRIP, start : start + STRIP].copy()
        upper[:start] *= 2
        images = labels[:, : start + STRIP] @ upper
        return np.asarray(np.vecdot(images, labels[:, start : start + STRIP]))

    return total(run(strip, range(0, len(sums), STRIP)))


def _permute_rows(
    pooled: KernelRows, runs: ShuffledRuns, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """As `_permute_bins`, for single rows, of which there are too many to keep every pair's k."""
    totals = pooled.row_sums()
    parts = []
    for subsets in runs.row_labels(count, rng):
        drawn = subsets.any(axis=0)  # few, when one sample is tiny
        labels = subsets if drawn.all() else subsets[:, drawn]
        touching = np.einsum("pr,r->p", labels, totals[drawn])
        parts.append([pooled.take(np.flatnonzero(drawn)).subset_sums(labels), touching])
    within, touching = np.hstack(parts)
    return within, touching, float(totals.sum())


def _spectrum_draws(few: KernelRows, count: int, rng: np.random.Generator) -> Floats:
    """Draws of Σ λₗ (zₗ² − 1), with λₗ the eigenvalues of the centred kernel on pooled rows."""
    # With the diagonal left in, the eigenvalues' squares would overstate the variance.
    eigenvalues = np.linalg.eigvalsh(few.u_centred())
    eigenvalues /= np.sqrt(len(few) * (len(few) - 3))
    sizes = np.diff([*range(0, count, 4096), count])
    return np.concatenate(
        [(rng.standard_normal((size, len(few))) ** 2 - 1) @ eigenvalues for size in sizes]
    )
