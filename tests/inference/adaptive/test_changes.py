import numpy as np

from mercer.inference.adaptive import changes
from mercer.inference.adaptive.histograms import Histograms
from mercer.inference.adaptive.splits import Splits


def test_columns_give_the_same_evidence_in_blocks_of_any_size(rng, monkeypatch):
    rows, bins = rng.normal(size=(200, 23)), np.arange(200) // 5
    histograms = Histograms.fit(rows)
    sides = rng.permuted(np.tile(np.float32([0, 1]), (100, 20)), axis=1)
    given = histograms, histograms.counts(rows, bins), Splits(sides, np.full(40, 5.0))
    whole = changes.find_changes(*given)
    monkeypatch.setattr(changes, "BLOCK_CELLS", 5000)
    monkeypatch.setattr(changes, "PRODUCT_ROWS", 150)
    for found, expected in zip(changes.find_changes(*given), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
