"""The cache of machine code saves time, and never costs a result."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mercer.engine.jit.compile import load_source

SOURCE = """\
@jit
def triple(x):
    return 3 * x
"""
# The energy distance between points 1 apart is 2.
LARGE_MMD = """\
import numpy as np, mercer
from mercer.engine import tiles
from mercer.engine.jit import loops
tiles.COMPILE_FROM = tiles.AT_ONCE_COST = 0
x = np.zeros((40, 2))
value = mercer.mmd2(x, x + [0.6, 0.8], kernel=mercer.Energy())
print(round(value, 6), bool(loops.fill_differences.stats.cache_misses))
"""
DAMAGES = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "a block lost": lambda content: content[:500] + bytes(500) + content[1000:],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MERCER_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compiles(number=2):
    """Whether a new copy of the function is compiled. Either way, it has to be right."""
    triple = load_source.__wrapped__(SOURCE).triple
    assert triple(number) == 3 * number
    return bool(triple.stats.cache_misses)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_each_signature_is_compiled_once(folder):
    assert [compiles(number) for number in (2, 0.5, 2, 0.5)] == [True, True, False, False]
    assert len(files(folder)) == 2


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_compiled_afresh_and_replaced(folder, damage):
    compiles()
    (path,) = files(folder)
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.touch()
    assert [compiles(), compiles()] == [True, True]


def test_a_full_disk_only_costs_time_and_is_left_clean(folder, monkeypatch):
    def fill(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert compiles()
    assert not files(folder)


def test_mmd2_survives_a_cut_cache_and_writes_nowhere_else(folder, tmp_path):
    def run():
        elsewhere = dict.fromkeys(["XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "user"))
        command = [sys.executable, "-c", LARGE_MMD]
        return subprocess.check_output(command, env=os.environ | elsewhere, text=True).split()

    assert run() == ["2.0", "True"]
    assert run() == ["2.0", "False"]
    for path in files(folder):
        path.write_bytes(DAMAGES["cut"](path.read_bytes()))
    assert run() == ["2.0", "True"]
    assert not files(tmp_path / "user")
