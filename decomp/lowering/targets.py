"""What a back end supports: ops, each for some or all dtypes."""

import copy
from collections.abc import Iterable, Mapping
from types import MappingProxyType

import numpy as np

import prims
from decomp.aten.naming import AtenName, CoreName, core_names, names_in
from decomp.names import is_torch_op, resolve
from prims import dtypes
from prims.control.ops import CONTROL
from prims.core import Op
from prims.dtypes import DType
from prims.graph import Node, Variable, leaves
from prims.prim import PRIMS
from prims.values import SCALAR

_MINIMAL = """
    add mul div idiv sqrt exp log sin cos eq lt where convert_element_type bitcast
    broadcast_in_dim reshape transpose slice cat iota gather scatter reduce matmul
    random nonzero item check
"""

#: The names of the ops in each built-in target.
TARGETS: Mapping[str, frozenset[str]] = MappingProxyType(
    {
        "prims": frozenset(prim.name for prim in PRIMS.values()),
        "minimal": frozenset(PRIMS[name].name for name in _MINIMAL.split()),
        "core_aten": frozenset(CoreName(op.name) for op in core_names()),
    }
)

#: The dtypes of masks, and of masks and indices. They count only in a call that has no others.
_AUXILIARY = ({dtypes.bool_}, {dtypes.bool_, dtypes.int64})
#: The prims that compute in the dtype of their first operand, whatever their indices and results.
_OF_FIRST_OPERAND = (
    prims.gather, prims.scatter, prims.argreduce, prims.argsort, prims.nonzero, prims.matmul,
)  # fmt: skip


def dtypes_of(node: Node) -> frozenset[DType]:
    """The dtypes that a node computes in: those of its tensors, apart from masks and indices."""
    tensors = leaves((node.args, node.result))
    found = {x.dtype for x in tensors if isinstance(x, Variable | np.ndarray)}
    if node.op in (prims.convert_element_type, prims.bitcast):
        return frozenset(found)
    if node.op in _OF_FIRST_OPERAND:
        return frozenset({node.args[0].dtype})
    return frozenset(found - _AUXILIARY[1] or found - _AUXILIARY[0] or found)


def limits_of(supported: object) -> dict[object, frozenset[DType]]:
    """The `supported` argument of `lower`, as a dict from each of its items to some dtypes."""
    if isinstance(supported, str):
        if supported not in TARGETS:
            raise ValueError(
                f"lower: unknown target {supported!r}. Use {' or '.join(map(repr, TARGETS))}, "
                "or a collection of ops."
            )
        supported = TARGETS[supported]
    if not isinstance(supported, Iterable) or is_torch_op(supported):
        raise TypeError(f"lower: supported must be a collection of ops, got {supported!r}.")
    limits = supported if isinstance(supported, Mapping) else dict.fromkeys(supported)
    return {key: _dtype_set(allowed) for key, allowed in limits.items()}


class Target:
    """The `supported` argument of `lower`, resolved.

    Unless it `folds`, a call on constants that gives a tensor with dims is lowered as others are.
    """

    def __init__(self, supported: object, folds: bool = True) -> None:
        self.folds = folds
        whole: set[Op] = {SCALAR, *CONTROL.values()}
        self.ops: dict[Op, frozenset[DType]] = dict.fromkeys(whole, dtypes.STORABLE)
        #: For each op that was named by ATen's overloads alone, those and their dtypes.
        self.overloads: dict[Op, list[tuple[AtenName, frozenset[DType]]]] = {}
        for key, allowed in limits_of(supported).items():
            for name in (*names_in(key),) or (None,):
                op = name.op if name else resolve(key)
                if op is None:  # A program's calls of it are read as other ops.
                    continue
                self.ops[op] = self.ops.get(op, frozenset()) | allowed
                if name is None:
                    whole.add(op)
                else:
                    self.overloads.setdefault(op, []).append((name, allowed))
        for op in whole:
            self.overloads.pop(op, None)

    def supports(self, node: Node) -> bool:
        """Whether the back end can run `node` as it is."""
        if (op := node.op.canonical) in self.overloads:
            return any(_is_in(node, kinds) and x.covers(node) for x, kinds in self.overloads[op])
        return op in self.ops and _is_in(node, self.ops[op])

    def has(self, op: Op, dtype: DType) -> bool:
        """Whether the back end can run `op` in `dtype`."""
        return dtype in self.ops.get(op, ())

    def also(self, ops: Iterable[Op], *added: DType) -> "Target":
        """This target with `ops` in the `added` dtypes too."""
        wider = copy.copy(self)
        wider.ops = self.ops | {op: self.ops.get(op, frozenset()).union(added) for op in ops}
        return wider


def _is_in(node: Node, allowed: frozenset[DType]) -> bool:
    return len(allowed) == len(dtypes.STORABLE) or dtypes_of(node) <= allowed


def _dtype_set(allowed: object) -> frozenset[DType]:
    if allowed is None:
        return dtypes.STORABLE
    if isinstance(allowed, str) or not isinstance(allowed, Iterable):
        return frozenset({dtypes.as_dtype(allowed)})
    return frozenset(map(dtypes.as_dtype, allowed))
