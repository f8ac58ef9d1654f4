"""Write synthetic rows like a table's, and rate them against real rows that were held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from mercer.comparison.compare import compare_data
from mercer.comparison.result import Comparison
from mercer.data.open import open_data
from mercer.data.write import with_set_aside_columns, write_table
from mercer.inputs import Floats, Integers, check_row_count
from mercer.readers.selection import Wanted
from mercer.torch.generator import CheckpointMismatchError, MMDGenerator
from mercer.torch.layout import first_copies
from mercer.torch.screening import TrainingTable, read_table, screen

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 20_000
FEWEST_ROWS = 20


@dataclass(frozen=True)
class Synthesis:
    """`rows` rows like `table`'s were written to `output`, after `steps` steps of training."""

    table: TrainingTable
    output: Path
    rows: int
    steps: int
    rating: Comparison
    shuffled_auc: float | None
    """The AUC of real rows with each column shuffled, as a baseline for the rating's."""


def synthesize(
    path: str,
    output: Path,
    *,
    count: int | None,
    ignore: Wanted,
    include: Wanted,
    max_steps: int,
    checkpoint: str | None,
    seed: int,
    on_read: Callable[[TrainingTable], None],
) -> Synthesis:
    """Write `count` rows, or as many as the table has. `on_read` is called before the training."""
    table = screen(read_table(path, ignore=ignore, include=include), include)
    check_row_count(total := len(table.values), path, FEWEST_ROWS)
    on_read(table)
    # A stand-in differs from every real value, and no real one is to be printed.
    rated_names = [one.column.name for one in table.profiles if not len(one.hidden)]
    if not rated_names:
        raise ValueError("no column is left to learn; --include keeps a column's real values")

    rng = np.random.default_rng(seed)
    values = rng.permutation(table.values)
    held_out, learned = hold_out(values, first_copies(values))
    generator = MMDGenerator(max_steps=max_steps, random_state=seed)
    try:
        generator.fit(replace(table, values=learned), checkpoint=checkpoint)
    except CheckpointMismatchError:
        # Mercer 0.1.0 held copies out singly. Only the digest of the rows tells a run that it
        # began, since a resumed checkpoint is written in the current format.
        held_out, learned = hold_out(values, np.arange(total))
        generator.fit(replace(table, values=learned), checkpoint=checkpoint)
    rows = generator.sample(count or total)
    write_table(with_set_aside_columns(rows, table.dataset), output)

    # As many rows as were held out, so that the rating does not depend on `count`.
    size = max(FEWEST_ROWS, len(held_out))
    rated = rows[:size] if len(rows) >= size else generator.sample(size)
    shuffled = table.form.restore(rng.permuted(learned, axis=0)[:size])
    real = table.form.restore(held_out).select(rated_names)
    rating, baseline = (rate(one, real, seed) for one in (rated, shuffled))
    return Synthesis(table, output, len(rows), len(generator.history_.loss), rating, baseline.auc)


def hold_out(values: Floats, firsts: Integers) -> tuple[Floats, Floats]:
    """Of shuffled rows, those to rate against and those to learn. `firsts` is `first_copies`.

    Copies stay together and count once. No generator would pass against a row counted twice.
    """
    if len(np.unique(firsts)) < FEWEST_ROWS:
        firsts = np.arange(len(values))
    # The earliest are chosen, so a row's chance of being chosen grows with its number of copies.
    distinct = np.unique(firsts)
    chosen = distinct[: min(int(HELD_OUT_SHARE * len(distinct)), MOST_HELD_OUT)]
    return values[chosen], values[~np.isin(firsts, chosen)]


def rate(rows: pa.Table, real: pa.Table, seed: int) -> Comparison:
    """`compare` on all of `real`'s columns, even if so few rows make one look like a key."""
    data = open_data([rows, real], columns=real.column_names, names=("synthetic", "held-out"))
    rating = compare_data(data, 0.05, 9999, seed, independent=True)
    return replace(rating, b=replace(rating.b, over_represented=()))  # these are real rows
