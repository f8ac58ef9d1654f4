"""Run in a fresh process: fails if importing Mercer, or calling it, changes a global setting."""

import atexit
import codecs
import csv
import importlib
import locale
import os
import pickle
import pkgutil
import random
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

# Loaded first, since what these do to the process is not Mercer's doing.
LIBRARIES = "causallearn.utils.cit dask.array matplotlib.figure numba pyarrow sklearn torchmetrics"
for library in LIBRARIES.split():
    with suppress(ImportError):
        importlib.import_module(library)

registrations = []


def watch(module, name):
    """Record Mercer's own calls of a function that registers something for good."""
    function = getattr(module, name, None)

    def watched(*arguments, **options):
        if (caller := sys._getframe(1).f_globals["__name__"]).startswith("mercer"):
            registrations.append((name, caller))
        return function(*arguments, **options)

    if function:
        setattr(module, name, watched)


def state():
    found = {
        **{f"${name}": value for name, value in os.environ.items()},
        "BLAS and OpenMP": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "NumPy's errors": np.geterr(),
        "NumPy's printing": np.get_printoptions(),
        "NumPy's random state": pickle.dumps(np.random.get_state()),  # noqa: NPY002
        "Python's random state": random.getstate(),
        "warning filters": list(warnings.filters),
        "CSV's field limit": csv.field_size_limit(),
        "locale": locale.setlocale(locale.LC_ALL),
        "signal handlers": list(map(signal.getsignal, signal.valid_signals())),
        "threads": threading.enumerate(),
        "hooks and codec handlers": list(registrations),
    }
    if torch := sys.modules.get("torch"):
        found["PyTorch"] = (
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.get_float32_matmul_precision(),
            torch.is_grad_enabled(),
            torch.are_deterministic_algorithms_enabled(),
            torch.get_rng_state().tolist(),
        )
    return found


def check(after):
    now = state()
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    assert not changed, f"{after} changed {changed}"


watch(os, "register_at_fork")
watch(atexit, "register")
watch(codecs, "register_error")
state()  # PyTorch starts its thread pool when first asked about it
before = state()

mercer = importlib.import_module("mercer")
for module in pkgutil.walk_packages(mercer.__path__, "mercer."):
    with suppress(ModuleNotFoundError):  # an extra that is not installed
        importlib.import_module(module.name)
check("importing")

x, y = np.random.default_rng(0).normal(size=(2, 700, 3))
for name, rows in ("x.csv", x), ("y.csv", y + 1):
    np.savetxt(name, rows, delimiter=",", header="a,b,c", comments="")
str(mercer.compare(Path("x.csv"), Path("y.csv")))
mercer.mmd_test(x, y)
mercer.two_sample_test(x, y)
if torch := sys.modules.get("torch"):
    mercer.mmd2(torch.tensor(x, requires_grad=True), y).backward()
check("calling")
