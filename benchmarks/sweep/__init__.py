"""Every public function on odd shapes, types and containers, against a peer or dense NumPy.

Each module here has `cases()`, which yields a label and a `Race`.
"""

import numpy as np


def near(ours, peer):
    """Whether two answers agree as well as a peer in float32 can."""
    return bool(np.allclose(ours, peer, rtol=0.02, atol=1e-4 + 1e-3 * np.abs(peer).max()))
