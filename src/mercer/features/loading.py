"""From a folder of images, a file of texts or a feature file to features.

Each item's features are cached under a hash of its contents, in one database for each model.
"""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache as once
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mercer.features.files import Features, Location, Model, common_model, read_features
from mercer.features.models import DEFAULT_MODELS, find_model
from mercer.features.sources import Corpus, open_corpus
from mercer.inputs import Floats, check_count
from mercer.runtime.threads import run
from mercer.storage import cache_folder
lazy from mercer.features.encoders import Encoder, load_encoder, plain_float32

# Raise this whenever the same item and model would give other features, or be stored otherwise.
CACHE_VERSION = 2
TABLE = "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB, checksum INTEGER)"

# A read-only home, a full disk or a damaged database costs time, and nothing else.
_if_usable = suppress(OSError, sqlite3.Error)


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
    [features] = load_matching([path], model, weights, batch_size, cache)
    # A copy: values that are mapped from a file would change, or crash, once it is rewritten.
    return replace(features, values=np.array(features.values))


def load_matching(
    paths: Sequence[Location],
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
        read_features(path) if path.suffix.lower() == ".npy" else open_corpus(path)
        for path in (Path(one).expanduser() for one in paths)
    ]
    models = (beside or {}) | {one.name: one.model for one in inputs if isinstance(one, Features)}
    recorded = common_model(models)
    corpora = [one for one in inputs if isinstance(one, Corpus)]
    if not corpora:
        if model and recorded and str(model).lower() != recorded.name.lower():
            raise ValueError(f"the features are from {recorded.name}, so they cannot use {model}")
        return [one for one in inputs if isinstance(one, Features)]

    kind = corpora[0].kind
    if any(one.kind != kind for one in corpora) or (recorded and recorded.kind != kind):
        raise ValueError("images cannot be compared with texts; give inputs of one kind")
    if models and not (model or recorded):
        raise ValueError(
            f"{next(iter(models))} does not record its model; name it with --model, so that "
            f"{corpora[0].path} is embedded alike"
        )
    name = model or (recorded.name if recorded else DEFAULT_MODELS[kind])
    files = find_model(str(name), kind, weights)
    common_model(models | {str(corpora[0].path): files.model})
    encoder = once(lambda: load_encoder(files))  # a run served from the cache loads no PyTorch
    embed = partial(_embed, files.model, encoder, batch_size, cache)
    return [embed(one) if isinstance(one, Corpus) else one for one in inputs]


def _embed(
    model: Model, load: Callable[[], Encoder], batch_size: int, cache: bool, corpus: Corpus
) -> Features:
    keys = [_key(corpus.read(label)) for label in corpus.labels]
    rows = _fetch(model, keys) if cache else {}
    labels = {key: label for key, label in zip(keys, corpus.labels, strict=True) if key not in rows}

    def prepare(key: bytes) -> tuple[bytes, Any]:
        content, name = corpus.read(labels[key]), str(corpus.path / labels[key])
        if _key(content) != key:
            raise OSError(f"{name} changed while it was being read; run again once it is whole")
        return key, encoder.prepare(content, name)

    if labels:
        # Texts of like length share a batch, which then needs little padding.
        prepared = run(prepare, sorted(labels, key=lambda key: len(labels[key])))
        with plain_float32(), closing(prepared):
            encoder = load()
            while batch := dict(islice(prepared, batch_size)):
                fresh = dict(zip(batch, encoder.encode(list(batch.values())), strict=True))
                rows.update(fresh)
                if cache:
                    _store(model, fresh)
    values = np.stack([rows[key] for key in keys])
    return Features(values, str(corpus.path), model, corpus.labels, corpus.notes)


def _key(content: bytes) -> bytes:
    """An item's key. Its name and date play no part, so a changed file is never served stale."""
    return hashlib.sha256(content).digest()


def _fetch(model: Model, keys: Iterable[bytes]) -> dict[bytes, Floats]:
    """The features that are kept for any of `keys`."""
    found: dict[bytes, Floats] = {}
    query = "SELECT CAST(row AS BLOB), checksum FROM features WHERE key = ?"
    with _if_usable, _database(model) as database:
        for key in keys:
            for row, checksum in database.execute(query, (key,)):
                # SQLite reads the lost end of a page as zeros, and reports nothing.
                if row and zlib.crc32(key + row) == checksum:
                    found[key] = np.frombuffer(row, "<f4")
    return found


def _store(model: Model, rows: Mapping[bytes, Floats]) -> None:
    """Keep `rows` for later runs."""
    blobs = {key: row.astype("<f4").tobytes() for key, row in rows.items()}
    entries = [(key, row, zlib.crc32(key + row)) for key, row in blobs.items()]
    with _if_usable, _database(model) as database, database:
        database.execute(TABLE)
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", entries)


@contextmanager
def _database(model: Model) -> Iterator[sqlite3.Connection]:
    """The model's database. One that proves damaged is removed, for a new one to replace it."""
    path = cache_folder() / f"features-v{CACHE_VERSION}/{model.kind}-{model.fingerprint}.sqlite"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            path.unlink()
        raise
