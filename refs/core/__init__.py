"""What a ref is written with: the decorators, the promotion kinds, and the common argument checks.

A module of operators imports from here, from `prims` and from other operators.
"""

from prims.core import Number, Shape
from prims.dtypes import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATING,
    INEXACT,
    INTEGER,
    INTEGRAL,
    NUMERIC,
    REAL,
    DType,
)
from prims.promotion import Kind
from prims.traits import Rounding
from refs.core.access import base_of, is_row_major, layout_of, value_of
from refs.core.arguments import (
    Dims,
    Operand,
    as_tensor,
    canonical_dim,
    canonical_dims,
    cast,
    constant,
    is_int,
    is_number,
    is_tensor,
    refuse_if,
    require_dtype,
    require_same_dtype,
    sizes,
    widened,
)
from refs.core.declaration import ref
from refs.core.dispatch import method
from refs.core.namespaces import standing_for, variadic
from refs.core.pointwise import pointwise
from refs.core.results import Result
from refs.core.roles import known
from refs.core.tensor import Tensor, wrap
from refs.core.variants import inplace, inplace_fill, inplace_view

DEFAULT, OP_MATH, INT_TO_FLOAT = Kind.DEFAULT, Kind.OP_MATH, Kind.INT_TO_FLOAT
COMPLEX_TO_FLOAT, BOOL_TO_LONG = Kind.COMPLEX_TO_FLOAT, Kind.BOOL_TO_LONG
ALWAYS_BOOL = Kind.ALWAYS_BOOL
NEVER, ONCE, LIBRARY = Rounding.NEVER, Rounding.ONCE, Rounding.LIBRARY

__all__ = [
    "ALL", "ALWAYS_BOOL", "BOOL", "BOOL_TO_LONG", "COMPLEX", "COMPLEX_TO_FLOAT", "DEFAULT",
    "FLOATING", "INEXACT", "INTEGER", "INTEGRAL", "INT_TO_FLOAT", "LIBRARY", "NEVER", "NUMERIC",
    "ONCE", "OP_MATH", "REAL", "DType", "Dims", "Number", "Operand", "Result", "Rounding", "Shape",
    "Tensor", "as_tensor", "base_of", "canonical_dim", "canonical_dims", "cast", "constant",
    "inplace", "inplace_fill", "inplace_view", "is_int", "is_number", "is_row_major", "is_tensor",
    "known", "layout_of", "method", "pointwise", "ref", "refuse_if", "require_dtype",
    "require_same_dtype", "sizes", "standing_for", "value_of", "variadic", "widened", "wrap",
]  # fmt: skip
