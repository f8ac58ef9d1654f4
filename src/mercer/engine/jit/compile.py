"""A traced formula as machine code: over a tile, or fused with its gradient for few columns."""

import sys
from functools import cache
from types import ModuleType

import numpy as np

from mercer.engine.jit import loops
from mercer.engine.jit.cache import digest
from mercer.engine.jit.trace import Trace, differentiate
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel
from mercer.kernels.distances import Geometry, TilePairs
from mercer.runtime.threads import run

LANES = 128
TASK_PAIRS = 1 << 22
NO_ROW = -(1 << 40)  # as `first`, the place of x among y's rows: no row meets itself

IMPORTS = """\
import numpy as np
from mercer.engine.jit.loops import add_rows, exp, fill_differences, jit, log, square
"""

# Writing over an input keeps the tile in cache, and shows the compiler how the two overlap.
TILE_SOURCE = """\
@jit
def formula({facts}, constants):
    {constants}
    for i in range({tile}.shape[0]):
        for j in range({tile}.shape[1]):
            {steps}
            {tile}[i, j] = v{last}
    return {tile}

@jit
def add_runs(x, y, {norms}constants, runs, sums, scratch, panel):
    step = len(scratch) // len(x)
    for left in range(0, len(y), step):
        width = min(step, len(y) - left)
        {tile} = scratch[: len(x) * width].reshape(len(x), width)
        fill_differences(x, y[left : left + width], {squared}, {tile}, panel)
        add_rows(formula({strip_facts}, constants), runs, sums, left)
"""

# `lanes` holds a strip of x by columns, then the sums. At fixed offsets, the loop vectorises.
GRADIENT_SOURCE = """\
@jit
def add_pairs(x, y, weights, first, constants, lanes, sums):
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
                derivative = {partial} * weight if abs({partial}) < np.inf else zero
                {additions}
            if j % 512 == 511 or j == len(y) - 1:
                for k in range(sums.shape[1]):
                    for i in range(count):
                        sums[top + i, k] += lanes[({width} + k) * {lanes} + i]
                lanes[{width} * {lanes} :] = 0
"""


class CompiledGeometry(Geometry):
    """A geometry whose differences are vectorised."""

    few_columns = 20

    def differences(self, x: Floats, y: Floats, *, squared: bool) -> Floats:
        return loops.differences(x, y, squared=squared)


class CompiledFormula:
    """A traced formula, compiled for the rows of one geometry."""

    def __init__(self, record: Trace, geometry: Geometry) -> None:
        self.facts = record.facts
        self.norms = [name for name in record.facts if name not in record.tiles]
        self.constants = np.array(record.constants, geometry.x.dtype)
        narrow = geometry.x.shape[1] <= geometry.few_columns
        self.fuses = record.tiles == ["l1_distance"] or (
            narrow and record.tiles == ["squared_distance"]
        )
        """Whether `add_runs` applies: the formula's one tile comes from differences."""
        facts = ", ".join(record.facts)
        self.module = load_source(
            TILE_SOURCE.format(
                facts=facts,
                norms="".join(f"{name}, " for name in self.norms),
                strip_facts=facts.replace("right_squared_norm", "right_squared_norm[left:]"),
                tile=record.tiles[0],
                squared=record.tiles[0] == "squared_distance",
                last=len(record.steps) - 1,
                **record.source(indent=12),
            )
        )

    def evaluate(self, block: TilePairs) -> Floats:
        """The formula on a block, in one pass."""
        return np.asarray(self.module.formula(*map(block.fact, self.facts), self.constants))

    def add_runs(self, block: TilePairs, runs: Integers) -> Floats:
        """The sums of a block's rows, numbered by `runs`. However wide, it stays in cache."""
        x, y = map(loops.read_only, block.sides)
        sums = np.zeros((runs[-1] + 1, len(y)), x.dtype)
        panel = loops.new_panel(x.dtype)
        scratch = loops.aligned((len(x) * panel.shape[1],), x.dtype)
        norms = map(block.fact, self.norms)
        self.module.add_runs(x, y, *norms, self.constants, runs, sums, scratch, panel)
        return sums


class FusedGradient:
    """A kernel of the distance and its gradient, summed in one loop, for rows like `like`.

    The columns are unrolled, so a pair's differences stay in registers, and no tile is stored.
    """

    def __init__(self, kernel: Kernel, like: Floats) -> None:
        self._record = Trace()
        self._dual = differentiate(kernel, self._record.step("squared"), self._record)
        self._partial = self._dual.partial
        if self._partial is None:
            self._partial = self._record.step("{}", 1.0)
        self._width, self._constants = like.shape[1], np.array(self._record.constants, like.dtype)

    def sums(self, x: Floats, y: Floats, weights: Floats, *, gradient: bool) -> Floats:
        """For each row of x: Σ weight · k over y, then its gradient if asked, in float64.

        If `x is y`, a row does not meet itself. Without a gradient, a pair then counts twice
        for one of its rows, which leaves the weighted total as it is.
        """
        add_pairs, same = load_source(self._source(gradient)).add_pairs, x is y
        x, y, weights = map(loops.read_only, (x, y, weights.astype(x.dtype)))
        sums = np.zeros((len(x), 1 + gradient * self._width))
        step = LANES * max(1, TASK_PAIRS // (LANES * len(y)))

        def add(top: int) -> None:
            rows = slice(top, top + step)
            out = loops.aligned(((2 * self._width + 1) * LANES,), x.dtype), sums[rows]

            def against(others: slice, first: int) -> None:
                add_pairs(x[rows], y[others], weights[others], first, self._constants, *out)

            if same and not gradient:
                against(slice(rows.stop, None), NO_ROW)
                sums[rows] *= 2
                against(rows, 0)
            else:
                against(slice(None), top if same else NO_ROW)

        list(run(add, range(0, len(x), step), cost=step * len(y)))
        sums[:, 1:] *= 2 * self._dual.factor
        return sums

    def _source(self, gradient: bool) -> str:
        columns, indent = range(self._width), "\n" + " " * 16
        first = (self._width + 1) * LANES
        additions = (f"lanes[{first + k * LANES} + i] += derivative * g{k}" for k in columns)
        return GRADIENT_SOURCE.format(
            lanes=LANES,
            width=self._width,
            coordinates="; ".join(f"y{k} = y[j, {k}]" for k in columns),
            gaps="; ".join(f"g{k} = lanes[{k * LANES} + i] - y{k}" for k in columns),
            squared=" + ".join(f"g{k} * g{k}" for k in columns),
            value=self._dual.value.name,
            partial=self._partial.name,
            additions=indent.join(additions) if gradient else "",
            **self._record.source(indent=16),
        )


@cache
def load_source(source: str) -> ModuleType:
    """A module with this source, whose compiled functions are kept on disk."""
    name = f"mercer_formula_{digest(IMPORTS + source)}"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(IMPORTS + source, f"<{name}>", "exec"), vars(module))
    return module
