"""ATen's backward ops, against differences of their forward ops and values worked out by hand."""

import math

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import decomp
import refs
from refs.nn import functional as F


def f(*shape):
    return refs.tensor(np.random.default_rng(shape).standard_normal(shape))


def differences(forward, x, grad, step=1e-6):
    """The gradient of `(forward(x) * grad).sum()` by central differences."""
    bumps = refs.eye(x.numel(), dtype=x.dtype).reshape(-1, *x.shape) * step
    slopes = [((forward(x + b) - forward(x - b)) * grad).sum().item() / (2 * step) for b in bumps]
    return np.reshape(slopes, x.shape)


w, kernel, labels = f(4), f(3, 2, 2), refs.tensor([3, -100, 0])
q, k, v = f(1, 2, 3, 2), f(1, 1, 4, 2), f(1, 1, 4, 2).flip(2)
steps = [2], [1], [1], False, [0], 1


def attention_in_the_key(g, k):
    out = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    scores = (q @ k.mT / math.sqrt(2)).masked_fill(refs.ones(3, 4).tril() == 0, -math.inf)
    backward = refs._scaled_dot_product_flash_attention_for_cpu_backward
    return backward(g, q, k, v, out, scores.logsumexp(-1), 0.0, True)[1]


def batch_norm_in_the_input(g, x):
    _, *saved = refs.native_batch_norm(x, w, None, None, None, True, 0.1, 0.5)
    return refs.native_batch_norm_backward(g, x, w, None, None, *saved, True, 0.5, [1, 0, 0])[0]


#: A forward op, its backward op from the gradient and the input, and that input.
PAIRS = {
    "gelu": (F.gelu, refs.gelu_backward, f(5)),
    "mish": (F.mish, refs.mish_backward, f(5)),
    "elu": (F.elu, lambda g, x: refs.elu_backward(g, 1, 1, 1, True, F.elu(x)), f(5)),
    "log_softmax": (
        lambda x: x.log_softmax(0),
        lambda g, x: refs._log_softmax_backward_data(g, x.log_softmax(0), 0, x.dtype),
        f(3, 2),
    ),
    "nll_loss": (
        lambda x: F.nll_loss(x, labels, w),
        lambda g, x: refs.nll_loss_backward(g, x, labels, w, 1, -100, w[3] + w[0]),
        f(3, 4),
    ),
    "convolution": (
        lambda x: refs.convolution(x, kernel, None, *steps),
        lambda g, x: refs.convolution_backward(g, x, kernel, None, *steps, [1, 0, 0])[0],
        f(1, 2, 5),
    ),
    "upsample": (
        lambda x: F.interpolate(x, (3, 5), mode="bilinear"),
        lambda g, x: refs.upsample_bilinear2d_backward(g, (3, 5), x.shape, False),
        f(1, 1, 2, 3),
    ),
    "batch_norm": (
        lambda x: F.batch_norm(x, None, None, w, None, True, eps=0.5),
        batch_norm_in_the_input,
        f(3, 4),
    ),
    "attention": (
        lambda k: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        attention_in_the_key,
        k,
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_backward_op_is_the_derivative_before_and_after_lowering(name):
    forward, backward, x = PAIRS[name]
    grad = f(*forward(x).shape, 1).squeeze(-1)
    wanted, graph = differences(forward, x, grad), decomp.trace(backward, grad, x)
    assert any("backward" in op for op in graph.op_counts())
    for run in (backward, decomp.lower(graph, "minimal")):
        assert_allclose(run(grad, x), wanted, atol=1e-7)


def test_a_gradient_in_half_precision_is_summed_in_single():
    grad, indices = refs.ones(1000, 1, dtype=refs.bfloat16), refs.zeros(1000, dtype=refs.int64)
    assert refs.embedding_dense_backward(grad, indices, 1, -1, False).item() == 1000


def test_the_slope_of_smooth_l1_with_no_quadratic_part_is_atens_at_zero_and_nan():
    x = refs.tensor([2, 0, -3, math.nan, math.inf, -math.inf])
    got = refs.smooth_l1_loss_backward(refs.tensor(4.0), x, refs.zeros(6), 2, 0.0)
    assert_allclose(got, [4, -4, -4, math.nan, 4, -4])


@pytest.mark.parametrize(("reduce", "sign"), [("max", 1), ("min", -1)])
def test_the_initial_value_of_a_segment_takes_no_share_of_a_tie(reduce, sign):
    data = sign * refs.tensor([3.0, 3, 1, 2, 4, math.nan])
    options = {"lengths": refs.tensor([3, 1, 0, 1, 1]), "initial": sign * 3}
    output = refs.segment_reduce(data, reduce, **options)
    assert_allclose(sign * output, [3, 3, 3, 4, math.nan])
    got = refs._segment_reduce_backward(refs.ones(5), output, data, reduce, **options)
    assert got[:5].tolist() == [0.5, 0.5, 0, 0, 1]


def test_nothing_of_the_forward_op_is_left_in_a_lowered_backward_op():
    def in_the_weight(g, x):
        return refs.convolution_backward(g, x, kernel, None, *steps, [False, True, False])[1]

    graph = decomp.lower(decomp.trace(in_the_weight, f(1, 3, 3), f(1, 2, 5)))
    assert graph.op_counts()["prims.matmul"] == 1


def test_a_gradient_may_have_a_symbolic_size_of_its_own():
    specs = (decomp.TensorSpec([1, 1, sympy.Symbol(n)], refs.float32) for n in "mn")
    window = [1, 2], [1, 2], 0, False, True, None
    graph = decomp.lower(decomp.trace(lambda g, x: refs.avg_pool2d_backward(g, x, *window), *specs))
    assert graph(refs.tensor([[[2.0, 4]]]), refs.zeros(1, 1, 5)).tolist() == [[[1, 1, 2, 2, 0]]]


def test_a_gradient_of_another_shape_is_refused_in_the_name_of_the_op():
    with pytest.raises(RuntimeError, match=r"glu_backward: the gradient must have shape \(2,\)"):
        refs.glu_backward(f(3), f(4), 0)


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("threshold_backward", lambda g, x, t: np.where(x < t, g.dtype.type(0), g)),
        ("silu_backward", lambda g, x: np.asarray(g * refs.sigmoid(x))),
        (
            "nll_loss_backward",  # It divides by the number of targets, ignored or not.
            lambda g, x, y, *rest: np.asarray(
                refs.nll_loss_backward(g, x, y, *rest[:-1], np.array(len(y), x.dtype))
            ),
        ),
    ],
)
def test_check_finds_a_faulty_backward_kernel(op, kernel):
    report = decomp.check(op, kernel, dtypes=["float32"])
    assert "value" in {failure.kind for failure in report.failures}
