import numpy as np
import pytest
from textbook import within_two_errors

from mercer import Energy, hsic, hsic_test

ROUTES = [{"bins": None}, {"bins": 16}, {"null": "gamma"}]
NULLS = {
    "normal": lambda rng: rng.normal(size=(2, 75)),
    "ties": lambda rng: rng.random((2, 75)) < 0.2,
    "sorted": lambda rng: sorted(rng.normal(size=(75, 2)).tolist()) @ np.eye(2)[:, :, None],
}


@pytest.mark.parametrize("route", ROUTES, ids=str)
@pytest.mark.parametrize("null", NULLS)
def test_level_holds(null, route, rng):
    tests = (hsic_test(*NULLS[null](rng), n_resamples=39, rng=rng, **route) for _ in range(200))
    assert np.mean([test.pvalue <= 0.05 for test in tests]) <= 0.05 + within_two_errors(0.05, 200)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_statistic_is_hsic_and_units_change_nothing(route, rng):
    x, y = rng.normal(size=(2, 90, 2))
    result = hsic_test(x, y, rng=1, **route)
    assert result.statistic == hsic(x, y)
    assert hsic_test(x, y * 1e6, rng=1, **route).pvalue == pytest.approx(result.pvalue)


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_a_constant_gives_p_of_one(route, rng):
    result = hsic_test(np.ones(50), rng.normal(size=50), **route)
    assert (result.statistic, result.pvalue) == (0, 1)


@pytest.mark.parametrize("n", [50, 1001])
def test_overwhelming_evidence_gives_the_smallest_p(n, rng):
    x = np.sort(rng.normal(size=n))
    assert hsic_test(x, x**2, n_resamples=99, rng=0).pvalue == 0.01
    assert 0 < hsic_test(x, x**2, null="gamma").pvalue < 1e-4


def test_every_route_gives_about_the_same_p(rng):
    x, noise = rng.normal(size=(2, 400))
    pvalues = [hsic_test(x, 0.1 * x + noise, rng=0, **route).pvalue for route in ROUTES]
    assert pvalues == pytest.approx([pvalues[0]] * 3, abs=0.04)


def test_bins_cost_little_power(rng):
    draws = [(x, 0.2 * x + noise) for x, noise in rng.normal(size=(60, 2, 200))]
    rows, bins = (
        np.mean([hsic_test(*one, bins=bins, n_resamples=59, rng=0).pvalue <= 0.05 for one in draws])
        for bins in (None, "auto")
    )
    assert bins > rows - 0.1 > 0.3


@pytest.fixture
def stop_storing(monkeypatch):
    """A function after which no Gram matrix is small enough to keep."""
    return lambda: monkeypatch.setattr("mercer.inference.hsic.DENSE_ROWS", 0)


@pytest.mark.parametrize("kernel", [None, Energy()])
def test_rows_too_many_to_store_give_the_same_null(kernel, stop_storing, rng):
    x, y = rng.normal(size=(2, 400))
    options = {"kernel_x": kernel, "kernel_y": kernel, "bins": None, "n_resamples": 9, "rng": 0}
    stored = hsic_test(x, y, **options).null_distribution
    stop_storing()
    afresh = hsic_test(x, y, **options).null_distribution
    np.testing.assert_allclose(afresh, stored, atol=1e-5 * stored.std())


@pytest.mark.parametrize(
    "option", [{"bins": 1}, {"bins": "all"}, {"null": "t"}, {"n_resamples": 0}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        hsic_test(range(9), range(9), **option)
