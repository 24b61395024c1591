"""Layers lowered once with symbolic sizes give what direct calls do at other sizes."""

import numpy as np
import pytest
import sympy

import decomp
import refs
from refs.nn import functional as F
from tests.refs.nn.comparing import normal

WEIGHT, VECTOR = normal(4, 4, 3), 1 + abs(normal(4))

LAYERS = {
    "conv": lambda x: F.conv1d(x, WEIGHT, VECTOR, 2, 1),
    "conv same": lambda x: F.conv1d(x, WEIGHT[:, :2, :2], padding="same", groups=2),
    "conv_transpose": lambda x: F.conv_transpose1d(x, WEIGHT, None, 2, 1, 1),
    "max_pool": lambda x: F.max_pool1d(x, 3, 2, 1),
    "max_pool indices": lambda x: F.max_pool1d(x, 3, 2, return_indices=True)[1],
    "avg_pool": lambda x: F.avg_pool1d(x, 3, 2, 1, ceil_mode=True),
    "global pool": lambda x: F.adaptive_avg_pool1d(x, 1),
    "adaptive pool": lambda x: F.adaptive_avg_pool1d(x, 3),
    "batch_norm": lambda x: F.batch_norm(x, VECTOR, VECTOR, VECTOR),
    "group_norm": lambda x: F.group_norm(x, 2, VECTOR),
    "layer_norm": lambda x: F.layer_norm(x.mT, [4], VECTOR),
    "linear": lambda x: F.linear(x.mT, WEIGHT[..., 0], VECTOR),
    "attention": lambda x: F.scaled_dot_product_attention(x.mT, x.mT, x.mT, is_causal=True),
    "embedding": lambda x: F.embedding((x > 0).long(), WEIGHT[0], 0),
    "cross_entropy": lambda x: F.cross_entropy(x, (x[:, 0] > 0).long(), label_smoothing=0.1),
    "nearest": lambda x: F.interpolate(x, scale_factor=1.5),
    "linear resize": lambda x: F.interpolate(x, 7, mode="linear", align_corners=True),
    "reflect": lambda x: F.pad(x, (2, 1), "reflect"),
    "circular": lambda x: F.pad(x, (2, 1), "circular"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_one_lowering_serves_every_batch_and_length(name):
    spec = decomp.TensorSpec((sympy.Symbol("n"), 4, sympy.Symbol("s")), refs.float64)
    lowered = decomp.lower(decomp.trace(LAYERS[name], spec), "prims")
    assert not {"prims.argreduce", "prims.argsort", "prims.scan"} & set(lowered.op_counts())
    for batch, length in [(1, 4), (3, 7), (4, 10)]:
        x = refs.tensor(normal(batch, 4, length))
        np.testing.assert_allclose(lowered(x), LAYERS[name](x), atol=1e-12)


def test_a_lowered_layer_norm_takes_rows_of_no_elements():
    spec = decomp.TensorSpec((2, sympy.Symbol("s")), refs.float64)
    graph = decomp.trace(lambda x: refs.native_layer_norm(x, x.shape[1:], None, None, 0.1), spec)
    result, mean, rstd = decomp.lower(graph)(np.ones((2, 0)))
    assert result.shape == (2, 0) and mean.tolist() == [[0], [0]] and rstd.isnan().all()
