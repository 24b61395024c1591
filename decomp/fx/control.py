"""Nodes of control flow as calls of PyTorch's higher-order ops."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from prims.compile.call import CallOp
from prims.control.branches import COND
from prims.control.loops import WHILE_LOOP
from prims.graph import Node


class RegionWriter(Protocol):
    """The methods of `writing.Writer` that control flow needs."""

    def call(self, function: object, /, *args: object, **kwargs: object) -> object:
        """Call an overload or a higher-order op."""

    def row_major(self, tensor: object) -> object:
        """A contiguous copy."""

    def region(
        self, region: CallOp, gather: Callable[[list[object]], object], spare: int
    ) -> object:
        """A function for `region`, which returns `gather` of its outputs."""


def write_control(
    writer: RegionWriter, node: Node, operands: Sequence[object], sizes: Sequence[object]
) -> object:
    """The tuple of the node's results. PyTorch wants what a loop carries to keep its strides."""
    import torch
    import torch._higher_order_ops  # It registers them.

    ops: Any = torch.ops.higher_order
    attrs = node.kwargs
    if node.op is COND:
        true, false = (writer.region(attrs[key], tuple, 1) for key in ("true", "false"))
        # A branch takes its device from a tensor, and may have none but the condition.
        given = (*operands[1:], *sizes, writer.row_major(operands[0]))
        return writer.call(ops.cond, operands[0], true, false, given)
    if node.op is WHILE_LOOP:
        count = len(node.result)
        condition = writer.region(attrs["condition"], lambda outputs: outputs[0], 0)
        carried, others = tuple(map(writer.row_major, operands[:count])), operands[count:]
        body = writer.region(attrs["body"], tuple, 0)
        return writer.call(ops.while_loop, condition, body, carried, (*others, *sizes))
    first, last = attrs["carried"], attrs["carried"] + attrs["scanned"]
    state, scanned = list(map(writer.row_major, operands[:first])), list(operands[first:last])
    body = writer.region(attrs["body"], list, 0)
    return writer.call(ops.scan, body, state, scanned, (*operands[last:], *sizes))
