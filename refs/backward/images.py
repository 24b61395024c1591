"""The backward ops of resizing an image, and of sampling one at the points of a grid."""

from collections.abc import Callable, Sequence

from refs.backward.rule import Gradients, gradients, masked, require_floats, transposed
from refs.core import Tensor, ref
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.nn.functional.interpolation import resized
from refs.nn.native import grid_sampler_2d, grid_sampler_3d

__all__ = [
    "_upsample_bicubic2d_aa_backward", "_upsample_bilinear2d_aa_backward",
    "_upsample_lanczos2d_aa_backward", "_upsample_nearest_exact1d_backward",
    "_upsample_nearest_exact2d_backward", "_upsample_nearest_exact3d_backward",
    "grid_sampler_2d_backward", "grid_sampler_3d_backward", "upsample_bicubic2d_backward",
    "upsample_bilinear2d_backward", "upsample_linear1d_backward", "upsample_nearest1d_backward",
    "upsample_nearest2d_backward", "upsample_nearest3d_backward", "upsample_trilinear3d_backward",
]  # fmt: skip

_UPSAMPLE = """The transpose of `interpolate` in the mode {!r}{}.

Each output's gradient is added to the samples that it drew on, times their weights. `input_size` is
the shape of the result, and `output_size` the spatial sizes of `grad_output`. A scale that is given
places the samples as `scale_factor` does, but in the mode 'nearest' not if the size stays or
doubles.

>>> upsample_nearest1d_backward(tensor([[[1.0, 2.0, 3.0, 4.0]]]), [4], [1, 1, 2])
tensor([[[3., 7.]]])
"""


def _is_whole(scale: float | None, length: int, count: int) -> bool:
    """Whether a size stays or doubles, though `scale` says otherwise."""
    return scale is not None and not float(scale).is_integer() and count in (length, 2 * length)


def _upsample(op: str, mode: str, rank: int, antialias: bool = False) -> RefFunction[..., Tensor]:
    """ATen gives each rank its own names for the scales, and only filters take `align_corners`."""

    def backward(
        grad: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        align_corners: bool | None,
        *scales: float | None,
    ) -> Tensor:
        require_floats(grad)
        if (len(output_size), len(input_size)) != (rank, rank + 2):
            raise RuntimeError(
                f"{op}: output_size must be {rank} sizes and input_size {rank + 2}, got "
                f"{output_size} and {input_size}."
            )
        if mode == "nearest":
            dims = zip(scales, input_size[2:], output_size, strict=True)
            scales = tuple(None if _is_whole(f, n, m) else f for f, n, m in dims)
        options = tuple(output_size), scales, mode, align_corners, antialias
        return transposed(lambda x: resized(x, *options), grad, input_size)

    def nearest1d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        scales: float | None = None,
    ) -> Tensor:
        return backward(grad_output, output_size, input_size, None, scales)

    def nearest2d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        return backward(grad_output, output_size, input_size, None, scales_h, scales_w)

    def nearest3d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        return backward(grad_output, output_size, input_size, None, scales_d, scales_h, scales_w)

    def filter1d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        align_corners: bool,
        scales: float | None = None,
    ) -> Tensor:
        return backward(grad_output, output_size, input_size, align_corners, scales)

    def filter2d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        align_corners: bool,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        return backward(grad_output, output_size, input_size, align_corners, scales_h, scales_w)

    def filter3d(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        align_corners: bool,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        scales = scales_d, scales_h, scales_w
        return backward(grad_output, output_size, input_size, align_corners, *scales)

    bodies: Sequence[Callable[..., Tensor]] = (
        (nearest1d, nearest2d, nearest3d) if "nearest" in mode else (filter1d, filter2d, filter3d)
    )
    doc = _UPSAMPLE.format(mode, ", with `antialias`" * antialias)
    return ref()(named(op, bodies[rank - 1], doc))


upsample_nearest1d_backward, upsample_nearest2d_backward, upsample_nearest3d_backward = (
    _upsample(f"upsample_nearest{rank}d_backward", "nearest", rank) for rank in (1, 2, 3)
)
(
    _upsample_nearest_exact1d_backward,
    _upsample_nearest_exact2d_backward,
    _upsample_nearest_exact3d_backward,
) = (_upsample(f"_upsample_nearest_exact{n}d_backward", "nearest-exact", n) for n in (1, 2, 3))
upsample_linear1d_backward = _upsample("upsample_linear1d_backward", "linear", 1)
upsample_bilinear2d_backward = _upsample("upsample_bilinear2d_backward", "bilinear", 2)
upsample_bicubic2d_backward = _upsample("upsample_bicubic2d_backward", "bicubic", 2)
upsample_trilinear3d_backward = _upsample("upsample_trilinear3d_backward", "trilinear", 3)
(
    _upsample_bilinear2d_aa_backward,
    _upsample_bicubic2d_aa_backward,
    _upsample_lanczos2d_aa_backward,
) = (
    _upsample(f"_upsample_{mode}2d_aa_backward", mode, 2, antialias=True)
    for mode in ("bilinear", "bicubic", "lanczos")
)


def _grid_sampler(sampler: RefFunction[..., Tensor]) -> RefFunction[..., Gradients]:
    def backward(
        grad_output: Tensor,
        input: Tensor,
        grid: Tensor,
        interpolation_mode: int,
        padding_mode: int,
        align_corners: bool,
        output_mask: Sequence[bool],
    ) -> Gradients:
        """The gradients of `grid_sample` in its input and its grid. The modes are numbers.

        That of the input is None unless `output_mask` asks for it; that of the grid is always
        given. A coordinate has no slope on or beyond a border that it is clamped to.

        >>> x, point = tensor([[[[1.0, 5.0]]]]), zeros(1, 1, 1, 2)
        >>> grid_sampler_2d_backward(ones(1, 1, 1, 1), x, point, 0, 1, True, [True, True])
        (tensor([[[[0.5000, 0.5000]]]]), tensor([[[[2., 0.]]]]))
        """
        options = interpolation_mode, padding_mode, align_corners
        found = gradients(lambda x, at: sampler(x, at, *options), grad_output, input, grid)
        return masked(output_mask, *found)[0], found[1]

    return ref(modes=sampler.op.traits.modes)(named(f"{sampler.__name__}_backward", backward))


grid_sampler_2d_backward = _grid_sampler(grid_sampler_2d)
grid_sampler_3d_backward = _grid_sampler(grid_sampler_3d)
