import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from mercer import ConditionalEmbedding, Gaussian, KernelRidge, Laplace, Linear, Matern

ESTIMATORS = [KernelRidge, ConditionalEmbedding]


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        *estimator_checks_generator(KernelRidge()),
        *estimator_checks_generator(ConditionalEmbedding()),
    ],
    ids=lambda value: getattr(value, "func", type(value)).__name__,
)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", [None, Gaussian(), 2 * Gaussian() + Linear()])
def test_grid_search_over_the_bandwidth_finds_the_right_one(rng, estimator, kernel):
    x = rng.normal(size=(150, 1))
    pipeline = make_pipeline(StandardScaler(), estimator(kernel))
    grid = {f"{estimator.__name__.lower()}__kernel__bandwidth": [0.001, 0.3, 100]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(x, np.sin(5 * x[:, 0]))
    assert search.best_index_ == 1
    assert len(set(search.cv_results_["mean_test_score"])) == 3


def test_fields_are_set_on_a_copy_and_on_either_side_of_a_sum():
    kernel = Gaussian(1.0) + Laplace(2.0)
    model = KernelRidge(kernel).set_params(kernel__right__bandwidth=5)
    assert clone(model).kernel == Gaussian(1.0) + Laplace(5.0)
    assert model.get_params()["kernel__right__bandwidth"] == 5
    assert model.set_params(kernel__bandwidth=3).kernel == Gaussian(3.0) + Laplace(3.0)
    assert model.set_params(kernel__nu=0.5, kernel=Matern(4.0)).kernel == Matern(4.0, nu=0.5)
    assert kernel == Gaussian(1.0) + Laplace(2.0)


@pytest.mark.parametrize(
    "key", ["kernel__gamma", "kernel__bandwidth__x", "other_kernel__bandwidth"]
)
def test_an_unknown_field_is_refused(key):
    with pytest.raises(ValueError, match="Invalid parameter"):
        KernelRidge().set_params(**{key: 1.0})


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_columns_are_matched_by_name(rng, estimator, table):
    a, b = rng.normal(size=(2, 40))
    model = estimator().fit(table({"a": a, "b": b}), table({"y": a - b}))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.predict(table({"b": b, "a": a})), model.predict(np.column_stack([a, b])))
    with pytest.raises(ValueError, match=r"lacks \['b'\] and adds \['c'\]"):
        model.predict(table({"a": a, "c": b}))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1.0}, "ridge must be 0 or more and finite, not -1.0"),
        ({"ridge": [0, -1]}, "each ridge must be 0 or more and finite, not -1"),
        ({"ridge": np.nan}, "ridge must be 0 or more and finite, not nan"),
        ({"ridge": np.inf}, "ridge must be 0 or more and finite, not inf"),
        ({"ridge": "best"}, "ridge.*'auto'"),
        ({"ridge": []}, "ridge is empty"),
        ({"ridge": None}, "ridge must be a number"),
        ({"landmarks": 0}, "landmarks must be at least 1"),
        ({"landmarks": 0.5}, "landmarks must be a whole number"),
        ({"random_state": -1}, "random_state.*at least 0"),
        ({"kernel": "rbf"}, "kernel must be a kernel"),
        ({"kernel": lambda x, y: -x @ y.T, "ridge": 1e-3}, "not positive definite"),
    ],
)
def test_bad_options_are_named(rng, estimator, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimator(**options).fit(rng.normal(size=(9, 2)), np.arange(9))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_exact_solve_past_the_limit_is_refused_before_tuning(estimator, monkeypatch):
    monkeypatch.delattr("mercer.learn.training.column_scales")
    with pytest.raises(ValueError, match="landmarks='auto'"):
        estimator(landmarks=None).fit(np.arange(50_000)[:, None], np.arange(50_000))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_strong_column_does_not_hide_a_weak_one(rng, estimator):
    x = rng.uniform(-1, 1, (900, 10))
    y = 4 * x[:, 0] + 0.7 * np.cos(4 * x[:, 1]) + rng.normal(size=900) / 10
    # The strong column alone gives 0.96, and the truth 0.998.
    assert estimator().fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.995


@pytest.mark.parametrize("estimator", [KernelRidge, ConditionalEmbedding])
@pytest.mark.parametrize("unit", [1e-170, 1e140])
def test_defaults_fit_rows_of_any_size_alike(rng, estimator, unit):
    x = rng.normal(size=(80, 2))
    y = np.sin(x[:, 0]) + 0.1 * x[:, 1] ** 2 + rng.normal(0, 0.1, 80)
    found = estimator().fit(x * unit, y).predict(x * unit)
    assert_allclose(found, estimator().fit(x, y).predict(x), atol=1e-3)


def test_tiny_targets_are_fitted_and_tiny_rows_under_a_given_kernel_are_refused(rng):
    x = rng.normal(size=(80, 2))
    y = np.sin(x[:, 0]) + rng.normal(0, 0.1, 80)
    found = KernelRidge().fit(x, y * 1e-170).predict(x)
    assert_allclose(found * 1e170, KernelRidge().fit(x, y).predict(x), atol=1e-3)
    with pytest.raises(ValueError, match="X has no value beyond"):
        KernelRidge(Gaussian()).fit(x * 1e-170, y)
