"""List the ops: the refs, the prims and the control flow."""

import argparse
import inspect

from decomp.cli.console import UsageError, say, say_json
from decomp.names import suggestion
from decomp.oracle.entries import has_inputs
from decomp.specification.facts import every_op, public_function
from decomp.specification.sections import summary_of


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("text", nargs="?", default="", help="only names that hold this text")


def run(options: argparse.Namespace) -> int:
    """Print each op's name and the first paragraph of its definition."""
    rows = [
        {
            "op": op.name,
            "summary": summary_of(inspect.getdoc(public_function(op)) or ""),
            "pointwise": op.pointwise,
            "checkable": has_inputs(op),
        }
        for op in sorted(every_op(), key=str)
        if options.text in op.name
    ]
    if not rows:
        raise UsageError(f"no op's name holds {options.text!r}. {suggestion(options.text)}")
    if options.json:
        say_json(rows)
    else:
        for row in rows:
            say(f"{row['op']:<32} {row['summary']}")
    return 0
