"""Kernels' formulas and distances as machine code, compiled once and kept on disk."""

import sys
from functools import cache
from types import ModuleType

import numpy as np

from mercer.engine.jit import loops
from mercer.engine.jit.cache import digest
from mercer.engine.jit.trace import Trace
from mercer.inputs import Floats, Integers
from mercer.kernels.distances import Block, Geometry

# Writing over an input keeps the tile in cache, and shows the compiler how the two overlap.
SOURCE = """\
import numpy as np
from mercer.engine.jit.loops import add_rows, fill_differences
from mercer.engine.jit.vector import exp, jit, log, square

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


class CompiledGeometry(Geometry):
    """A geometry whose differences are vectorised."""

    few_columns = 20

    def differences(self, x: Floats, y: Floats, *, squared: bool) -> Floats:
        return loops.differences(x, y, squared=squared)


class Program:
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
        strip_facts = ", ".join(record.facts)
        self.module = load_source(
            SOURCE.format(
                facts=", ".join(record.facts),
                norms="".join(f"{name}, " for name in self.norms),
                strip_facts=strip_facts.replace("right_squared_norm", "right_squared_norm[left:]"),
                tile=record.tiles[0],
                squared=record.tiles[0] == "squared_distance",
                constants="; ".join(f"c{n} = constants[{n}]" for n in range(len(self.constants))),
                steps=("\n" + " " * 12).join(record.steps),
                last=len(record.steps) - 1,
            )
        )

    def evaluate(self, block: Block) -> Floats:
        """The formula on a block, in one pass."""
        return np.asarray(self.module.formula(*map(block.fact, self.facts), self.constants))

    def add_runs(self, block: Block, runs: Integers) -> Floats:
        """The sums of a block's rows, numbered by `runs`. However wide, it stays in cache."""
        x, y = map(loops.read_only, block.sides)
        sums = np.zeros((runs[-1] + 1, len(y)), x.dtype)
        panel = loops.new_panel(x.dtype)
        scratch = loops.aligned((len(x) * panel.shape[1],), x.dtype)
        norms = map(block.fact, self.norms)
        self.module.add_runs(x, y, *norms, self.constants, runs, sums, scratch, panel)
        return sums


@cache
def load_source(source: str) -> ModuleType:
    """A module with this source, whose compiled functions are kept on disk."""
    name = f"mercer_formula_{digest(source)}"
    module = sys.modules[name] = ModuleType(name)
    exec(compile(source, f"<{name}>", "exec"), vars(module))
    return module
