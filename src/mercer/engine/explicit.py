"""Sums that need no pairs, under the kernels whose features are at hand: K = Φ Φᵀ.

`Linear`'s features are the rows, and `Delta`'s are indicators of the distinct rows.
"""

from collections.abc import Sequence

import numpy as np

from mercer.inputs import Floats, is_on_device
from mercer.kernels.base import Kernel
from mercer.kernels.distances import row_codes, squared_norms
from mercer.kernels.formulas import Delta, Linear
from mercer.runtime.cluster import total
from mercer.runtime.threads import run

# Fewer pairs are compared sooner than SciPy is imported.
COUNT_FROM = 1 << 25
CHUNK_CELLS = 1 << 17
PRODUCTS = (0, 1), (0, 0), (1, 1)


def suits(kernel: Kernel, x: Floats, y: Floats | None = None) -> bool:
    """Whether this route applies, and beats the tiles."""
    many = len(x) * len(x if y is None else y) >= COUNT_FROM
    return (type(kernel) is Linear or (type(kernel) is Delta and many)) and not is_on_device(x)


def product(kernel: Kernel, x: Floats, y: Floats, vectors: Floats) -> Floats:
    """K(x, y) @ vectors."""
    if type(kernel) is Delta:
        left, right = row_codes(x, y)
        sums = [np.bincount(right, vector, minlength=left.max() + 1) for vector in vectors.T]
        return np.array(sums, np.float64).T[left]
    inner, spans = _weighted_sums(y, vectors), _spans(x, vectors.shape[1])
    return np.concatenate(list(run(lambda span: _wide(x[span]) @ inner, spans)))


def block_sums(kernel: Kernel, blocks: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The sum of K over each pair of blocks, and of its diagonal in each."""
    sizes = np.array(list(map(len, blocks)))
    if type(kernel) is Delta:
        from scipy import sparse

        codes = np.concatenate(row_codes(*blocks))
        counts = sparse.csr_array(
            (np.ones(len(codes)), (np.arange(len(sizes)).repeat(sizes), codes))
        )
        return (counts @ counts.T).toarray(), sizes.astype(np.float64)

    def of(piece: Floats) -> Floats:
        rows = _wide(piece)
        return np.append(np.ones(len(rows)) @ rows, np.vdot(rows, rows))

    pieces = [(at, block[span]) for at, block in enumerate(blocks) for span in _spans(block)]
    each = run if sizes.mean() * blocks[0].shape[1] > CHUNK_CELLS else map
    totals = np.zeros((len(blocks), blocks[0].shape[1] + 1))
    for (at, _), sums in zip(pieces, each(of, [piece for _, piece in pieces]), strict=True):
        totals[at] += sums
    return totals[:, :-1] @ totals[:, :-1].T, totals[:, -1]


def paired_sums(
    kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats, *, squares: bool
) -> tuple[Floats, Floats, Floats] | None:
    """Σ KL, Σ K² and Σ L², the sums of K's and L's rows, and their diagonals, which all include.

    None unless both kernels are of one kind, and this beats the tiles.
    """
    if is_on_device(x) or is_on_device(y):
        return None
    if type(kernel_x) is type(kernel_y) is Delta:
        return _label_sums(x, y)
    is_long = x.shape[1] + y.shape[1] < len(x)
    if type(kernel_x) is type(kernel_y) is Linear and is_long:
        return _moment_sums(x, y, PRODUCTS if squares else PRODUCTS[:1])
    return None


def _label_sums(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    [left], [right] = row_codes(x), row_codes(y)
    joint = np.unique(left * len(x) + right, return_counts=True)[1]
    margins = np.array([np.bincount(codes)[codes] for codes in (left, right)], np.float64)
    return np.array([joint @ joint, *margins.sum(axis=1)]), margins, np.ones_like(margins)


def _moment_sums(
    x: Floats, y: Floats, wanted: Sequence[tuple[int, int]]
) -> tuple[Floats, Floats, Floats]:
    """About the means, where the rows of K and L sum to 0."""
    sides = [Linear().widened(rows, rows)[0] for rows in (x, y)]
    shares = np.full((len(x), 1), 1 / len(x))
    means = [_weighted_sums(rows, shares).T.astype(rows.dtype) for rows in sides]
    own = np.empty((2, len(x)))

    def multiply(span: slice) -> list[Floats]:
        centred = [rows[span] - mean for rows, mean in zip(sides, means, strict=True)]
        own[:, span] = list(map(squared_norms, centred))
        with np.errstate(all="ignore"):
            return [centred[a].T @ centred[b] for a, b in wanted]

    totals = [np.zeros((sides[a].shape[1], sides[b].shape[1])) for a, b in wanted]
    for products in run(multiply, _spans(max(sides, key=np.size), 1024)):
        for sums, part in zip(totals, products, strict=True):
            sums += part
    norms = [float(np.vdot(sums, sums)) for sums in totals]
    return np.resize(norms, 3), np.zeros_like(own), own


def _weighted_sums(rows: Floats, vectors: Floats) -> Floats:
    spans = _spans(rows, vectors.shape[1])
    return total(run(lambda span: _wide(rows[span]).T @ vectors[span], spans))


def _spans(rows: Floats, fewest: int = 1) -> list[slice]:
    step = max(fewest, CHUNK_CELLS // rows.shape[1])
    return [slice(start, start + step) for start in range(0, len(rows), step)]


def _wide(rows: Floats) -> Floats:
    return rows.astype(np.float64, copy=False)
