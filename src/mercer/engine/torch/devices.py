"""What differs between devices: float widths, the care of matrix products, the size of a tile."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

CPU_TILE_ROWS = 512
ACCELERATOR_TILE_ROWS = 4096
# What torch.compile calls for a linear layer. The public route copies every block in and out.
ONEDNN_LINEAR = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
if torch.backends.cpu.get_cpu_capability() == "AVX2":
    ONEDNN_LINEAR = None


def tile_rows(like: Tensor) -> int:
    """A tile's side: what fits a CPU's cache, or keeps an accelerator busy."""
    return CPU_TILE_ROWS if like.is_cpu else ACCELERATOR_TILE_ROWS


def widest(like: Tensor) -> torch.dtype:
    """Float64, where the device has it."""
    return torch.float32 if like.is_mps else torch.float64


def rounds_products() -> bool:
    """Whether PyTorch may multiply float32 matrices in TF32 or bfloat16, which spoils distances."""
    try:
        return torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # it was set for one backend only
        return True


def dot_products(x: Tensor, y: Tensor) -> Tensor:
    """x @ y.T. PyTorch's BLAS is as quick as oneDNN on AVX2, but may leave wider vectors idle."""
    is_large = x.numel() * y.shape[0] >= 1 << 22 and min(x.shape[1], y.shape[0]) >= 32
    is_plain = x.is_cpu and x.dtype == torch.float32 and not (x.requires_grad or y.requires_grad)
    if not (is_large and is_plain and ONEDNN_LINEAR):
        return x @ y.T
    if x.is_contiguous():
        return ONEDNN_LINEAR(x, y, None, "none", [], "")  # type: ignore[no-any-return]
    return dot_products(y.contiguous(), x).T  # only the second may be a transpose without a copy


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """A block in which operations keep the float width that they are given."""
    kind = like.device.type
    if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return nullcontext()


def to_host(tensor: Tensor) -> NDArray[Any]:
    """The values as a NumPy array, which shares a CPU tensor's memory."""
    return tensor.numpy(force=True)


def to_device(array: NDArray[Any], like: Tensor) -> Tensor:
    """An array as a tensor beside `like`, in float32 if the device has no float64."""
    tensor = torch.from_numpy(array.copy())
    return tensor.to(like.device, widest(like) if tensor.dtype == torch.float64 else None)
