"""Losses and distances against SciPy and their formulas."""

import numpy as np
import pytest
from scipy import special
from scipy.spatial import distance

import refs
from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal

X, Y, Z = (normal(4, 3, seed=seed) for seed in range(3))
P, Q, SIGN, COUNTS = special.expit(X), special.expit(Y), np.sign(Z), np.arange(12.0).reshape(4, 3)
CLASSES, WEIGHT = np.array([2, 0, 1, 2]), np.array([0.5, 2.0, 3.0])
LOG_P = special.log_softmax(X, 1)


def apart(a, b):
    return np.linalg.norm(a - b + 1e-6, axis=1)


def stirling(n):
    return np.where(n > 1, special.xlogy(n + 0.5, n) - n + np.log(2 * np.pi) / 2, 0)


TERMS = [
    (F.l1_loss, (X, Y), {}, abs(X - Y)),
    (F.l1_loss, (X + 1j * Z, Y), {}, np.hypot(X - Y, Z)),
    (F.mse_loss, (X, Y), {}, (X - Y) ** 2),
    (F.huber_loss, (X, Y), {"delta": 0.7}, special.huber(0.7, X - Y)),
    (F.huber_loss, (X, Y), {"weight": P}, P * special.huber(1, X - Y)),
    (F.smooth_l1_loss, (X, Y), {"beta": 0.7}, special.huber(0.7, X - Y) / 0.7),
    (F.smooth_l1_loss, (X, Y), {"beta": 0}, abs(X - Y)),
    (F.kl_div, (np.log(P), COUNTS), {}, special.rel_entr(COUNTS, P)),
    (F.kl_div, (np.log(P), np.log(Q)), {"log_target": True}, special.rel_entr(Q, P)),
    (F.poisson_nll_loss, (X, COUNTS), {"full": True}, np.exp(X) - COUNTS * X + stirling(COUNTS)),
    (F.poisson_nll_loss, (P, COUNTS, False), {"eps": 0.1}, P - COUNTS * np.log(P + 0.1)),
    (F.hinge_embedding_loss, (X, SIGN, 0.5), {}, np.where(SIGN > 0, X, (0.5 - X).clip(0))),
    (F.margin_ranking_loss, (X, Y, SIGN, 0.5), {}, (0.5 - SIGN * (X - Y)).clip(0)),
    (F.triplet_margin_loss, (X, Y, Z), {}, (apart(X, Y) - apart(X, Z) + 1).clip(0)),
    (
        F.triplet_margin_loss,
        (X, Y, Z),
        {"swap": True},
        (apart(X, Y) - np.minimum(apart(X, Z), apart(Y, Z)) + 1).clip(0),
    ),
    (F.nll_loss, (X, CLASSES), {}, -X[range(4), CLASSES]),
    (F.nll_loss, (X[0], CLASSES[0]), {}, -X[0, 2]),
    (F.nll_loss, (X.T[None], CLASSES[None]), {}, -X[range(4), CLASSES][None]),
    (F.cross_entropy, (X, CLASSES), {}, -LOG_P[range(4), CLASSES]),
    (
        F.cross_entropy,
        (X, Q, WEIGHT),
        {"label_smoothing": 0.3},
        -(WEIGHT * (0.7 * Q + 0.1) * LOG_P).sum(1),
    ),
    (F.binary_cross_entropy, (P, Q, WEIGHT), {}, -WEIGHT * np.log(P**Q * (1 - P) ** (1 - Q))),
    (
        F.binary_cross_entropy_with_logits,
        (X, Q, P),
        {"pos_weight": WEIGHT},
        -P * np.log(P ** (WEIGHT * Q) * (1 - P) ** (1 - Q)),
    ),
]


@pytest.mark.parametrize(("op", "args", "options", "terms"), TERMS)
def test_a_loss_reduces_its_terms(op, args, options, terms):
    for reduction, expected in {"none": terms, "sum": terms.sum(), "mean": terms.mean()}.items():
        assert_gives(expected, op, *args, **options, reduction=reduction)
    with pytest.raises(ValueError, match="reduction must be"):
        op(*args, **options, reduction="max")


def test_the_legacy_flags_override_the_reduction():
    assert_gives(abs(X - Y), F.l1_loss, X, Y, reduce=False, reduction="sum")
    assert_gives(abs(X - Y).sum(), F.l1_loss, X, Y, size_average=False)
    assert_gives(abs(X - Y).mean(), F.l1_loss, X, Y, reduce=True, reduction="none")


def test_a_weighted_mean_divides_by_the_weights():
    assert_gives(np.average((X - Y) ** 2, weights=P), F.mse_loss, X, Y, weight=P)
    assert_gives(np.average(abs(X - Y), weights=P), F.l1_loss, X, Y, weight=P)
    expected = np.average(-X[[1, 2], [0, 1]], weights=WEIGHT[:2])
    assert_gives(expected, F.nll_loss, X, CLASSES, WEIGHT, ignore_index=2)


def test_batchmean_divides_by_the_batch_size():
    assert_gives(special.rel_entr(Q, P).sum() / 4, F.kl_div, np.log(P), Q, reduction="batchmean")


