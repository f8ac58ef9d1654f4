"""FID and KID, from features."""

from functools import partial

import mercer
from benchmarks.speed import Race, Row, close, noise


def torchmetrics_value(name, real, fake):
    import torch
    from torchmetrics import image

    given = torch.nn.Identity()
    given.num_features = real.shape[1]
    metric = getattr(image, name)(feature=given)
    metric.update(torch.from_numpy(real), real=True)
    metric.update(torch.from_numpy(fake), real=False)
    return float(torch.as_tensor(metric.compute()).ravel()[0])


def race(score, peer, tolerance, *shape):
    real, fake = noise(*shape, shift=0.1)
    theirs = partial(torchmetrics_value, peer, real, fake)
    return Race(lambda: score(real, fake).value, theirs, close(tolerance))


ROWS = [
    Row(
        "`fid`, the value alone",
        (10_000, 2_048),
        "torchmetrics",
        partial(race, mercer.fid, "FrechetInceptionDistance", 1e-6),
        3,
    ),
    Row(
        "`kid`, all pairs",
        (10_000, 2_048),
        "torchmetrics, 100 subsets",
        partial(race, mercer.kid, "KernelInceptionDistance", 1e-2),
        1.5,
    ),
]
