"""The operators of neural networks that PyTorch has at its top level, as `torch.conv2d`.

Those defined here have a signature of their own there, and are otherwise `functional`'s.
"""

from refs.core import Tensor
from refs.nn import functional
from refs.nn.functional import (
    adaptive_avg_pool1d,
    avg_pool1d,
    bilinear,
    celu,
    celu_,
    channel_shuffle,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    cosine_similarity,
    elu,
    group_norm,
    hardshrink,
    layer_norm,
    leaky_relu,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    pairwise_distance,
    pdist,
    pixel_shuffle,
    pixel_unshuffle,
    prelu,
    relu,
    relu_,
    rms_norm,
    selu,
    selu_,
    softplus,
    threshold,
    threshold_,
)
from refs.nn.functional.convolutions import convolution
from refs.nn.functional.normalization import native_group_norm, native_layer_norm

__all__ = [
    "adaptive_avg_pool1d", "alpha_dropout", "avg_pool1d", "batch_norm", "bilinear", "celu", "celu_",
    "channel_shuffle", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "convolution", "cosine_similarity", "dropout", "elu", "embedding",
    "feature_alpha_dropout", "group_norm", "hardshrink", "instance_norm", "layer_norm",
    "leaky_relu", "max_pool1d", "max_pool2d", "max_pool3d", "native_group_norm",
    "native_layer_norm", "pairwise_distance", "pdist", "pixel_shuffle", "pixel_unshuffle", "prelu",
    "relu", "relu_", "rms_norm", "selu", "selu_", "softplus", "threshold", "threshold_",
]  # fmt: skip


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return functional.dropout(input, p, train)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.alpha_dropout`."""
    return functional.alpha_dropout(input, p, train)


def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.feature_alpha_dropout`."""
    return functional.feature_alpha_dropout(input, p, train)


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weight and the bias first."""
    return functional.batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weight and the bias first."""
    return functional.instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding`, with the weight first. A negative `padding_idx` names no row."""
    padding = padding_idx if padding_idx >= 0 else None
    return functional.embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)
