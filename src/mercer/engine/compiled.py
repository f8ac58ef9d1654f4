"""Kernels' formulas and distances as machine code, compiled once and kept on disk."""

import hashlib
import inspect
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from mercer.engine import vector
from mercer.engine.trace import trace
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.dense import Geometry
from mercer.kernels.vocabulary import Pairs


class CompiledGeometry(Geometry):
    """A geometry whose differences are vectorised."""

    few_columns = 16

    def differences(self, x: Floats, y: Floats, *, squared: bool) -> Floats:
        out = np.zeros((len(x), len(y)), x.dtype)
        panel = np.empty((vector.PANEL, len(y) + 16), x.dtype)
        vector.add_differences(_read_only(x), _read_only(y), squared, out, panel)
        return out


def compile_formula(kernel: Kernel, dtype: np.dtype[Any]) -> Callable[[Pairs], Floats]:
    """What `kernel.evaluate` does for a block, in one pass if the formula can be traced."""
    traced = trace(kernel)
    if traced is None:
        return kernel.evaluate
    source, record = traced
    formula, constants = _load(source), np.array(record.constants, dtype)
    return lambda pairs: formula(*map(pairs.fact, record.facts), constants)


def _read_only(rows: Floats) -> Floats:
    # Numba compiles again for each mix of writable and read-only arguments.
    view = np.ascontiguousarray(rows).view()
    view.flags.writeable = False
    return view


@cache
def _load(source: str) -> Any:
    # Numba caches by file, and misses changes in the functions that a file imports.
    digest = hashlib.sha256((source + inspect.getsource(vector)).encode()).hexdigest()
    name = f"mercer_formula_{digest[:20]}"
    path = user_cache_path("mercer") / "formulas" / f"{name}.py"
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write(source)
            Path(draft.name).replace(path)
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, path, "exec"), vars(module))
    return vector.jit(module.formula)
