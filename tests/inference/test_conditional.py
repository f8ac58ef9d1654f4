import numpy as np
import pandas as pd
import pytest
from textbook import within_two_errors

from benchmarks.simulations.conditional_problems import ALTERNATIVES, CODES, NULLS
from mercer import conditional_independence_test


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("mercer.inference.conditional.regression.BLOCK_ROWS", 500)


@pytest.fixture
def two_components(monkeypatch):
    monkeypatch.setattr("mercer.inference.conditional.residuals.MOST_COLUMNS", 2)


def pvalue(x, y, z):
    return conditional_independence_test(x, y, z, rng=0).pvalue


def test_level_holds_across_the_nulls(rng):
    pvalues = np.array([pvalue(*null(rng, 200)) for null in NULLS.values() for _ in range(4)])
    assert np.mean(pvalues <= 0.05) <= 0.05 + within_two_errors(0.05, len(pvalues))
    assert pvalues.min() > 1e-4


@pytest.mark.parametrize("name", ALTERNATIVES)
def test_each_kind_of_dependence_is_found(name, rng):
    x, y, z = map(
        np.concatenate, zip(*(ALTERNATIVES[name](rng, 100) for _ in "abcdef"), strict=True)
    )
    assert pvalue(x, y, z) < 1e-3


@pytest.mark.parametrize("link", [np.positive, np.log])
def test_a_very_skewed_z_keeps_level_and_power(link, rng):
    z, (first, second) = rng.lognormal(0, 2, (6, 300, 2)), 0.3 * rng.normal(size=(2, 6, 300))
    x, y = link(z).sum(axis=2) + first, link(z).sum(axis=2) + second
    assert np.median([pvalue(*rows) for rows in zip(x, y, z, strict=True)]) > 0.1
    assert pvalue(x[0], y[0] + 0.5 * first[0], z[0]) < 1e-4


@pytest.mark.parametrize("name", ["z₁ / z₂", "tan(z₁)"])
def test_a_pole_in_z_keeps_level_and_power(name, rng):
    draws = [NULLS[name](rng, 600) for _ in range(5)]
    assert np.median([pvalue(*rows) for rows in draws]) > 0.05
    (x, y, z), shared = draws[0], 0.3 * rng.normal(size=600)
    assert pvalue(x + shared, y + shared, z) < 1e-4


def test_a_sum_of_skewed_columns_is_constant_given_them(rng):
    z = rng.lognormal(0, 2, (300, 2))
    assert pvalue(z.sum(axis=1), z @ [2, 1], z) == 1


def test_a_file_is_conditioned_on_whole(tmp_path, rng):
    z = pd.DataFrame({"day": pd.date_range("2020", periods=200), "other": rng.random(200)})
    z.to_csv(tmp_path / "z.csv", index=False)
    assert pvalue(*np.arange(200) / 40 + rng.normal(size=(2, 200)), tmp_path / "z.csv") > 0.01


def test_rows_in_blocks_keep_level_and_power(small_blocks, rng):
    z, first, second = rng.normal(size=(3, 2000))
    z.sort()
    x, y = np.sin(2 * z) + 0.3 * first, np.sin(2 * z) + 0.3 * second
    assert pvalue(x, y + 0.05 * first, z) < 1e-6 < 0.01 < pvalue(x, y, z)


def test_codes_hold_their_level_in_blocks(small_blocks, rng):
    assert pvalue(*CODES["three columns of 15, 40 and 100 codes"](rng, 1500)) > 0.01


@pytest.mark.parametrize("z", [None, [], np.empty((50, 0)), np.ones(50), pd.DataFrame()])
def test_no_z_is_the_plain_test(z, rng):
    x = rng.normal(size=50)
    assert pvalue(x, x**2, z) == 0.001


def test_what_is_constant_given_z_gives_p_of_one(rng):
    z, y = rng.normal(size=(2, 200))
    assert pvalue(np.ones(200), y, z) == pvalue(z, z + y, z) == pvalue(2 * z, z**2, z) == 1


def test_units_change_nothing(rng):
    x, y, z = NULLS["sin(2 z₁), 3 irrelevant columns"](rng, 200)
    assert pvalue(x, y * 1e6, z * [1e-6, 1, 1, 1e6]) == pytest.approx(pvalue(x, y, z), abs=0.01)


@pytest.mark.parametrize("levels", [3, 80])
def test_mixed_z_is_conditioned_on_whole(levels, rng):
    school, town, age = *rng.integers([[levels], [levels // 2 + 1]], size=(2, 800)), rng.random(800)
    z = pd.DataFrame({"school_id": school.astype(str), "town": pd.Categorical(town), "age": age})
    z["school_id"] = "s" + z["school_id"]
    z.loc[:99, "age"] = None
    mean = rng.normal(size=levels)[school] + rng.normal(size=levels)[town] + z["age"].fillna(3)
    first, second = 0.5 * rng.normal(size=(2, 800))
    assert pvalue(mean + first, mean + second, z) > 0.01
    assert pvalue(mean + first, mean + second + 0.3 * first, z) < 1e-6


def test_several_columns_and_labels(rng):
    z, noise = rng.normal(size=(400, 1)), rng.normal(size=(400, 3))
    x = np.sin(2 * z) + 0.5 * noise[:, :2]
    labels = np.array(["low", "middle", "high"])
    assert pvalue(x, labels[np.digitize(z[:, 0] + noise[:, 2], [-1, 1])], z) > 0.01
    assert pvalue(x, labels[np.digitize(z[:, 0] + noise[:, 1], [-1, 1])], z) < 1e-6
    assert pvalue(x, z[:, 0] + np.sign(noise[:, 0] * noise[:, 1]) + noise[:, 2], z) < 1e-3


def test_many_columns_are_reduced(two_components, rng):
    z, shared = rng.normal(size=(2, 200, 1))
    assert pvalue(z + shared + rng.normal(size=(200, 50)), z + shared, z) < 1e-6


def test_an_identifier_in_z_is_refused(rng):
    with pytest.raises(ValueError, match="too many levels"):
        pvalue(*rng.normal(size=(2, 50)), [f"row {row}" for row in range(50)])


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="z has 21"):
        pvalue(range(20), range(20), range(21))


def test_a_dict_of_columns_is_read_as_its_table_is(rng):
    x, y = rng.normal(size=(2, 40))
    z = {"day": pd.date_range("2024-01-01", periods=40)}
    got, want = (conditional_independence_test(x, y, one, rng=0) for one in (z, pd.DataFrame(z)))
    assert got.pvalue == want.pvalue
