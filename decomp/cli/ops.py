"""List the ops and the prims."""

import argparse
import inspect

from decomp.cli.console import UsageError, say, say_json
from decomp.names import all_names, resolve, suggestion
from decomp.oracle.entries import has_inputs


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("text", nargs="?", default="", help="only names that hold this text")


def run(options: argparse.Namespace) -> int:
    """Print each op's name and the first line of its definition."""
    ops = [resolve(name) for name in sorted(all_names()) if options.text in name]
    if not ops:
        raise UsageError(f"no op's name holds {options.text!r}. {suggestion(options.text)}")
    summaries = [(inspect.getdoc(op.function) or "").partition("\n")[0] for op in ops]
    if options.json:
        say_json(
            [
                {
                    "op": op.name,
                    "summary": text,
                    "pointwise": op.pointwise,
                    "checkable": has_inputs(op),
                }
                for op, text in zip(ops, summaries, strict=True)
            ]
        )
    else:
        for op, text in zip(ops, summaries, strict=True):
            say(f"{op.name:<32} {text}")
    return 0
