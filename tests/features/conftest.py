import numpy as np
import pytest
from PIL import Image

from mercer.features import loading
from mercer.features.files import Model
from mercer.features.images import decode_image
from mercer.features.models import ModelFiles


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MERCER_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def pictures(tmp_path):
    """A folder of four noisy pictures of three sizes."""
    rng = np.random.default_rng(0)
    folder = tmp_path / "pictures"
    folder.mkdir()
    for index, shape in enumerate([(40, 40), (40, 40), (3, 50), (64, 30)]):
        Image.fromarray(rng.integers(256, size=(*shape, 3), dtype=np.uint8)).save(
            folder / f"{index}.png"
        )
    return folder


@pytest.fixture
def embedded(monkeypatch):
    """Stands a picture's mean colour in for the network, and lists the files that reach it."""
    names = []

    class MeanColour:
        def prepare(self, content, name):
            names.append(name)
            return np.asarray(decode_image(content, name), np.float32).mean(axis=(0, 1))

        def encode(self, items):
            return np.stack(items)

    def find_model(name, kind, weights):
        return ModelFiles(Model(name, kind, name.encode().hex()), None)

    monkeypatch.setattr(loading, "find_model", find_model)
    monkeypatch.setattr(loading, "load_encoder", lambda files: MeanColour())
    return names
