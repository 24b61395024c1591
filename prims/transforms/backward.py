"""The backward pass: cotangents flow from results to leaves, through the nodes of one tape."""

import heapq
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from prims.core import Interpreter, Value
from prims.memory import owner_of
from prims.ops.conversions import clone
from prims.transforms.cotangents import Total
from prims.transforms.history import GradNode, Tracked
from prims.values import array_under


def _leading_to(targets: Collection[GradNode], roots: Iterable[GradNode]) -> set[GradNode]:
    """The nodes that lie on a path from a root to a target."""
    oldest = min((node.order for node in targets), default=0)
    pending = list(roots)
    reached = set(pending)
    while pending:
        fresh = {x for x in pending.pop().parents if x.order >= oldest and x not in reached}
        reached |= fresh
        pending += fresh
    useful = set(targets)
    for node in sorted(reached, key=lambda node: node.order):
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    return useful


def _saved_values(tape: Interpreter, node: GradNode, differentiable: bool) -> list[Value]:
    if node.saved is None:
        raise RuntimeError(
            f"backward: cannot go through {node.op_name} a second time, because the first pass "
            "freed the tensors that it saved. Pass retain_graph=True to the first."
        )
    if not differentiable:
        return [tape.strip(saved.unpack(node.op_name)) for saved in node.saved]
    values = [(saved.unpack(node.op_name), saved.is_result) for saved in node.saved]
    return [Tracked(tape, value, node) if is_result else value for value, is_result in values]


def backward(
    tape: Interpreter,
    seeds: Sequence[tuple[GradNode, Value]],
    targets: Collection[GradNode] | None,
    retain: bool,
    differentiable: bool = False,
) -> dict[GradNode, Value]:
    """The cotangent of each target that the seeds reach; by default, of each that is retained.

    Unless told to `retain` them, it frees the saved values as it goes. If `differentiable`, the
    pass is itself recorded on `tape`.
    """
    useful = None if targets is None else _leading_to(targets, (node for node, _ in seeds))
    cotangents: dict[GradNode, Total] = {}
    newest_first: list[tuple[int, GradNode]] = []
    found: dict[GradNode, Value] = {}
    arrivals: Iterable[tuple[GradNode, Any]] = seeds
    while True:
        for node, part in arrivals:
            if part is None:
                continue
            if node not in cotangents:
                heapq.heappush(newest_first, (-node.order, node))
                cotangents[node] = Total()
            cotangents[node].add(part)
        if not newest_first:
            return _unshared(found, [seed for _, seed in seeds])
        node = heapq.heappop(newest_first)[1]
        cotangent, arrivals = cotangents.pop(node).value(), ()
        for hook in node.hooks:
            cotangent = hook(cotangent)
        if node.retainer if targets is None else node in targets:
            found[node] = cotangent
        wanted = [useful is None or parent in useful for parent in node.parents]
        if node.pull and any(wanted):
            parts = node.pull(cotangent, _saved_values(tape, node, differentiable), wanted)
            arrivals = zip(node.parents, parts, strict=True)
            if node.saved and not (retain or node.is_reusable):
                node.saved = None


def _unshared(found: dict[GradNode, Value], seeds: Sequence[Value]) -> dict[GradNode, Value]:
    """`found`, with a copy of each value that a user could not safely write to."""
    taken = {id(owner_of(array)) for array in map(array_under, seeds) if array is not None}
    for node, value in found.items():
        if (array := array_under(value)) is not None:
            owner = id(owner_of(array))
            if owner in taken or 0 in array.strides or not array.flags.writeable:
                found[node] = clone(value)
            else:
                taken.add(owner)
    return found