def test_label_smoothing_leaves_ignored_targets_out():
    p = 0.7 * np.eye(3)[:2] + 0.1
    expected = -(WEIGHT * p * LOG_P[1:3]).sum() / WEIGHT[:2].sum()
    assert_gives(expected, F.cross_entropy, X, CLASSES, WEIGHT, ignore_index=2, label_smoothing=0.3)


def test_a_batch_that_is_all_ignored_has_a_nan_mean_and_no_gradient():
    target = np.full(4, -100)
    assert np.isnan(F.cross_entropy(X, target).item())
    assert not gradient(lambda x: F.cross_entropy(x, target), X).any()


def test_extreme_logits_give_exact_losses_and_gradients():
    x, y = np.float32([1000, -1000, 1000, -1000, 0, 30]), np.float32([1, 1, 0, 0, 1, 1])

    def loss(x):
        return F.binary_cross_entropy_with_logits(x, y, reduction="none")

    np.testing.assert_allclose(loss(x), [0, 1000, 1000, 0, np.log(2), np.exp(-30)], rtol=1e-6)
    np.testing.assert_allclose(gradient(loss, x), [0, -1, 1, 0, -0.5, -np.exp(-30)], rtol=1e-6)
    assert F.cross_entropy(x[:2], np.array(1)).item() == 2000
    assert gradient(lambda x: F.cross_entropy(x, np.array(1)), x[:2]).tolist() == [1, -1]
    assert F.cross_entropy(x[4:], np.array(1)).item() == pytest.approx(np.exp(-30), 1e-6, 0)


def test_binary_cross_entropy_is_finite_at_certainty():
    x, y = np.array([0.0, 0, 1, 1]), np.array([0.0, 1, 0, 1])
    assert_gives([0, 100, 100, 0], F.binary_cross_entropy, x, y, reduction="none")
    slope = gradient(lambda x: F.binary_cross_entropy(x, y, reduction="sum"), x)
    assert slope.tolist() == [0, -1e12, 1e12, 0]
    slope = gradient(lambda y: F.binary_cross_entropy(x, y, reduction="sum"), y)
    assert slope.tolist() == [100, 100, -100, -100]


@pytest.mark.parametrize("op", [F.huber_loss, F.smooth_l1_loss])
def test_robust_losses_do_not_overflow_in_their_unused_branch(op):
    x, y = np.float32([3e38]), np.float32([0])
    assert op(x, y).item() == x[0]
    assert gradient(lambda x: op(x, y), x) == 1


@pytest.mark.parametrize(
    ("op", "args", "name"),
    [
        (F.nll_loss, (X, CLASSES), "weight"),
        (F.cross_entropy, (X, CLASSES), "weight"),
        (F.binary_cross_entropy, (P, Q), "weight"),
        (F.binary_cross_entropy_with_logits, (X, Q), "pos_weight"),
    ],
)
def test_weights_that_are_not_differentiable_may_not_require_grad(op, args, name):
    with pytest.raises(RuntimeError, match=f"{op.__name__} is not differentiable.*'{name}'"):
        op(*args, **{name: refs.tensor(WEIGHT, requires_grad=True)})


def test_cross_entropy_of_probabilities_is_differentiable_in_its_weight():
    slope = gradient(lambda w: F.cross_entropy(X, Q, w, reduction="sum"), WEIGHT)
    np.testing.assert_allclose(slope, -(Q * LOG_P).sum(0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: F.nll_loss(X, CLASSES + 1), IndexError, "nll_loss: index 3"),
        (lambda: F.cross_entropy(X, CLASSES - 1), IndexError, "cross_entropy: index -1"),
        (lambda: F.cross_entropy(X, CLASSES[:3]), ValueError, "needs a target of"),
        (lambda: F.cross_entropy(X, Q, ignore_index=0), RuntimeError, "class indices"),
        (lambda: F.binary_cross_entropy(X, Q), RuntimeError, "input must be from 0 to 1"),
        (lambda: F.binary_cross_entropy_with_logits(X, Q[0]), ValueError, "shape"),
        (lambda: F.huber_loss(X, Y, delta=0), RuntimeError, "delta"),
        (lambda: F.margin_ranking_loss(X, Y, SIGN[0]), RuntimeError, "number of dimensions"),
    ],
)
def test_bad_targets_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
def test_distances_are_minkowskis(p):
    assert_gives(distance.pdist(X, "minkowski", p=p), F.pdist, X, p)
    assert_gives(np.linalg.norm(X - Y + 1e-6, p, 1), F.pairwise_distance, X, Y, p)
    assert_gives(X / np.linalg.norm(X, p, 0), F.normalize, X, p, 0)


def test_tied_coordinates_share_the_gradient_of_a_maximum_distance():
    assert gradient(lambda x: F.pdist(x, np.inf), [[1.0, 1], [0, 0]])[0].tolist() == [0.5, 0.5]


def test_cosine_similarity_broadcasts_and_is_zero_for_a_zero_vector():
    assert_gives(1 - distance.cdist(X, Y, "cosine"), F.cosine_similarity, X[:, None], Y, -1)
    assert_gives(np.zeros(4), F.cosine_similarity, X, 0 * Y)
    assert F.cosine_similarity(np.float32([3e30, 4e30]), np.float32([0, 1e30]), 0) == np.float32(
        0.8
    )
