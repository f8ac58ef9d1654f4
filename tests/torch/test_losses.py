import copy
import pickle

import numpy as np
import pytest
import textbook
import torch
from torch import nn
from torch.autograd import gradcheck

import mercer
from mercer.torch import HSICLoss, MMDLoss


@pytest.fixture
def batches(rng, device):
    return [torch.tensor(rng.normal(at, size=(9 - at, 4)), device=device) for at in range(2)]


def test_the_default_is_the_unbiased_multi_scale_mmd2_of_flattened_rows(rng, device):
    x, y = rng.normal(size=(64, 3, 4, 4)), rng.normal(1, size=(3, 3, 4, 4))
    expected = mercer.mmd2(x.reshape(64, -1), y.reshape(3, -1), kernel=mercer.MultiScale())
    found = MMDLoss()(*(torch.tensor(one, device=device) for one in (x, y)))
    assert found.item() == pytest.approx(expected)


def test_a_fitted_bandwidth_is_detached_and_not_kept(batches):
    x, y = batches[0].requires_grad_(), batches[1]
    loss, fixed = MMDLoss(), MMDLoss(mercer.MultiScale().resolve(x, y))
    loss(100 * x, y)
    torch.testing.assert_close(*(torch.autograd.grad(one(x, y), x) for one in (loss, fixed)))


def test_the_root_is_that_of_the_biased_mmd2_and_is_still_at_zero(batches):
    x, y = batches[0].requires_grad_(), batches[1]
    loss = MMDLoss(mercer.Gaussian(1.5), sqrt=True)
    expected = textbook.mmd2(loss.kernel, x.detach().cpu(), y.cpu(), biased=True)
    assert loss(x, y).item() == pytest.approx(expected**0.5)
    assert gradcheck(loss, (x, y), fast_mode=True)
    for same in x, x * 0:
        value = loss(same, same.detach())
        assert 0 <= value < 1e-7
        assert torch.autograd.grad(value, x)[0].abs().max() < 1e-6


@pytest.mark.parametrize("kernel", [mercer.Gaussian(1.5), mercer.Laplace(3.0)], ids=repr)
def test_weights_count_as_repeats_and_are_differentiable(kernel, batches, tiling):
    x, y = batches
    counts = torch.tensor([0, 1, 2, 3, 1, 1, 0, 2, 5], device=x.device)
    root, loss = MMDLoss(kernel, sqrt=True), MMDLoss(kernel)
    repeated = root(x.repeat_interleave(counts, 0), y)
    torch.testing.assert_close(root(x, y, weights_x=counts / 7), repeated)

    p, q = counts.cpu().numpy() / 15, np.arange(1, 9) / 36
    xx, xy, yy = (textbook.gram(kernel, a.cpu(), b.cpu()) for a, b in ((x, x), (x, y), (y, y)))
    within = sum((w @ k @ w - w @ w) / (1 - w @ w) for w, k in ((p, xx), (q, yy)))
    assert loss(x, y, weights_x=p, weights_y=q).item() == pytest.approx(within - 2 * p @ xy @ q)

    weights = (counts + 1.0).double()
    for needs_gradient in False, True:
        inputs = x.requires_grad_(), y.requires_grad_(), weights.requires_grad_(needs_gradient)
        assert gradcheck(lambda x, y, w: loss(x, y, weights_x=w), inputs, fast_mode=True)


@pytest.mark.parametrize("weights", [[1, 2], [-1] + [1] * 8, [0] * 8 + [1]])
def test_bad_weights_are_refused(weights, batches):
    with pytest.raises(ValueError, match="weights_x needs"):
        MMDLoss()(*batches, weights_x=weights)


def test_a_learned_bandwidth_scales_the_kernel_and_has_its_gradient(batches):
    loss = MMDLoss(mercer.Gaussian(1.5), learn_bandwidth=True).to(batches[0])
    [log_scale] = loss.parameters()
    log_scale.data.fill_(np.log(2))
    ahead, here, behind = (
        textbook.mmd2(mercer.Gaussian(3 * np.exp(h)), *(one.cpu() for one in batches))
        for h in (1e-5, 0, -1e-5)
    )
    (value := loss(*batches)).backward()
    assert value.item() == pytest.approx(here)
    assert log_scale.grad.item() == pytest.approx((ahead - behind) / 2e-5)
    with pytest.raises(ValueError, match="needs a kernel with a bandwidth"):
        MMDLoss(mercer.Energy(), learn_bandwidth=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "loss",
    [MMDLoss(), MMDLoss(sqrt=True), MMDLoss(mercer.Delta()), HSICLoss(normalize=True)],
    ids=["default", "root", "delta", "hsic"],
)
def test_a_value_that_is_not_finite_spoils_the_loss_and_the_gradient(loss, side, bad, batches):
    batches = [one[:8].float() for one in batches]
    batches[side][2, 1] = bad
    (value := loss(batches[0].requires_grad_(), batches[1])).backward()
    assert value.isnan()
    assert not batches[0].grad.isfinite().any()


