"""The tests of hypotheses compute where their tensors are."""

from functools import partial

import numpy as np
import pytest
import torch

import mercer
from benchmarks.simulations.structure_problems import autoregressive

TESTS = {
    "mmd": mercer.mmd_test,
    "mmd, energy": partial(mercer.mmd_test, kernel=mercer.Energy()),
    "mmd, polynomial": partial(mercer.mmd_test, kernel=mercer.Polynomial(2)),
    "mmd, laplace": partial(mercer.mmd_test, kernel=mercer.Laplace()),
    "mmd, rows": partial(mercer.mmd_test, bins=None),
    "mmd, spectral": partial(mercer.mmd_test, null="spectral"),
    "hsic": mercer.hsic_test,
    "hsic, linear": partial(mercer.hsic_test, kernel_y=mercer.Linear()),
    "hsic, rows": partial(mercer.hsic_test, bins=None),
    "hsic, gamma": partial(mercer.hsic_test, null="gamma"),
    "two samples": mercer.two_sample_test,
}


@pytest.fixture
def fetched(monkeypatch):
    """Treat the CPU as an accelerator too, and list the shapes of what leaves the device."""
    shapes, numpy = [], torch.Tensor.numpy

    def fetch(tensor, **options):
        shapes.append(tensor.shape)
        return numpy(tensor, **options)

    monkeypatch.setattr("mercer.inputs.HOSTS", ())
    monkeypatch.setattr(torch.Tensor, "numpy", fetch)
    return shapes


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize(("rows", "dtype"), [(31, np.float64), (1101, np.float32)])
def test_results_are_those_of_arrays(name, rows, dtype, device, fetched, rng):
    x, y = rng.normal(size=(2, rows, 7)).astype(dtype).round(1)
    x[:, 2] = y[:, 2] = 1
    test = partial(TESTS[name], n_resamples=99, rng=0)
    expected = test(x, y)
    found = test(*(torch.tensor(one, device=device, requires_grad=True) for one in (x, y)))
    assert fetched, "nothing was computed on the device"
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-2, abs=1e-7)
    assert found.pvalue == pytest.approx(expected.pvalue, abs=0.021)


@pytest.mark.parametrize("name", ["mmd", "mmd, energy", "mmd, rows", "hsic", "hsic, linear"])
def test_null_draws_are_those_of_arrays_even_beside_an_array(name, device, fetched, rng):
    x, y = rng.normal(100, size=(2, 701, 3))
    test = partial(TESTS[name], n_resamples=19, rng=0)
    expected, found = test(x, y), test(x, torch.tensor(y, device=device))
    assert found.null_distribution == pytest.approx(expected.null_distribution, rel=1e-6)


def test_a_function_for_numpy_is_given_arrays(device, fetched, rng):
    def kernel(a, b):
        return np.exp(a.dot(b.T))

    x, y = rng.normal(size=(2, 40, 2))
    tensors = [torch.tensor(one, device=device) for one in (x, y)]
    for test in partial(mercer.mmd_test, kernel=kernel), partial(mercer.hsic_test, kernel_y=kernel):
        assert test(*tensors, rng=0).statistic == test(x, y, rng=0).statistic


@pytest.mark.parametrize(
    "name",
    ["mmd", "mmd, energy", "mmd, rows", "mmd, spectral", "hsic", "hsic, gamma", "two samples"],
)
def test_only_a_subsample_of_the_rows_leaves_the_device(name, device, fetched, rng):
    rows = 40_000 if name == "two samples" else 2500
    x, y = torch.tensor(rng.normal(size=(2, rows, 11)), device=device, dtype=torch.float32)
    TESTS[name](x, y, n_resamples=9, rng=0)
    assert 0 < sum(shape.numel() for shape in fetched if shape[-1:] == (11,)) < x.numel()
    assert sum(shape.numel() for shape in fetched) < rows**2 / 4


def test_a_long_series_on_the_device_is_cut_into_stretches(device, fetched, rng):
    x, y = (torch.tensor(autoregressive(0.9, 30_000, rng).values, device=device) for _ in range(2))
    result = mercer.two_sample_test(x.float(), y.float(), n_resamples=99, rng=0)
    assert 50 < result.structure.groupings[0].units < 60_000 / 57


def test_a_nan_on_the_device_is_named(device, fetched):
    good, bad = torch.arange(60.0, device=device).reshape(2, 10, 3)
    bad[3, 1] = torch.nan
    for test in mercer.mmd_test, mercer.hsic_test, mercer.two_sample_test:
        with pytest.raises(ValueError, match=r"y has a missing value \(NaN\) at row 3, column 1"):
            test(good, bad)


def test_half_precision_and_integers_are_widened(device, fetched, rng):
    x, y = rng.integers(200, size=(2, 50, 3))
    expected = mercer.mmd_test(x, y, rng=0).statistic
    for dtype in torch.uint8, torch.bfloat16:
        found = mercer.mmd_test(*(torch.tensor(one, device=device).to(dtype) for one in (x, y)))
        assert found.statistic == pytest.approx(expected, rel=1e-4)
