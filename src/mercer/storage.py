"""Files that Mercer keeps: written whole or not at all, with a version, and holding no code."""

import json
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from platformdirs import user_cache_dir


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file, which takes the place of `path` once the block ends without an error.

    It is open to nobody who could not read the file that it replaces.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not an ordinary file")
    draft = target.with_name(f".{secrets.token_hex(4)}{target.suffix}")
    old = target.stat() if target.exists() else None
    draft.touch(0o600 if old else 0o666, exist_ok=False)
    try:
        yield draft
        if old:
            _copy_access(old, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        # Only root may give a file away, but a member of the group may still keep the group.
        for owner in -1, old.st_uid:
            with suppress(OSError):
                os.chown(draft, owner, old.st_gid)
    for_another_group = stat.S_IRWXG if draft.stat().st_gid != old.st_gid else 0
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(old.st_mode & 0o777 & ~for_another_group)


def cache_folder() -> Path:
    """`MERCER_CACHE_DIR`, or else the user's cache folder for Mercer. It may not exist yet."""
    return Path(os.environ.get("MERCER_CACHE_DIR") or user_cache_dir("mercer"))


def save_record(path: str | os.PathLike[str], record: object, kind: str, version: int) -> None:
    """Write nested dataclasses, tuples, dicts and arrays as an .npz file with a JSON header."""
    arrays: list[Any] = []
    header = json.dumps({"format": kind, "version": version, "record": _pack(record, arrays)})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, *arrays, header=np.frombuffer(header.encode(), np.uint8))


def load_record(
    path: str | os.PathLike[str], classes: Iterable[type], kind: str, version: int
) -> Any:
    """What `save_record` wrote. Only dataclasses among `classes` are built."""
    known = {one.__name__: one for one in classes}

    def unpack(node: Any) -> Any:
        match node:
            case {"array": int(number)}:
                return arrays[f"arr_{number}"]
            case {"class": name, "fields": dict(values)}:
                return known[name](**{key: unpack(one) for key, one in values.items()})
            case {"items": items}:
                return dict(unpack(items))
        return tuple(map(unpack, node)) if isinstance(node, list) else node

    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != kind:
                raise KeyError(kind)
            if header["version"] <= version:
                return unpack(header["record"])
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a {kind}, or is damaged") from error
    raise ValueError(f"{path} has format version {header['version']}; upgrade Mercer to read it")


def same_record(first: object, second: object) -> bool:
    """Whether two records would be saved alike."""
    if first is second:
        return True
    left: list[Any] = []
    right: list[Any] = []
    are_alike = _pack(first, left) == _pack(second, right)
    return are_alike and all(map(partial(np.array_equal, equal_nan=True), left, right, strict=True))


def map_arrays(function: Callable[[Any], Any], record: Any) -> Any:
    """A copy of a record, with `function` of each of its arrays."""
    if is_dataclass(record) and not isinstance(record, type):
        values = {one.name: getattr(record, one.name) for one in fields(record)}
        return replace(record, **map_arrays(function, values))
    if isinstance(record, dict):
        return {key: map_arrays(function, one) for key, one in record.items()}
    if isinstance(record, tuple):
        return tuple(map_arrays(function, one) for one in record)
    return function(record) if isinstance(record, np.ndarray) else record


def _pack(node: Any, arrays: list[Any]) -> Any:
    """A record as JSON. Its arrays are appended to `arrays`, and named by their places."""
    if isinstance(node, np.ndarray):
        arrays.append(node)
        return {"array": len(arrays) - 1}
    if is_dataclass(node):
        values = {one.name: _pack(getattr(node, one.name), arrays) for one in fields(node)}
        return {"class": type(node).__name__, "fields": values}
    if isinstance(node, dict):
        return {"items": _pack(list(node.items()), arrays)}
    if isinstance(node, tuple | list):
        return [_pack(one, arrays) for one in node]
    return node.item() if isinstance(node, np.generic) else node
