"""What the matrix prims share: their declaration, and the parts that their derivatives use."""

from collections.abc import Callable

from prims import dtypes
from prims.core import Rule, Shape, Spec, Value
from prims.ops.arithmetic import add, div, mul, sub
from prims.ops.conversions import convert_element_type
from prims.ops.indexing import positions
from prims.ops.logic import eq, le, lt, where
from prims.ops.reductions import adjoint, reduce
from prims.ops.rules import without
from prims.ops.shapes import broadcast_in_dim, slice_along
from prims.prim import Prim, require
from prims.symbolic import expect, sym_min
from prims.traits import Rounding

#: The dtypes that LAPACK has.
FACTORABLE = dtypes.INEXACT - dtypes.HALF

_MATRICES = """
The matrices lie along the last two dims. Any dims before those are a batch, which every operand and
result shares, and each matrix in it is treated on its own. Any size may be 0. Results have the
dtype of `a` unless another is named, and `^H` is the conjugate transpose.

No digit of a result is fixed. It must be backward stable: the equations above must hold to within a
small multiple of the rounding error, relative to the norms of the matrices. Where no rule above
covers an infinity or a NaN among the elements that are read, the results are left open, except that
a NaN must not give results that are all finite.
"""

Values = tuple[Value, ...]
Specs = tuple[Spec, ...]


def matrix_prim(
    name: str,
    doc: str,
    spec: Rule,
    kernel: Rule,
    jvp: Rule,
    transpose: Rule | None = None,
    notes: str = "",
) -> Prim:
    """A prim on a batch of matrices, which lie along the last two dimensions."""
    prim: Prim = Prim(
        name,
        doc,
        spec,
        kernel,
        dtypes=FACTORABLE,
        jvp=jvp,
        transpose=transpose,
        has_coefficients=True,
        batch=lambda *operands, **attrs: prim(*operands, **attrs),
        rounding=Rounding.NORMWISE,
        notes=notes + _MATRICES,
    )
    return prim


def matrix_sizes(a: Value, square: bool = False) -> tuple[Shape, int, int, int]:
    """The batch, the numbers of rows and of columns, and the lesser of those."""
    require(a.ndim >= 2, "it takes matrices, which have at least 2 dimensions.")
    m, n = a.shape[-2:]
    if square and not expect(m == n):
        raise RuntimeError(f"it takes square matrices, got shape {a.shape}.")
    return a.shape[:-2], m, n, n if square else sym_min(m, n)


def _places(compare: Callable[[Value, Value], Value], x: Value) -> Value:
    """The mask of the elements of `x` for which `compare(row, column)` holds."""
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
    """A submatrix, whose `rows` and `columns` are each given as `(start, stop)`."""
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
    """Matrices of the shape of `like`, whose column `j` repeats element `j` of `vector`."""
    dims = without(tuple(range(like.ndim)), like.ndim - 2)
    found: Value = broadcast_in_dim(vector, shape=like.shape, dims=dims)
    return found


def over_gaps(x: Value, values: Value) -> Value:
    """`x[i, j] / (values[j] - values[i])`, and 0 on the diagonal."""
    values, same = convert_element_type(values, dtype=x.dtype), on_diagonal(x)
    gaps = where(same, 1, sub(by_column(values, x), by_row(values, x)))
    found: Value = where(same, 0, div(x, gaps))
    return found
