"""Losses, generators and metrics for PyTorch."""

from importlib.util import find_spec

lazy from mercer.torch.generator import MMDGenerator
lazy from mercer.torch.losses import HSICLoss, MMDLoss
lazy from mercer.torch.metrics import CMMD, FID, KID

if not (find_spec("torch") and find_spec("safetensors")):
    raise ImportError('this needs PyTorch; in a clone of Mercer, run: pip install ".[torch]"')

__all__ = ["CMMD", "FID", "KID", "HSICLoss", "MMDGenerator", "MMDLoss"]
