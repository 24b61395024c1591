"""Which ops `primref check` is to check, and which function is the candidate for each."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from decomp.cli.console import UsageError
from decomp.cli.importing import load_file, load_function, load_module, split_name
from decomp.cli.loading import load_arrays
from decomp.names import all_names, find, resolve
from decomp.oracle.candidates import function_in, torch_function
from decomp.oracle.checking import Check
from decomp.oracle.entries import has_inputs
from decomp.oracle.options import CheckOptions
from prims.core import Op
from refs.core.ref import Ref


def chosen_ops(options: argparse.Namespace) -> list[Op]:
    """The ops that are named, or else all that the oracle and the candidate's module have."""
    source, function = split_name(options.candidate or "")
    module = load_module(source) if options.candidate is not None else None
    if options.ops and options.all:
        raise UsageError("name some ops or pass --all, not both.")
    if options.ops:
        return list(dict.fromkeys(map(resolve, options.ops)))
    if function:
        raise UsageError(f"name the op that {options.candidate} is a candidate for.")
    if module is None and not options.all:
        raise UsageError("name the ops to check, or pass --all. `primref ops` lists them.")
    ops = [op for op in map(resolve, all_names()) if has_inputs(op) or options.inputs]
    if options.oracle == "torch":
        ops = [op for op in ops if torch_function(op)]
    if module is not None:
        ops = [op for op in ops if _offers(module, op)]
        if not ops:
            raise UsageError(f"no function in {source} is named after an op.")
    return ops


def op_check(name: str, arguments: argparse.Namespace, options: CheckOptions) -> Check:
    """The check of the candidate for the op `name`, or of our own ref if there is none."""
    op, candidate = resolve(name), None
    if arguments.candidate:
        source, function = split_name(arguments.candidate)
        module = load_module(source)
        candidate = load_function(arguments.candidate) if function else _candidate_in(module, op)
        if candidate is None:
            raise UsageError(f"no function in {source} is named after {op}.")
        if source.endswith(".py"):
            # A worker process cannot import the file by name, so it loads it as we did.
            load = partial(load_file, Path(source), {}, module.__name__)
            options = replace(options, prepare=load)
    # An ATen overload, as it was typed, decides the candidate's signature.
    key = next((typed for typed in arguments.ops if find(typed) is op), op)
    inputs = arguments.inputs and _inputs(op, arguments.inputs)
    return Check.of(key, candidate, replace(options, inputs=inputs))


def _candidate_in(module: ModuleType, op: Op) -> Callable[..., Any] | None:
    """The module's function with the op's full name, or else with a name that finds the op."""
    short = (x for name, x in vars(module).items() if callable(x) and find(name) is op)
    full = torch_function(op) if module.__name__ == "torch" else function_in(module, op)
    return full or next(short, None)


def _offers(module: ModuleType, op: Op) -> bool:
    """Whether the module has a candidate for `op`. A lone file's imports do not count."""
    function = _candidate_in(module, op)
    is_package = hasattr(module, "__path__")
    is_imported = (
        getattr(function, "__module__", None) != module.__name__
        and getattr(function, "__name__", None) == op.function.__name__
    )
    return function is not None and (is_package or not is_imported)


def _inputs(op: Op, path: Path) -> Any:
    """Arrays named after the op's parameters are one call; a 0-d one may stand for a number."""
    arrays = load_arrays(path)
    parameters = op.signature.parameters
    if not arrays.keys() <= parameters.keys():
        return list(arrays.values())
    operands = {name for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY}
    tensors = op.tensor_parameters if isinstance(op, Ref) else operands
    return {name: x if name in tensors or x.ndim else x.item() for name, x in arrays.items()}
