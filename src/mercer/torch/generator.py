"""The generator, a network from noise to data that is trained by MMD², and its files."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from mercer.inputs import Seed, TableLike, as_generator, as_number, check_count
from mercer.kernels.base import KernelLike, as_kernel
from mercer.readers.selection import Wanted
from mercer.runtime.threads import with_progress
from mercer.schema.schema import SetAside
from mercer.storage import replacing
from mercer.torch.layout import Layout
from mercer.torch.networks import Critic, Network, noise_size_of, trainable
from mercer.torch.sampler import Sampler
from mercer.torch.screening import TrainingTable
from mercer.torch.training import ROUND, History, Trainer, seeded

MOST_ROWS = 100_000_000
FORMAT_VERSION = 3
READABLE = ("1", "2", "3")
"""Earlier formats only lack fields, such as a layout's `rules`, whose defaults hold for them."""


class CheckpointMismatchError(ValueError):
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
        self,
        data: TableLike | TrainingTable,
        *,
        include: Wanted = (),
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train. The file `checkpoint` is written every 100 steps, and resumed from if it exists.

        A resumed run ends just as an unbroken one does. The columns in `include` are learned with
        their real values, although they look like identifiers, text or personal details.
        """
        self._check_options()
        has_own_modules = self.network is not None or self.features is not None
        layout, rows = Layout.fit(data, include, coded=not has_own_modules)
        stored = _open_checkpoint(checkpoint) if checkpoint is not None else None
        seed = int(as_generator(self.random_state, "random_state").integers(1 << 63))
        if stored and self.random_state is None:
            seed = stored["run"]["seed"]
        home = data.device if isinstance(data, Tensor) else None
        trainer = self._trainer(layout, rows, home, seed)
        fixed = () if self.adversarial else trainer.features.state_dict().values()
        weights = (one.cpu().double() for one in fixed if isinstance(one, Tensor))
        run = trainer.settings() | {"data": _digest([rows]), "features": _digest(weights)}
        if stored:  # before format 3, the features were not recorded
            if changed := [name for name in run if run[name] != stored["run"].get(name, run[name])]:
                raise CheckpointMismatchError(
                    f"{checkpoint} is from a run with other {' and '.join(changed)}; "
                    "delete it, or choose another name"
                )
            trainer.resume(stored["state"], History(**stored["history"]))
        starts = range(len(trainer.history.loss), self.max_steps, ROUND)
        for start in with_progress(starts, len(starts), "training"):
            if self.patience is not None and trainer.rounds_since_best >= self.patience:
                break
            trainer.run_round(steps := min(ROUND, self.max_steps - start))
            if checkpoint is not None and steps == ROUND:
                content = {"run": run, "state": trainer.state(), "history": trainer.history}
                _write(checkpoint, "checkpoint", content)
        trainer.network.load_state_dict(trainer.best.state_dict())
        sampler = Sampler(trainer.network, trainer.noise_size, layout)
        sampler.calibrate(rng := np.random.default_rng(seed))
        self._sampler, self._rng, self._home, self.history_ = sampler, rng, home, trainer.history
        return self

    def sample(self, count: int, *, rng: Seed = None) -> Any:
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
        _write(path, "generator", content)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        network: nn.Module | None = None,
        *,
        device: str | torch.device | None = None,
    ) -> Self:
        """A saved generator. The file holds no code, so your own `network` is passed again."""
        stored = _read(path, "generator")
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
            if module is not None and is_trained and not trainable(module):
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

    def _trainer(
        self, layout: Layout, rows: Tensor, home: torch.device | None, seed: int
    ) -> Trainer:
        network, features = self.network, self.features
        # The caller's own modules decide the device and the float width, if there are any.
        own = [p for one in (network, features) if one is not None for p in one.parameters()]
        device, dtype = (own[0].device, own[0].dtype) if own else (home or "cpu", torch.float32)
        rows = rows.to(device if self.device is None else self.device, dtype)
        with seeded(rows, seed):
            if network is None:
                network = Network(layout.shape, None if layout.coding else rows)
            if features is None:
                features = Critic(rows) if self.adversarial else nn.Identity()
        is_plain = self.network is None and not self.adversarial
        return Trainer(
            rows,
            layout,
            network=network.to(rows),
            noise_size=int(self.noise_size or noise_size_of(network)),
            features=features.to(rows),
            adversarial=self.adversarial,
            given_kernel=None if self.kernel is None else as_kernel(self.kernel),
            batch_size=int(self.batch_size),
            learning_rate=float(self.learning_rate or (5e-3 if is_plain else 1e-3)),
            seed=seed,
        )


def _digest(tensors: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for one in tensors:
        digest.update(np.ascontiguousarray(one.numpy()).data)
    return digest.hexdigest()


def _open_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any] | None:
    if Path(path).exists():
        return _read(path, "checkpoint")
    if not Path(path).resolve().parent.is_dir():
        raise FileNotFoundError(f"there is no folder {Path(path).parent} for the checkpoint")
    return None


def _write(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    """Write a safetensors file: the arrays and tensors in `content`, and the rest as JSON."""
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> dict[str, Any]:
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        name, is_tensor = str(len(tensors)), isinstance(value, Tensor)
        tensor = value.detach().cpu() if is_tensor else torch.from_numpy(np.array(value))
        tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
        return {"$tensor" if is_tensor else "$array": name}

    text = json.dumps(content, default=encode)
    header = {"mercer": kind, "format_version": str(FORMAT_VERSION), "content": text}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, header))


def _read(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """What `_write` stored, with dataclasses as dictionaries. No code in the file is run."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path} to read a {kind} from")
    try:
        with safetensors.safe_open(os.fspath(path), "pt") as file:
            header = file.metadata() or {}
            if header.get("mercer") != kind:
                raise ValueError(f"{path} is not a {kind} from Mercer")
            if (version := header.get("format_version")) not in READABLE:
                raise ValueError(
                    f"{path} has format {version!r}, and this Mercer reads up to format "
                    f"{FORMAT_VERSION}; use the version that wrote it"
                )

            def decode(entry: dict[str, Any]) -> Any:
                if "$array" in entry:
                    return file.get_tensor(entry["$array"]).clone().numpy()
                return file.get_tensor(entry["$tensor"]).clone() if "$tensor" in entry else entry

            return dict(json.loads(header["content"], object_hook=decode))
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError) as error:
        raise ValueError(f"{path} is not a {kind} from Mercer, or is damaged: {error}") from error
