import numpy as np
import pytest
from scipy.stats import t

from benchmarks.simulations.structure_problems import autoregressive
from mercer.inference.two_sample.overwhelming import _t_tail
from mercer.structure.likeness import Cells, Likeness
from mercer.structure.probes import standardised


def likeness(values, cells, *, in_order):
    features = standardised(np.array([values, np.abs(values)], np.float32))
    return Likeness(Cells.of(features, cells), np.zeros(2, int), 2, in_order)


def test_the_design_effect_of_groups_is_one_plus_their_other_rows_correlation(rng):
    groups = np.arange(40_000) // 10
    values = rng.normal(size=40_000) + rng.normal(size=4_000)[groups]
    assert likeness(values, groups, in_order=False).effect == pytest.approx(1 + 9 * 0.5, rel=0.05)


@pytest.mark.parametrize("phi", [0.5, 0.9])
def test_a_stretch_is_three_to_ten_autocorrelation_times(phi, rng):
    values = autoregressive(phi, 4000, rng)["x0"].to_numpy()
    length = likeness(values, np.arange(4000), in_order=True).length
    assert 3 < length / ((1 + phi) / (1 - phi)) < 10


@pytest.mark.parametrize("draw", ["normal", "standard_cauchy", "exponential"])
def test_independent_rows_are_seldom_found_alike(draw, rng):
    samples = np.clip(getattr(rng, draw)(size=(400, 200)), -4, 4)
    found = [likeness(one, np.arange(200), in_order=True).is_found(0.05) for one in samples]
    assert np.mean(found) <= 0.06


@pytest.mark.parametrize("freedom", [1, 2, 3])
def test_students_tail_is_scipys(freedom):
    scores = np.array([0, 0.5, 3, 40, 900])
    np.testing.assert_allclose(_t_tail(scores, freedom), 2 * t.sf(scores, freedom), rtol=1e-6)
