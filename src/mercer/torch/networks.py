"""The networks that a generator builds when it is given none, and a table's output layer."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mercer.torch.coding import Coding

HIDDEN, CRITIC_FEATURES = 128, 8
CONTINUOUS_NOISE, SHARED_NOISE = 8, 20
"""All columns share this much of the noise. Its first part is used as it is, the rest as signs."""


def perceptron(inputs: int, outputs: int, hidden: int = HIDDEN) -> nn.Sequential:
    """Three hidden layers."""
    layers: list[nn.Module] = []
    for width in (inputs, hidden, hidden):
        layers += [nn.Linear(width, hidden), nn.SiLU()]
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)  # type: ignore[arg-type]
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


class Network(nn.Module):
    """Normal noise to rows of `shape`: standardised, or with the mean and scale of `rows`.

    A continuous map of normal noise must put some rows between the modes, so part of the noise is
    reduced to its signs. Each column also has noise of its own, whose scale is learned.
    """

    centre: Tensor
    scale: Tensor
    limits: Tensor

    def __init__(self, shape: Sequence[int], rows: Tensor | None = None) -> None:
        super().__init__()
        self.shape, width = tuple(shape), math.prod(shape)
        self.noise_size = SHARED_NOISE + width
        self.layers = perceptron(SHARED_NOISE, 2 * width, HIDDEN * (1 + (width > 8)))
        # Pixels start with less noise of their own: MMD hardly sees speckle, so it would remain.
        self.quiet = 2.0 if len(shape) == 1 else 6.0
        centre, scale = torch.zeros(width), torch.ones(())
        limits = torch.tensor([-torch.inf, torch.inf])
        if rows is not None:
            (centre, scale), limits = centre_and_scale(rows), torch.stack(rows.aminmax())
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.register_buffer("limits", limits)

    def forward(self, noise: Tensor) -> Tensor:
        continuous, binary, own = noise.tensor_split([CONTINUOUS_NOISE, SHARED_NOISE], dim=1)
        means, spreads = self.layers(torch.cat([0.3 * continuous, binary.sign()], 1)).chunk(2, 1)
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


class StraightThrough:
    """A network's outputs as coded rows: each choice is one-hot, and a blank's number is 0.

    Gradients pass as if the choices were a softmax (the straight-through estimator of Bengio et
    al., 2013). The kernel would tell a softmax in the rows themselves from real rows at once.
    """

    def __init__(self, coding: Coding, device: torch.device) -> None:
        as_index = partial(torch.tensor, dtype=torch.long, device=device)
        self.numbers = len(coding.numbers)
        options = [choice.options for choice in coding.choices]
        steps = torch.arange(max(options, default=0), device=device)
        # Choices × options: where each option is among the outputs.
        self.padding = steps >= as_index(options)[:, None]
        starts = as_index([span.start for _, span in coding.spans])
        self.places = (starts[:, None] + steps).masked_fill(self.padding, 0)
        # For each number, the indicator that it is filled. -1 is a column of ones.
        filled = {
            choice.column: span.start - self.numbers + int(np.isnan(choice.values[0]))
            for choice, span in coding.spans
        }
        self.gates = as_index([filled.get(number.column, -1) for number in coding.numbers])

    def __call__(self, outputs: Tensor) -> Tensor:
        if not len(self.places):
            return outputs
        # At a temperature of 1/3 the softmax is sharp enough to follow the one-hot choice.
        scores = (3 * outputs[:, self.places]).masked_fill(self.padding, -torch.inf)
        soft = scores.softmax(2)
        hard = torch.zeros_like(soft).scatter_(2, scores.argmax(2, keepdim=True), 1.0)
        indicators = (hard + (soft - soft.detach()))[:, ~self.padding]
        filled = nn.functional.pad(indicators, (0, 1), value=1.0)[:, self.gates]
        return torch.cat([outputs[:, : self.numbers] * filled, indicators], 1)


def noise_size_of(network: nn.Module) -> int:
    """How many numbers of noise a network takes."""
    if isinstance(network, Network):
        return network.noise_size
    first = next(one for one in network.modules() if list(one.parameters(recurse=False)))
    if not isinstance(first, nn.Linear):
        raise ValueError("network does not start with a linear layer, so give its noise_size")
    return first.in_features


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [one for one in module.parameters() if one.requires_grad]


def centre_and_scale(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean, and one standard deviation for all, which keeps their proportions."""
    variances, means = torch.var_mean(rows.reshape(len(rows), -1).double(), dim=0)
    scale = variances.mean().sqrt()
    return means.to(rows.dtype), (scale if scale > 0 else scale + 1).to(rows.dtype)
