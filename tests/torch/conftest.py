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
        monkeypatch.setattr("mercer.engine.torch.devices.CPU_TILE_ROWS", 6)
        monkeypatch.setattr("mercer.engine.torch.gram.KEPT_ROWS", 6)
        monkeypatch.setattr("mercer.engine.torch.devices.ACCELERATOR_TILE_ROWS", 6)


@pytest.fixture
def quick_fits(monkeypatch):
    """For generators that take a step or two: few rows to judge, and nothing to compile."""
    monkeypatch.setattr("mercer.torch.sampler.CALIBRATION_ROWS", 10_000)
    monkeypatch.setattr("mercer.torch.training.JUDGED_ROWS", 50)
    monkeypatch.setattr("mercer.engine.torch.mmd.COMPILED_COLUMNS", 0)
