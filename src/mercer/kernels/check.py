"""Mercer's conditions, tested on data."""

from dataclasses import dataclass

import numpy as np

from mercer.inputs import Numbers, as_rows
from mercer.kernels.base import KernelLike, as_kernel, check_values
from mercer.kernels.distances import spaced

CHECKED_ROWS = 1024
# Above the rounding of a kernel that computes in float32, and far below any real violation.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class KernelCheck:
    """What `check_kernel` found. True if the Gram matrix is symmetric and positive semidefinite."""

    symmetric: bool
    positive_semidefinite: bool
    least_eigenvalue: float
    asymmetry: float
    """The largest |k(a, b) − k(b, a)|."""

    def __bool__(self) -> bool:
        return self.symmetric and self.positive_semidefinite


def check_kernel(kernel: KernelLike, x: Numbers) -> KernelCheck:
    """Test that `kernel`'s Gram matrix on up to 1,024 rows of `x` meets Mercer's conditions.

    A failure proves that the function is no kernel. A pass speaks for these rows only.

    Examples
    --------
    >>> from mercer import Gaussian
    >>> bool(check_kernel(Gaussian(), [0, 1, 2]))
    True
    >>> check_kernel(lambda a, b: abs(a - b.T), [0, 1, 2]).positive_semidefinite
    False
    """
    rows = as_rows(x, "x")
    kernel = as_kernel(kernel).fitted(rows)
    few = spaced(rows, CHECKED_ROWS).astype(np.float64)
    gram = check_values(kernel.gram(few, few), kernel)
    asymmetry = float(np.abs(gram - gram.T).max())
    eigenvalues = np.linalg.eigvalsh((gram + gram.T) / 2)
    rounding = TOLERANCE * np.abs(gram).max()
    return KernelCheck(
        symmetric=bool(asymmetry <= rounding),
        positive_semidefinite=bool(eigenvalues[0] >= -rounding * np.sqrt(len(few))),
        least_eigenvalue=float(eigenvalues[0]),
        asymmetry=asymmetry,
    )
