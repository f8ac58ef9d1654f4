import os
import tempfile
from contextlib import suppress
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

# A script for a process of its own, which the search for doctests would run here.
collect_ignore = ["global_state.py"]

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Each run has an empty cache, but for machine code, which is slow to make."""
    folder, patch = tempfile.TemporaryDirectory(), pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    patch.setenv("MERCER_CACHE_DIR", folder.name)
    # Hugging Face's client overflows on a timeout of years, which some mirrors ask for.
    if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
        patch.setenv("HF_HUB_ETAG_TIMEOUT", "86400")
    if hasattr(config, "cache"):
        with suppress(OSError):
            Path(folder.name, "compiled").symlink_to(config.cache.mkdir("compiled"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["numpy", "compiled"])
def engine(request, monkeypatch):
    """Send small inputs down each of the engine's routes, over several tiles."""
    monkeypatch.setattr("mercer.engine.tiles.TILE_BYTES", 1 << 16)
    monkeypatch.setattr("mercer.engine.tiles.AT_ONCE_COST", 0)
    if request.param == "compiled":
        monkeypatch.setattr("mercer.engine.tiles.COMPILE_FROM", 0)
    return request.param


@pytest.fixture
def frame(rng):
    """A table with each kind of column, and blanks."""
    rows = 60
    return pd.DataFrame(
        {
            "mass": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(4000, 900, rows).round(2)),
            "count": rng.integers(-5, 9000, rows),
            "île": rng.choice(["Köln", "São Tomé", "España, norte", None], rows),
            "alive": rng.random(rows) < 0.5,
            "wait": pd.to_timedelta(rng.integers(0, 200_000, rows), unit="s"),
        }
    )


@pytest.fixture
def rows_of():
    """A function that gives all of a sample's rows."""
    return lambda sample: np.concatenate(list(sample.map(lambda batch: batch.values)))


@pytest.fixture
def assert_same(rows_of):
    """A function that checks that two data sets have the same columns and rows."""

    def check(data, expected):
        assert data.columns == expected.columns
        np.testing.assert_array_equal(rows_of(data.samples[0]), rows_of(expected.samples[0]))
        np.testing.assert_array_equal(rows_of(data.samples[1]), rows_of(expected.samples[1]))

    return check


@pytest.fixture
def write(tmp_path):
    """A function that saves text as a file."""

    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def streaming(monkeypatch):
    """A function after which no table is kept in memory, and batches have `batch_rows` rows."""

    def start(batch_rows=None):
        monkeypatch.setattr("mercer.data.tables.KEPT_CELLS", 0)
        monkeypatch.setattr("mercer.readers.source.KEPT_BYTES", 0)
        if batch_rows:
            monkeypatch.setattr("mercer.readers.csv.BLOCK_BYTES", 2_000)
            monkeypatch.setattr("mercer.runtime.threads.BATCH_ROWS", batch_rows)

    return start
