"""Lower an exported model, and say which ops it needs or which are blocked."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import decomp
import refs
from decomp.cli.console import UsageError, say, say_json, say_table
from decomp.cli.loading import load_module, split_name
from decomp.cli.op_list import read_ops
from decomp.graphs.graph import Graph
from decomp.lowering.blocked import LoweringError
from decomp.lowering.lower import lower
from decomp.lowering.targets import TARGETS
from decomp.names import displayed
from decomp.oracle.calls import described
from decomp.table import Table, decomposition_table
from prims import dtypes
from prims.core import Array
from prims.symbolic import Symbolic, example_of

#: The error that `--verify` allows, as a share of an output's largest magnitude.
_TOLERANCE = 1e-4
#: Half precision is allowed this many of its own roundings instead.
_ROUNDINGS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    parser.add_argument("model", type=Path, metavar="MODEL.pt2", help="from torch.export.save")
    parser.add_argument(
        "--supported", default="prims", metavar="OPS", help="prims, minimal, or a file of op names"
    )
    parser.add_argument(
        "--decompositions",
        metavar="MODULE",
        help="a module or file that registers decompositions; MODULE:NAME picks one of its Tables",
    )
    parser.add_argument(
        "--verify", action="store_true", help="run it before and after lowering, and compare"
    )
    parser.add_argument("--dot", type=Path, metavar="FILE", help="write the lowered graph as DOT")


def run(options: argparse.Namespace) -> int:
    """Lower the model. The status is 1 if it is blocked, or if lowering changed its results."""
    # The module comes first, since it may define ops that the list and the model name.
    table = _table_in(options.decompositions) if options.decompositions else None
    supported = TARGETS.get(options.supported.lower()) or read_ops(Path(options.supported))
    graph = _load(options.model)
    try:
        lowered = lower(graph, supported, table)
    except LoweringError as error:
        blocked = {"missing": sorted(error.missing), "unblocking": sorted(error.unblocking)}
        return _failed(options, str(error), {**blocked, "chains": error.chains})
    except Exception as error:
        if not options.decompositions:
            raise
        notes = " ".join(getattr(error, "__notes__", ()))
        return _failed(options, f"a decomposition failed. {described(error)} {notes}".strip(), {})
    if options.dot:
        try:
            options.dot.write_text(lowered.to_dot(), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {options.dot}: {error.strerror}.") from None
    counts = dict(sorted(lowered.op_counts().items(), key=lambda item: (-item[1], item[0])))
    verdict = _verify(graph, lowered) if options.verify else None
    ok = verdict is None or verdict["ok"]
    before, after = len(graph.flat.nodes), len(lowered.flat.nodes)
    if options.json:
        say_json({"ok": ok, "nodes": after, "op_counts": counts, "missing": [], "verify": verdict})
    else:
        say_table(["op", "count"], ((displayed(op), str(n)) for op, n in counts.items()), ["count"])
        say(f"\n{before} nodes were lowered to {after}, of {len(counts)} ops.")
        if verdict:
            say(verdict["message"])
    return 0 if ok else 1


def _failed(options: argparse.Namespace, message: str, details: Mapping[str, object]) -> int:
    if options.json:
        say_json({"ok": False, "message": message, **details})
    else:
        say(message)
    return 1


def _load(path: Path) -> Graph:
    try:
        return decomp.load_pt2(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RuntimeError) as error:
        raise UsageError(str(error)) from None


def _table_in(spec: str) -> Table | None:
    """The Table that a module holds; None if it registers in `decomposition_table`."""
    source, name = split_name(spec)
    members = vars(load_module(source))
    tables = {key: x for key, x in members.items() if isinstance(x, Table)}
    if name:
        if name not in tables:
            raise UsageError(f"{source} has no Table called {name!r}.")
        return tables[name]
    own = {id(x): key for key, x in tables.items() if x is not decomposition_table}
    if len(own) > 1:
        raise UsageError(f"{source} has the Tables {list(own.values())}. Name one: {source}:NAME.")
    return tables[own.popitem()[1]] if own else None


def _example_inputs(graph: Graph) -> list[Any]:
    """Seeded inputs of the exported sizes. Integers are 0 or 1, which suits indices and masks."""
    random, convention = np.random.default_rng(0), graph.convention

    def example(x: Any) -> Any:
        if isinstance(x, Symbolic):
            return x.example
        shape = list(map(example_of, x.shape))
        drawn = (
            random.normal(size=shape)
            if x.dtype in dtypes.ANY_INEXACT
            else random.integers(2, size=shape)
        )
        return np.asarray(drawn).astype(x.dtype)

    count = len(convention.inputs) - len(convention.state) - len(convention.derived)
    return convention.values([*map(example, graph.flat.inputs[:count]), *convention.state.values()])


def _verify(graph: Graph, lowered: Graph) -> dict[str, Any]:
    """Whether the two graphs agree, their largest relative difference, and that in words."""
    inputs, outputs = _example_inputs(graph), []
    for each in (graph, lowered):
        refs.manual_seed(0)
        try:
            outputs.append(each.flat.evaluate(*inputs))
        except (RuntimeError, IndexError, ValueError) as refusal:
            which = (
                "the model refuses random inputs" if each is graph else "the lowered graph fails"
            )
            return {
                "ok": False,
                "error": None,
                "message": f"Not verified: {which}. {described(refusal)}",
            }
    measured = [_difference(*map(np.asarray, pair)) for pair in zip(*outputs, strict=True)]
    error, allowed = max(measured, key=lambda pair: pair[0] / pair[1], default=(0, _TOLERANCE))
    message = (
        f"{'Verified' if error <= allowed else 'Mismatch'}: on random inputs, an output differs "
        f"from the model's by {error:.1e} of its largest magnitude; {allowed:.1e} is allowed."
    )
    return {
        "ok": error <= allowed,
        "error": error if error < math.inf else None,
        "message": message,
    }


def _difference(wanted: Array, got: Array) -> tuple[float, float]:
    """The largest difference as a share of the largest magnitude, and the share that is allowed."""
    if wanted.shape != got.shape or wanted.dtype not in dtypes.ANY_INEXACT:
        return 0.0 if np.array_equal(wanted, got) else math.inf, _TOLERANCE
    allowed = max(_TOLERANCE, _ROUNDINGS * float(dtypes.finfo(wanted.dtype).eps))
    a, b = wanted.astype(np.complex128), got.astype(np.complex128)
    with np.errstate(all="ignore"):
        largest = np.max(np.abs(a), initial=0, where=np.isfinite(a))
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        error = float(np.max(np.abs(a - b) / largest, initial=0, where=differs))
    return math.inf if math.isnan(error) else error, allowed
