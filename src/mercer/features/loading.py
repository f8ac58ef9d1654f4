"""From a folder of images, a file of texts or a feature file to features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache as once
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mercer.features.cache import fetch, key_of, store
from mercer.features.files import Features, Location, Model, common_model, read_features
from mercer.features.models import DEFAULT_MODELS, Checkpoint, find_model
from mercer.features.sources import Source, open_source
from mercer.inputs import Floats, check_count
from mercer.runtime.threads import run

if TYPE_CHECKING:
    from mercer.features.encoders import Encoder


def load_features(
    path: Location,
    *,
    model: Location | None = None,
    weights: Location | None = None,
    batch_size: int = 32,
    cache: bool = True,
) -> Features:
    """Embed a folder of images or a file of texts, or read a `.npy` file of features.

    Parameters
    ----------
    path
        A folder, searched with its subfolders; a `.txt` or `.jsonl` file with one text on each
        line; or a `.npy` file. All but the last need the `features` extra.
    model
        A Hugging Face model's name or folder, "inception", or "inception-pytorch-fid" to match
        pytorch-fid's statistics. By default DINOv2 (small) for images and MiniLM for texts.
    weights
        A local file of Inception's weights, in place of the download.
    batch_size
        How many items go through the network at once.
    cache
        Whether to keep each item's features, under a hash of its contents and the model's.

    Examples
    --------
    >>> import numpy as np
    >>> path = getfixture("tmp_path") / "features.npy"
    >>> np.save(path, np.ones((5, 3)))
    >>> load_features(path).values.shape
    (5, 3)
    """
    options: dict[str, Any] = {"weights": weights, "batch_size": batch_size, "cache": cache}
    (features,) = load_matching([path], model=model, **options)
    # A copy: values that are mapped from a file would change, or crash, once it is rewritten.
    return replace(features, values=np.array(features.values))


def load_matching(
    paths: Sequence[Location],
    *,
    model: Location | None = None,
    weights: Location | None = None,
    batch_size: int = 32,
    cache: bool = True,
    beside: dict[str, Model | None] | None = None,
) -> list[Features]:
    """`load_features` of each path, all from one model: by default, the one that a file records.

    `beside` names further inputs that the features must match, with their models.
    """
    check_count(batch_size, "batch_size")
    inputs = [
        read_features(path) if path.suffix.lower() == ".npy" else open_source(path)
        for path in map(Path, paths)
    ]
    models = (beside or {}) | {one.name: one.model for one in inputs if isinstance(one, Features)}
    recorded = common_model(models)
    sources = [one for one in inputs if isinstance(one, Source)]
    if not sources:
        if model and recorded and str(model) != recorded.name:
            raise ValueError(f"the features are from {recorded.name}, so they cannot use {model}")
        return [one for one in inputs if isinstance(one, Features)]

    kind = sources[0].kind
    if any(one.kind != kind for one in sources) or (recorded and recorded.kind != kind):
        raise ValueError("images cannot be compared with texts; give inputs of one kind")
    if models and not (model or recorded):
        raise ValueError(
            f"{next(iter(models))} does not record its model; name it with --model, so that "
            f"{sources[0].path} is embedded alike"
        )
    name = model or (recorded.name if recorded else DEFAULT_MODELS[kind])
    checkpoint = find_model(str(name), kind, weights)
    common_model(models | {str(sources[0].path): checkpoint.model})
    encoder = once(lambda: _load_encoder(checkpoint))
    return [
        _embed(one, checkpoint.model, encoder, batch_size, cache)
        if isinstance(one, Source)
        else one
        for one in inputs
    ]


def _load_encoder(checkpoint: Checkpoint) -> "Encoder":
    # Imported late, so that a run served from the cache does not wait for PyTorch.
    from mercer.features.encoders import load_encoder

    return load_encoder(checkpoint)


def _embed(
    source: Source, model: Model, load: Callable[[], "Encoder"], batch_size: int, cache: bool
) -> Features:
    keys = [key_of(source.read(label)) for label in source.labels]
    rows = fetch(model, keys) if cache else {}
    missing = {
        key: label for key, label in zip(keys, source.labels, strict=True) if key not in rows
    }
    if missing:
        from mercer.features.torch_settings import plain_float32

        with plain_float32():
            for fresh in _encode(source, missing, load(), batch_size):
                rows.update(fresh)
                if cache:
                    store(model, fresh)
    values = np.stack([rows[key] for key in keys])
    return Features(values, str(source.path), model, source.labels, source.notes)


def _encode(
    source: Source, labels: dict[bytes, str], encoder: "Encoder", batch_size: int
) -> Iterator[dict[bytes, Floats]]:
    def prepare(key: bytes) -> tuple[bytes, Any]:
        content, name = source.read(labels[key]), str(source.path / labels[key])
        if key_of(content) != key:
            raise OSError(f"{name} changed while it was being read; run again once it is whole")
        return key, encoder.prepare(content, name)

    # Texts of like length share a batch, which then needs little padding.
    prepared = run(prepare, sorted(labels, key=lambda key: len(labels[key])))
    while batch := dict(islice(prepared, batch_size)):
        yield dict(zip(batch, encoder.encode(list(batch.values())), strict=True))
