"""Layers as ATen's kernels take them: with modes as numbers, and with what backward needs."""

from collections.abc import Sequence

import prims
from prims.dtypes import uint8
from prims.symbolic import expect
from refs.core import Tensor, cast, ref, standing_for, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.core.orders import keeping_channels_last
from refs.creation import zeros
from refs.nn.functional import grid_sample
from refs.nn.functional.interpolation import interpolate, resized
from refs.nn.functional.normalization import channel_norm
from refs.nn.functional.vision import rrelu, rrelu_
from refs.reductions import var_mean

__all__ = [
    "_batch_norm_with_update", "_native_batch_norm_legit", "_upsample_bilinear2d_aa",
    "grid_sampler_2d", "grid_sampler_3d", "native_batch_norm", "rrelu", "rrelu_",
]  # fmt: skip

_RUNNING = "running_mean", "running_var"
_tracking = ref(
    out="exact", nondifferentiable=_RUNNING, mutates=_RUNNING, order=keeping_channels_last(4, 5)
)

NUMBERED_MODES = """
`interpolation_mode` is 0 for 'bilinear', 1 for 'nearest' and, in two dims only, 2 for 'bicubic'.
`padding_mode` is 0 for 'zeros', 1 for 'border' and 2 for 'reflection'.
"""


def batch_statistics(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Each channel's mean and `1 / sqrt(var + eps)`, as constants in the computation dtype."""
    x = widened(prims.stop_gradient(input))
    variance, mean = var_mean(x, (0, *range(2, x.ndim)), correction=0)
    return mean, (variance + eps).rsqrt()


@_tracking
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, with each channel's mean and `1 / sqrt(var + eps)` over the batch as constants.

    Those two have the dtype of the parameters. Outside `training` they are empty.

    >>> native_batch_norm(tensor([[0.0], [2.0]]), None, None, None, None, True, 0.1, 3.0)[1:]
    (tensor([1.]), tensor([0.5000]))
    """
    op, dims = "native_batch_norm", (0, *range(2, input.ndim)) if training else None
    if training and not expect(input.numel() > 0):
        raise RuntimeError(f"{op}: an input of shape {input.shape} has no statistics.")
    result = channel_norm(op, input, dims, running_mean, running_var, weight, bias, momentum, eps)
    dtype = next(x.dtype for x in (weight, bias, running_mean, input) if x is not None)
    if not training:
        return result, zeros(0, dtype=dtype), zeros(0, dtype=dtype)
    mean, rstd = batch_statistics(input, eps)
    return result, cast(mean, dtype), cast(rstd, dtype)


@standing_for(native_batch_norm)
def _native_batch_norm_legit(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: object, **options: object
) -> tuple[Tensor, Tensor, Tensor]:
    """`native_batch_norm`, from whose arguments the two running statistics may be left out."""
    has_them = not isinstance(rest[0], bool) if rest else "running_mean" in options
    return native_batch_norm(
        input, weight, bias, *[None] * (0 if has_them else 2), *rest, **options
    )


@_tracking
def _batch_norm_with_update(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`native_batch_norm` in training, and an empty fourth result in place of cuDNN's workspace.

    >>> mean, var = zeros(1), ones(1)
    >>> _ = _batch_norm_with_update(tensor([[1.0], [3.0]]), None, None, mean, var, 0.5, 1e-5)
    >>> mean, var
    (tensor([1.]), tensor([1.5000]))
    """
    found = native_batch_norm(input, weight, bias, running_mean, running_var, True, momentum, eps)
    return *found, zeros(0, dtype=uint8)


@ref(order=keeping_channels_last(4), saves={})
def _upsample_bilinear2d_aa(
    input: Tensor,
    output_size: Sequence[int] | None,
    align_corners: bool,
    scales_h: float | Sequence[float] | None = None,
    scales_w: float | None = None,
    *,
    scale_factors: Sequence[float] | None = None,
) -> Tensor:
    """`interpolate` of `(N, C, H, W)` to `output_size` in the mode 'bilinear', with `antialias`.

    A scale that is given places the samples as `scale_factor` does. With None for `output_size`,
    the two `scale_factors` give it, which may also come fourth.

    >>> _upsample_bilinear2d_aa(tensor([[[[0.0, 7.0, 0.0, 0.0]]]]), [1, 2], False)
    tensor([[[[3., 1.]]]])
    """
    if isinstance(scales_h, Sequence):
        scale_factors, scales_h = scales_h, None
    if input.ndim != 4 or [len(x) for x in (output_size, scale_factors) if x is not None] != [2]:
        raise RuntimeError(
            "_upsample_bilinear2d_aa: expected a 4-d input, and either two sizes or two factors; "
            f"got shape {input.shape}, {output_size} and {scale_factors}."
        )
    if output_size is None:
        return interpolate(input, None, scale_factors, "bilinear", align_corners, antialias=True)
    return resized(input, tuple(output_size), (scales_h, scales_w), "bilinear", align_corners, True)


def _grid_sampler(rank: int, doc: str) -> RefFunction[..., Tensor]:
    op, modes = f"grid_sampler_{rank}d", grid_sample.op.traits.modes

    def grid_sampler(
        input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
    ) -> Tensor:
        if input.ndim != rank + 2:
            raise RuntimeError(f"{op}: expected a {rank + 2}-d input, got shape {input.shape}.")
        named_modes = modes["mode"][interpolation_mode], modes["padding_mode"][padding_mode]
        return grid_sample(input, grid, *named_modes, align_corners)

    # Only an image can be sampled in the mode 'bicubic'.
    numbers = {"interpolation_mode": (0, 1, 2) if rank == 2 else (0, 1), "padding_mode": (0, 1, 2)}
    return ref(modes=numbers, notes=NUMBERED_MODES)(named(op, grid_sampler, doc))


grid_sampler_2d = _grid_sampler(
    2,
    """`grid_sample` of `(N, C, H, W)` at a grid of `(N, h, w, 2)`, with its modes as numbers.

    >>> grid_sampler_2d(tensor([[[[1.0, 5.0]]]]), zeros(1, 1, 1, 2), 0, 0, True)
    tensor([[[[3.]]]])
    """,
)
grid_sampler_3d = _grid_sampler(
    3,
    """`grid_sample` of `(N, C, D, H, W)` at a grid of `(N, d, h, w, 3)`, with its modes as numbers.

    >>> grid_sampler_3d(arange(8.0).view(1, 1, 2, 2, 2), zeros(1, 1, 1, 1, 3), 0, 0, True)
    tensor([[[[[3.5000]]]]])
    """,
)
