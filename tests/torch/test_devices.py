"""The tests of hypotheses compute where their tensors are."""

from functools import partial

import numpy as np
import pytest
import torch

import mercer
from mercer.engine.torch import array, devices

TESTS = {
    "mmd": mercer.mmd_test,
    "mmd, energy": partial(mercer.mmd_test, kernel=mercer.Energy()),
    "mmd, polynomial": partial(mercer.mmd_test, kernel=mercer.Polynomial(2)),
    "mmd, laplace": partial(mercer.mmd_test, kernel=mercer.Laplace()),
    "mmd, rows": partial(mercer.mmd_test, bins=None),
    "mmd, spectral": partial(mercer.mmd_test, null="spectral"),
    "hsic": mercer.hsic_test,
    "hsic, linear": partial(mercer.hsic_test, kernel_y=mercer.Linear()),
    "hsic, gamma": partial(mercer.hsic_test, null="gamma"),
    "two samples": mercer.two_sample_test,
}


@pytest.fixture
def fetched(monkeypatch):
    """Treat the CPU as an accelerator too, and list the shapes of what leaves the device."""
    shapes, to_host = [], array.to_host
    monkeypatch.setattr("mercer.engine.resident.HOSTS", ())
    monkeypatch.setattr("mercer.engine.tiles.DEVICE_TILE_ROWS", 700)
    monkeypatch.setattr(array, "to_host", lambda one: shapes.append(one.shape) or to_host(one))
    monkeypatch.setattr(devices, "to_host", array.to_host)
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


@pytest.mark.parametrize("name", ["mmd", "mmd, energy", "hsic", "two samples"])
def test_only_a_subsample_of_the_rows_leaves_the_device(name, device, fetched, rng):
    rows = 40_000 if name == "two samples" else 2500
    x, y = torch.tensor(rng.normal(size=(2, rows, 11)), device=device, dtype=torch.float32)
    TESTS[name](x, y, n_resamples=9, rng=0)
    assert 0 < sum(shape.numel() for shape in fetched if shape[-1:] == (11,)) < x.numel()
    assert sum(shape.numel() for shape in fetched) < rows**2 / 4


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
