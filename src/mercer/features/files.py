"""Features with the model that made them, and their `.npy` files.

A file is the plain array, followed by a second array that holds a JSON record. `numpy.load` reads
the first and stops, and whatever rewrites the file drops the record, so it cannot go stale.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mercer.storage import replacing

FORMAT_VERSION = 1

type Kind = Literal["image", "text"]
type Location = str | os.PathLike[str]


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
        record = dump_record(model=self.model, labels=self.labels)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, self.values)
            np.save(file, np.frombuffer(record.encode(), np.uint8))


def read_features(path: Path) -> Features:
    """A `.npy` file, mapped and not read, with its record if it has one."""
    with reading(path, "features", "one array of numbers, as numpy.save and mercer features write"):
        values = np.lib.format.open_memmap(path, mode="r")
        with path.open("rb") as file:
            file.seek(values.offset + values.nbytes)
            if not file.peek(1):
                return Features(np.asarray(values), str(path))
            model, record = parse_record(np.lib.format.read_array(file).tobytes())
        labels = record["labels"] and tuple(record["labels"])
    return Features(np.asarray(values), str(path), model, labels)


@contextmanager
def reading(path: Location, kind: str, contents: str) -> Iterator[None]:
    """A block whose errors name the file, and the `contents` that one of its `kind` has."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"there is no file {str(path)!r}") from None
    except (BadZipFile, KeyError, TypeError, ValueError) as error:
        message = f"cannot read {path} as {kind} ({error}); it must hold {contents}"
        raise ValueError(message) from error


def dump_record(**facts: object) -> str:
    """The JSON that a file of features or statistics carries. One of the `facts` is its model."""
    return json.dumps({"format_version": FORMAT_VERSION} | facts, default=asdict)


def parse_record(text: str | bytes) -> tuple[Model | None, dict[str, Any]]:
    """The model in what `dump_record` wrote, and all the facts."""
    record = json.loads(text)
    if (version := record["format_version"]) != FORMAT_VERSION:
        raise ValueError(f"its format version is {version}, not {FORMAT_VERSION}: upgrade Mercer")
    return record["model"] and Model(**record["model"]), record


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
