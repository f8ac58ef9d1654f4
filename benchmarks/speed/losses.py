"""The MMD loss, forward and backward."""

from functools import partial

import torch

import mercer
from benchmarks.speed import Race, Row, close, noise


def against_geomloss(backend, rows, columns, *, fitted=False):
    x, y = map(torch.from_numpy, noise(rows, columns, shift=0.3))
    x.requires_grad_()
    bandwidth = (2 * columns) ** 0.5

    def gradient_norm(loss):
        return torch.autograd.grad(loss(x, y), x)[0].norm().item()

    def peer():
        from geomloss import SamplesLoss

        return 2 * gradient_norm(SamplesLoss("gaussian", blur=bandwidth, backend=backend))

    # GeomLoss gives half the biased MMD², whose gradient is close to the unbiased one's.
    ours = mercer.torch.MMDLoss(None if fitted else mercer.Gaussian(bandwidth))
    return Race(partial(gradient_norm, ours), peer, None if fitted else close(0.03))


JOB, DENSE = "`MMDLoss`, Gaussian, with gradient", "GeomLoss, dense"
ROWS = [
    Row(JOB, (1_024, 128), DENSE, partial(against_geomloss, "tensorized"), 3),
    Row(JOB, (10_000, 10), "GeomLoss on KeOps", partial(against_geomloss, "online"), 10),
    Row(JOB, (64, 256), DENSE, partial(against_geomloss, "tensorized"), 1),
    Row(
        "`MMDLoss()`, fitting its `MultiScale`, with gradient",
        (64, 256),
        "GeomLoss, dense, one given Gaussian",
        partial(against_geomloss, "tensorized", fitted=True),
    ),
]
