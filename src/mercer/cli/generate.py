"""Learn a table with numbers, categories and blanks, and write new rows like its own.

A fifth of the rows is kept from the generator, and `mercer compare` rates new rows against them.
Identifiers and personal details get stand-ins, and free text is left blank.
"""

import argparse
import sys
from pathlib import Path

from mercer.cli.features import print_notes
lazy from mercer.comparison.synthetic import synthesize
lazy from mercer.data.write import check_destination
lazy from mercer.inputs import check_count
lazy from mercer.readers.paths import find_files, is_array_file
lazy from mercer.report import synthetic as report
lazy from mercer.torch.generator import MOST_ROWS

OUTPUT = "synthetic.csv"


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
    output = _destination(arguments.output, arguments.table, arguments.checkpoint)
    if arguments.rows is not None:
        check_count(arguments.rows, "-n", maximum=MOST_ROWS)
    check_count(arguments.max_steps, "--max-steps")
    result = synthesize(
        arguments.table,
        output,
        count=arguments.rows,
        ignore=arguments.ignore,
        include=arguments.include,
        max_steps=arguments.max_steps,
        checkpoint=arguments.checkpoint,
        seed=arguments.seed,
        on_read=lambda table: print_notes(report.table_notes(table)),
    )
    print_notes([report.output_note(result)])
    print(report.as_json(result) if arguments.json else report.as_text(result, sys.stdout))
    return 0


def _destination(output: str | None, table: str, checkpoint: str | None) -> Path:
    """Where to write. Refuses, before the long work starts, what would fail or destroy data."""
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
