"""Random relabellings, and the p-value that they give."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mercer.engine.parallel import run
from mercer.inputs import Floats, check_choice, check_count

MOST_RESAMPLES = 10_000_000


def check_resamples(n_resamples: int) -> None:
    """Refuse a number of resamples that is not a sensible count."""
    check_count(n_resamples, "n_resamples", maximum=MOST_RESAMPLES)


def check_bins(bins: int | str | None, *, maximum: int | None = None) -> None:
    """Refuse a `bins` that is not "auto", None or a count of at least 2."""
    if isinstance(bins, str):
        check_choice(bins, "bins", ("auto",))
    elif bins is not None:
        check_count(bins, "bins", minimum=2, maximum=maximum)


def permutation_pvalue(observed: float, null: Floats, *, rounding: float = 0.0) -> float:
    """(1 + the resampled statistics that reach `observed`) / (1 + their number): never 0."""
    # Equal statistics can differ in their last bits, and a tie counts against rejection.
    return (1 + int(np.count_nonzero(~(null < observed - rounding)))) / (1 + null.size)


def random_subsets(
    rng: np.random.Generator, count: int, size: int, total: int
) -> NDArray[np.bool_]:
    """`count` uniform draws of `size` among `total` items, one in each row."""
    subsets = np.zeros((count, total), bool)
    if size == 0:
        return subsets
    step = max(1, (1 << 17) // total)
    starts = range(0, count, step)

    def draw(task: tuple[int, np.integer]) -> None:
        start, seed = task
        part, generator = subsets[start : start + step], np.random.default_rng(seed)
        if size * 64 < total and total > 4096:
            for subset in part:
                subset[generator.choice(total, size, replace=False, shuffle=False)] = True
            return
        # A vectorised selection on random keys is several times as quick as a shuffle.
        keys = generator.random(part.shape)
        np.less_equal(keys, np.partition(keys, size - 1, axis=1)[:, size - 1 : size], out=part)

    for _ in run(draw, list(zip(starts, rng.integers(1 << 63, size=len(starts)), strict=True))):
        pass
    return subsets


def relabellings(
    rng: np.random.Generator, count: int, size: int, total: int, *, cells: int
) -> Iterator[NDArray[np.bool_]]:
    """The labels as observed (the first `size` items), then `count` draws, `cells` at a time."""
    step = max(2, cells // total)
    for start in range(0, count + 1, step):
        subsets = random_subsets(rng, min(step, count + 1 - start), size, total)
        if start == 0:
            subsets[0] = np.arange(total) < size
        yield subsets
