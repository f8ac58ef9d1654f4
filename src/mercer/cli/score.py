"""Score generated images or texts against real ones: FID, KID and CMMD, each with an interval.

Each input is a folder of images, a file of texts, a .npy of features, or a .npz of mu and sigma.
"""

import argparse
import json

from mercer.cli.features import add_model_options, model_options, print_notes
lazy from mercer.report.scores import as_json, as_text, notes_on
lazy from mercer.scores.card import scorecard

NAMES = ("fid", "kid", "cmmd")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("real", metavar="REAL", help="the real data")
    parser.add_argument("a", metavar="A", help="a generator's output")
    parser.add_argument("b", metavar="B", nargs="?", help="another's, to test which is closer")
    parser.add_argument(
        "--only",
        action="append",
        type=str.lower,
        choices=NAMES,
        help="compute this score alone; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_model_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [arguments.real, arguments.a, *filter(None, [arguments.b])]
    card = scorecard(paths, arguments.only or NAMES, arguments.seed, **model_options(arguments))
    print_notes(notes_on(card))
    print(json.dumps(as_json(card), indent=2, allow_nan=False) if arguments.json else as_text(card))
    return 0
