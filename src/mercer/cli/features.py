"""Embed a folder of images, or a file with one text on each line, with a pretrained model."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mercer.report.text import printable
lazy from mercer.features.loading import load_features
lazy from mercer.report.scores import notes_on_saving
lazy from mercer.scores.score import save_sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help="a folder, a .txt or a .jsonl")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="a .npy for the features, or a .npz for their mean and covariance "
        "(default: features.npy, unless it exists)",
    )
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """The options of every command that embeds images or texts."""
    group = parser.add_argument_group("images and texts")
    group.add_argument(
        "--model",
        metavar="NAME",
        help="a Hugging Face model's name or folder, inception, or inception-pytorch-fid "
        "(default: facebook/dinov2-small for images, sentence-transformers/all-MiniLM-L6-v2 "
        "for texts)",
    )
    group.add_argument("--weights", metavar="FILE", help="local weights for an inception model")
    group.add_argument(
        "--batch-size", type=int, default=32, metavar="N", help="items at once (default: 32)"
    )
    group.add_argument(
        "--no-cache", dest="cache", action="store_false", help="neither reuse nor keep features"
    )


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as `load_features` takes them."""
    return {name: getattr(arguments, name) for name in ("model", "weights", "batch_size", "cache")}


def print_notes(notes: Iterable[str]) -> None:
    """Notes go to standard error, so that standard output holds the result alone."""
    for note in notes:
        print(printable(note), file=sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    output = _output(arguments)
    features = load_features(arguments.input, **model_options(arguments))
    save_sample(features, output)
    print_notes(notes_on_saving(features, output))
    return 0


def _output(arguments: argparse.Namespace) -> Path:
    """Where to write, checked before the long work starts."""
    output: Path = arguments.output or Path("features.npy")
    if output.suffix.lower() not in (".npy", ".npz"):
        raise ValueError(f"the output {output} must end in .npy, or in .npz for statistics")
    if not output.parent.is_dir():
        raise ValueError(f"there is no folder {output.parent} to write {output.name} in")
    if output.exists() and not arguments.output:
        raise ValueError(f"{output} exists; name the output with -o")
    if output.exists() and arguments.input.exists() and output.samefile(arguments.input):
        raise ValueError(f"the output {output} is the input; choose another name")
    return output
