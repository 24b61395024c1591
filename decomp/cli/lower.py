"""Lower a model, and say which ops it needs or which are blocked."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

from decomp.cli.console import UsageError, say, say_json, say_table
from decomp.cli.importing import load_module, split_name
from decomp.cli.loading import load_graph
from decomp.cli.model_inputs import inputs_for
from decomp.cli.op_list import read_ops
from decomp.cli.verifying import verify
from decomp.lowering.blocked import LoweringError
from decomp.lowering.lower import HISTORIES, lower_quietly
from decomp.lowering.targets import TARGETS
from decomp.names import displayed
from decomp.oracle.calls import described
from decomp.table import Table, decomposition_table
from prims.control.ops import all_nodes
from prims.ops.indexing import INDEX


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a .pt2 file, or a graph in a .safetensors file")
    add("--supported", default="prims", metavar="OPS", help="a target, or a file of op names")
    add(
        "--decompositions",
        metavar="MODULE",
        help="a module or file that registers decompositions; MODULE:NAME picks one of its Tables",
    )
    add("--inference", action="store_true", help="take plain formulas, and keep no gradients")
    add("--index-dtype", choices=sorted(x.name for x in INDEX), help="compute indices in this")
    add("--verify", action="store_true", help="name the first rule that changes a value")
    add("--inputs", type=Path, metavar="FILE", help="verify on the arrays of a .npy or .npz file")
    add("--output", type=Path, metavar="FILE", help="save the lowered graph, as .safetensors")
    add("--dot", type=Path, metavar="FILE", help="write the lowered graph as DOT")


def run(options: argparse.Namespace) -> int:
    """Lower the model. The status is 1 if it is blocked, or if lowering changed its results."""
    # The module comes first, since it may define ops that the list and the model name.
    table = _table_in(options.decompositions) if options.decompositions else None
    target = options.supported.lower()
    supported = target if target in TARGETS else read_ops(Path(options.supported))
    graph = load_graph(options.model)
    inputs = inputs_for(graph, options.inputs) if options.verify or options.inputs else None
    try:
        lowered = lower_quietly(graph, supported, table, options.inference, options.index_dtype)
    except LoweringError as error:
        blocked = {"missing": sorted(error.missing), "unblocking": sorted(error.unblocking)}
        return _failed(options, str(error), {**blocked, "chains": error.chains})
    except Exception as error:
        if not options.decompositions:
            raise
        notes = " ".join(getattr(error, "__notes__", ()))
        return _failed(options, f"a decomposition failed. {described(error)} {notes}".strip(), {})
    if options.dot:
        _write(options.dot, lambda path: path.write_text(lowered.to_dot(), encoding="utf-8"))
    verdict = verify(graph, lowered, inputs) if inputs else None
    ok = verdict is None or verdict.ok
    if options.output and ok:
        _write(options.output, lowered.save)
    counts = dict(sorted(lowered.op_counts().items(), key=lambda item: (-item[1], item[0])))
    before, after = len(all_nodes(graph.flat)), len(all_nodes(lowered.flat))
    passed_over = HISTORIES[lowered].passed_over()
    if options.json:
        rules = [{"op": x.op, "rule": x.rule, "reason": x.reason} for x in passed_over]
        found = {"ok": ok, "nodes": after, "op_counts": counts, "missing": [], "passed_over": rules}
        say_json(found | {"verify": verdict and verdict._asdict()})
    else:
        say_table(["op", "count"], ((displayed(op), str(n)) for op, n in counts.items()), ["count"])
        say(f"\n{before} nodes were lowered to {after}, of {len(counts)} ops.")
        for rule in passed_over:
            say(f"Note that {rule}")
        if verdict:
            say(verdict.message + ("" if ok or not options.output else " Nothing was saved."))
    return 0 if ok else 1


def _write(path: Path, write: Callable[[Path], object]) -> None:
    try:
        write(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from None
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot write {path}: {error}") from None


def _failed(options: argparse.Namespace, message: str, details: Mapping[str, object]) -> int:
    if options.json:
        say_json({"ok": False, "message": message, **details})
    else:
        say(message)
    return 1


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
