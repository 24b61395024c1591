"""Show an op's definition, its formula and the prims that it lowers to, or a file's graph."""

import argparse
import inspect
import itertools
from pathlib import Path

from decomp.cli.console import UsageError, say, say_json
from decomp.cli.loading import dtype_named, load_graph
from decomp.graphs.graph import trace
from decomp.lowering.lower import lower
from decomp.names import resolve
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import calls_for
from decomp.oracle.truth import formula_of
from prims import dtypes
from prims.core import Op
from prims.dtypes import DType
from prims.errors import TracingError

_USUAL = (dtypes.float32, dtypes.int64, dtypes.complex64, dtypes.bool_)


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("op", metavar="OP", help="an op, or a .pt2 or .safetensors file")
    parser.add_argument("--dtype", help="of the example that is lowered; by default float32")


def run(options: argparse.Namespace) -> int:
    """Print what there is to know about one op."""
    if options.op.endswith((".pt2", ".safetensors")):
        return _show_file(options)
    op = resolve(options.op)
    function, formula = op.function, formula_of(op)
    example = _example(op, [dtype_named(options.dtype)] if options.dtype else list(_USUAL))
    if example is None and options.dtype:
        raise UsageError(f"there is no example of {op} in {options.dtype}.")
    shown = {
        "op": op.name,
        "signature": _without_annotations(inspect.signature(function)),
        "definition": inspect.getdoc(function) or "",
        "formula": None if formula is None else str(formula),
        "graph": None if example is None else _lowered(op, example),
    }
    if options.json:
        say_json(shown)
        return 0
    parts = [f"{op.name}{shown['signature']}", shown["definition"]]
    parts += [shown["formula"] and f"Formula: {shown['formula']}", shown["graph"]]
    say("\n\n".join(filter(None, parts)))
    return 0


def _show_file(options: argparse.Namespace) -> int:
    if options.dtype:
        raise UsageError("--dtype is for an op's example; a file's graph has its own dtypes.")
    graph = load_graph(Path(options.op))
    if options.json:
        say_json({"graph": str(graph), "op_counts": dict(graph.op_counts())})
    else:
        say(str(graph))
    return 0


def _without_annotations(signature: inspect.Signature) -> str:
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _example(op: Op, choices: list[DType]) -> Call | None:
    """The first of the oracle's calls that the op takes."""
    calls = (x for dtype in choices for x in itertools.islice(calls_for(op, dtype, 0), 3))
    return next((x for x in calls if Candidate(op.function).run(x).error is None), None)


def _lowered(op: Op, call: Call) -> str | None:
    """None for an op whose body needs the data, and so has no graph."""
    try:
        return str(lower(trace(op.function, *call.args, **call.kwargs)))
    except TracingError:
        return None
