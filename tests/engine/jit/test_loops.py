import numba
import numpy as np
import pytest

from mercer.engine.jit import loops


@numba.njit
def both(values):
    return [(loops.exp(value), loops.log(value)) for value in values]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_are_right_to_the_last_bits(dtype):
    info = np.finfo(dtype)
    exponents = np.linspace(np.log(info.tiny) + 1.1, np.log(info.max) - 1.1, 20_001, dtype=dtype)
    powers = np.exp(exponents.astype(np.longdouble))
    np.testing.assert_allclose(np.array(both(exponents))[:, 0], powers, rtol=3 * info.eps)
    positives = powers.astype(dtype)
    logs = np.log(positives.astype(np.longdouble))
    np.testing.assert_allclose(np.array(both(positives))[:, 1], logs, rtol=3 * info.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinity_come_through(dtype):
    values = np.array([np.nan, np.inf, -np.inf, 0, -1e30, 1e30], dtype)
    with np.errstate(all="ignore"):
        expected = np.stack([np.exp(values), np.log(values)], axis=1)
    np.testing.assert_allclose(both(values), expected, rtol=1e-6)
