"""Each item's features, kept under its contents' hash in one database for each model."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import numpy as np

from mercer.features.files import Model
from mercer.inputs import Floats
from mercer.storage import cache_folder

# Raise this whenever the same item and model would give other features, or be stored otherwise.
CACHE_VERSION = 2
TABLE = "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB, checksum INTEGER)"

# A read-only home, a full disk or a damaged database costs time, and nothing else.
_if_usable = suppress(OSError, sqlite3.Error)


def key_of(content: bytes) -> bytes:
    """An item's key. Its name and date play no part, so a changed file is never served stale."""
    return hashlib.sha256(content).digest()


def fetch(model: Model, keys: Iterable[bytes]) -> dict[bytes, Floats]:
    """The features that are kept for any of `keys`."""
    found: dict[bytes, Floats] = {}
    query = "SELECT CAST(row AS BLOB), checksum FROM features WHERE key = ?"
    with _if_usable, _open(model) as database:
        for key in keys:
            for row, checksum in database.execute(query, (key,)):
                # SQLite reads the lost end of a page as zeros, and reports nothing.
                if row and zlib.crc32(key + row) == checksum:
                    found[key] = np.frombuffer(row, "<f4")
    return found


def store(model: Model, rows: Mapping[bytes, Floats]) -> None:
    """Keep `rows` for later runs."""
    blobs = {key: row.astype("<f4").tobytes() for key, row in rows.items()}
    entries = [(key, row, zlib.crc32(key + row)) for key, row in blobs.items()]
    with _if_usable, _open(model) as database, database:
        database.execute(TABLE)
        database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", entries)


@contextmanager
def _open(model: Model) -> Iterator[sqlite3.Connection]:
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
