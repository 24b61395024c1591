"""What the operators on batches of matrices share: checks, broadcasting, layout and failure."""

import prims
from prims import dtypes
from prims.errors import LinAlgError
from prims.layout import broadcast_shapes, equal_shapes
from prims.ops.matrices import FACTORABLE
from prims.symbolic import expect
from refs.core import DType, Shape, Tensor, cast, refuse_if, require_dtype, require_same_dtype
from refs.core.orders import reordered
from refs.creation import arange, eye
from refs.elementwise import where
from refs.shapes.broadcasting import stretched

MATRICES = """
A matrix lies along the last two dims, and `*` stands for any batch dims before them. The matrices
of a call have one dtype, which is float32, float64, complex64 or complex128.
"""


def require_matrices(
    op: str, x: Tensor, square: bool = False, accepted: frozenset[DType] = FACTORABLE
) -> None:
    """Refuse what is no batch of matrices in an `accepted` dtype."""
    require_dtype(op, x.dtype, accepted)
    if x.ndim < 2:
        raise RuntimeError(f"{op}: expected at least 2 dimensions, got shape {x.shape}.")
    if square and not expect(x.shape[-2] == x.shape[-1]):
        raise RuntimeError(f"{op}: expected square matrices, got shape {x.shape}.")


def require_system(op: str, a: Tensor, b: Tensor, left: bool = True) -> None:
    """Refuse a square `a` and a `b` that do not fit in `a @ x = b`, or else in `x @ a = b`."""
    require_matrices(op, a, square=True)
    require_matrices(op, b)
    require_same_dtype(op, a, b)
    if not expect(b.shape[-2 if left else -1] == a.shape[-1]):
        equation = "A @ X = B" if left else "X @ A = B"
        raise RuntimeError(f"{op}: shapes {a.shape} of A and {b.shape} of B do not fit {equation}.")


def holds_vectors(a: Tensor, b: Tensor) -> bool:
    """Whether the right-hand side `b` is one vector, or one for each matrix of `a`."""
    return b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape == a.shape[:-1])


def require_shape(op: str, name: str, x: Tensor, shape: Shape) -> None:
    """Refuse an argument that does not have the `shape` which the matrices ask for."""
    if not equal_shapes(x.shape, shape):
        raise RuntimeError(f"{op}: {name} must have shape {shape} here, got {x.shape}.")


def broadcast_batches(op: str, *matrices: Tensor) -> list[Tensor]:
    """The matrices, with their leading dims broadcast together."""
    batch = broadcast_shapes(op, [x.shape[:-2] for x in matrices])
    return [stretched(op, x, (*batch, *x.shape[-2:])) for x in matrices]


def diagonal_of(x: Tensor) -> Tensor:
    """A view of the diagonal of each matrix."""
    return x.diagonal(0, -2, -1)


def identity_like(x: Tensor) -> Tensor:
    """Ones on the diagonal and zeros elsewhere, in the shape and the dtype of `x`."""
    return stretched("eye", eye(*x.shape[-2:], dtype=x.dtype), x.shape)


def places(x: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each element of a matrix."""
    rows, columns = (arange(size, dtype=dtypes.int32) for size in x.shape[-2:])
    return rows.unsqueeze(-1), columns


def unit_lower(x: Tensor) -> Tensor:
    """What lies below the diagonal of `x`, with ones on it and zeros above."""
    rows, columns = places(x)
    return where(rows > columns, x, cast(rows == columns, x.dtype))


def rows_of(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]` for each matrix. The batch of `rows` broadcasts to that of `x`."""
    return prims.gather(x, stretched("gather", rows.unsqueeze(-1), x.shape), x.ndim - 2)


def column_major(x: Tensor) -> Tensor:
    """A new result with each matrix laid out by columns, as LAPACK leaves it and PyTorch too."""
    return reordered(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def first_failure(fails: Tensor) -> Tensor:
    """LAPACK's `info`: the place along the last dim, from 1, of the first True, or else 0."""
    passed = (fails.cumsum(-1) == 0).sum(-1)
    return cast((passed + 1) * fails.any(-1), dtypes.int32)


def refuse_singular(op: str, fails: Tensor) -> None:
    """Raise if any of `fails` holds."""
    refuse_if(
        fails,
        "{}: a matrix is singular: its elimination met a pivot of zero. Use pinv or lstsq, or an "
        "_ex form, which reports that for each matrix.",
        op,
        error=LinAlgError,
    )
