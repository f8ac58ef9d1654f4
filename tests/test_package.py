import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mercer

HEAVY = {"numba", "sklearn", "matplotlib", "torch", "scipy", "pandas"}


def modules_after(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    done = subprocess.run(
        [sys.executable, "-c", report + code], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


@pytest.mark.parametrize(
    "code",
    [
        "import mercer",
        "from mercer.cli import main; main(['--help'])",
        "import mercer, numpy; mercer.mmd_test(*numpy.random.rand(2, 2000, 10))",
    ],
)
def test_starting_and_small_inputs_load_no_heavy_library(code):
    assert not modules_after(code) & HEAVY


def test_help_needs_no_extra():
    code = "import mercer, pydoc; pydoc.render_doc(mercer)"
    assert not modules_after(code) & {"torch", "dask"}


def test_imports_and_calls_leave_the_process_as_it_was(tmp_path):
    script = Path(__file__).with_name("global_state.py")
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("name", mercer.__all__)
def test_every_public_name_is_documented(name):
    # A dataclass or a named tuple without a docstring is given its signature as one.
    assert not re.fullmatch(rf"\s*|{name}(\(.*\))?", getattr(mercer, name).__doc__ or "", re.DOTALL)


def test_the_api_reference_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    assert {f"::: mercer.{name}" for name in mercer.__all__} <= set(page.splitlines())