def test_hsic_takes_labels_and_keeps_the_features_width(batches):
    x = batches[0].float().requires_grad_()
    labels = (x[:, 0] > 0).long()
    value = HSICLoss(kernel_y=mercer.Delta())(x, labels)
    expected = mercer.hsic(x.detach().cpu().numpy(), labels.tolist(), kernel_y=mercer.Delta())
    assert (value.dtype, value.item()) == (torch.float32, pytest.approx(expected, rel=1e-4))


def test_a_kernel_that_is_a_module_belongs_to_the_loss():
    class Deep(nn.Linear):
        def forward(self, x, y):
            return super().forward(x) @ super().forward(y).T

    assert len(list(MMDLoss(Deep(3, 2)).parameters())) == 2
    assert len(list(HSICLoss(kernel_y=Deep(3, 2)).parameters())) == 2


def test_a_loss_weighted_on_one_side_ignores_the_default_device(batches):
    weights = torch.linspace(1, 2, len(batches[0]))
    expected = MMDLoss()(*batches, weights_x=weights)
    with torch.device("meta"):
        assert MMDLoss()(*batches, weights_x=weights) == expected


def test_losses_copy_pickle_and_leave_the_global_generators_alone(batches):
    before = torch.get_rng_state()
    loss = pickle.loads(pickle.dumps(copy.deepcopy(MMDLoss(mercer.Matern()))))
    assert loss(*batches) == MMDLoss(mercer.Matern())(*batches)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")
def test_torch_compile_works_around_the_losses(batches):
    x, y = batches[0][:8].float().requires_grad_(), batches[1].float()
    mmd, hsic = MMDLoss(), HSICLoss()

    def step(x):
        return 2 * mmd(x.tanh(), y) + hsic(x.sin(), y) + mercer.mmd2(x, y)

    compiled = torch.compile(step, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(one(x), x) for one in (compiled, step)))


@pytest.mark.parametrize("rest", [1e-15, 1e-30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_row_may_have_nearly_all_the_weight(rest, dtype, batches, tiling):
    x, y = batches[0].to(dtype).requires_grad_(), batches[1].to(dtype)
    weights = x.new_full((len(x),), rest).index_fill(0, x.new_tensor(3).long(), 1.0)
    found = MMDLoss(mercer.Gaussian(2.0))(x, y, weights_x=weights)

    def mean(a, b, pairs):
        return ((a[:, None] - b).square().sum(2).div(-8).exp() * pairs).sum() / pairs.sum()

    expected = (
        mean(x, x, weights.outer(weights).fill_diagonal_(0))
        + mean(y, y, y.new_ones(len(y), len(y)).fill_diagonal_(0))
        - 2 * mean(x, y, weights[:, None].expand(-1, len(y)))
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(one, x) for one in (found, expected)))


def test_channels_first_against_channels_last_is_refused():
    images = torch.arange(240.0).reshape(5, 3, 4, 4)
    with pytest.raises(ValueError, match=r"shape \(3, 4, 4\), and those of y \(4, 4, 3\)"):
        MMDLoss()(images, images.permute(0, 2, 3, 1))
    assert MMDLoss()(images, images.flatten(1)) == MMDLoss()(images, images[:, None])


@pytest.mark.parametrize("kernel", [mercer.Gaussian(), mercer.MultiScale()])
@pytest.mark.parametrize("rows", [300, 600])
def test_large_float32_tiles_match_dense_autograd(kernel, rows, rng, device):
    x, y = (torch.tensor(rng.normal(at, size=(rows + at, 70)), device=device) for at in range(2))
    fitted = kernel.resolve(x, y)
    x.requires_grad_(), y.requires_grad_()

    def gram(a, b):
        squared = torch.cdist(a, b).square()
        widths = getattr(fitted, "bandwidths", None) or [fitted.bandwidth]
        return sum((squared / (-2 * one**2)).exp() for one in widths)

    within = (gram(a, a).triu(1).sum() * 2 / (len(a) * (len(a) - 1)) for a in (x, y))
    found, expected = MMDLoss(kernel)(x.float(), y.float()), sum(within) - 2 * gram(x, y).mean()
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = (torch.autograd.grad(one, (x, y)) for one in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-9)
