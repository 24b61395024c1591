"""What the judge and the makers of inputs need to know of an op."""

import inspect

from decomp.names import NAMESPACES, function_of
from prims.op import Op
from refs.core.pointwise import Pointwise, Role

#: Refs that work element by element, though they are not declared pointwise.
_ALSO_ELEMENTWISE = ("complex", "conj_physical", "float_power", "frexp", "isclose", "polar")
_ROLES = {"condition": Role.MASK, "equal_nan": Role.STATIC}
_ROLES |= dict.fromkeys(("rtol", "atol"), Role.PARAMETER)


def short_name(op: Op) -> str:
    """The op's name without the namespace of PyTorch's or of the prims that it lies in."""
    namespace, dot, name = op.name.rpartition(".")
    return name if namespace + dot in (*NAMESPACES, "prims.") else op.name


def is_elementwise(op: Op) -> bool:
    """Whether each element of a result depends only on the same element of each operand."""
    return op.pointwise or op.name in _ALSO_ELEMENTWISE


def roles_of(op: Op) -> dict[str, Role]:
    """The role of each argument of an elementwise op; nothing for any other op."""
    if isinstance(op, Pointwise):
        return op.roles
    names = inspect.signature(function_of(op)).parameters if is_elementwise(op) else {}
    return {name: _ROLES.get(name, Role.OPERAND) for name in names if name != "out"}
