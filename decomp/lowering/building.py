"""Building a graph node by node, with constants folded and each expression computed once.

Nothing here uses a law of arithmetic, so no value changes: `x + 0` and `x * 0` stay as they are.
"""

import enum
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import prims
from prims.core import Attrs, spec_of
from prims.graph import Node, Variable, leaves, substitute
from prims.layout import Layout, strides_of
from prims.prim import Prim
from prims.symbolic import Symbolic, same_shape

#: The most elements that folding puts in a new constant.
FOLD_LIMIT = 2**12

#: The views that show no element twice, and so turn a constant into one that is no larger.
_REARRANGING = (prims.reshape, prims.transpose, prims.slice)
_PLAIN = (int, str, type(None), type, enum.Enum, type(...))


def frozen(x: Any, tensor: Callable[[Any], Any]) -> Any:
    """A key that tells 1 from 1.0 and 0.0 from -0.0, with `tensor` giving that of a tensor."""
    kind = type(x)
    if kind is int:
        return x
    if kind is np.ndarray and not x.ndim:
        return kind, x.dtype.name, x.tobytes()
    if kind is np.ndarray or isinstance(x, Variable):
        return tensor(x)
    if isinstance(x, tuple | list):
        return kind, *[frozen(item, tensor) for item in x]
    if kind is dict:
        return kind, *[(key, frozen(item, tensor)) for key, item in x.items()]
    if kind is slice:
        return kind, frozen((x.start, x.stop, x.step), tensor)
    if kind is Symbolic:
        return kind, x.kind, x.expr
    if isinstance(x, float | complex | np.dtype):
        return kind, repr(x)
    return kind, (x if isinstance(x, _PLAIN) else id(x))


def _identity(x: Any) -> Any:
    return x if type(x) is Variable else (np.ndarray, id(x))


class Builder:
    """The nodes of a graph under construction."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._makers: dict[Variable, Node] = {}
        #: By call, its result and the node, which keeps alive each array whose id is in the key.
        self._results: dict[Any, tuple[Any, Node]] = {}
        self._attribute_keys: dict[int, tuple[Any, Attrs]] = {}

    def add(self, node: Node) -> Any:
        """Add a call unless its result is known already, and return that result."""
        if node.effectful:
            self.nodes.append(node)
            return node.result
        if isinstance(node.op, Prim):
            node = self._composed(node)
            if (same := _unchanged_operand(node)) is not None:
                return same
        key = self._key(node)
        if key not in self._results:
            result = folded(node)
            if result is None:
                result = node.result
                self.nodes.append(node)
                if type(result) is Variable:
                    self._makers[result] = node
            self._results[key] = result, node
        return self._results[key][0]

    def _key(self, node: Node) -> Any:
        args = [x if type(x) is Variable else frozen(x, _identity) for x in node.args]
        if not node.kwargs:
            return node.op, None, *args
        # The copies of a rule's node share one dict of attributes.
        if id(node.kwargs) not in self._attribute_keys:
            key = frozen(dict(node.kwargs), _identity)
            self._attribute_keys[id(node.kwargs)] = key, node.kwargs
        return node.op, self._attribute_keys[id(node.kwargs)][0], *args

    def _composed(self, node: Node) -> Node:
        """A reshape of a reshape as one, and likewise for transposes and broadcasts."""
        op = node.op
        if op not in (prims.reshape, prims.transpose, prims.broadcast_in_dim):
            return node
        inner = self._makers.get(node.args[0]) if type(node.args[0]) is Variable else None
        if inner is None or inner.op is not op:
            return node
        attrs = node.kwargs
        if op is prims.transpose:
            attrs = {"order": tuple(inner.kwargs["order"][dim] for dim in attrs["order"])}
        elif op is prims.broadcast_in_dim:
            attrs = {**attrs, "dims": tuple(attrs["dims"][dim] for dim in inner.kwargs["dims"])}
        return Node(op, inner.args, attrs, node.result, False, node.origin)


def _unchanged_operand(node: Node) -> Any:
    """The operand that the result of a prim must equal, if there is one."""
    op, result = node.op, node.result
    if op is prims.where and type(condition := node.args[0]) is np.ndarray and not condition.ndim:
        chosen = node.args[1 if condition else 2]
        return chosen if chosen.ndim == result.ndim else None
    if op is prims.transpose:
        unchanged = node.kwargs["order"] == tuple(range(result.ndim))
    elif op in (prims.convert_element_type, prims.bitcast):
        unchanged = node.args[0].dtype == result.dtype
    elif op in (prims.reshape, prims.broadcast_in_dim, prims.slice, prims.pad):
        unchanged = same_shape(node.args[0].shape, result.shape)
    else:
        unchanged = op is prims.cat and len(node.args) == 1
    return node.args[0] if unchanged else None


def folded(node: Node) -> Any:
    """The result of a pure node of constants, if it is small or a view of them. Otherwise None."""
    if node.effectful or any(isinstance(x, Variable) for x in node.args):
        return None
    if any(isinstance(x, Variable | Symbolic) for x in leaves((node.args, node.kwargs))):
        return None
    if sum(math.prod(x.shape) for x in node.writes()) > FOLD_LIMIT and not _is_view(node):
        return None
    try:
        result = node.op.apply(node.args, node.kwargs)
    except (RuntimeError, IndexError):  # Such as a division by zero, which is the call's to raise.
        return None
    return substitute(result, _read_only)


def _is_view(node: Node) -> bool:
    if node.op not in _REARRANGING:
        return False
    prim: Any = node.op
    (x,) = node.args
    return prim.layout(spec_of(x), Layout(strides_of(x)), **node.kwargs) is not None


def _read_only(x: Any) -> Any:
    if type(x) is np.ndarray:
        x.flags.writeable = False
    return x
