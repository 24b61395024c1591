"""The layers, losses and indexing ops that load on first use, against their definitions."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import refs
from refs.nn import functional as F


def f(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def spelled(path):
    return [label for label, _ in itertools.groupby(path) if label]


@pytest.mark.parametrize("target", [[], [1], [1, 1], [2, 1, 2], [1, 1, 1]])
def test_ctc_loss_sums_over_every_path_that_spells_the_target(target):
    log_probs = refs.tensor(f(5, 3)).log_softmax(1).requires_grad_()
    p = log_probs.detach().exp().numpy()
    paths = [x for x in itertools.product(range(3), repeat=4) if spelled(x) == target]
    shares = np.zeros((5, 3))
    for path in paths:
        shares[range(4), path] += p[range(4), path].prod()
    total, labels = shares[0].sum(), refs.tensor(target, dtype=refs.int64)
    loss = F.ctc_loss(log_probs, labels, [4], [len(target)], reduction="sum")
    loss.backward()
    assert_allclose(loss.item(), -math.log(total) if paths else math.inf)
    assert_allclose(log_probs.grad[:4], p[:4] - shares[:4] / total if paths else np.nan, atol=1e-12)
    assert not log_probs.grad[4].any()


def test_zero_infinity_clears_the_loss_and_the_gradient_of_an_impossible_target():
    log_probs = refs.tensor(f(2, 1, 3), requires_grad=True)
    loss = F.ctc_loss(log_probs, refs.tensor([[1, 1]]), [2], [2], zero_infinity=True)
    loss.backward()
    assert loss.item() == 0 and not log_probs.grad.any()


def test_multi_head_attention_is_attention_in_each_head():
    query, key, packed, last = f(3, 4), f(5, 4), f(12, 4), f(4, 4)
    hidden = np.array([0, 1, 0, 0, 1], bool)
    q, k, v = query @ packed[:4].T, key @ packed[4:8].T, key @ packed[8:].T
    heads = slice(0, 2), slice(2, 4)
    weights = [np.exp(q[:, h] @ k[:, h].T / math.sqrt(2)) * ~hidden for h in heads]
    weights = [x / x.sum(1, keepdims=True) for x in weights]
    wanted = np.hstack([x @ v[:, h] for x, h in zip(weights, heads, strict=True)]) @ last.T
    call = query, key, key, 4, 2, packed, None, None, None, False, 0.0, last, None, False, hidden
    result, mean = F.multi_head_attention_forward(*call)
    assert_allclose(result, wanted)
    assert_allclose(mean, np.mean(weights, 0))
    assert_allclose(F.multi_head_attention_forward(*call, need_weights=False)[0], wanted)


def test_a_fractional_pool_takes_its_first_sample_for_the_width():
    x = np.arange(36.0).reshape(1, 6, 6)
    # The windows are 2.5 apart, so the second starts at 2, or at 4 - 1 for a sample of 0.75.
    pooled = F.fractional_max_pool2d(x, 1, 3, _random_samples=np.array([[[0.75, 0.0]]]))
    assert pooled.tolist() == [[[0, 3, 5], [12, 15, 17], [30, 33, 35]]]


def test_rrelu_draws_a_slope_for_each_element_below_zero():
    refs.manual_seed(0)
    slopes, kept = F.rrelu(refs.tensor([[-1.0], [1.0]]).repeat(1, 4000), 0.25, 0.75, True).abs()
    assert (kept == 1).all()
    assert_allclose(np.quantile(slopes, [0, 0.25, 0.5, 1]), [0.25, 0.375, 0.5, 0.75], atol=0.02)


def test_the_identity_makes_a_grid_that_samples_each_pixel():
    for corners in (False, True):
        image, grid = f(1, 2, 2, 3, 4), F.affine_grid(np.eye(3, 4)[None], (1, 2, 2, 3, 4), corners)
        assert_allclose(F.grid_sample(image, grid, align_corners=corners), image)


@pytest.mark.parametrize(
    ("reduce", "wanted"),
    [("mean", [3, math.nan, 8]), ("max", [4, -math.inf, 8]), ("prod", [8, 1, 8])],
)
def test_segments_between_offsets_leave_out_the_ends(reduce, wanted):
    data, offsets = refs.tensor([1.0, 2, 4, 8, 16]), refs.tensor([1, 3, 3, 4])
    assert_allclose(refs.segment_reduce(data, reduce, offsets=offsets), wanted)


def test_a_part_from_unsafe_chunk_may_be_written_under_autograd():
    x = refs.ones(4, requires_grad=True)
    first, second = (x * 1).unsafe_chunk(2)
    (first.mul_(3) + second).sum().backward()
    assert x.grad.tolist() == [3, 3, 1, 1]
