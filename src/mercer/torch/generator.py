"""A network from noise to data, trained by MMD² with no discriminator."""

import hashlib
import os
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from mercer.inputs import Data, Seed, as_generator, as_number, check_count
from mercer.kernels.base import KernelLike, as_kernel
from mercer.kernels.formulas import MultiScale
from mercer.readers.selection import Wanted
from mercer.runtime.progress import with_progress
from mercer.schema.schema import SetAside
from mercer.torch import storage
from mercer.torch.layout import Layout
from mercer.torch.networks import Critic, Network, noise_size_of
from mercer.torch.sampler import Sampler
from mercer.torch.training import ROUND, History, Training, seeded

MOST_ROWS = 100_000_000


class OtherRunError(ValueError):
    """A checkpoint was written for other data or settings."""


@dataclass(eq=False)
class MMDGenerator:
    """Learn to make rows like the data's, by descending MMD²(network(noise), data).

    Left to itself it takes an array, a tensor, a table or a path, with numbers, categories and
    blanks. It leaves out identifiers and free text, and lists them in `set_aside_`. Emails,
    names and other values that single out a few rows get stand-ins, and `notes_` says where.

    Parameters
    ----------
    network : module, optional
        Maps a batch × `noise_size` matrix of normal noise to rows in the data's own units. It is
        trained in place. By default one is built.
    noise_size : int, optional
        By default, the inputs of `network`'s first linear layer.
    features : module, optional
        Compare `features(rows)` instead of the rows. It stays fixed unless `adversarial`.
    adversarial : bool
        Train `features`, or a critic built for the purpose, to raise the MMD² (MMD-GAN).
        The network descends that and the rows' own MMD² together.
    kernel : kernel or function, default `MultiScale()`
        It is fitted once, to the data or their fixed features. A critic has its own.
    max_steps, patience : int
        A tenth of the rows is held out. Training stops once their MMD² has not fallen for
        `patience` checks, 100 steps apart. None never stops early.
    batch_size : int
    learning_rate : float, optional
        Adam's at the start: 0.005, or 0.001 with your own network or a critic.
    device : str or device, optional
        By default that of `network`, or else of the data.
    random_state : int, optional
        The same seed gives the same generator. Global random generators are left as they were.

    Attributes
    ----------
    history_ : History
        `loss` at every step, and `held_out` at every check.
    network_ : module

    Examples
    --------
    >>> data = np.random.default_rng(0).exponential(size=(500, 2))
    >>> generator = MMDGenerator(max_steps=20, random_state=0).fit(data)
    >>> rows = generator.sample(1000)
    >>> rows.shape, bool(rows.min() >= 0)
    ((1000, 2), True)
    """

    network: nn.Module | None = None
    _: KW_ONLY
    noise_size: int | None = None
    features: nn.Module | None = None
    adversarial: bool = False
    kernel: KernelLike | None = None
    max_steps: int = 3000
    patience: int | None = 10
    batch_size: int = 512
    learning_rate: float | None = None
    device: str | torch.device | None = None
    random_state: Seed = None

    def fit(
        self, data: Data, *, include: Wanted = (), checkpoint: str | os.PathLike[str] | None = None
    ) -> Self:
        """Train. The file `checkpoint` is written every 100 steps, and resumed from if it exists.

        A resumed run ends just as an unbroken one does. The columns in `include` are learned with
        their real values, although they look like identifiers, text or personal details.
        """
        self._check_options()
        layout, rows = Layout.fit(
            data, include, coded=self.network is None and self.features is None
        )
        stored = _open_checkpoint(checkpoint) if checkpoint is not None else None
        seed = int(as_generator(self.random_state, "random_state").integers(1 << 63))
        if stored and self.random_state is None:
            seed = stored["run"]["seed"]
        digest = hashlib.sha256(np.ascontiguousarray(rows.numpy()).data).hexdigest()
        training = self._training(layout, rows.to(self._like(data)), seed)
        run = training.settings() | {"data": digest}
        if stored:
            if changed := [name for name in run if run[name] != stored["run"].get(name)]:
                raise OtherRunError(
                    f"{checkpoint} is from a run with other {' and '.join(changed)}; "
                    "delete it, or choose another name"
                )
            training.resume(stored["state"], History(**stored["history"]))
        starts = range(len(training.history.loss), self.max_steps, ROUND)
        for start in with_progress(starts, len(starts), "training"):
            if self.patience is not None and training.rounds_since_best >= self.patience:
                break
            training.run_round(steps := min(ROUND, self.max_steps - start))
            if checkpoint is not None and steps == ROUND:
                content = {"run": run, "state": training.state(), "history": training.history}
                storage.write(checkpoint, "checkpoint", content)
        training.network.load_state_dict(training.best.state_dict())
        sampler = Sampler(training.network, training.noise_size, layout)
        sampler.calibrate(rng := np.random.default_rng(seed))
        self._sampler, self._rng, self.history_ = sampler, rng, training.history
        self._home = data.device if isinstance(data, Tensor) else None
        return self

    def sample(self, count: int, *, rng: Seed = None) -> Data:
        """New rows, in the kind of container that `fit` was given; an Arrow table for a path.

        Without `rng`, each call goes on from the last, in a stream that `random_state` decides.
        """
        check_count(count, "count", minimum=0, maximum=MOST_ROWS)
        sampler = self._fitted()
        values = sampler.draw(count, self._rng if rng is None else as_generator(rng))
        rows = sampler.layout.restore(values)
        return rows.to(self._home) if isinstance(rows, Tensor) else rows

    @property
    def network_(self) -> nn.Module:
        """The trained network."""
        return self._fitted().network

    @property
    def set_aside_(self) -> tuple[SetAside, ...]:
        """The table's columns that samples lack, each with its `name` and the `reason`."""
        return self._fitted().layout.set_aside

    @property
    def notes_(self) -> tuple[str, ...]:
        """A sentence on each column that has stand-ins, or that keeps many rare, real values."""
        return tuple(self._fitted().layout.notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what `sample` needs as a safetensors file, which is whole or absent."""
        sampler = self._fitted()
        content = {
            "is_built_in": self.network is None,
            "weights": dict(sampler.network.state_dict()),
            "noise_size": sampler.noise_size,
            "layout": sampler.layout.stored(),
            "history": self.history_,
            "rng": self._rng.bit_generator.state,
        }
        storage.write(path, "generator", content)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        network: nn.Module | None = None,
        *,
        device: str | torch.device | None = None,
    ) -> Self:
        """A saved generator. The file holds no code, so your own `network` is passed again."""
        stored = storage.read(path, "generator")
        if network is None and not stored["is_built_in"]:
            raise ValueError(f"{path} holds the weights of your own network; pass one as network")
        layout = Layout.from_stored(stored["layout"])
        with seeded(torch.empty(0), 0):
            trained = Network(layout.shape) if network is None else network
        try:
            trained.load_state_dict(stored["weights"], assign=network is None)
        except RuntimeError as error:
            raise ValueError(f"network is not like the one saved in {path}: {error}") from error
        noise_size = None if network is None else stored["noise_size"]
        generator = cls(network, noise_size=noise_size, device=device)
        generator._sampler = Sampler(trained.to(device), stored["noise_size"], layout)
        generator._home = next(trained.parameters()).device
        generator.history_, generator._rng = History(**stored["history"]), np.random.default_rng(0)
        generator._rng.bit_generator.state = stored["rng"]
        return generator

    def _fitted(self) -> Sampler:
        if not hasattr(self, "_sampler"):
            raise ValueError("this generator is not trained; call fit or load first")
        return self._sampler

    def _check_options(self) -> None:
        for name in "network", "features":
            if not isinstance(module := getattr(self, name), nn.Module | None):
                raise TypeError(f"{name} must be a torch.nn.Module, not {type(module).__name__}")
            is_trained = name == "network" or self.adversarial
            if (
                module is not None
                and is_trained
                and not any(one.requires_grad for one in module.parameters())
            ):
                raise ValueError(f"{name} has no parameters to train")
        check_count(self.max_steps, "max_steps", maximum=100_000_000)
        check_count(self.batch_size, "batch_size", minimum=2, maximum=1_000_000)
        for name in "patience", "noise_size":
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)
        if self.noise_size is not None and self.network is None:
            raise ValueError("noise_size is for your own network; the built-in one has its own")
        if self.learning_rate is not None:
            as_number(self.learning_rate, "learning_rate")

    def _like(self, data: Data) -> Tensor:
        """An empty tensor with the device and the float width to train in."""
        modules = [one for one in (self.network, self.features) if one is not None]
        own = next((one for module in modules for one in module.parameters()), None)
        home = data.device if isinstance(data, Tensor) else "cpu"
        like = torch.empty(0, dtype=torch.float32, device=home) if own is None else own.new_empty(0)
        return like.to(self.device)

    def _training(self, layout: Layout, rows: Tensor, seed: int) -> Training:
        with seeded(rows, seed):
            network, features = self.network, self.features
            if network is None:
                network = Network(layout.shape, None if layout.coding else rows)
            if features is None:
                features = Critic(rows) if self.adversarial else nn.Identity()
        is_plain = self.network is None and not self.adversarial
        training = Training(
            network=network.to(rows),
            noise_size=int(self.noise_size or noise_size_of(network)),
            finish=layout.finisher().to(rows.device),
            features=features.to(rows),
            adversarial=self.adversarial,
            given_kernel=MultiScale() if self.kernel is None else as_kernel(self.kernel),
            batch_size=int(self.batch_size),
            learning_rate=float(self.learning_rate or (5e-3 if is_plain else 1e-3)),
            seed=seed,
            numbers=len(layout.coding.numbers) if layout.coding else 0,
            barred=len(layout.barred),
            sharpen=self.kernel is None and layout.coding is not None,
        )
        training.prepare(rows)
        return training


def _open_checkpoint(path: str | os.PathLike[str]) -> dict[str, Data] | None:
    if Path(path).exists():
        return storage.read(path, "checkpoint")
    if not Path(path).resolve().parent.is_dir():
        raise FileNotFoundError(f"there is no folder {Path(path).parent} for the checkpoint")
    return None
