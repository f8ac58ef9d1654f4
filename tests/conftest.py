import tempfile
from contextlib import suppress
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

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
