"""Matrix products of float8 and int8 operands, whose terms are summed in a wider dtype."""

import math

from prims.dtypes import FLOAT8, float8_e8m0fnu, float32, int8, int32, uint8
from prims.errors import ArgumentError
from prims.layout import equal_shapes
from prims.symbolic import expect
from refs.core import DType, Shape, Tensor, cast, ref, require_dtype
from refs.creation import arange

__all__ = ["_int_mm", "_scaled_mm"]

#: The rows and columns of the blocks that may share a float32 scale, in `input` and in `mat2`.
_BLOCKS = (((1, 128), (128, 128)), ((1, 128), (128, 1)), ((128, 128), (128, 1)))
#: In the microscaling (MX) formats, so many terms share a power of two.
_MX_BLOCK = (1, 32)


def _require_matrices(op: str, a: Tensor, b: Tensor) -> None:
    if (a.ndim, b.ndim) != (2, 2) or not expect(a.shape[1] == b.shape[0]):
        raise RuntimeError(f"{op}: shapes {a.shape} and {b.shape} are not (m, k) and (k, n).")


@ref(out="exact")
def _int_mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of an (m, k) matrix of int8 or uint8 and a (k, n) one of int8, in int32.

    Every term and every sum is exact, unless it leaves int32, where it wraps.

    >>> _int_mm(tensor([[100, 100]], dtype=int8), tensor([[100], [-1]], dtype=int8))
    tensor([[9900]], dtype=int32)
    """
    require_dtype("_int_mm", input.dtype, frozenset({int8, uint8}))
    require_dtype("_int_mm", mat2.dtype, frozenset({int8}), "mat2")
    _require_matrices("_int_mm", input, mat2)
    return cast(input, int32) @ cast(mat2, int32)


def _blocks_in(shape: Shape, block: Shape) -> Shape:
    """How many blocks cover each dim. The last may be cut short."""
    return tuple((size + n - 1) // n for size, n in zip(shape, block, strict=True))


def _dequantized(x: Tensor, scale: Tensor, block: Shape) -> Tensor:
    """Each element of a matrix times the scale of its block."""
    for dim, n in enumerate(block):
        scale = scale.index_select(dim, arange(x.shape[dim]) // n)
    return x * scale


def _unswizzled(scale: Tensor, x: Tensor) -> Tensor:
    """The MX scales of `x` as a padded matrix, from the tiles of 128 by 4 that cuBLAS reads."""
    rows, columns = _blocks_in(_blocks_in(x.shape, _MX_BLOCK), (128, 4))
    if not expect(math.prod(scale.shape) == 512 * rows * columns):
        raise ArgumentError(
            f"_scaled_mm: {x.shape[0]} lines of {x.shape[1]} terms take {512 * rows * columns} "
            f"float8_e8m0fnu scales, padded and swizzled; got shape {scale.shape}."
        )
    tiles = cast(scale, float32).reshape(rows, columns, 32, 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).reshape(128 * rows, 4 * columns)


def _scaled_product(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
    """The product of two float32 matrices, scaled as the scales' shapes and dtypes imply."""
    shapes, dtypes = (scale_a.shape, scale_b.shape), {scale_a.dtype, scale_b.dtype}
    if dtypes == {float8_e8m0fnu}:
        left = _dequantized(a, _unswizzled(scale_a, a), _MX_BLOCK)
        return left @ _dequantized(b.T, _unswizzled(scale_b, b.T), _MX_BLOCK).T
    if dtypes == {float32}:
        if shapes == ((a.shape[0], 1), (1, b.shape[1])):
            return a @ b * scale_a * scale_b
        if all(math.prod(shape) == 1 for shape in shapes):
            return a @ b * scale_a.reshape(()) * scale_b.reshape(())
        for left_block, right_block in _BLOCKS:
            if shapes == (_blocks_in(a.shape, left_block), _blocks_in(b.shape, right_block)):
                return _dequantized(a, scale_a, left_block) @ _dequantized(b, scale_b, right_block)
    raise ArgumentError(
        f"_scaled_mm: scales of {scale_a.dtype} {scale_a.shape} and {scale_b.dtype} "
        f"{scale_b.shape} do not suit matrices {a.shape} and {b.shape}. Pass float32 scales: one "
        "number each, (m, 1) and (1, n), or one for each block of 128 terms."
    )


@ref(out="exact")
def _scaled_mm(
    input: Tensor,
    mat2: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    scale_result: Tensor | None = None,
    out_dtype: DType | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """`(input * scale_a) @ (mat2 * scale_b) + bias`, for float8 matrices (m, k) and (k, n).

    It is summed in float32, and converted to `out_dtype`, by default that of `input`. The scales
    are float32, and their shapes say which elements share one. With `K = ceil(k / 128)`, and `M`
    and `N` likewise, they are one element each, by tensor; (m, 1) and (1, n), by row; or by block
    (m, K) and (K, N), (m, K) and (K, n), or (M, K) and (K, n).

    Scales of float8_e8m0fnu serve 32 terms each. Those of `input` are a matrix with a row for each
    of its rows, and those of `mat2` one with a row for each column. Each is padded to tiles of 128
    by 4, which follow one another, with `[r, c]` of a tile at `r % 32 * 16 + r // 32 * 4 + c`.

    `bias` has n elements. `scale_result` and `use_fast_accum` change nothing, as on PyTorch's CPU.

    >>> x = tensor([[1.0, 2.0]]).to(float8_e4m3fn)
    >>> _scaled_mm(x, x.T, tensor(0.5), tensor(4.0), out_dtype=float32)
    tensor([[10.]])
    """
    _require_matrices("_scaled_mm", input, mat2)
    if not {input.dtype, mat2.dtype} <= FLOAT8:
        raise ArgumentError(
            f"_scaled_mm: expected float8 matrices, got {input.dtype} and {mat2.dtype}. Use mm."
        )
    if scale_result is not None and (scale_result.dtype, scale_result.numel()) != (float32, 1):
        raise RuntimeError("_scaled_mm: scale_result must be one number of float32.")
    result = _scaled_product(cast(input, float32), cast(mat2, float32), scale_a, scale_b)
    if bias is not None:
        if not equal_shapes((bias.numel(),), mat2.shape[1:]):
            raise RuntimeError(f"_scaled_mm: bias {bias.shape} needs {mat2.shape[1]} elements.")
        result = result + cast(bias, float32).flatten()
    return cast(result, input.dtype if out_dtype is None else out_dtype)
