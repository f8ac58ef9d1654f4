"""MMD² and HSIC as modules to train with."""

from typing import Literal

import torch
from torch import Tensor, nn

from mercer.embedding import tensors
from mercer.embedding.estimators import FEWEST_ROWS
from mercer.inputs import Numbers, check_choice
from mercer.kernels.base import KernelLike, as_kernel
from mercer.kernels.formulas import MultiScale, kernel_or_default


class MMDLoss(nn.Module):
    """The unbiased MMD² between two batches: E k(x, x′) + E k(y, y′) − 2 E k(x, y).

    Batches may differ in size, and rows may have any shape. Memory is linear in the batch. The
    result is float32 for half precision, and NaN if any value in a batch is not finite.

    Parameters
    ----------
    kernel : kernel or function, default `MultiScale()`
        A bandwidth that is left to the data is fitted to each pair of batches, and detached.
    sqrt : bool
        Give the root of the biased MMD², which is a distance, and never negative.
    learn_bandwidth : bool
        Multiply every bandwidth by exp(`log_scale`), a parameter that starts at 0. Train it to
        *raise* the loss, as for a critic or a test's power: lowering it only blurs the kernel.

    Examples
    --------
    >>> x = torch.tensor([[0.0], [1.0]], requires_grad=True)
    >>> loss = MMDLoss()(x, torch.tensor([[4.0], [5.0], [6.0]]))
    >>> loss.backward()
    >>> round(loss.item(), 2), x.grad.shape
    (3.8, torch.Size([2, 1]))
    """

    def __init__(
        self, kernel: KernelLike | None = None, *, sqrt: bool = False, learn_bandwidth: bool = False
    ) -> None:
        super().__init__()
        self.kernel = MultiScale() if kernel is None else as_kernel(kernel)
        self.sqrt = sqrt
        if learn_bandwidth and not self.kernel.stationary:
            raise ValueError(
                f"learn_bandwidth needs a kernel with a bandwidth, not {self.kernel!r}"
            )
        self.log_scale = nn.Parameter(torch.zeros(())) if learn_bandwidth else None
        if isinstance(kernel, nn.Module):
            self.kernel_module = kernel  # so that its parameters and device follow this module's

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        *,
        weights_x: Numbers | None = None,
        weights_y: Numbers | None = None,
    ) -> Tensor:
        """The loss. Weights, one for each row, need not sum to 1, and can have gradients."""
        value = tensors.mmd2(
            x,
            y,
            self.kernel,
            "biased" if self.sqrt else "unbiased",
            weights=(weights_x, weights_y),
            log_scale=self.log_scale,
        )
        if not self.sqrt:
            return value
        # The root's derivative is infinite at 0, where the batches agree: make it 0 there.
        return value.masked_fill(value <= 0, 1.0).sqrt().masked_fill(value <= 0, 0.0)

    def extra_repr(self) -> str:
        return f"{self.kernel!r}, sqrt={self.sqrt}, learn_bandwidth={self.log_scale is not None}"


class HSICLoss(nn.Module):
    """HSIC between paired batches: lower it to make features independent of something.

    The options are those of `mercer.hsic`. Bandwidths are fitted to each batch, and detached. The
    result is NaN if any value in a batch is not finite.

    Examples
    --------
    >>> x = torch.linspace(-1, 1, 101)
    >>> round(HSICLoss(normalize=True)(x, x**2).item(), 2)
    0.31
    """

    def __init__(
        self,
        kernel_x: KernelLike | None = None,
        kernel_y: KernelLike | None = None,
        *,
        estimator: Literal["unbiased", "biased"] = "unbiased",
        normalize: bool = False,
    ) -> None:
        super().__init__()
        check_choice(estimator, "estimator", FEWEST_ROWS)
        self.kernel_x = kernel_or_default(kernel_x, "kernel_x")
        self.kernel_y = kernel_or_default(kernel_y, "kernel_y")
        self.estimator, self.normalize = estimator, normalize
        self.kernel_modules = nn.ModuleList(
            one for one in (kernel_x, kernel_y) if isinstance(one, nn.Module)
        )

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """The loss. Row i of `x` goes with row i of `y`."""
        kernels = self.kernel_x, self.kernel_y
        return tensors.hsic(x, y, *kernels, self.estimator, normalize=self.normalize)

    def extra_repr(self) -> str:
        return f"{self.kernel_x!r}, {self.kernel_y!r}, {self.estimator}, normalize={self.normalize}"
