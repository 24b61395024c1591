"""The backward ops of resizing an image, and of sampling one at the points of a grid."""

from collections.abc import Callable, Sequence

from refs.backward.rule import Gradients, gradients, masked, require_floats, transposed
from refs.core import Tensor, ref
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.nn.functional.interpolation import resized
from refs.nn.native import NUMBERED_MODES, grid_sampler_2d, grid_sampler_3d

__all__ = [
    "_upsample_bicubic2d_aa_backward", "_upsample_bilinear2d_aa_backward",
    "_upsample_lanczos2d_aa_backward", "_upsample_nearest_exact1d_backward",
    "_upsample_nearest_exact2d_backward", "_upsample_nearest_exact3d_backward",
    "grid_sampler_2d_backward", "grid_sampler_3d_backward", "upsample_bicubic2d_backward",
    "upsample_bilinear2d_backward", "upsample_linear1d_backward", "upsample_nearest1d_backward",
    "upsample_nearest2d_backward", "upsample_nearest3d_backward", "upsample_trilinear3d_backward",
]  # fmt: skip

_UPSAMPLING = """
Each output's gradient is added to the samples that it was made from, times their weights.
`input_size` is the shape of the result, `(N, C, *spatial)`, and `output_size` holds the spatial
sizes of `grad_output`, which is floating. A positive scale places the samples as `scale_factor`
does, except that the mode 'nearest' ignores a fractional one where a size stays or doubles.
"""

_SAMPLING = """
Each point's gradient is added to the pixels that it was made from, times their weights. A
coordinate's gradient is the slope of the interpolated image along it, times `grad_output`, summed
over the channels. It is 0 in the mode 'nearest', and in 'bilinear' on or beyond a border that the
coordinate is clamped to. The first result is None unless `output_mask` asks for it; the second is
always given.
"""


def _is_whole(scale: float | None, length: int, count: int) -> bool:
    """Whether a size stays or doubles, though `scale` says otherwise."""
    return scale is not None and not float(scale).is_integer() and count in (length, 2 * length)


def _upsample(
    op: str, mode: str, rank: int, shown: str, antialias: bool = False
) -> RefFunction[..., Tensor]:
    """The backward op of a mode and a rank, whose example gives the elements `shown`.

    There are six signatures, since ATen names the scales by rank, and only the filters take
    `align_corners`.
    """
    is_nearest = "nearest" in mode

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
        (nearest1d, nearest2d, nearest3d) if is_nearest else (filter1d, filter2d, filter3d)
    )
    doc = f"""The transpose of `interpolate` in the mode {mode!r}{", with `antialias`" * antialias}.

    >>> g = tensor([1.0, 2.0, 4.0]).view({"1, " * (rank + 1)}3)
    >>> {op}(g, g.shape[2:], [{"1, " * (rank + 1)}2]{"" if is_nearest else ", False"}).flatten()
    tensor([{shown}])
    """
    return ref(notes=_UPSAMPLING)(named(op, bodies[rank - 1], doc))


upsample_nearest1d_backward, upsample_nearest2d_backward, upsample_nearest3d_backward = (
    _upsample(f"upsample_nearest{rank}d_backward", "nearest", rank, "3., 4.") for rank in (1, 2, 3)
)
(
    _upsample_nearest_exact1d_backward,
    _upsample_nearest_exact2d_backward,
    _upsample_nearest_exact3d_backward,
) = (
    _upsample(f"_upsample_nearest_exact{rank}d_backward", "nearest-exact", rank, "1., 6.")
    for rank in (1, 2, 3)
)
upsample_linear1d_backward, upsample_bilinear2d_backward, upsample_trilinear3d_backward = (
    _upsample(f"upsample_{mode}{rank}d_backward", mode, rank, "2., 5.")
    for rank, mode in enumerate(("linear", "bilinear", "trilinear"), 1)
)
upsample_bicubic2d_backward = _upsample(
    "upsample_bicubic2d_backward", "bicubic", 2, "1.7396, 5.2604"
)
_upsample_bilinear2d_aa_backward = _upsample(
    "_upsample_bilinear2d_aa_backward", "bilinear", 2, "2., 5.", antialias=True
)
_upsample_bicubic2d_aa_backward = _upsample(
    "_upsample_bicubic2d_aa_backward", "bicubic", 2, "1.8026, 5.1974", antialias=True
)
_upsample_lanczos2d_aa_backward = _upsample(
    "_upsample_lanczos2d_aa_backward", "lanczos", 2, "1.6276, 5.3724", antialias=True
)


def _grid_sampler(sampler: RefFunction[..., Tensor], doc: str) -> RefFunction[..., Gradients]:
    def backward(
        grad_output: Tensor,
        input: Tensor,
        grid: Tensor,
        interpolation_mode: int,
        padding_mode: int,
        align_corners: bool,
        output_mask: Sequence[bool],
    ) -> Gradients:
        options = interpolation_mode, padding_mode, align_corners
        found = gradients(lambda x, at: sampler(x, at, *options), grad_output, input, grid)
        return masked(output_mask, *found)[0], found[1]

    declare = ref(modes=sampler.op.traits.modes, notes=_SAMPLING + NUMBERED_MODES)
    return declare(named(f"{sampler.__name__}_backward", backward, doc))


grid_sampler_2d_backward = _grid_sampler(
    grid_sampler_2d,
    """The gradients of `grid_sampler_2d` in its input and its grid, in the shapes of those.

    >>> x, point = tensor([[[[1.0, 5.0]]]]), zeros(1, 1, 1, 2)
    >>> grid_sampler_2d_backward(ones(1, 1, 1, 1), x, point, 0, 1, True, [True, True])
    (tensor([[[[0.5000, 0.5000]]]]), tensor([[[[2., 0.]]]]))
    """,
)
grid_sampler_3d_backward = _grid_sampler(
    grid_sampler_3d,
    """The gradients of `grid_sampler_3d` in its input and its grid, in the shapes of those.

    >>> x, point = arange(8.0).view(1, 1, 2, 2, 2), zeros(1, 1, 1, 1, 3)
    >>> grid_sampler_3d_backward(ones(1, 1, 1, 1, 1), x, point, 0, 1, True, [False, True])
    (None, tensor([[[[[0.5000, 1.0000, 2.0000]]]]]))
    """,
)
