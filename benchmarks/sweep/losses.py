"""The losses and statistics of tensors, forward and backward, against plain PyTorch."""

from functools import partial

import torch

import mercer
from benchmarks.speed import Race, noise
from benchmarks.sweep import _dense as dense
from benchmarks.sweep import near

SHAPES = [(20, 4096), (128, 64), (256, 3072), (512, 256), (1500, 2), (1500, 40)]


def gradient(loss, x, y):
    return torch.autograd.grad(loss(x, y), x)[0].norm().item()


def fitted_ladder(x, y):
    """The default loss: Gaussians at four halvings from twice the median distance."""
    rows = torch.cat([x, y])
    squared = dense.squared_distances(rows, rows)
    median = squared.detach().median()
    gram = sum(torch.exp(squared * (-(4.0**rung) / 8 / median)) for rung in range(4))
    return dense.pooled_mmd2(gram, len(x))


def fitted_hsic(x, y):
    return dense.biased_hsic(*(dense.median_gram(rows, torch) for rows in (x, y)))


def geomloss(name, blur, x, y):
    from geomloss import SamplesLoss

    return SamplesLoss(name, blur=blur, backend="tensorized")(x, y)


def losses(columns):
    for name, (kernel, matrix) in dense.kernels(columns, torch).items():
        if name != "Delta":
            ours = mercer.torch.MMDLoss(kernel)
            yield f"MMDLoss, {name}", ours, partial(dense.mmd2, matrix), near
        if name in ("Gaussian", "Energy", "Linear"):
            ours = mercer.torch.HSICLoss(kernel, kernel, estimator="biased")
            peer = partial(lambda k, x, y: dense.biased_hsic(k(x, x), k(y, y)), matrix)
            yield f"HSICLoss, {name}", ours, peer, near
    yield "MMDLoss()", mercer.torch.MMDLoss(), fitted_ladder, None
    yield "HSICLoss()", mercer.torch.HSICLoss(estimator="biased"), fitted_hsic, near
    energy = mercer.torch.MMDLoss(mercer.Energy())
    yield "MMDLoss, Energy, against GeomLoss", energy, partial(geomloss, "energy", 1.0), None


def cases():
    for rows, columns in SHAPES:
        x, y = map(torch.from_numpy, noise(rows, columns, shift=0.3))
        size, learned = f"{rows:,} × {columns:,}", x.clone().requires_grad_()
        for name, ours, peer, agree in losses(columns):
            sides = (partial(gradient, loss, learned, y) for loss in (ours, peer))
            yield f"{name}, {size}", Race(*sides, agree)
        kernel, matrix = dense.kernels(columns, torch)["Gaussian"]
        for dtype in torch.float32, torch.float64:
            a, b = x.to(dtype), y.to(dtype)
            sides = partial(mercer.mmd2, a, b, kernel=kernel), partial(dense.mmd2, matrix, a, b)
            yield f"mmd2 with no gradient, {dtype}, {size}", Race(*sides)
        yield (
            f"hsic with no gradient, {size}",
            Race(*(partial(f, x, y) for f in (mercer.hsic, fitted_hsic))),
        )
