"""Writing to the terminal. Text that came from a user is never markup or a control sequence."""

import contextlib
import json
import sys
from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


class UsageError(Exception):
    """A wrong call or an unreadable file: one line, and exit status 2."""


def printable(text: str) -> str:
    """`text` with each control character but the newline spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def prints_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Run a user's code within this, so that stdout holds only our result."""
    return contextlib.redirect_stdout(sys.stderr)


def say(text: str = "") -> None:
    """Print `text` as it is."""
    print(printable(text))


def say_json(result: object) -> None:
    """Print `result` as strict JSON."""
    print(json.dumps(result, indent=2, allow_nan=False))


def say_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    right: Collection[str] = (),
    width: int = 1000,
    indent: str = "",
) -> None:
    """Print a table, with the columns in `right` aligned right. Cells wrap to fit the `width`."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(
            Text(printable(heading)),
            justify="right" if heading in right else "left",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(x if isinstance(x, Text) else Text(printable(x)) for x in row))
    console = Console(width=width - len(indent))
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(indent + line.rstrip())
