"""A kernel of the distance and its gradient, summed in one compiled loop, for few columns.

The columns are written out, so a pair's differences stay in registers, and no tile is stored.
"""

import numpy as np

from mercer.engine.jit.compile import load_source
from mercer.engine.jit.derivative import differentiate
from mercer.engine.jit.loops import aligned, read_only
from mercer.engine.jit.trace import Trace
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.runtime.threads import run

LANES = 128
TASK_PAIRS = 1 << 22
NO_ROW = -(1 << 40)

# `lanes` holds a strip of x by columns, then the sums. At fixed offsets, the loop vectorises.
SOURCE = """\
import numpy as np
from mercer.engine.jit.vector import exp, jit, log, square

@jit
def pull(x, y, weights, first, constants, lanes, sums):
    {constants}
    zero = lanes.dtype.type(0)
    for top in range(0, len(x), {lanes}):
        count = min({lanes}, len(x) - top)
        lanes[:] = 0
        for i in range(count):
            for k in range({width}):
                lanes[k * {lanes} + i] = x[top + i, k]
        for j in range(len(y)):
            {coordinates}
            weight, own = weights[j], j - first - top
            for i in range({lanes}):
                {gaps}
                squared = {squared}
                {steps}
                lanes[{width} * {lanes} + i] += zero if i == own else {value} * weight
                slope = {slope} * weight if abs({slope}) < np.inf else zero
                {additions}
            if j % 512 == 511 or j == len(y) - 1:
                for k in range(sums.shape[1]):
                    for i in range(count):
                        sums[top + i, k] += lanes[({width} + k) * {lanes} + i]
                lanes[{width} * {lanes} :] = 0
"""


class Pulls:
    """A resolved kernel, compiled for rows of the width and type of `like`."""

    def __init__(self, kernel: Kernel, like: Floats) -> None:
        self._record = Trace()
        self._dual = differentiate(kernel, self._record.step("squared"), self._record)
        self._slope = self._dual.slope
        if self._slope is None:
            self._slope = self._record.step("{}", 1.0)
        self._width, self._constants = like.shape[1], np.array(self._record.constants, like.dtype)

    def sums(self, x: Floats, y: Floats, weights: Floats, *, gradient: bool) -> Floats:
        """For each row of x: Σ weight · k over y, then its gradient if asked, in float64.

        If `x is y`, a row does not meet itself. Without a gradient, a pair then counts twice
        for one of its rows, which leaves the weighted total as it is.
        """
        pull, same = load_source(self._source(gradient)).pull, x is y
        x, y, weights = read_only(x), read_only(y), read_only(weights.astype(x.dtype))
        sums = np.zeros((len(x), 1 + gradient * self._width))
        step = LANES * max(1, TASK_PAIRS // (LANES * len(y)))

        def add(top: int) -> None:
            rows, lanes = slice(top, top + step), aligned(((2 * self._width + 1) * LANES,), x.dtype)

            def against(others: slice, first: int) -> None:
                pull(x[rows], y[others], weights[others], first, self._constants, lanes, sums[rows])

            if same and not gradient:
                against(slice(rows.stop, None), NO_ROW)
                sums[rows] *= 2
                against(rows, 0)
            else:
                against(slice(None), top if same else NO_ROW)

        tops = range(0, len(x), step)
        list(run(add, tops) if len(tops) > 1 else map(add, tops))
        sums[:, 1:] *= 2 * self._dual.factor
        return sums

    def _source(self, gradient: bool) -> str:
        columns, indent = range(self._width), "\n" + " " * 16
        additions = (f"lanes[{(self._width + 1 + k) * LANES} + i] += slope * g{k}" for k in columns)
        return SOURCE.format(
            lanes=LANES,
            width=self._width,
            constants="; ".join(f"c{n} = constants[{n}]" for n in range(len(self._constants))),
            coordinates="; ".join(f"y{k} = y[j, {k}]" for k in columns),
            gaps="; ".join(f"g{k} = lanes[{k * LANES} + i] - y{k}" for k in columns),
            squared=" + ".join(f"g{k} * g{k}" for k in columns),
            steps=indent.join(self._record.steps),
            value=self._dual.value.name,
            slope=self._slope.name,
            additions=indent.join(additions) if gradient else "",
        )
