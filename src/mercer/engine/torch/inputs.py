"""Tensors checked, pooled, and given the float width and the bandwidth that NumPy would give."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mercer.engine.jit.trace import trace
from mercer.engine.torch.devices import to_host, widest
from mercer.engine.torch.distances import TensorGeometry
from mercer.engine.torch.gram import TensorGram
from mercer.inputs import (
    EXACT,
    Integers,
    Numbers,
    as_rows,
    check_digits,
    check_finite,
    check_row_count,
    check_same_width,
)
from mercer.kernels import bandwidth
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Energy, Gaussian, MultiScale, gaussian_bandwidths
from mercer.runtime.allocator import warm_up_allocator
from mercer.runtime.threads import single_blas_thread


def as_tensors(*, minimum: int = 1, **samples: Numbers) -> list[Tensor]:
    """Each sample as a float matrix on the tensors' device. Trailing axes are flattened."""
    devices = {name: one.device for name, one in samples.items() if isinstance(one, Tensor)}
    if len(set(devices.values())) > 1:
        places = ", ".join(f"{name} is on {device}" for name, device in devices.items())
        raise ValueError(f"the tensors need to be on one device, but {places}")
    device = next(iter(devices.values()), None)
    return [_as_matrix(data, name, minimum, device) for name, data in samples.items()]


def pool(**samples: Tensor) -> Tensor:
    """The rows of `samples`, one after the other, outside any graph."""
    check_same_width(samples)
    return torch.cat([rows.detach() for rows in samples.values()])


def refuse_non_finite(**samples: Tensor) -> None:
    """Name the first NaN or infinity, if there is one."""
    for name, rows in samples.items():
        check_finite(to_host(rows), name)


def gram_of(kernel: Kernel, rows: Tensor) -> TensorGram | None:
    """The Gram matrix of `rows` under `kernel` fitted to them, outside any graph.

    None unless all rows are finite.
    """
    warm_up_allocator()
    rows = rows.detach()
    geometry, wide = TensorGeometry(rows), widest(rows)
    if rows.dtype != wide and not 1e-24 < geometry.largest_norm < 1e24:
        geometry = TensorGeometry(rows.to(wide))
    if not math.isfinite(geometry.largest_norm):
        return None
    kernel = _fit(kernel, geometry)
    if geometry.dtype != wide and not _suits_float32(kernel, geometry):
        geometry = TensorGeometry(rows.to(wide))
    return TensorGram(kernel, geometry)


def _fit(kernel: Kernel, geometry: TensorGeometry) -> Kernel:
    """`kernel` with its bandwidth chosen from the rows."""
    rows = geometry.rows
    if kernel.resolved:
        return kernel.fitted(np.broadcast_to(np.float32(0), rows.shape))
    if len(rows) > bandwidth.EXACT_ROWS:
        geometry = TensorGeometry(_representatives(rows))
    if type(kernel) in (MultiScale, Gaussian):  # the tiles can reuse these distances
        squared = to_host(geometry.keep_all()).take(_upper_triangle(len(geometry)), mode="clip")
        squared = squared if squared.min(initial=1) > 0 else squared[squared > 0]
        if len(distances := np.sqrt(squared, out=squared)):
            if type(kernel) is Gaussian:
                return Gaussian(bandwidth.median_of(distances))
            return MultiScale(bandwidth.ladder(distances))
    with single_blas_thread():
        return kernel.fitted(to_host(geometry.rows))


def _as_matrix(data: Numbers, name: str, minimum: int, device: torch.device | None) -> Tensor:
    if not isinstance(data, Tensor):
        return torch.tensor(as_rows(data, name, minimum=minimum), device=device)
    if data.is_complex() or data.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor of real numbers")
    if data.ndim == 0:
        raise ValueError(f"{name} is a single number; give one row for each observation")
    check_row_count(data.shape[0], name, minimum)
    if data.numel() == 0:
        raise ValueError(f"{name} has no columns")
    rows = data if data.ndim == 2 else data.reshape(len(data), -1)
    if rows.dtype in (torch.float32, torch.float64):
        return rows
    if rows.dtype == torch.int64 and rows.abs().max() >= EXACT:
        check_digits(rows.cpu().numpy(), name)
    return rows.to(torch.float32 if rows.is_floating_point() else widest(rows))


def _representatives(rows: Tensor) -> Tensor:
    """The few rows that the bandwidth rules would look at."""
    lowest = rows.amin(0).to(widest(rows))
    direction = lowest.new_tensor(bandwidth.fixed_direction(to_host(rows.amax(0) > lowest)))
    parts = torch.split(rows, max(1, (1 << 18) // rows.shape[1]))
    order = torch.cat([(part - lowest) @ direction for part in parts]).argsort()
    return rows[order[bandwidth.even_ranks(len(rows))]]


def _suits_float32(kernel: Kernel, geometry: TensorGeometry) -> bool:
    """Whether k varies enough between these rows for float32 to keep the differences."""
    if gaussian_bandwidths(kernel):
        return 1e-24 < kernel.resolution**2 < float(geometry.norms.median()) * 2.0**10
    if type(kernel) is Energy or trace(kernel) is None:  # NumPy may be unable to run it
        return True
    rows = geometry.rows
    few = torch.cat([rows[:: -(-len(rows) // 15)], rows[geometry.norms.argmax()][None]])
    probe = to_host(few - geometry.centre if kernel.origin_free else few)
    return bool(kernel.widened(probe, probe)[0].dtype == np.float32)


@lru_cache(maxsize=4)
def _upper_triangle(count: int) -> Integers:
    return np.flatnonzero(~np.tri(count, dtype=bool))
