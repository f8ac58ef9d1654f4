"""The training loop, on the rows themselves, their fixed features, or a critic's features.

These are generative moment matching networks (Li et al., 2015; Dziugaite et al., 2015), and with a
critic MMD-GAN (Li et al., 2017).
"""

import copy
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from mercer.embedding.tensors import mmd2
from mercer.engine.torch.devices import to_host
from mercer.engine.torch.inputs import as_tensors, gram_of
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Energy, MultiScale, RationalQuadratic
from mercer.torch.layout import Layout
from mercer.torch.networks import StraightThrough, centre_and_scale, trainable
from mercer.torch.screening import MOST_REPEATS

ROUND = 100  # steps between checks on the held-out rows, and between checkpoints
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 2000
JUDGED_ROWS = 2000  # generated for each check
AVERAGING = 0.98  # the decay of the weights' exponential moving average
MEMORISED_ROWS = 200  # about as many as a network learns by heart
# Heavy tails: however far apart the critic puts the two samples, the gradient does not vanish.
CRITIC_KERNEL = RationalQuadratic(1.0, alpha=0.5) + Energy()
CRITIC_PENALTY = 10.0
# The learning rate has halved by this step. It ignores `max_steps`, so that a run can be extended.
HALF_LIFE = 1500


@dataclass
class History:
    """`loss` is each step's MMD² on its batch; `held_out` is the MMD² after every 100 steps."""

    loss: list[float] = field(default_factory=list)
    held_out: list[float] = field(default_factory=list)

    def __repr__(self) -> str:
        best = f", best held-out MMD² {min(self.held_out):.3g}" if self.held_out else ""
        return f"History({len(self.loss)} steps{best})"


@contextmanager
def seeded(like: Tensor, *key: int) -> Iterator[torch.Generator]:
    """A generator that depends on `key` alone. Layers that use the global one, such as dropout,
    are seeded too, and the global state is put back afterwards."""
    own, shared = map(int, np.random.SeedSequence(key).generate_state(2))
    with torch.random.fork_rng([like.device] if like.is_cuda else [], device_type="cuda"):
        torch.default_generator.manual_seed(shared)
        if like.is_cuda:
            torch.cuda.default_generators[like.device.index].manual_seed(shared)
        yield torch.Generator().manual_seed(own)


def draw_noise(count: int, size: int, source: torch.Generator, like: Tensor) -> Tensor:
    """Standard normal noise, which is the same on every device."""
    return torch.randn(count, size, generator=source).to(like)


