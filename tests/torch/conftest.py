import pytest

torch = pytest.importorskip("torch")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=["one tile", "many tiles"])
def tiling(request, monkeypatch):
    """Send a few rows through a single tile, and through several."""
    if request.param == "many tiles":
        monkeypatch.setattr("mercer.engine.tensors.devices.CPU_TILE_ROWS", 6)
        monkeypatch.setattr("mercer.engine.tensors.gram.KEPT_ROWS", 6)
        monkeypatch.setattr("mercer.engine.tensors.devices.ACCELERATOR_TILE_ROWS", 6)
