"""A tensor that NumPy's functions accept, so that the tests' one body of code runs on a device.

Arrays that meet it are sent to the device. Whatever is not listed here is done on the host, which
is right, and cheap for the small results that it is left for.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray
from torch import Tensor

from mercer.engine.torch.devices import rounds_products, to_host, widest, without_autocast
from mercer.engine.torch.distances import Cloud
from mercer.engine.torch.gram import Gram
from mercer.kernels.base import Kernel

SAME_NAME = "add subtract multiply divide negative absolute square sqrt exp maximum minimum isnan"
SAME_NAME += " greater greater_equal less less_equal not_equal bitwise_and matmul"
UFUNCS = {name: getattr(torch, name) for name in SAME_NAME.split()}
UFUNCS |= {"equal": torch.eq, "power": torch.pow, "vecdot": torch.linalg.vecdot}
PRODUCTS = (torch.matmul, torch.einsum)


class DeviceArray(NDArrayOperatorsMixin):
    """`tensor`, with the part of an array's interface that Mercer's tests use on many rows."""

    base = None

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim
        self.size, self.itemsize = tensor.numel(), tensor.itemsize
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(to_host(self.tensor), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.tensor[self._sent(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        value = self._sent(value)
        value = value.to(self.tensor.dtype) if isinstance(value, Tensor) else value
        self.tensor[self._sent(index)] = value

    @property
    def T(self) -> "DeviceArray":
        return self.transpose(*reversed(range(self.ndim)))

    def transpose(self, *axes: int) -> "DeviceArray":
        return DeviceArray(self.tensor.permute(axes))

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> "DeviceArray":
        return self.reshape(-1)

    def take(self, positions: Any, axis: int) -> "DeviceArray":
        return self[(slice(None),) * axis + (np.asarray(positions),)]

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        return DeviceArray(self.tensor.to(self._width(dtype), copy=copy))

    def view(self, dtype: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.view(self._width(dtype)))

    def min(self, axis: int | None = None) -> Any:
        return _gathered(self.tensor.amin(() if axis is None else axis), axis)

    def max(self, axis: int | None = None) -> Any:
        return _gathered(self.tensor.amax(() if axis is None else axis), axis)

    def argmin(self, axis: int | None = None) -> Any:
        return _gathered(self.tensor.argmin(axis), axis)

    def argmax(self, axis: int | None = None) -> Any:
        return _gathered(self.tensor.argmax(axis), axis)

    def all(self) -> bool:
        return bool(self.tensor.all())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.__name__ not in UFUNCS:
            return _on_host(getattr(ufunc, method), inputs, options)
        if options.get("dtype"):
            inputs = tuple(one.astype(options["dtype"]) for one in inputs)
        result = self._apply(UFUNCS[ufunc.__name__], *inputs)
        return _stored(result, *options.get("out", [None]))

    def __array_function__(
        self, function: Callable[..., Any], _: Any, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if own := getattr(self, f"_numpy_{function.__name__}", None):
            return own(*inputs, **options)
        return _on_host(function, inputs, options)

    def _numpy_array(self, data: "DeviceArray", dtype: Any = None, order: str = "C") -> Any:
        return DeviceArray(data.astype(dtype or data.dtype).tensor.contiguous())

    def _numpy_asarray(self, data: "DeviceArray", dtype: Any = None) -> Any:
        return data.astype(dtype or data.dtype, copy=False)

    _numpy_ascontiguousarray = _numpy_asarray

    def _numpy_zeros(self, shape: Any, dtype: Any = float) -> Any:
        return DeviceArray(self.tensor.new_zeros(shape, dtype=self._width(dtype)))

    _numpy_empty = _numpy_zeros

    def _numpy_ones(self, shape: Any, dtype: Any = float, **_: Any) -> Any:
        return self._numpy_zeros(shape, dtype) + 1

    def _numpy_empty_like(self, data: "DeviceArray") -> Any:
        return self._numpy_zeros(data.shape, data.dtype)

    def _numpy_result_type(self, *arrays: Any) -> Any:
        return np.result_type(*(one.dtype for one in arrays))

    def _numpy_concatenate(self, parts: Any, axis: int = 0, dtype: Any = None) -> Any:
        joined = self._apply(lambda *tensors: torch.cat(tensors, axis), *parts)
        return joined.astype(dtype or joined.dtype, copy=False)

    def _numpy_vstack(self, parts: Any) -> Any:
        return self._apply(lambda *tensors: torch.vstack(tensors), *parts)

    def _numpy_einsum(self, subscripts: str, *operands: Any) -> Any:
        return self._apply(torch.einsum, *operands, first=(subscripts,))

    def _numpy_sum(self, data: "DeviceArray", axis: int, dtype: Any) -> Any:
        return DeviceArray(data.tensor.sum(axis, dtype=self._width(dtype)))

    def _numpy_clip(self, data: "DeviceArray", low: float, high: float, out: Any = None) -> Any:
        return _stored(DeviceArray(data.tensor.clamp(low, high)), out)

    def _numpy_fill_diagonal(self, data: "DeviceArray", value: float) -> None:
        data.tensor.fill_diagonal_(value)

    def _numpy_bincount(self, data: "DeviceArray", minlength: int = 0) -> Any:
        return to_host(data.tensor.bincount(minlength=int(minlength)))

    def _apply(self, function: Callable[..., Tensor], *inputs: Any, first: Any = ()) -> Any:
        """`function` of the inputs, which are first given the one type that NumPy would use."""
        kinds = [one if isinstance(one, int | float) else one.dtype for one in inputs]
        width = work = self._width(np.result_type(*kinds))
        if function in PRODUCTS and width == torch.float32 and rounds_products():
            work = widest(self.tensor)
        tensors = [
            torch.as_tensor(self._sent(one), dtype=work, device=self.tensor.device)
            for one in inputs
        ]
        with without_autocast(self.tensor):
            result = function(*first, *tensors)
        return DeviceArray(result if work == width else result.to(width))

    def _sent(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._sent, value))
        if isinstance(value, np.ndarray):
            return torch.from_numpy(value.copy()).to(self.tensor.device, self._width(value.dtype))
        return value.tensor if isinstance(value, DeviceArray) else value

    def _width(self, dtype: Any) -> torch.dtype:
        name = np.dtype(dtype).name
        return widest(self.tensor) if name == "float64" else getattr(torch, name)


def device_tiles(kernel: Kernel, rows: DeviceArray) -> Callable[[slice, slice], DeviceArray]:
    """The function from a place to that tile of the rows' Gram matrix, with a zero diagonal."""
    with without_autocast(rows.tensor):
        gram = Gram(kernel, Cloud(rows.tensor), literal=True)

    def tile(down: slice, across: slice) -> DeviceArray:
        with without_autocast(rows.tensor):
            return DeviceArray(gram.tile(down, across, gram.cloud.dtype).contiguous())

    return tile


def _gathered(reduced: Tensor, axis: int | None) -> Any:
    """One value for each row stays on the device. Fewer come to the host."""
    return DeviceArray(reduced) if axis else to_host(reduced)[()]


def _stored(result: Any, out: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


def _on_host(function: Callable[..., Any], inputs: Any, options: dict[str, Any]) -> Any:
    def fetched(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(fetched, value))
        return np.asarray(value) if isinstance(value, DeviceArray) else value

    out = options.pop("out", None)
    return _stored(function(*fetched(inputs), **options), out[0] if isinstance(out, tuple) else out)
