"""Normalisation layers against their formulas in NumPy."""

import numpy as np
import pytest

import refs
from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal

X, WEIGHT, BIAS = normal(3, 4, 5), normal(4), normal(4, seed=1)


def standardised(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def affine(x):
    return x * WEIGHT[:, None] + BIAS[:, None]


def test_layer_norm_standardises_the_last_dims():
    weight, bias = normal(4, 5), normal(4, 5, seed=1)
    assert_gives(standardised(X, (1, 2)) * weight + bias, F.layer_norm, X, (4, 5), weight, bias)
    _, mean, rstd = refs.native_layer_norm(X, [5], None, None, 0.5)
    np.testing.assert_allclose(mean, X.mean(2, keepdims=True))
    np.testing.assert_allclose(rstd, (X.var(2, keepdims=True) + 0.5) ** -0.5)


def test_the_gradient_of_layer_norm_goes_through_its_statistics():
    y, ct = standardised(X, 2, 0), normal(3, 4, 5, seed=1)
    expected = ct - ct.mean(2, keepdims=True) - y * (ct * y).mean(2, keepdims=True)
    slope = gradient(lambda x: F.layer_norm(x, [5], eps=0) * ct, X)
    np.testing.assert_allclose(slope, expected / X.std(2, keepdims=True))


def test_group_norm_standardises_each_group():
    groups = X.reshape(3, 2, 10)
    assert_gives(affine(standardised(groups, 2).reshape(X.shape)), F.group_norm, X, 2, WEIGHT, BIAS)
    _, mean, rstd = refs.native_group_norm(X, None, None, 3, 4, 5, 2, 0.0)
    np.testing.assert_allclose(mean, groups.mean(2))
    np.testing.assert_allclose(rstd, 1 / groups.std(2))


def test_rms_norm_does_not_centre():
    root = np.sqrt((X**2).mean(2, keepdims=True) + 0.1)
    assert_gives(X / root * normal(5), F.rms_norm, X, [5], normal(5), 0.1)
    assert F.rms_norm(np.float32([2.0**-30]), [1]).item() == pytest.approx(2**-18.5)


@pytest.mark.parametrize(("op", "axis"), [(F.batch_norm, (0, 2)), (F.instance_norm, 2)])
def test_training_moves_the_running_statistics_at_every_call(op, axis):
    mean, var = np.zeros(4), np.ones(4)
    assert_gives(affine(standardised(X, axis)), op, X, mean, var, WEIGHT, BIAS, True, 0.5)
    np.testing.assert_allclose(mean, 7 / 8 * X.mean((0, 2)))
    np.testing.assert_allclose(var, 1 / 8 + 7 / 8 * X.var(axis, ddof=1, keepdims=True).mean((0, 2)))


@pytest.mark.parametrize("op", [F.batch_norm, F.instance_norm])
def test_evaluation_uses_the_running_statistics(op):
    mean, var = np.arange(4.0), np.arange(1.0, 5.0)
    expected = affine((X - mean[:, None]) / np.sqrt(var[:, None] + 1e-5))
    assert_gives(expected, op, X, mean, var, WEIGHT, BIAS, False)
    assert mean.tolist() == [0, 1, 2, 3]


def test_running_statistics_stay_out_of_the_graph():
    mean, var = refs.zeros(4, dtype=refs.float64), refs.ones(4, dtype=refs.float64)
    F.batch_norm(refs.tensor(X, requires_grad=True), mean, var, training=True).sum().backward()
    assert not mean.requires_grad
    assert not var.requires_grad
    with pytest.raises(RuntimeError, match=r"not differentiable.*running_mean"):
        F.batch_norm(X, mean.requires_grad_(), var)


@pytest.mark.parametrize(
    "normalise",
    [
        lambda x: F.layer_norm(x, [999]),
        lambda x: F.group_norm(x, 1),
        lambda x: F.batch_norm(x, None, None, training=True),
        F.instance_norm,
    ],
)
def test_a_large_mean_costs_no_accuracy(normalise):
    x = (normal(1, 1, 999) + 1e6).astype(np.float32)
    np.testing.assert_allclose(normalise(x), standardised(x.astype(np.float64), 2), atol=1e-6)


def test_an_empty_batch_leaves_statistics_and_weights_alone():
    mean, var = np.zeros(4), np.ones(4)
    slope = gradient(lambda w: F.batch_norm(X[:0], mean, var, w, training=True), WEIGHT)
    assert (slope.tolist(), mean.tolist()) == ([0] * 4, [0] * 4)


def test_half_precision_takes_single_precision_parameters():
    result = F.layer_norm(np.float16([-512, 512]), [2], np.float32([2, 3]))
    assert (result.dtype, result.tolist()) == (refs.float16, [-2, 3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.layer_norm(X, [4]), RuntimeError, "normalized_shape"),
        (lambda: F.layer_norm(X, [5], np.ones(1)), RuntimeError, "weight must have shape"),
        (lambda: F.layer_norm(X, [5], np.ones(5, np.float32)), RuntimeError, "float32"),
        (lambda: F.group_norm(X, 3), RuntimeError, "3 equal groups"),
        (lambda: F.batch_norm(X, None, None), RuntimeError, "needs running_mean"),
        (lambda: F.batch_norm(X[:1, :, 0], None, None, training=True), ValueError, "more than one"),
    ],
)
def test_bad_parameters_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
