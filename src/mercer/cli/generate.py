"""Learn a table with numbers, categories and blanks, and write new rows like its own.

A fifth of the rows is kept from the generator, and `mercer compare` rates new rows against them.
Identifiers and personal details get stand-ins, and free text is left blank.
"""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mercer.cli.features import print_notes

if TYPE_CHECKING:
    from mercer.comparison.result import Comparison
    from mercer.inputs import Floats, Integers

OUTPUT = "synthetic.csv"
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 20_000
FEWEST_ROWS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a CSV, TSV, Parquet, JSON Lines or xlsx file")
    add("-n", "--rows", type=int, metavar="N", help="how many rows (default: as many as TABLE has)")
    add("-o", "--output", metavar="FILE", help=f"a .csv, .tsv or .parquet (default: {OUTPUT})")
    for option, purpose in [
        ("--ignore", "leave these columns out"),
        ("--include", "keep the real values of these, though they look personal or like text"),
    ]:
        add(option, nargs="+", action="extend", default=[], metavar="NAME", help=purpose)
    add("--max-steps", type=int, default=3000, metavar="N", help="of training (default: 3000)")
    add("--checkpoint", metavar="FILE", help="keep the training's state here, and resume from it")
    add("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from mercer.data.write import write_table
    from mercer.inputs import check_count
    from mercer.report.terminal import as_text
    from mercer.torch.generator import MOST_ROWS, MMDGenerator, OtherRunError
    from mercer.torch.layout import individuals
    from mercer.torch.screening import read_table, screen
    from mercer.torch.stand_ins import describe, with_stand_ins

    output = _destination(arguments.output, arguments.table, arguments.checkpoint)
    if arguments.rows is not None:
        check_count(arguments.rows, "-n", maximum=MOST_ROWS)
    check_count(arguments.max_steps, "--max-steps")
    read = read_table(arguments.table, ignore=arguments.ignore, include=arguments.include)
    table = screen(read, arguments.include)
    if (total := len(table.values)) < FEWEST_ROWS:
        raise ValueError(f"{arguments.table} has {total} row(s), and needs at least {FEWEST_ROWS}")
    aside = table.schema.set_aside
    print_notes(
        [*table.dataset.notes, *(describe(one, table.schema) for one in aside), *table.notes]
    )
    # A stand-in differs from every real value, and no real one is to be printed.
    learned_names = [one.column.name for one in table.profiles if not len(one.hidden)]
    if not learned_names:
        raise ValueError("no column is left to learn; --include keeps a column's real values")

    rng = np.random.default_rng(arguments.seed)
    values = rng.permutation(table.values)
    held_out, learned = _hold_out(values, individuals(values))
    generator = MMDGenerator(max_steps=arguments.max_steps, random_state=arguments.seed)
    try:
        generator.fit(replace(table, values=learned), checkpoint=arguments.checkpoint)
    except OtherRunError:  # a run that 0.1.0 began held rows out singly, copies or not
        held_out, learned = _hold_out(values, np.arange(total))
        generator.fit(replace(table, values=learned), checkpoint=arguments.checkpoint)
    rows, steps = generator.sample(arguments.rows or total), len(generator.history_.loss)
    write_table(with_stand_ins(rows, table.dataset), output)
    print_notes([f"wrote {len(rows):,} rows to {output}, after {steps:,} steps of training"])

    # As many rows as were held out, so that the rating does not depend on -n.
    count = max(FEWEST_ROWS, len(held_out))
    rated = rows[:count] if len(rows) >= count else generator.sample(count)
    shuffled = table.form.restore(rng.permuted(learned, axis=0)[:count])
    real = table.form.restore(held_out).select(learned_names)
    rating, baseline = (_rate(one, real, arguments.seed) for one in (rated, shuffled))
    if arguments.json:
        facts = {"format_version": 1, "output": str(output), "rows": len(rows), "steps": steps}
        facts |= {"set_aside": list(map(asdict, aside)), "notes": table.notes}
        facts |= {"rating": json.loads(rating.to_json())}
        print(json.dumps(facts | {"shuffled_auc": baseline.auc}, indent=2))
        return 0
    print(as_text(rating, sys.stdout))
    if rating.differs and rating.auc is not None and baseline.auc is not None:
        print(
            "\nGiven enough rows, any generator's differ from real ones; the AUC says how much.\n"
            f"These have {rating.auc:.2f}. Real rows with each column shuffled have "
            f"{baseline.auc:.2f}, and 0.5 is best."
        )
    return 0


def _hold_out(values: "Floats", labels: "Integers") -> tuple["Floats", "Floats"]:
    """Of shuffled rows, those to rate against and those to learn.

    Copies stay together and count once. No generator would pass against a row counted twice.
    """
    import numpy as np

    if len(np.unique(labels)) < FEWEST_ROWS:
        labels = np.arange(len(values))
    # A label is the place of a row's first copy, so more copies make it likelier to be chosen.
    firsts = np.unique(labels)
    chosen = firsts[: min(int(HELD_OUT_SHARE * len(firsts)), MOST_HELD_OUT)]
    return values[chosen], values[~np.isin(labels, chosen)]


def _rate(rows: Any, real: Any, seed: int) -> "Comparison":
    """`compare`, on every column that was learned, however it looks in a part of the rows."""
    from mercer.comparison.compare import compare_data
    from mercer.data.open import open_data

    data = open_data([rows, real], columns=real.column_names, names=("synthetic", "held-out"))
    rating = compare_data(data, 0.05, 9999, seed)
    return replace(rating, b=replace(rating.b, over_represented=()))  # which are real rows


def _destination(output: str | None, table: str, checkpoint: str | None) -> Path:
    """Where to write. Refuses, before the long work starts, what would fail or destroy data."""
    from mercer.data.write import check_destination
    from mercer.readers.paths import find_files, is_array_file

    path = check_destination(output or OUTPUT)
    if is_array_file(table):
        raise ValueError(f"{table} is an array; give a table, or use mercer.torch.MMDGenerator")
    if path.exists() and any(path.samefile(one) for one in find_files(table)):
        raise ValueError(f"the output {path} is the input; choose another name with -o")
    if checkpoint is not None and Path(checkpoint).resolve() == path.resolve():
        raise ValueError(f"the output {path} is the checkpoint; choose another name with -o")
    if path.exists() and output is None:
        raise ValueError(f"{path} exists; name the output with -o, which replaces a file")
    return path
