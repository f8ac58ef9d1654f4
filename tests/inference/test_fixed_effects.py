"""Patterns in z that a smooth kernel misses. A shared error shows as small p-values throughout."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulations.conditional_problems import CODES, ROUGH
from mercer import conditional_independence_test, dependence
from mercer.inference.conditional.fixed_effects import FixedEffects


def pvalue(x, y, z):
    return conditional_independence_test(x, y, z, rng=0).pvalue


@pytest.mark.parametrize("name", [*CODES, *ROUGH])
def test_level_holds_beside_a_pattern(name, rng):
    assert np.median([pvalue(*(CODES | ROUGH)[name](rng, 500)) for _ in range(5)]) > 0.05


def test_level_holds_beside_a_cusp_among_other_columns(rng):
    z, noise = rng.normal(size=(20, 600, 3)), 0.3 * rng.normal(size=(20, 2, 600))
    cusps = np.log(np.abs(z[:, None, :, 1] + 0.4)) + z[:, None, :, 0]
    pvalues = [pvalue(*both, own) for both, own in zip(cusps + noise, z, strict=True)]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.15


@pytest.mark.parametrize("name", ["80 codes", "log |z₁|", "sin(20 z₁) + z₂, of 3 columns"])
def test_dependence_is_found_beside_a_pattern(name, rng):
    (x, y, z), shared = (CODES | ROUGH)[name](rng, 500), rng.normal(size=500)
    assert pvalue(x + shared, y + shared, z) < 1e-10


def test_codes_are_as_good_as_labels(rng):
    x, y, z = CODES["80 codes"](rng, 500)
    codes = pd.DataFrame({"store": z[:, 0].astype(int), "price": z[:, 1]})
    labels = codes.assign(store="s" + codes["store"].astype(str))
    shared = 0.7 * rng.normal(size=500)
    first, second = (np.log(pvalue(x + shared, y + shared, one)) for one in (codes, labels))
    assert first == pytest.approx(second, rel=0.25)
    [link] = dependence(codes.assign(x=x, y=y), given=["store", "price"], rng=0)
    assert link.pvalue > 0.01


def test_ordered_integers_keep_the_power_of_numbers(rng):
    days, (first, second) = rng.integers(200, size=(8, 300)), rng.normal(size=(2, 8, 300))
    x, y = days / 50 + first, days / 50 + second + 0.4 * first
    tied, apart = (
        np.log(list(map(pvalue, x, y, z, strict=True))).mean()
        for z in (days, days + rng.random(days.shape))
    )
    assert tied < 0.8 * apart


def test_copied_rows_are_not_taken_for_codes(rng):
    z, first, second = rng.normal(size=(3, 400))[:, rng.integers(400, size=400)]
    assert pvalue(z + first, z + second + first, z) < 1e-10


def test_categories_that_use_up_the_rows_give_p_of_one(rng):
    z = pd.DataFrame(rng.integers(40, size=(60, 4)), columns=list("abcd")).astype("category")
    assert pvalue(*rng.normal(size=(2, 60)), z) == 1


def test_fixed_effects_match_dense_least_squares(rng):
    (few, many), (column, *targets) = rng.integers([[5], [30]], size=(2, 300)), rng.random((3, 300))
    effects = FixedEffects.of(few).with_cells(many).with_slopes(column).with_spline(column, [0.4])
    powers = [column**2, column**3, np.maximum(column - 0.4, 0) ** 3]
    own = np.eye(30)[many]
    design = np.column_stack([np.eye(5)[few], own, own * column[:, None], *powers])
    slopes, _, rank, _ = np.linalg.lstsq(design, values := np.transpose(targets))
    residuals, freedom = effects.remove(values)
    assert freedom == rank
    np.testing.assert_allclose(residuals, values - design @ slopes, atol=1e-8)
