"""Reading an ExportedProgram in memory. PyTorch is imported only when one is given."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from decomp.aten import program, trees
from decomp.aten.building import build
from decomp.aten.conversion import as_ours, our_dtype
from decomp.aten.program import (
    AtenBlock,
    AtenNode,
    Name,
    ProgramError,
    TensorType,
    quoted,
    refusing,
)
from decomp.graphs.graph import Graph
from prims.core import Array
from prims.graph import leaves, substitute

if TYPE_CHECKING:
    import torch


def from_exported(exported_program: object) -> Graph:
    """The graph of a `torch.export.ExportedProgram`, before or after `run_decompositions()`.

    It takes the model's arguments, and holds a copy of its weights. A program that needs ops that
    we lack is refused with a ValueError that lists them all.
    """
    if not any(kind.__name__ == "ExportedProgram" for kind in type(exported_program).__mro__):
        raise TypeError(
            f"from_exported: expected an ExportedProgram, got {type(exported_program).__name__}. "
            "Make one with torch.export.export, or read a file with decomp.load_pt2."
        )
    with refusing("from_exported"):
        try:
            found = _program(exported_program)
        except AttributeError as error:
            import torch

            raise ProgramError(
                f"this program of PyTorch {torch.__version__} has no {quoted(error.name)}, unlike "
                "those of the 2.13 that we read. Export it with PyTorch 2.13."
            ) from error
        return build(found)


_srepr = functools.lru_cache(1024)(sympy.srepr)


def _size(size: int | torch.SymInt) -> int | program.SizeText:
    if isinstance(size, int):
        return size
    expr, hint = size.node.expr, size.node.hint
    example = None if hint is None else int(hint)
    return int(expr) if expr.is_number else program.SizeText(_srepr(expr), example)


def tensor_type(x: torch.Tensor) -> TensorType:
    """The dtype, shape and layout of one of PyTorch's tensors, real or fake."""
    as_ours(x.layout)
    shape, strides = tuple(map(_size, x.shape)), tuple(map(_size, x.stride()))
    return TensorType(our_dtype(x.dtype), shape, strides, _size(x.storage_offset()))


def _target(target: torch.fx.node.Target) -> str:
    if hasattr(target, "_schema"):
        return str(target)
    return f"{getattr(target, 'namespace', target.__module__)}.{target.__name__}"


def node_of(
    target: torch.fx.node.Target, args: Sequence[object], kwargs: Mapping[str, object]
) -> AtenNode:
    """A call of `target`, whose results have no names."""
    schema = getattr(target, "_schema", None)
    formal = [x.name for x in schema.arguments] if schema else [""] * len(args)
    names = (*formal[: len(args)], *kwargs)
    return AtenNode(_target(target), [*args, *kwargs.values()], names, len(args), (), "")


def read_module(module: torch.fx.GraphModule) -> tuple[AtenBlock, dict[str, Array]]:
    """The nodes of a module that PyTorch has traced to ATen, and by name the tensors it holds."""
    held: dict[str, torch.Tensor] = {}
    return _block(module, held), dict(_weights(held))


def _block(module: torch.fx.GraphModule, constants: dict[str, torch.Tensor]) -> AtenBlock:
    import torch

    values: dict[torch.fx.Node, Any] = {}
    types: dict[str, TensorType | int | program.SizeText] = {}
    inputs, nodes, outputs = [], [], []

    def argument(x: object) -> object:
        if isinstance(x, list | tuple):
            return tuple(map(argument, x))
        return values[x] if isinstance(x, torch.fx.Node) else as_ours(x)

    def named(name: str, recorded: object) -> object:
        if isinstance(recorded, list | tuple):
            return tuple(named(f"{name}[{i}]", x) for i, x in enumerate(recorded))
        if isinstance(recorded, torch.Tensor):
            types[name] = tensor_type(recorded)
        elif isinstance(recorded, torch.SymInt):
            types[name] = _size(recorded)
        return Name(name)

    for node in module.graph.nodes:
        recorded = node.meta.get("val")
        if node.op == "placeholder":
            is_constant = isinstance(recorded, int | float | str)
            values[node] = recorded if is_constant else named(node.name, recorded)
            inputs.append(values[node])
        elif node.op == "get_attr":
            held = operator.attrgetter(node.target)(module)
            if isinstance(held, torch.Tensor):
                constants[node.name], held = held, Name(node.name)
            values[node] = _block(held, {}) if isinstance(held, torch.fx.GraphModule) else held
        elif node.op == "output":
            outputs = leaves(argument(node.args[0]))
        elif node.target is operator.getitem and isinstance(values[node.args[0]], tuple):
            values[node] = values[node.args[0]][node.args[1]]
        elif node.op == "call_function":
            call = node_of(node.target, node.args, node.kwargs)
            arguments = list(map(argument, call.arguments))
            values[node] = named(node.name, recorded)
            path, _ = [("", None), *node.meta.get("nn_module_stack", {}).values()][-1]
            results = leaves(values[node])
            nodes.append(call._replace(arguments=arguments, results=results, module=path))
    return AtenBlock(inputs, nodes, outputs, types)


def _tree(spec: Any, found: Iterator[object], is_result: bool) -> object:
    if spec.is_leaf():
        return next(found)
    items = [_tree(child, found, is_result) for child in spec.children()]
    if hasattr(spec.context, "_fields"):
        return spec.context(*items)
    context = getattr(spec.type, "__match_args__", None) if spec.context is None else spec.context
    return trees.container(spec.type.__name__, context, items, is_result)


def _weights(tensors: dict[str, torch.Tensor]) -> Iterator[tuple[str, Array]]:
    """A read-only array for each tensor, with one copy of each storage."""
    import torch

    storages: dict[int, Array] = {}
    arrays: dict[tuple[int, TensorType], Array] = {}
    for name, tensor in tensors.items():
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            raise ProgramError(f"the weight {quoted(name)} is not a plain tensor with data.")
        # The entry keeps the tensor alive, so that no other takes its address.
        tensor = tensors[name] = tensor.detach().resolve_conj().resolve_neg()
        address, kind = tensor.untyped_storage().data_ptr(), tensor_type(tensor)
        if address not in storages:
            memory = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage().cpu())
            storages[address] = np.array(memory.numpy())
            storages[address].flags.writeable = False
        yield name, arrays.setdefault((address, kind), kind.over(storages[address], name))


def _program(exported: torch.export.ExportedProgram) -> program.AtenProgram:
    block, signature = _block(exported.graph_module, {}), exported.graph_signature
    held = exported.state_dict | exported.constants
    paths, arguments = {}, []
    for spec, given in zip(signature.input_specs, block.inputs, strict=True):
        if spec.kind.name == "USER_INPUT":
            arguments.append(getattr(spec.arg, "value", given))
        elif spec.kind.name != "TOKEN":
            paths[program.name_of(given)] = spec.target
    targets = [(spec.kind.name.lower(), spec.target) for spec in signature.output_specs]
    called = exported.module_call_graph[0].signature
    result, updates = program.split_outputs(
        block, targets, paths, lambda found: _tree(called.out_spec, iter(found), True)
    )
    ranges = {
        str(symbol): substitute((x.lower, x.upper), lambda n: int(n) if n.is_Integer else None)
        for symbol, x in exported.range_constraints.items()
    }
    return program.AtenProgram(
        block,
        dict(_weights({name: held[path] for name, path in paths.items()})),
        trees.by_name(_tree(called.in_spec, iter(arguments), False), called.forward_arg_names),
        result,
        updates,
        ranges,
        exported._guards_code,
        paths,
    )
