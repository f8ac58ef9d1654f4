"""Each item's features, kept under its contents' hash in one database for each model."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import platformdirs

from mercer.features.files import Model
from mercer.inputs import Floats

# Raise this whenever the same item and model would give other features, or be stored otherwise.
CACHE_VERSION = 1

# A read-only home, a full disk or a damaged database costs time, and nothing else.
_if_usable = suppress(OSError, sqlite3.Error)


def key_of(content: bytes) -> bytes:
    """An item's key. Its name and date play no part, so a changed file is never served stale."""
    return hashlib.sha256(content).digest()


def fetch(model: Model, keys: Iterable[bytes]) -> dict[bytes, Floats]:
    """The features that are kept for any of `keys`."""
    found: dict[bytes, Floats] = {}
    with _if_usable, closing(_connect(model)) as database:
        for key in keys:
            for (row,) in database.execute("SELECT row FROM features WHERE key = ?", (key,)):
                found[key] = np.frombuffer(row, "<f4")
    return found


def store(model: Model, rows: Mapping[bytes, Floats]) -> None:
    """Keep `rows` for later runs."""
    entries = [(key, row.astype("<f4").tobytes()) for key, row in rows.items()]
    with _if_usable, closing(_connect(model)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", entries)


def _connect(model: Model) -> sqlite3.Connection:
    root = os.environ.get("MERCER_CACHE_DIR") or platformdirs.user_cache_dir("mercer")
    folder = Path(root, f"features-v{CACHE_VERSION}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return sqlite3.connect(folder / f"{model.kind}-{model.fingerprint}.sqlite")
