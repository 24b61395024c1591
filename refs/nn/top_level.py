"""The operators of neural networks that PyTorch has at its top level, as `torch.conv2d`."""

from refs.nn.functional import (
    adaptive_avg_pool1d,
    avg_pool1d,
    channel_shuffle,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    cosine_similarity,
    group_norm,
    layer_norm,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    pairwise_distance,
    pdist,
    pixel_shuffle,
    pixel_unshuffle,
    rms_norm,
)
from refs.nn.functional.convolutions import convolution
from refs.nn.functional.normalization import native_group_norm, native_layer_norm

__all__ = [
    "adaptive_avg_pool1d", "avg_pool1d", "channel_shuffle", "conv1d", "conv2d", "conv3d",
    "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution", "cosine_similarity",
    "group_norm", "layer_norm", "max_pool1d", "max_pool2d", "max_pool3d", "native_group_norm",
    "native_layer_norm", "pairwise_distance", "pdist", "pixel_shuffle", "pixel_unshuffle",
    "rms_norm",
]  # fmt: skip
