"""Rank the pairs of a table's columns by their dependence, of whatever shape.

The effect, from 0 to 1, is how well a function of one column correlates with a function of the
other. P-values are adjusted for the number of pairs.
"""

import argparse
import sys

from mercer.cli.features import print_notes
from mercer.cli.structure import add_structure_options
lazy from mercer.inference.ranking import dependence
lazy from mercer.inputs import check_count
lazy from mercer.report.ranking import as_json, as_text, notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="any table that `mercer compare` reads")
    parser.add_argument("--target", metavar="NAME", help="rank the other columns against this one")
    for option, purpose in [
        ("--given", "measure the dependence that is left given these columns"),
        ("--ignore", "leave these columns out"),
        ("--include", "rank these although they look like identifiers, text or timestamps"),
    ]:
        parser.add_argument(
            option, nargs="+", action="extend", default=[], metavar="NAME", help=purpose
        )
    add_structure_options(parser)
    parser.add_argument("--top", type=int, default=20, metavar="N", help="lines (default: 20)")
    parser.add_argument("--json", action="store_true", help="print every pair as JSON")


def run(arguments: argparse.Namespace) -> int:
    check_count(arguments.top, "--top")
    names = "target", "given", "ignore", "include", "time", "independent"
    options = {name: getattr(arguments, name) for name in names}
    result = dependence(arguments.table, rng=arguments.seed, **options)
    print_notes(notes(result))
    encoding = sys.stdout.encoding or "utf-8"
    print(as_json(result) if arguments.json else as_text(result, arguments.top, encoding))
    return 0
