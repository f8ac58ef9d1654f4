"""Which inputs of a test stay on their accelerator."""

from mercer.engine import line
from mercer.engine.jit.trace import trace
from mercer.inputs import Data, is_tensor
from mercer.kernels.base import KernelLike
from mercer.kernels.formulas import kernel_or_default

# NumPy reads these tensors' memory in place, and its engine is the quicker one there.
HOSTS = ("cpu",)


def on_accelerator(*samples: Data) -> bool:
    """Whether every sample is a tensor on a device that NumPy cannot read."""
    return all(is_tensor(one) and one.device.type not in HOSTS for one in samples)


def kept_on_device(*samples: Data, kernel: KernelLike | None = None) -> list[Data]:
    """Tensors on an accelerator as arrays that compute there. Other samples stay as they are."""
    if not on_accelerator(*samples):
        return list(samples)
    from mercer.engine.torch.array import DeviceArray
    from mercer.engine.torch.inputs import as_tensors

    rows = as_tensors(**dict(zip("xy", samples, strict=False)))
    arrays = [DeviceArray(one.detach()) for one in rows]
    if kernel is not None:
        given = kernel_or_default(kernel).resolve([0.0, 1.0])
        # A user's function may be written for NumPy, and on a line sorting beats any device.
        if trace(given) is None or line.applies(given, rows[0].shape[1]):
            return list(samples)
    return arrays
