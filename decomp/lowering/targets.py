"""What a back end supports: ops, each for some or all dtypes."""

import copy
from collections.abc import Iterable, Mapping
from types import MappingProxyType

import numpy as np

import prims
from decomp.names import resolve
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
    }
)

#: What a call has only as masks and indices, unless it has nothing else.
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


class Target:
    """The `supported` argument of `lower`, resolved."""

    def __init__(self, supported: object) -> None:
        if isinstance(supported, str):
            if supported not in TARGETS:
                raise ValueError(
                    f"lower: unknown target {supported!r}. Use {' or '.join(map(repr, TARGETS))}, "
                    "or a collection of ops."
                )
            supported = TARGETS[supported]
        if not isinstance(supported, Iterable):
            raise TypeError(f"lower: supported must be a collection of ops, got {supported!r}.")
        limits = supported if isinstance(supported, Mapping) else dict.fromkeys(supported)
        self.ops: dict[Op, frozenset[DType]] = dict.fromkeys(
            (SCALAR, *CONTROL.values()), dtypes.STORABLE
        )
        for name, allowed in limits.items():
            op = resolve(name)
            self.ops[op] = self.ops.get(op, frozenset()) | _dtype_set(allowed)

    def supports(self, node: Node) -> bool:
        """Whether the back end can run `node` as it is."""
        allowed = self.ops.get(node.op.canonical)
        return allowed is not None and (
            len(allowed) == len(dtypes.STORABLE) or dtypes_of(node) <= allowed
        )

    def has(self, op: Op, dtype: DType) -> bool:
        """Whether the back end can run `op` in `dtype`."""
        return dtype in self.ops.get(op, ())

    def also(self, ops: Iterable[Op], *added: DType) -> "Target":
        """This target with `ops` in the `added` dtypes too."""
        wider = copy.copy(self)
        wider.ops = self.ops | {op: self.ops.get(op, frozenset()).union(added) for op in ops}
        return wider


def _dtype_set(allowed: object) -> frozenset[DType]:
    if allowed is None:
        return dtypes.STORABLE
    if isinstance(allowed, str) or not isinstance(allowed, Iterable):
        return frozenset({dtypes.as_dtype(allowed)})
    return frozenset(map(dtypes.as_dtype, allowed))
