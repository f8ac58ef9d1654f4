"""The options on rows that are not independent, which several commands share."""

import argparse


def add_structure_options(group: argparse._ActionsContainer) -> None:
    either = group.add_mutually_exclusive_group().add_argument
    either(
        "--time",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="the column that orders the rows; with none, their own order is time",
    )
    either(
        "--independent",
        action="store_true",
        help="do not search for series, recurring identifiers or copies",
    )
