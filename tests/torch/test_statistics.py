"""`mmd2` and `hsic` on tensors."""

import subprocess
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import textbook
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

import mercer
from mercer.kernels.base import Function


class Wave(mercer.Kernel):
    """Uses what has no one-pass gradient: a cosine, norms, and PyTorch's own root."""

    def formula(self, pairs, op):
        lengths = op.sqrt(pairs.left_squared_norm) * op.sqrt(pairs.right_squared_norm)
        return op.cos(op.sqrt(pairs.squared_distance)) + op.tanh(lengths)


class Logarithmic(mercer.Radial):
    def profile(self, s, op):
        return 3 - op.log(2 + s) / (1 + s) ** 0.3 - s * 0.1 + s / 50


KERNELS = [
    *(k for k in textbook.KERNELS if not isinstance(k, textbook.CallsNumpy | Function)),
    mercer.Energy(2.0),
    mercer.Energy() + mercer.Gaussian(1.0) * mercer.Matern(2.0),
    Wave(),
    Logarithmic(1.5),
]
SMOOTH = [
    mercer.Gaussian(1.5),
    mercer.MultiScale([2.0, 1.0]),
    mercer.RationalQuadratic(1.5, alpha=1.7),
    mercer.Polynomial(),
    textbook.Cauchy(2.0),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=textbook.kernel_id)


def draw(device, *shapes, dtype=torch.float64):
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.3 * at, size=shape) for at, shape in enumerate(shapes)]
    return [torch.tensor(one, dtype=dtype, device=device, requires_grad=True) for one in samples]


def host(tensor):
    return tensor.detach().cpu().double().numpy()


def gradients(value, *inputs):
    if not value.requires_grad:
        return np.zeros(sum(one.numel() for one in inputs))
    return np.concatenate([host(one).ravel() for one in torch.autograd.grad(value, inputs)])


@each_kernel
@pytest.mark.parametrize("estimator", ["unbiased", "biased", "linear"])
def test_mmd2_equals_numpys(kernel, estimator, device, tiling):
    x, y = draw(device, (9, 5), (7, 5))
    value = mercer.mmd2(x, y, kernel=kernel, estimator=estimator)
    assert (value.shape, value.dtype, value.device) == ((), x.dtype, x.device)
    expected = mercer.mmd2(host(x), host(y), kernel=kernel, estimator=estimator)
    assert value.item() == pytest.approx(expected, rel=1e-10, abs=1e-13)


@each_kernel
@pytest.mark.parametrize(("estimator", "normalize"), [("unbiased", False), ("biased", True)])
def test_hsic_equals_numpys(kernel, estimator, normalize, device, tiling):
    x, y = draw(device, (11, 5), (11,))
    hsic = partial(mercer.hsic, kernel_x=kernel, estimator=estimator, normalize=normalize)
    assert hsic(x, y).item() == pytest.approx(hsic(host(x), host(y)), rel=1e-9, abs=1e-13)


