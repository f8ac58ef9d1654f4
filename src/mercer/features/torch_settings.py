"""PyTorch's global settings, held where features depend on nothing but the item and the model."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

# Each inherits from those before it, unless it was given a value of its own.
PRECISIONS = [("generic", "all")] + [
    (backend, operation)
    for backend in ("cuda", "mkldnn")
    for operation in ("all", "matmul", "conv", "rnn")
]

# Most of the settings belong to the process, so only one thread at a time may set and restore them.
_lock = threading.RLock()


@contextmanager
def plain_float32() -> Iterator[None]:
    """A block in which new tensors are float32 on the CPU, and no product is rounded below that.

    The caller's settings and random state are as they were afterwards.
    """
    with _lock, ExitStack() as undo:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if not torch.empty(0).is_cpu:  # only then, as this slows every operation
            undo.enter_context(torch.device("cpu"))
        for device in "cpu", "cuda":
            undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.no_grad())
        _use_full_precision(undo)
        yield


def _use_full_precision(undo: ExitStack) -> None:
    """Convolutions in TF32, the default on a GPU, would make a score depend on the machine."""
    if not hasattr(torch.backends, "fp32_precision"):  # before PyTorch 2.9
        undo.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        return
    # A value that outlasts its parents' change is its own, so restoring it breaks no inheritance.
    # The public properties will not do: mkldnn's sets the generic value.
    for place in PRECISIONS:
        if (precision := torch._C._get_fp32_precision_getter(*place)) != "ieee":
            undo.callback(torch._C._set_fp32_precision_setter, *place, precision)
            torch._C._set_fp32_precision_setter(*place, "ieee")
