"""Hashes of rows, and random draws that depend on a key alone.

Saved generators hold these hashes, so they must not change.
"""

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers

type Hashes = NDArray[np.uint64]

# Any large odd number spreads a word's low bits upwards. This one is 2⁶⁴ over the golden ratio.
SPREAD = np.uint64(0x9E3779B97F4A7C15)
BLOCK_CELLS = 1 << 15


def hash_rows(values: Floats) -> Hashes:
    """64 bits for each row. Blanks are equal to each other, and −0 is 0."""
    weights = _mix(_mix(np.arange(1, values.shape[1] + 1, dtype=np.uint64))) | np.uint64(1)
    blocks = np.array_split(values, 1 + values.size // BLOCK_CELLS)  # to stay in the cache
    plain = (np.fmax(block, -np.inf, dtype=np.float64) + 0.0 for block in blocks)
    return np.concatenate([_mix(block.view(np.uint64)) @ weights for block in plain])


def fractions(keys: Integers, seed: int) -> Floats:
    """A uniform number below 1 for each key. Equal keys get equal numbers."""
    mixed = _mix(_mix(_mix(keys.astype(np.uint64) + np.uint64(seed))))
    return (mixed >> np.uint64(11)) * 2.0**-53


def _mix(words: Hashes) -> Hashes:
    words ^= words >> np.uint64(32)
    words *= SPREAD
    words ^= words >> np.uint64(29)
    return words
