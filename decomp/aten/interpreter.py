"""Running a block of ATen calls on our Tensors, each checked against what PyTorch recorded."""

from collections.abc import Mapping, Sequence
from typing import Any

import refs
from decomp.aten import autocast, recorded
from decomp.aten.control import HIGHER_ORDER
from decomp.aten.overloads import require_bounded, resolve
from decomp.aten.program import (
    AtenBlock,
    AtenNode,
    Name,
    ProgramError,
    TensorType,
    quoted,
    refusing,
)
from decomp.graphs.tracing import origin
from decomp.names import displayed
from prims.core import Array
from prims.dtypes import FLOATING, INFO, DType, float32
from prims.graph import leaves, substitute
from prims.layout import Layout, dense_strides, memory_order
from prims.symbolic import example_of
from refs.core import Tensor, as_tensor, is_tensor
from refs.core.access import is_alias, set_layout

_NO_GRAD = "higher_order.wrap_with_set_grad_enabled"
_AUTOCAST = "higher_order.wrap_with_autocast"


class DefaultDTypeError(ProgramError):
    """A result has our default dtype, where PyTorch recorded the floating dtype `wanted`."""

    def __init__(self, message: str, wanted: DType) -> None:
        super().__init__(message)
        self.wanted = wanted


def require_known(block: AtenBlock) -> None:
    """Refuse a block that has ops which we lack, and name them all."""
    unknown = set()
    for node in block.walk():
        try:
            if node.target not in (_NO_GRAD, _AUTOCAST, *HIGHER_ORDER):
                resolve(node)
        except ProgramError as error:
            unknown.add(str(error))
    if unknown:
        raise ProgramError(
            f"it uses ops that we lack: {', '.join(sorted(unknown))}. Give a custom op its body "
            "with decomp.define_op, or decompose one of PyTorch's with run_decompositions()."
        )


class Frame:
    """One run of a block: the value of each name so far."""

    def __init__(self, block: AtenBlock) -> None:
        self._block = block
        self._values: dict[Name, object] = {}

    def read(self, leaf: object) -> Any:
        """The value of a Name; anything else as it is."""
        if isinstance(leaf, Name) and leaf not in self._values:
            raise ProgramError(
                f"it uses {quoted(leaf.name)}, which nothing defines, or which is a result that "
                "PyTorch keeps only for its own backward pass."
            )
        return self._values[leaf] if isinstance(leaf, Name) else leaf

    def define(self, name: Name, value: object, is_new: bool) -> None:
        """Give `name` a value, which must be what PyTorch recorded. A new one takes its strides."""
        self._values[name] = value
        kind = self._block.types.get(name.name)
        if isinstance(kind, TensorType):
            tensor = _checked(name, value, kind)
            if is_new and not is_alias(tensor):
                _lay_out(tensor, kind)

    def run(self) -> list[object]:
        """Make the calls, and return the outputs."""
        for node in self._block.nodes:
            place = f" in {displayed(node.module[:200])}" if node.module else ""
            with refusing(f"{displayed(node.target)}{place}"), origin(node.module):
                arguments = [substitute(x, self.read) for x in node.arguments]
                given = {id(x) for x in leaves(arguments)}
                results = leaves(self._call(node, arguments))
                for name, value in zip(node.results, results, strict=False):
                    if name is not None and value is not NotImplemented:
                        self.define(name, value, id(value) not in given)
        return [self.read(x) for x in self._block.outputs]

    def _call(self, node: AtenNode, arguments: list[Any]) -> object:
        if node.target == _NO_GRAD:
            enabled, block, *operands = arguments
            with refs.set_grad_enabled(enabled):
                return run_block(block, operands)
        if node.target == _AUTOCAST:
            device, dtype, enabled, _, block, *operands = arguments
            return autocast.within(device, dtype, enabled, lambda: run_block(block, operands))
        if node.target in HIGHER_ORDER:
            return HIGHER_ORDER[node.target](*map(_as_function, arguments))
        found = resolve(node)
        require_bounded(found, node, arguments)
        given, results = self._types(node.arguments), self._types(node.results)
        dtype = getattr(results[0], "dtype", None) if results else None
        operands = autocast.operands_for(found.op, arguments, node.names, dtype)
        return recorded.with_types(given, results, lambda: found.function(*operands))

    def _types(self, items: Sequence[object]) -> list[object]:
        return [self._block.types.get(x.name) if isinstance(x, Name) else None for x in items]


def _as_function(argument: object) -> object:
    """A block as a function of its inputs; anything else as it is."""
    if not isinstance(argument, AtenBlock):
        return argument
    return lambda *operands: run_block(argument, operands)


def run_block(
    block: AtenBlock, operands: Sequence[object], constants: Mapping[str, Array] | None = None
) -> list[object]:
    """Make the calls of `block` on Tensors and numbers, and return its outputs."""
    scope = Frame(block)
    for key, array in (constants or {}).items():
        scope.define(Name(key), as_tensor(array), is_new=False)
    for name, value in zip(block.inputs, operands, strict=True):
        if isinstance(name, Name):
            scope.define(name, value, is_new=False)
    return scope.run()


def _checked(name: Name, value: object, kind: TensorType) -> Tensor:
    """`value`, if it has the recorded type. This catches a damaged file, or a misread op."""
    if not is_tensor(value):
        raise ProgramError(f"{quoted(name.name)} should be a tensor, and is {quoted(value)}.")
    shape = tuple(map(example_of, kind.shape))
    found = [None if getattr(n, "depends_on_data", False) else n for n in value.shape]
    pairs = zip(shape, map(example_of, found), strict=False)
    fits = len(shape) == value.ndim and all(m == n or None in (m, n) for m, n in pairs)
    # PyTorch's record of a shape that depends on data can have the wrong number of dims.
    if not (fits or None in shape) or value.dtype != kind.dtype:
        message = (
            f"{quoted(name.name)} comes to {value.dtype} of shape {value.shape}, but is recorded "
            f"as {kind.dtype} of shape {shape}."
        )
        ours, theirs = (INFO[x.dtype].real for x in (value, kind))
        if ours == float32 and theirs in FLOATING - {ours}:
            raise DefaultDTypeError(message, theirs)
        raise ProgramError(message)
    return value


def _lay_out(tensor: Tensor, kind: TensorType) -> None:
    """Give `tensor` the recorded strides, by which export chose between views and copies."""
    shape, strides = tuple(map(example_of, kind.shape)), tuple(map(example_of, kind.strides))
    if fixed := kind.fixed():
        set_layout(tensor, fixed[1])
    elif None not in (*shape, *strides):
        set_layout(tensor, Layout(dense_strides(tensor.shape, memory_order(shape, [strides]))))
