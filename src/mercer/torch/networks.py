"""The networks that a generator builds when it is given none."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

HIDDEN, CRITIC_FEATURES = 128, 8
SMOOTH_NOISE, COINS = 8, 12


def perceptron(inputs: int, outputs: int, hidden: int = HIDDEN) -> nn.Sequential:
    """Three hidden layers."""
    layers: list[nn.Module] = []
    for width in (inputs, hidden, hidden):
        layers += [nn.Linear(width, hidden), nn.SiLU()]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


class Network(nn.Module):
    """Normal noise to rows of `shape`: standard ones, or at the place and scale of `rows`.

    A smooth map of connected noise must leave a trail of rows between modes, so some of the noise
    is turned into coin tosses. Each column also has noise of its own, of a size that is learned.
    """

    centre: Tensor
    scale: Tensor
    limits: Tensor

    def __init__(self, shape: Sequence[int], rows: Tensor | None = None) -> None:
        super().__init__()
        self.shape, width = tuple(shape), math.prod(shape)
        self.noise_size = SMOOTH_NOISE + COINS + width
        self.layers = perceptron(SMOOTH_NOISE + COINS, 2 * width, HIDDEN * (1 + (width > 8)))
        # In an image, a pixel's own noise is speckle, which MMD hardly sees and so hardly removes.
        self.quiet = 2.0 if len(shape) == 1 else 6.0
        centre, scale = torch.zeros(width), torch.ones(())
        limits = torch.tensor([-torch.inf, torch.inf])
        if rows is not None:
            (centre, scale), limits = centre_and_scale(rows), torch.stack(rows.aminmax())
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.register_buffer("limits", limits)

    def forward(self, noise: Tensor) -> Tensor:
        smooth, coins, own = noise.tensor_split([SMOOTH_NOISE, SMOOTH_NOISE + COINS], dim=1)
        means, spreads = self.layers(torch.cat([0.3 * smooth, coins.sign()], 1)).chunk(2, dim=1)
        standard = means + own * nn.functional.softplus(spreads - self.quiet)
        rows: Tensor = (self.centre + self.scale * standard).view(len(noise), *self.shape)
        return rows if self.training else rows.clamp(self.limits[0], self.limits[1])


class Critic(nn.Module):
    """Rows to a few features, for the adversarial mode."""

    centre: Tensor
    scale: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        centre, scale = centre_and_scale(rows)
        self.layers = perceptron(len(centre), CRITIC_FEATURES)
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)

    def forward(self, rows: Tensor) -> Tensor:
        return self.layers((rows.reshape(len(rows), -1) - self.centre) / self.scale)  # type: ignore[no-any-return]


def noise_size_of(network: nn.Module) -> int:
    """How many numbers of noise a network takes."""
    if isinstance(network, Network):
        return network.noise_size
    first = next(one for one in network.modules() if list(one.parameters(recurse=False)))
    if not isinstance(first, nn.Linear):
        raise ValueError("network does not start with a linear layer, so give its noise_size")
    return first.in_features


def centre_and_scale(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and one standard deviation for all, which keeps their proportions."""
    variances, means = torch.var_mean(rows.reshape(len(rows), -1).double(), dim=0)
    scale = variances.mean().sqrt()
    return means.to(rows.dtype), (scale if scale > 0 else scale + 1).to(rows.dtype)
