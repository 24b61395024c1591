"""The parts of matrices, for the derivatives of the matrix prims."""

from collections.abc import Callable

from prims.core import Value
from prims.ops.arithmetic import add, convert_element_type, div, eq, le, lt, mul, sub, where
from prims.ops.indexing import positions
from prims.ops.reductions import adjoint, reduce
from prims.ops.rules import without
from prims.ops.shapes import broadcast_in_dim, slice_along


def _places(compare: Callable[[Value, Value], Value], x: Value) -> Value:
    """Where the row and the column of an element compare so."""
    return compare(positions(x.shape, x.ndim - 2), positions(x.shape, x.ndim - 1))


def on_diagonal(x: Value) -> Value:
    """The mask of the diagonal."""
    return _places(eq, x)


def triangle(x: Value, upper: bool, strict: bool = False) -> Value:
    """`x` with zeros outside one triangle, and if that is `strict` on the diagonal too."""
    above = _places(lt if upper == strict else le, x)
    kept: Value = where(above, x, 0) if upper else where(above, 0, x)
    return kept


def diagonal(x: Value) -> Value:
    """The diagonal of a square matrix."""
    found: Value = reduce(where(on_diagonal(x), x, 0), [x.ndim - 1], "sum")
    return found


def block(x: Value, rows: tuple[int, int], columns: tuple[int, int]) -> Value:
    """The rows and the columns from a start up to a stop."""
    found: Value = slice_along(slice_along(x, x.ndim - 2, *rows), x.ndim - 1, *columns)
    return found


def hermitian_part(x: Value) -> Value:
    """`(x + x^H) / 2`."""
    found: Value = mul(add(x, adjoint(x)), 0.5)
    return found


def by_row(vector: Value, like: Value) -> Value:
    """Matrices of the shape of `like`, whose row `i` repeats element `i` of `vector`."""
    dims = tuple(range(like.ndim - 1))
    found: Value = broadcast_in_dim(vector, shape=like.shape, dims=dims)
    return found


def by_column(vector: Value, like: Value) -> Value:
    """Likewise for column `j`."""
    dims = without(tuple(range(like.ndim)), like.ndim - 2)
    found: Value = broadcast_in_dim(vector, shape=like.shape, dims=dims)
    return found


def over_gaps(x: Value, values: Value) -> Value:
    """`x[i, j] / (values[j] - values[i])`, and 0 on the diagonal."""
    values, same = convert_element_type(values, dtype=x.dtype), on_diagonal(x)
    gaps = where(same, 1, sub(by_column(values, x), by_row(values, x)))
    found: Value = where(same, 0, div(x, gaps))
    return found
