import numpy as np

from mercer.inference.two_sample import bayes_factors
from mercer.resampling.contrasts import Contrasts
from mercer.sketch.ranks import Histograms


def test_columns_give_the_same_evidence_in_blocks_of_any_size(rng, monkeypatch):
    rows, bins = rng.normal(size=(200, 23)), np.arange(200) // 5
    histograms = Histograms.fit(rows)
    sides = rng.permuted(np.tile(np.float32([0, 1]), (100, 20)), axis=1)
    given = histograms, histograms.counts(rows, bins), Contrasts(sides, np.full(40, 5.0))
    whole = bayes_factors.column_factors(*given)
    monkeypatch.setattr(bayes_factors, "BLOCK_CELLS", 5000)
    monkeypatch.setattr(bayes_factors, "PRODUCT_ROWS", 150)
    for found, expected in zip(bayes_factors.column_factors(*given), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
