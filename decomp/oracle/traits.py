"""What the judge and the makers of inputs need to know of an op."""

import inspect

from decomp.names import NAMESPACES, function_of
from prims.core import Op
from refs.core.pointwise import Pointwise, Role

_ROLES = {"condition": Role.MASK, "equal_nan": Role.STATIC}
_ROLES |= dict.fromkeys(("rtol", "atol"), Role.PARAMETER)


def short_name(op: Op) -> str:
    """The op's name without the namespace of PyTorch's or of the prims that it lies in."""
    namespace, dot, name = op.name.rpartition(".")
    return name if namespace + dot in (*NAMESPACES, "prims.") else op.name


def roles_of(op: Op) -> dict[str, Role]:
    """The role of each argument of an elementwise op; nothing for any other op."""
    if isinstance(op, Pointwise):
        return op.roles
    names = inspect.signature(function_of(op)).parameters if op.traits.elementwise else {}
    return {name: _ROLES.get(name, Role.OPERAND) for name in names if name != "out"}
