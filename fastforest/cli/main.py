"""Choose the command, print its report, and turn whatever goes wrong into one line."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import pyarrow as pa

from fastforest.cli import check, describe, evaluate, explain, fit, predict, report, warmup
from fastforest.cli.options import TABLE_OPTIONS, in_terms_of_flags
from fastforest.cli.reports import as_json, printable

_COMMANDS = fit, predict, evaluate, explain, check, report, describe, warmup


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastforest", description="Fit random forests to files, and use them.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name, purpose = command.__name__.rpartition(".")[2], command.run.__doc__
        subparser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    return parser


def _tell(kind: str, message: object) -> None:
    text = in_terms_of_flags(" ".join(str(message).splitlines()), [*TABLE_OPTIONS, *fit.PARAMETERS])
    print(f"fastforest: {kind}: {printable(text)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    arguments = _parser().parse_args(argv)
    # Ending by an exception lets a half-written file be removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell("warning", message)
            result = arguments.run(arguments)
        text = as_json(result.facts) if arguments.json else result.text
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        _tell("error", "Interrupted.")
        return 130
    except (ValueError, TypeError, OverflowError, OSError, MemoryError, pa.ArrowException) as error:
        _tell("error", f"Out of memory. {error}" if isinstance(error, MemoryError) else error)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return result.status
