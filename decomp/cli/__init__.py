"""The `primref` command.

Each subcommand is a module with a docstring, `configure(parser)`, and `run(options)`, which returns
the exit status and raises UsageError for a wrong call.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from decomp.cli import check, lower, ops, prove, show
from decomp.cli.console import UsageError, printable
from decomp.names import UnknownOpError

__all__ = ["main"]

_COMMANDS = (check, prove, show, lower, ops)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _run(options: argparse.Namespace) -> int:
    try:
        status: int = options.run(options)
    except SystemExit as error:  # A user's code must not choose our exit status.
        print(f"primref: your code called sys.exit({error.code!r}).", file=sys.stderr)
        return 1
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all is well, 1 if not, and 2 for a wrong call."""
    parser = _Parser(
        prog="primref", description="Check, prove, show and lower PyTorch's operators."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        summary = str(module.__doc__).partition("\n")[0]
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=summary, description=summary)
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.set_defaults(run=module.run)
    try:
        status = _run(parser.parse_args(argv))
        sys.stdout.flush()
    except (UsageError, UnknownOpError) as error:
        print(printable(f"primref: {' '.join(str(error).split())}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
