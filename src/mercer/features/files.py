"""Features with the model that made them, and their `.npy` files.

A file is the plain array, followed by a second array that holds a JSON record. `numpy.load` reads
the first and stops, and whatever rewrites the file drops the record, so it cannot go stale.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mercer.storage import replacing

FORMAT_VERSION = 1

Kind: TypeAlias = Literal["image", "text"]
Location: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    """A pretrained model. Two are equal when their files have the same contents."""

    name: str = field(compare=False)
    kind: Kind
    fingerprint: str

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}s, {self.fingerprint[:8]})"


@dataclass(frozen=True, eq=False)
class Features:
    """One row of `values` for each image or text. It can stand wherever an array can.

    `labels` are the rows' file names or texts. They and `model` are None for a bare `.npy`.
    """

    values: NDArray[Any] = field(repr=False)
    name: str
    model: Model | None = None
    labels: tuple[str, ...] | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind | None:
        """Whether the rows stand for images or texts."""
        return self.model.kind if self.model else None

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)

    def save(self, path: Location) -> None:
        """Write a `.npy` file that NumPy loads and that records the model and the labels."""
        record = {
            "format_version": FORMAT_VERSION,
            "model": self.model and asdict(self.model),
            "labels": self.labels,
        }
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, self.values)
            np.save(file, np.frombuffer(json.dumps(record).encode(), np.uint8))


def read_features(path: Path) -> Features:
    """A `.npy` file, mapped and not read, with its record if it has one."""
    try:
        values = np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file:
            file.seek(values.offset + values.nbytes)
            second = np.lib.format.read_array(file) if file.peek(1) else None
        if second is None:
            return Features(np.asarray(values), str(path))
        record = json.loads(second.tobytes())
        check_version(record["format_version"])
        model = record["model"] and Model(**record["model"])
        labels = record["labels"] and tuple(record["labels"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"cannot read {path} as features ({error}); it must hold one array of numbers, "
            "as numpy.save and mercer features write"
        ) from error
    return Features(np.asarray(values), str(path), model, labels)


def check_version(version: int) -> None:
    """Refuse a file from a later Mercer."""
    if version != FORMAT_VERSION:
        raise ValueError(f"its format version is {version}, not {FORMAT_VERSION}: upgrade Mercer")


def common_model(models: Mapping[str, Model | None]) -> Model | None:
    """The one model behind the named inputs that record theirs."""
    known = {name: model for name, model in models.items() if model}
    if len(set(known.values())) > 1:
        origins = "; ".join(f"{name} is from {model}" for name, model in known.items())
        if len({model.name for model in known.values()}) == 1:
            origins += ". The model's files have changed, or the way that Mercer runs them"
        raise ValueError(
            f"features from different models cannot be compared: {origins}. "
            "Embed every input with one model"
        )
    return next(iter(known.values()), None)


def model_of(data: object) -> Model | None:
    """The model that `data` records, if any. A table's column of that name is none."""
    model = getattr(data, "model", None)
    return model if isinstance(model, Model) else None


def check_one_model(**samples: object) -> None:
    """Refuse samples that record different models."""
    common_model({name: model_of(data) for name, data in samples.items()})