@pytest.mark.parametrize("rows", [40, 300, 700])
@pytest.mark.parametrize(
    "kernel",
    [None, mercer.MultiScale(), mercer.Laplace(), mercer.Polynomial() + mercer.Matern()],
    ids=textbook.kernel_id,
)
def test_bandwidths_are_the_ones_numpy_fits(kernel, rows, device):
    x, y = draw(device, (rows, 6), (rows, 6), dtype=torch.float32)
    expected = mercer.mmd2(host(x), host(y), kernel=kernel)
    assert mercer.mmd2(x, y, kernel=kernel).item() == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize(
    "kernel", [k for k in KERNELS if k != mercer.Delta()], ids=textbook.kernel_id
)
def test_gradients_match_finite_differences(kernel, device, tiling):
    def both(x, y):
        biased = mercer.mmd2(x, y, kernel=kernel, estimator="biased")
        return mercer.mmd2(x, y, kernel=kernel), biased, mercer.hsic(x[:4], y, **twice)

    twice = {"kernel_x": kernel, "kernel_y": kernel}
    assert gradcheck(both, draw(device, (7, 2), (4, 2)), fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("side", [0, 1])
def test_either_side_alone_gets_its_gradient(side, device, tiling):
    samples = draw(device, (8, 3), (9, 3))
    both = torch.autograd.grad(mercer.mmd2(*samples), samples)
    samples[1 - side].requires_grad_(False)
    torch.testing.assert_close(
        torch.autograd.grad(mercer.mmd2(*samples), samples[side])[0], both[side]
    )


@pytest.fixture
def start_compiling(monkeypatch):
    """A function after which a few rows take the compiled loop, in several tasks."""

    def start():
        monkeypatch.setattr("mercer.engine.torch.mmd.COMPILE_FROM", 0)
        monkeypatch.setattr("mercer.engine.jit.compile.TASK_PAIRS", 1)

    return start


@pytest.mark.parametrize("kernel", [mercer.MultiScale(), mercer.Energy()], ids=textbook.kernel_id)
@pytest.mark.parametrize("sides", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize("sqrt", [False, True])
def test_the_compiled_loop_agrees_with_the_tiles(kernel, sides, sqrt, start_compiling):
    def outcome():
        value = mercer.torch.MMDLoss(kernel, sqrt=sqrt)(*samples, weights_x=np.arange(600) % 3)
        return [value, *(torch.autograd.grad(value, wanted) if wanted else ())]

    samples = [one.detach() for one in draw("cpu", (600, 3), (150, 3), dtype=torch.float32)]
    samples[1][:5] = samples[0][:5]
    wanted = [samples[side].requires_grad_() for side in sides]
    expected = outcome()
    start_compiling()
    torch.testing.assert_close(outcome(), expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("kernel", SMOOTH, ids=textbook.kernel_id)
def test_second_derivatives_are_right_even_at_equal_rows(kernel, device, tiling):
    def both(x, y):
        hsic = mercer.hsic(x, y, kernel_x=kernel, kernel_y=kernel)
        return mercer.mmd2(x, y, kernel=kernel), mercer.mmd2(x, x * x, kernel=kernel), hsic

    x, y = draw(device, (7, 2), (7, 2))
    x.data[1] = y.data[0] = x.data[0]
    assert gradgradcheck(both, (x, y), fast_mode=True, nondet_tol=1e-12)
    first = torch.autograd.grad(both(x, y)[1], x, create_graph=True)
    torch.testing.assert_close(first, torch.autograd.grad(both(x, y)[1], x))


@pytest.mark.parametrize("kernel", [mercer.Energy(), mercer.Matern(1.0)], ids=textbook.kernel_id)
def test_second_derivatives_of_roots_are_right_or_refused(kernel, device):
    x, y = draw(device, (5, 2), (4, 2))
    assert gradgradcheck(partial(mercer.mmd2, kernel=kernel), (x, y), fast_mode=True)
    y.data[0] = x.data[0]
    with pytest.raises(ValueError, match="second derivative where two rows coincide"):
        torch.autograd.grad(mercer.mmd2(x, y, kernel=kernel), x, create_graph=True)


def test_second_derivatives_under_laplace_are_right_or_refused(device):
    mmd2 = partial(mercer.mmd2, kernel=mercer.Laplace(2.0))
    with suppress(NotImplementedError):  # older versions of PyTorch lack them for cdist
        assert gradgradcheck(mmd2, draw(device, (5, 2), (4, 2)))


def test_equal_rows_give_exactly_zero(device):
    x = torch.ones(9, 2, device=device)
    assert mercer.mmd2(x[:5], x[5:]) == mercer.hsic(x, x.cumsum(0), normalize=True) == 0


@each_kernel
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_at_equal_rows_are_central_differences(kernel, dtype, device):
    x, y, step = draw(device, (6, 5), (6, 5), (6, 5), dtype=torch.float32)
    x.data[1] = y.data[2] = y.data[3] = x.data[0]
    x, y = x.detach().to(dtype).requires_grad_(), y.detach().to(dtype)
    for statistic in partial(mercer.mmd2, kernel=kernel), partial(mercer.hsic, kernel_x=kernel):
        ahead, behind = (statistic(host(x) + h * host(step), host(y)) for h in (1e-5, -1e-5))
        slope = gradients(statistic(x, y), x) @ host(step).ravel()
        assert slope == pytest.approx((ahead - behind) / 2e-5, rel=2e-3, abs=2e-5)


@pytest.mark.parametrize("kernel", [*KERNELS, mercer.MultiScale(), None], ids=textbook.kernel_id)
def test_collapsed_batches_give_finite_gradients(kernel, device):
    [x] = draw(device, (8, 6), dtype=torch.float32)
    for a, b in (x, x), (x * 0, x * 0), (x * 0 + 0.1, x), (x.half() * 300, x.half().flip(0)):
        value = mercer.mmd2(a, b, kernel=kernel) + mercer.hsic(
            a, b, kernel_x=kernel, normalize=True
        )
        assert value.isfinite()
        if a.dtype != torch.half or getattr(kernel, "stationary", True):  # others outgrow float16
            assert np.isfinite(gradients(value, x)).all()


HARD = {
    "offset": (lambda z: z + 1e4, mercer.MultiScale()),
    "offset, linear": (lambda z: z + 1e4, mercer.Linear()),
    "offset, polynomial": (lambda z: z + 1e3, mercer.Polynomial(2)),
    "far clusters": (lambda z: z + 3e3 * (torch.arange(len(z)) % 2)[:, None], mercer.Gaussian(3.0)),
    "near duplicates": (lambda z: z.sign()[:, :1] + 1e-5 * z, mercer.Energy(0.6)),
    "an outlier": (lambda z: torch.cat([z, z[:1] + 1e6]), mercer.Gaussian()),
    "too wide": (lambda z: z, mercer.Gaussian(1e4)),
    "too wide, laplace": (lambda z: z, mercer.Laplace(1e6)),
    "tiny": (lambda z: z * 1e-25, mercer.MultiScale()),
    "huge": (lambda z: z * 1e25, mercer.MultiScale()),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("rows", [30, 200])
def test_float32_gives_what_float64_gives_on_the_same_numbers(case, rows, device):
    change, kernel = HARD[case]
    samples = draw("cpu", (rows, 8), (rows, 8), dtype=torch.float32)
    narrow = [change(one).detach().to(device).requires_grad_() for one in samples]
    wide = [one.detach().double().requires_grad_() for one in narrow]
    value = mercer.mmd2(*narrow, kernel=kernel)
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(
        mercer.mmd2(*map(host, wide), kernel=kernel), rel=2e-4, abs=0
    )
    expected = gradients(mercer.mmd2(*wide, kernel=kernel), *wide)
    np.testing.assert_allclose(gradients(value, *narrow), expected, atol=2e-4 * abs(expected).max())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_and_reduced_products_change_nothing(dtype, device):
    x, y = draw(device, (100, 64), (100, 64), dtype=torch.float32)
    expected = gradients(mercer.mmd2(x, y) + mercer.hsic(x, y), x)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device.type, dtype):
            value = mercer.mmd2(x, y) + mercer.hsic(x, y)
        found = gradients(value, x)
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@each_kernel
@pytest.mark.parametrize("shape", [(20, 2), (20, 9)])
def test_float32_hsic_has_float64s_gradient(kernel, shape, device, tiling):
    found = []
    x, y = draw(device, shape, shape, dtype=torch.float32)
    for a, b in (x, y), (x.double(), y.double()):
        found.append(gradients(mercer.hsic(a, a * b, kernel_x=kernel, kernel_y=kernel), x, y))
    np.testing.assert_allclose(*found, atol=1e-3 * abs(found[1]).max())


def test_a_functions_own_parameters_get_gradients(device, tiling):
    x, y, width = draw(device, (7, 2), (6, 2), ())

    def mmd2(x, width):
        return mercer.mmd2(x, y, kernel=lambda a, b: (-torch.cdist(a, b) * width.exp()).exp())

    assert gradcheck(mmd2, (x, width), fast_mode=True, nondet_tol=1e-12)


def test_a_numpy_kernel_is_refused_where_a_gradient_is_needed():
    with pytest.raises(TypeError, match="calls NumPy"):
        mercer.mmd2(*draw("cpu", (5, 2), (5, 2)), kernel=textbook.CallsNumpy(1.0))


@pytest.mark.parametrize(
    "kernel", [mercer.Gaussian(1.0), mercer.Laplace(1.0)], ids=textbook.kernel_id
)
def test_autograd_keeps_no_tile_of_many(kernel):
    x, y = draw("cpu", (2100, 2), (2100, 2), dtype=torch.float32)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda _: None):
        mercer.mmd2(x, y, kernel=kernel) + mercer.hsic(x, y, kernel_x=kernel)
    assert 0 < sum(kept) < 50 * len(x)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 7), st.integers(0, 99))
def test_tied_integer_rows_match_the_textbook(n, m, columns, seed):
    x, y = np.split(np.random.default_rng(seed).integers(3, size=(n + m, columns)), [n])
    value = mercer.mmd2(torch.tensor(x, dtype=torch.uint8), y, kernel=mercer.Energy(0.6))
    assert value.item() == pytest.approx(textbook.mmd2(mercer.Energy(0.6), x, y), abs=1e-12)


@pytest.mark.parametrize("statistic", [mercer.mmd2, mercer.hsic])
def test_bad_tensors_are_named(statistic):
    good, bad = torch.ones(2, 5, 3)
    bad[3, 1] = torch.nan
    with pytest.raises(ValueError, match=r"y has a missing value \(NaN\) at row 3, column 1"):
        statistic(good, bad)
    with pytest.raises(ValueError, match="x has 1 row"):
        statistic(good[:1], good)
    with pytest.raises(ValueError, match="x is on cpu, y is on meta"):
        statistic(good, good.to("meta"))
    with pytest.raises(TypeError, match="real numbers"):
        statistic(good, good * 1j)


def test_arrays_never_load_pytorch():
    code = "import sys, mercer; mercer.mmd2([1, 2], [3, 5]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
