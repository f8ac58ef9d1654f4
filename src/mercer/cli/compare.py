"""Do two tables differ, by how much, and where?

Each input is a CSV, TSV, Parquet, JSON Lines, xlsx or .npy file, or a folder or pattern of such
parts; or a folder of images, a file of texts, or a file from `mercer features`.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mercer.cli.features import add_model_options, model_options, print_notes
from mercer.cli.structure import add_structure_options
lazy from mercer.comparison.compare import check_options, compare_data, open_inputs
lazy from mercer.comparison.result import as_auc_limit
lazy from mercer.data.open import open_data
lazy from mercer.data.sample import Dataset
lazy from mercer.features.sources import is_feature_source
lazy from mercer.readers.paths import SharedPath
lazy from mercer.report.terminal import as_text
lazy from mercer.runtime.cluster import connected
lazy from mercer.storage import replacing

EXIT_STATUS = {"passed": 0, "failed": 1, "not judged": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the first table, or the one to split")
    parser.add_argument("b", metavar="B", nargs="?", help="the second table")
    chosen = parser.add_argument_group("rows and columns")
    rows = chosen.add_argument
    rows("--split-by", metavar="COLUMN", help="compare the two parts of A that this column marks")
    rows("--values", nargs=2, metavar="VALUE", help="the two values to compare, if it has more")
    rows(
        "--groups",
        metavar="COLUMN",
        help="rows that belong together: a column, or a timestamp and a period, as in time:day",
    )
    add_structure_options(chosen)
    for option, purpose in [
        ("--columns", "compare these columns alone"),
        ("--ignore", "leave these columns out"),
        ("--include", "compare these although they look like identifiers, text or timestamps"),
    ]:
        rows(option, nargs="+", action="extend", metavar="NAME", help=purpose)
    test = parser.add_argument_group(
        "the test, and gates that exit with 1",
        "Any gate also fails if one table lacks a column. One that these rows could not have "
        "failed exits with 2.",
    ).add_argument
    test("--alpha", type=float, default=0.05, help="the level of the test (default: 0.05)")
    test("--n-resamples", type=int, default=9999, metavar="N", help="permutations (default: 9999)")
    test("--fail-on-difference", action="store_true", help="fail if p is at most alpha")
    test("--max-auc", type=float, metavar="AUC", help="fail if they differ with a higher AUC")
    output = parser.add_argument_group("output").add_argument
    output("--json", action="store_true", help="print JSON")
    output("--html", type=Path, metavar="FILE", help="also write the report as a page")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers read the files"
    )
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    alpha = check_options(arguments.alpha, arguments.n_resamples)
    if arguments.max_auc is not None:
        as_auc_limit(arguments.max_auc, "--max-auc")
    if arguments.html:
        _check_page(arguments.html, [arguments.a, *filter(None, [arguments.b])])
    with nullcontext() if arguments.scheduler is None else _on_cluster(arguments):
        options = alpha, arguments.n_resamples, arguments.seed
        result = compare_data(_open(arguments), *options, independent=arguments.independent)
    if arguments.html:
        with replacing(arguments.html) as draft:
            draft.write_text(result.to_html(), encoding="utf-8")
    if arguments.json:
        print(result.to_json())
    else:
        print(as_text(result, sys.stdout))
    sys.stdout.flush()
    print_notes([f"wrote {arguments.html}"] * bool(arguments.html))
    if arguments.max_auc is None and not arguments.fail_on_difference:
        return 0
    gate = result.gate(max_auc=arguments.max_auc, fail_on_difference=arguments.fail_on_difference)
    print_notes(f"{gate.status}: {reason}" for reason in gate.reasons)
    return EXIT_STATUS[gate.status]


def _open(arguments: argparse.Namespace) -> Dataset:
    if (arguments.b is None) == (arguments.split_by is None):
        took = f"; --time took {arguments.time!r} for its column" * isinstance(arguments.time, str)
        raise ValueError(f"give two inputs, or one with --split-by COLUMN{took}")
    if arguments.values and arguments.split_by is None:
        raise ValueError("--values needs --split-by COLUMN")
    choice = {"groups": arguments.groups, "time": arguments.time, "columns": arguments.columns}
    choice |= {"ignore": arguments.ignore or (), "include": arguments.include or ()}
    if arguments.split_by is None:
        return open_inputs(
            arguments.a, arguments.b, model_options=model_options(arguments), **choice
        )
    split = {"split_by": arguments.split_by, "split_values": arguments.values}
    return open_data([arguments.a], names=["table"], **split, **choice)


@contextmanager
def _on_cluster(arguments: argparse.Namespace) -> Iterator[None]:
    """Connect to the scheduler, and mark the inputs as the workers' to read."""
    arguments.a, arguments.b = (one and SharedPath(one) for one in (arguments.a, arguments.b))
    if arguments.model or any(map(is_feature_source, filter(None, [arguments.a, arguments.b]))):
        raise ValueError("--scheduler takes tables and arrays; compare images or texts without it")
    with connected(arguments.scheduler) as workers:
        print_notes([] if workers else [f"waiting for {arguments.scheduler} to have a worker"])
        yield


def _check_page(page: Path, inputs: list[str]) -> None:
    """Refuse, before the long work starts, a page that cannot be written or would destroy data."""
    if page.is_dir():
        raise ValueError(f"--html {page} is a folder; name a file, such as report.html")
    if not page.parent.is_dir():
        raise ValueError(f"there is no folder {page.parent} to write {page.name} in")
    if not page.is_file():
        return
    if any(one.exists() and page.samefile(one) for one in map(Path, inputs)):
        raise ValueError(f"--html names the input {page}; choose another name")
    # This also guards the parts of a folder or a pattern, and a table given to --html by a slip.
    if page.stat().st_size and page.resolve().suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html would overwrite {page}, which is not a page; choose another name")
