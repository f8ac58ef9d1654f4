"""A few wide rows reuse their median's distances. Results must be those of the kernel given."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import mercer

FITTED = [mercer.Gaussian(), mercer.Matern(nu=0.5), mercer.MultiScale()]


@pytest.fixture(params=[np.float32, np.float64])
def samples(request, rng):
    x, y = (rng.normal(3, size=(n, 300)).astype(request.param) for n in (90, 70))
    x[4] = x[5] = y[0]
    return x, y * 1.05


@pytest.mark.parametrize("kernel", FITTED, ids=repr)
def test_two_sample_results_are_those_of_the_resolved_kernel(kernel, samples):
    x, y = samples
    given = kernel.resolve(x, y)
    assert given == kernel.resolve(y[::-1], x)
    for function, names in (
        (lambda k: mercer.mmd_test(x, y, kernel=k, rng=0), ("statistic", "pvalue")),
        (lambda k: mercer.mmd_test(x, y, kernel=k, null="spectral", rng=0), ("statistic",)),
        (lambda k: mercer.mmd2_interval(x, y, kernel=k), ("low", "high")),
        (lambda k: mercer.relative_test(x[:40], x[40:], y, kernel=k), ("statistic", "pvalue")),
    ):
        got, want = function(kernel), function(given)
        assert got.kernel == given
        for name in names:
            assert getattr(got, name) == pytest.approx(getattr(want, name), rel=1e-3)
    for estimator in "unbiased", "biased", "linear":
        got, want = (mercer.mmd2(x, y, kernel=k, estimator=estimator) for k in (kernel, given))
        assert got == pytest.approx(want, rel=1e-3)


@pytest.mark.parametrize("kernel", FITTED, ids=repr)
def test_hsic_and_the_matrix_are_those_of_the_resolved_kernel(kernel, samples):
    x, given = samples[0], kernel.resolve(samples[0])
    got, want = (mercer.hsic_test(x, x[:, 0], kernel_x=k, rng=0) for k in (kernel, given))
    assert got.kernel_x == given
    assert (got.statistic, got.pvalue) == pytest.approx((want.statistic, want.pvalue), rel=1e-3)
    assert type(kernel(x)) is np.ndarray
    np.testing.assert_allclose(kernel(x), given(x), rtol=1e-4)


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1, 1e18, 1e30])
def test_the_median_holds_in_any_unit_of_float32(unit, rng):
    x, y = (rng.normal(size=(2, 30, 100)) * unit).astype(np.float32)
    result = mercer.mmd_test(x, y, rng=0)
    median = np.median(pdist(np.vstack([x, y]).astype(float)))
    assert result.kernel.bandwidth == pytest.approx(median, rel=1e-5)
    assert result.statistic == pytest.approx(
        mercer.mmd2(x / np.float64(unit), y / np.float64(unit)), abs=1e-6
    )


def test_equal_wide_rows_give_no_evidence():
    x = np.full((20, 100), 0.1, np.float32)
    result = mercer.mmd_test(x, x, rng=0)
    assert (result.statistic, result.pvalue, mercer.hsic(x, np.arange(20))) == (0, 1, 0)
