"""The command line: parse arguments, call the library, print.

A command is a module with `add_arguments(parser)` and `run(arguments) -> exit status`. It imports
the library inside `run`, so that `--help` and the other commands do not wait for it.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import Any, TextIO

import mercer
from mercer.report.text import printable, spelled_out

COMMANDS: dict[str, str] = {
    "compare": "whether two tables differ, by how much, and where",
    "depend": "rank a table's columns by their dependence",
    "generate": "write synthetic rows like a table's, and rate them",
    "score": "score a generator's images or texts against real ones",
    "features": "embed images or texts with a pretrained model",
}
COULD_NOT_RUN = 2
INTERRUPTED = 130


class _SpellingOut:
    """A stream that spells out what its encoding lacks, where the bare stream would raise."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(spelled_out(text, self._stream.encoding))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. 0: it ran. 1: a gate that the user asked for failed. 2: it could not run."""
    out, error = (
        _SpellingOut(stream) if isinstance(stream, io.TextIOWrapper) else stream
        for stream in (sys.stdout, sys.stderr)
    )
    with redirect_stdout(out), redirect_stderr(error):
        return _run(_parser().parse_args(argv))


def _run(arguments: argparse.Namespace) -> int:
    try:
        status = int(arguments.run(arguments))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:  # a crash must not exit with 1, which means that a gate failed
        expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
        message = str(error) if expected else f"{type(error).__name__}: {error}"
        print(f"mercer {arguments.command}:", *map(printable, message.split("\n")), file=sys.stderr)
    return COULD_NOT_RUN


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mercer", description="Do two data sets differ, by how much, and where?"
    )
    parser.add_argument("--version", action="version", version=f"mercer {mercer.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--seed", type=_seed, default=0, help="random seed (default: 0)")
        command.set_defaults(run=module.run)
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, not {text!r}")
    return int(text)
