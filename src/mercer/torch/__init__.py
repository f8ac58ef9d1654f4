"""Losses, generators and metrics for PyTorch."""

from importlib.util import find_spec

import lazy_loader

if not (find_spec("torch") and find_spec("safetensors")):
    raise ImportError('this needs PyTorch; in a clone of Mercer, run: pip install ".[torch]"')

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
