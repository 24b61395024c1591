"""`torch_table`: our decompositions and the user's, as PyTorch takes them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any

import prims
from decomp.aten import overloads, recorded
from decomp.aten.conversion import as_ours, as_torch, traced_types
from decomp.aten.exported import node_of, tensor_type
from decomp.aten.naming import AtenName, aten_name, names_in
from decomp.aten.program import ProgramError
from decomp.fx.sizes import guards_of, hints, stand_ins
from decomp.fx.writing import Writer, leaf_of, writable
from decomp.graphs.graph import Graph
from decomp.graphs.tracing import capture
from decomp.lowering.lower import lower
from decomp.lowering.rewriting import has_size_from_data
from decomp.lowering.targets import Target, limits_of
from decomp.names import resolve
from decomp.oracle.pytorch import library
from decomp.table import Decomposition, Table, as_table
from prims.compile.call import CallOp
from prims.core import Array
from prims.dtypes import STORABLE
from prims.graph import leaves, substitute
from prims.layout import inverse_permutation, memory_order
from refs.core.ref import REFS

if TYPE_CHECKING:
    import torch

#: Whether a decomposition is running. PyTorch would hand it back the calls that it makes.
_IS_WRITING = ContextVar("is_writing", default=False)


def torch_table(
    supported: object, table: Mapping[Any, Decomposition] | None = None
) -> dict[Any, Callable[..., Any]]:
    """A dict for `ExportedProgram.run_decompositions` or `make_fx` that leads to `supported` ops.

    Each call of another op is lowered as `lower` would, and made again in ATen. An op that we lack
    gets PyTorch's own decomposition, if it has one, and otherwise stays.

    Args:
        supported: as for `lower`.
        table: the decompositions to try before the built-in ones; `decomposition_table` if None.
    """
    torch = library()
    limits = {_with_schemas(key): dtypes for key, dtypes in limits_of(supported).items()}
    names = [name for key in limits for name in names_in(key)]
    decomposer = _Decomposer(
        Target({prims.check: None} | limits, folds=False), as_table(table), names
    )
    theirs = torch.export.default_decompositions().materialize()
    ours: dict[object, Callable[..., object]] = {
        op: functools.partial(decomposer, op, theirs.get(op)) for op in _decomposable()
    }
    # Export adds one beside each cast. A graph's dtypes are fixed, so it can never fail.
    ours[torch.ops.aten._assert_tensor_metadata.default] = lambda *_, **__: None
    whole = (name for key, dtypes in limits.items() if dtypes == STORABLE for name in names_in(key))
    kept = {str(schema) for name in whole for schema in name.schemas}
    return {op: rule for op, rule in (theirs | ours).items() if str(op) not in kept}


def _with_schemas(key: object) -> object:
    return name.with_schemas() if (name := aten_name(key)) else key


def is_readable(overload: torch._ops.OpOverload) -> bool:
    """Whether we have a function for the overload, when it gets the arguments that it needs."""
    needed = [x for x in overload._schema.arguments if not x.has_default_value()]
    keywords = dict.fromkeys(x.name for x in needed if x.kwarg_only)
    try:
        overloads.resolve(node_of(overload, [None] * (len(needed) - len(keywords)), keywords))
    except ProgramError:
        return False
    return True


def _decomposable() -> list[torch._ops.OpOverload]:
    """The functional overloads that we read, and that PyTorch lets a table decompose."""
    torch, defined = library(), {op.name for op in REFS.values() if not op.is_built_in}
    found = []
    for text in torch._C._dispatch_get_all_op_names():
        target = text.replace("::", ".") + ("" if "." in text else ".default")
        if text.startswith("aten::") or not defined.isdisjoint(overloads.custom_names(target)):
            found.append(operator.attrgetter(target)(torch.ops))
    return list(filter(_is_decomposable, found))


@functools.cache
def _is_decomposable(op: torch._ops.OpOverload) -> bool:
    from torch._export.utils import _is_cia_op, _is_preservable_cia_op

    gives_tensors = any("Tensor" in str(x.type) for x in op._schema.returns)
    is_functional = gives_tensors and not op._schema.is_mutable
    return is_functional and is_readable(op) and (not _is_cia_op(op) or _is_preservable_cia_op(op))


class _EagerWriter(Writer):
    """Makes each call at once, on the tensors that PyTorch is tracing."""

    def __init__(self, preferred: Sequence[AtenName], device: object) -> None:
        super().__init__(preferred)
        self._device = device

    def call(self, function: object, /, *args: object, **kwargs: object) -> object:
        assert callable(function)
        return function(*args, **kwargs)

    def constant(self, array: Array, is_broadcast: bool) -> object:
        if not array.ndim:
            return self.number(array.item(), array.dtype)
        # A decomposition cannot add a constant to an exported program, so it is spelled out.
        aten, options = library().ops.aten, {"dtype": as_torch(array.dtype), "device": self._device}
        pieces = [aten.full.default([1], x.item(), **options) for x in array.flat]
        flat = aten.cat.default(pieces) if pieces else aten.full.default([0], 0, **options)
        return aten.view.default(flat, array.shape)

    def device(self) -> object:
        return self._device

    def region(
        self, region: CallOp, gather: Callable[[list[object]], object], spare: int
    ) -> object:
        inner = functools.partial(_EagerWriter, self._preferred, self._device)
        return lambda *inputs: gather(inner().run_region(region, inputs))

    def is_row_major(self, tensor: object) -> bool:
        return bool(library()._prims_common.is_contiguous_or_false(tensor))

    def require(self, condition: object, text: str) -> None:
        library()._check(condition, lambda: f"a decomposition assumes {text}.")

    def laid_out_like(self, tensor: torch.Tensor, model: torch.Tensor) -> object:
        """`tensor` in the memory order of `model`, on which PyTorch based its later views."""
        shape, ours, theirs = map(hints, (model.shape, tensor.stride(), model.stride()))
        if all(size <= 1 or m == n for size, m, n in zip(shape, ours, theirs, strict=True)):
            return tensor
        order, permute = memory_order(shape, [theirs]), library().ops.aten.permute.default
        if order == tuple(sorted(order)):
            return self.row_major(tensor)
        return permute(self.row_major(permute(tensor, order)), inverse_permutation(order))


class _Decomposer:
    """Reads a call of an overload, lowers it, and writes the result."""

    def __init__(self, target: Target, table: Table, names: Sequence[AtenName]) -> None:
        self._target, self._table, self._names = target, table, names
        self._may_copy = not target.ops.keys().isdisjoint(map(resolve, ("clone", "prims.clone")))

    def __call__(
        self,
        overload: torch._ops.OpOverload,
        fallback: Decomposition | None,
        /,
        *args: object,
        **kwargs: object,
    ) -> object:
        if _IS_WRITING.get():
            return NotImplemented
        context = copy_context()
        context.run(_IS_WRITING.set, True)
        result = context.run(self._decomposed, overload, args, kwargs)
        return fallback(*args, **kwargs) if result is NotImplemented and fallback else result

    def _decomposed(
        self, overload: torch._ops.OpOverload, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        torch = library()
        traced = traced_types()
        call = torch.utils._pytree.tree_map(lambda x: x, (args, dict(kwargs)))
        inputs = [x for x in leaves(call) if isinstance(x, traced)]
        tensors = sorted((x for x in inputs if isinstance(x, torch.Tensor)), key=lambda x: -x.ndim)
        device = torch.device(kwargs.get("device") or (tensors[0].device if tensors else "cpu"))
        if tensors and tensors[0].device != device:
            return NotImplemented  # We have no devices to move between.

        def read(given: Mapping[str, Sequence[object]]) -> list[object]:
            pending = iter(given["inputs"])
            node = node_of(
                overload,
                *substitute(call, lambda x: next(pending) if isinstance(x, traced) else as_ours(x)),
            )
            kinds = [tensor_type(x) if isinstance(x, torch.Tensor) else None for x in args]
            function = functools.partial(overloads.resolve(node).function, *node.arguments)
            results = leaves(recorded.with_types(kinds, (), function))
            return [None if x is NotImplemented else x for x in results]

        try:
            specs = stand_ins(inputs)
            graph = Graph(*capture(read, {"inputs": specs}, str(overload)))
        except ProgramError:  # It has a dtype, a layout or an argument that we lack.
            return NotImplemented
        convention = graph.convention
        if convention.written or convention.guards.strides or convention.guards.at_start:
            return NotImplemented
        flat = writable(lower(graph, self._target, self._table), folds=False).flat
        writer = _EagerWriter(self._names, device)
        variables = [
            x for x, spec in zip(inputs, specs, strict=True) if type(spec) not in (bool, int, float)
        ]
        outputs = writer.run(flat, variables, guards_of(flat))
        results = [leaf_of(x, variables, outputs) for x in convention.results]
        if self._may_copy and not any(map(has_size_from_data, flat.nodes)):
            with torch.fx.experimental.proxy_tensor.disable_proxy_modes_tracing():
                models = leaves(overload(*args, **kwargs))
            results = [
                writer.laid_out_like(x, model) if isinstance(x, torch.Tensor) else x
                for x, model in zip(results, models, strict=False)
            ]
        returns = overload._schema.returns
        if len(returns) > 1:
            return (*results, *[None] * len(returns))[: len(returns)]
        return results if str(returns[0].type).startswith("List") else results[0]
