"""Compiled code on disk. A file that cannot be read or written only costs a compilation."""

import hashlib
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize

from mercer.storage import cache_folder


class DiskCache(caching.NullCache):  # type: ignore[misc]
    """A function's machine code, in one file for each signature, which starts with its checksum.

    Numba's own cache raises on a full disk or a cut file, and runs whatever a damaged one holds.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        # A formula's module is named after its source.
        self.name = f"{function.__name__}-{digest(function.__module__ + _called_source())}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            content = self._path(signature, context.codegen()).read_bytes()
            checksum, code = content[:32], content[32:]
            if hashlib.sha256(code).digest() == checksum:
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        code, path = serialize.dumps(result._reduce()), self._path(signature, result.codegen)
        draft = path.with_suffix(f".{secrets.token_hex(4)}")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = numba.__version__, np.__version__, sys.version
        key = digest(repr((signature, codegen.magic_tuple(), versions)))
        return cache_folder() / "compiled" / f"{self.name}-{key}.nbc"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@cache
def _called_source() -> str:
    """Machine code includes the functions that it calls, so their source counts too."""
    return files("mercer.engine.jit").joinpath("loops.py").read_text("utf-8")