@dataclass
class Trainer:
    """Steps of Adam on MMD². What happens in a round depends on the state and the seed alone.

    `average` has the moving average of `network`'s weights, and `best` is the latest average that
    was as close to the held-out rows as any, within the scores' jitter.
    """

    rows: Tensor
    layout: Layout
    network: nn.Module
    noise_size: int
    features: nn.Module
    adversarial: bool
    given_kernel: Kernel | None
    batch_size: int
    learning_rate: float
    seed: int
    history: History = field(default_factory=History)

    def __post_init__(self) -> None:
        """Hold some rows out, and fit the kernel to the rest."""
        rows, coding = self.rows, self.layout.coding
        self.finish = StraightThrough(coding, rows.device) if coding else self._reshaped
        self.features.train(self.adversarial)
        with seeded(rows, self.seed, 0) as source, torch.no_grad():
            order = torch.randperm(len(rows), generator=source)
            held = int(np.clip(HELD_OUT_SHARE * len(rows), 2, MOST_HELD_OUT))
            encoded = self._fixed_features(rows)
            self.held_out, self.rows = encoded[order[:held]], encoded[order[held:]]
            self.probe = draw_noise(JUDGED_ROWS, self.noise_size, source, rows)
        gram = gram_of(self.given_kernel or MultiScale(), *as_tensors(rows=self.rows))
        if gram is None:
            raise ValueError("features gave NaN or infinity on the data")
        self.kernel = gram.kernel
        if coding and self.given_kernel is None and isinstance(self.kernel, MultiScale):
            # The widest bandwidths give only noise to a network that starts on the data.
            self.kernel = MultiScale([one / 2 for one in self.kernel.bandwidths or ()])
        self.numbers = len(coding.numbers) if coding else 0
        self.smoothing = self._find_smoothing() if self.numbers else 0.0
        self.variance = centre_and_scale(self.rows)[1].square()
        self.average, self.best = (copy.deepcopy(self.network).eval() for _ in range(2))
        self.optimisers = {"network": self._adam(self.network)}
        if self.adversarial:
            self.optimisers["critic"] = self._adam(self.features)

    @property
    def rounds_since_best(self) -> int:
        scores = self.history.held_out
        return len(scores) - 1 - int(np.argmin(scores)) if scores else 0

    def run_round(self, steps: int) -> None:
        """Take `steps` steps, and judge the result on the held-out rows."""
        scores = self.history.held_out
        with seeded(self.rows, self.seed, 1, len(scores)) as source, torch.enable_grad():
            self.network.train()
            for _ in range(steps):
                self._step(source)
            with torch.no_grad():
                made = self._fixed_features(self.finish(self.average(self.probe)))
                score = self._finite(_mmd2(made, self.held_out, self.kernel))
        scores.append(score)
        jitter = np.median(np.abs(np.diff(scores[-10:]))) if len(scores) > 1 else 0.0
        if score <= min(scores) + 3 * jitter:
            self.best.load_state_dict(self.average.state_dict())

    def settings(self) -> dict[str, object]:
        """What two runs must share for one to go on from the other, apart from the data."""
        state = self._modules().state_dict()
        return {
            "seed": self.seed,
            "batch_size": self.batch_size,
            "learning_rate": self.learning_rate,
            "kernel": re.sub(" at 0x[0-9a-f]+", "", repr(self.given_kernel or MultiScale())),
            "modules": {name: list(one.shape) for name, one in state.items()},
        }

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a later round depends on."""
        state = dict(self._modules().state_dict())
        for name, optimiser in self.optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"adam.{name}.{index}.{key}": one for key, one in moments.items()}
        return state

    def resume(self, state: dict[str, Tensor], history: History) -> None:
        """Go on from what `state` gave."""
        moments: dict[str, dict[int, dict[str, Tensor]]] = {name: {} for name in self.optimisers}
        for entry in [entry for entry in state if entry.startswith("adam.")]:
            _, name, index, key = entry.split(".")
            moments[name].setdefault(int(index), {})[key] = state.pop(entry)
        self._modules().load_state_dict(state)
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments[name]})
        self.history = history

    def _find_smoothing(self) -> float:
        """The noise's scale in a smoothed bootstrap: it takes a row about to its nearest neighbour.

        A network learns a few hundred rows by heart, and so few held-out rows cannot show it.
        """
        rows, barred = self.rows, len(self.layout.barred)
        if barred and len(rows) <= 10 * MEMORISED_ROWS * MOST_REPEATS:
            # Copies count once, unless they are what a table with few possible rows must have.
            distinct = torch.from_numpy(np.unique(to_host(rows), axis=0))
            rows = distinct if 2 * barred >= len(distinct) else rows
        if len(rows) > 10 * MEMORISED_ROWS:
            return 0.0
        distances = torch.cdist(numbers := rows[:, : self.numbers], numbers)
        typical, nearest = distances.mean(), distances.fill_diagonal_(torch.inf).amin(1).median()
        return float(nearest / typical) * min(1, MEMORISED_ROWS / len(rows)) if typical else 0.0

    def _modules(self) -> nn.ModuleDict:
        modules = nn.ModuleDict({"network": self.network, "mean": self.average, "best": self.best})
        if self.adversarial:
            modules["critic"] = self.features
        return modules

    def _step(self, source: torch.Generator) -> None:
        done = len(self.history.loss)
        rate = self.learning_rate * min((done + 1) / 20, 1 / (1 + (done / HALF_LIFE) ** 2))
        real = self._batch(source)
        made = self.finish(self.network(draw_noise(len(real), self.noise_size, source, self.probe)))
        if self.adversarial:
            self._descend("critic", -self._scaled_mmd2(made.detach(), real, source), rate)
            loss = _mmd2(self.features(made), self.features(real).detach(), CRITIC_KERNEL)
            # Without the rows' own MMD², whatever the critic's few features miss is free to drift.
            loss = loss + _mmd2(made, real, self.kernel)
        else:
            loss = _mmd2(self._fixed_features(made), real, self.kernel)
        self.history.loss.append(self._finite(loss))
        self._descend("network", loss, rate)
        with torch.no_grad():
            share = max(1 - AVERAGING, 2 / (2 + done))
            for mean, now in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(now, share)
            for kept, new in zip(self.average.buffers(), self.network.buffers(), strict=True):
                kept.copy_(new)

    def _batch(self, source: torch.Generator) -> Tensor:
        drawn = torch.randint(len(self.rows), (3, self.batch_size), generator=source)
        real = self.rows[drawn[0]]
        if self.smoothing:
            # The difference of two other rows is noise with the data's own correlations.
            numbers, others = real[:, : self.numbers], self.rows[drawn[1:], : self.numbers]
            numbers += self.smoothing * (others[0] - others[1]) * (numbers != 0)  # 0 is a blank
        return real

    def _scaled_mmd2(self, made: Tensor, real: Tensor, source: torch.Generator) -> Tensor:
        """The scaled MMD² of Arbel et al. (2018), which a critic cannot raise by being steeper."""
        real = real.clone().requires_grad_()
        features = self.features(real)
        # Hutchinson's estimator: ‖Jᵀv‖² for a random v averages to the Jacobian's squared norm.
        direction = torch.randn(features.shape, generator=source).to(features)
        [gradient] = torch.autograd.grad(features, real, direction, create_graph=True)
        penalty = gradient.square().sum() / len(real) * self.variance
        return _mmd2(self.features(made), features, CRITIC_KERNEL) / (1 + CRITIC_PENALTY * penalty)

    def _descend(self, name: str, loss: Tensor, rate: float) -> None:
        optimiser = self.optimisers[name]
        [group] = optimiser.param_groups
        group["lr"] = rate
        torch.autograd.backward(loss, inputs=group["params"])
        optimiser.step()
        optimiser.zero_grad()

    def _adam(self, module: nn.Module) -> torch.optim.Adam:
        module.zero_grad()
        betas = (0.5, 0.9) if self.adversarial else (0.9, 0.99)
        return torch.optim.Adam(trainable(module), betas=betas, fused=True)

    def _reshaped(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1:].numel() != math.prod(self.layout.shape):
            raise ValueError(
                f"network makes rows of shape {tuple(outputs.shape[1:])}, "
                f"but the data's have shape {self.layout.shape}"
            )
        return outputs.reshape(len(outputs), *self.layout.shape)

    def _fixed_features(self, rows: Tensor) -> Tensor:
        """What `kernel` compares: the rows' features, unless those are a critic's."""
        if self.adversarial or isinstance(self.features, nn.Identity):
            return rows
        return torch.cat([self.features(part) for part in torch.split(rows, self.batch_size)])

    def _finite(self, loss: Tensor) -> float:
        if not math.isfinite(value := loss.item()):
            raise ValueError(
                f"the loss is not finite at step {len(self.history.loss) + 1}; lower "
                "learning_rate, or check what the network and the features give"
            )
        return value


def _mmd2(made: Tensor, real: Tensor, kernel: Kernel) -> Tensor:
    return mmd2(made, real, kernel, "unbiased", always_compile=True)
