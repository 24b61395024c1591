"""Each random op against its distribution in scipy.stats, and at the edges of its range."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import refs
from refs.nn import functional as F

N = 20_000
#: A right sampler fails one seeded test in a thousand; a wrong one gives far smaller values.
SIGNIFICANCE = 1e-3
WEIGHTS = np.array([0.1, 0, 0.5, 0.15, 0.25, 0])
CATEGORICAL = stats.rv_discrete(values=(range(6), WEIGHTS))


@pytest.fixture(autouse=True)
def _seeded():
    refs.manual_seed(7)


def full(value, dtype):
    return refs.full((N,), value, dtype=dtype)


CONTINUOUS = {
    "rand": (lambda d: refs.rand(N, dtype=d), stats.uniform()),
    "rand_like": (lambda d: refs.rand_like(full(0, d)), stats.uniform()),
    "uniform_": (lambda d: full(0, d).uniform_(-2, 5), stats.uniform(-2, 7)),
    "randn": (lambda d: refs.randn(N, dtype=d), stats.norm()),
    "randn_like": (lambda d: refs.randn_like(full(0, d)), stats.norm()),
    "normal_": (lambda d: full(0, d).normal_(3, 2), stats.norm(3, 2)),
    "normal of numbers": (lambda d: refs.normal(3, 2, (N,), dtype=d), stats.norm(3, 2)),
    "normal of a mean": (lambda d: refs.normal(full(3, d), 2), stats.norm(3, 2)),
    "normal of a std": (lambda d: refs.normal(3, full(2, d)), stats.norm(3, 2)),
    "normal of tensors": (lambda d: refs.normal(full(3, d)[:1], full(2, d)), stats.norm(3, 2)),
    "log_normal_": (lambda d: full(0, d).log_normal_(1, 0.5), stats.lognorm(0.5, 0, math.e)),
    "cauchy_": (lambda d: full(0, d).cauchy_(1, 3), stats.cauchy(1, 3)),
    "exponential_": (lambda d: full(0, d).exponential_(4), stats.expon(0, 0.25)),
}


@pytest.mark.parametrize("dtype", [refs.float16, refs.float32, refs.float64], ids=str)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_continuous_draw_fits_its_distribution(name, dtype):
    draw, distribution = CONTINUOUS[name]
    sample = draw(dtype)
    assert (sample.shape, sample.dtype) == ((N,), dtype)
    assert stats.kstest(sample.double().numpy(), distribution.cdf).pvalue > SIGNIFICANCE


def weights(*shape):
    return refs.tensor(WEIGHTS * 1e38, dtype=refs.float32).expand(*shape, 6)


DISCRETE = {
    "bernoulli": (lambda: refs.bernoulli(full(0.3, refs.float32)), stats.bernoulli(0.3)),
    "bernoulli_": (lambda: full(0, refs.bool).bernoulli_(0.8), stats.bernoulli(0.8)),
    "bernoulli_ of a tensor": (
        lambda: full(0, refs.int8).bernoulli_(refs.tensor([0.25], dtype=refs.bfloat16)),
        stats.bernoulli(0.25),
    ),
    "geometric_": (lambda: full(0, refs.int32).geometric_(0.2), stats.geom(0.2)),
    "poisson": (lambda: refs.poisson(full(3.5, refs.float16)), stats.poisson(3.5)),
    "poisson of a high rate": (lambda: refs.poisson(full(900, refs.float64)), stats.poisson(900)),
    "randint": (lambda: refs.randint(-3, 8, (N,)), stats.randint(-3, 8)),
    "randint_like": (lambda: refs.randint_like(full(0, refs.float32), 7), stats.randint(0, 7)),
    "random_": (lambda: full(0, refs.int8).random_(), stats.randint(0, 128)),
    "random_ of halves": (lambda: full(0, refs.bfloat16).random_(), stats.randint(0, 257)),
    "random_ of bools": (lambda: full(0, refs.bool).random_(), stats.randint(0, 2)),
    "random_ to": (lambda: full(0, refs.uint8).random_(5), stats.randint(0, 5)),
    "random_ from": (lambda: full(0, refs.int8).random_(120, None), stats.randint(120, 128)),
    "multinomial": (lambda: refs.multinomial(weights(), N, True), CATEGORICAL),
    "multinomial's first": (lambda: refs.multinomial(weights(N), 3)[:, 0], CATEGORICAL),
    "dropout": (lambda: F.dropout(full(1, refs.float32), 0.3) == 0, stats.bernoulli(0.3)),
}


@pytest.mark.parametrize("name", DISCRETE)
def test_a_discrete_draw_fits_its_distribution(name):
    draw, distribution = DISCRETE[name]
    sample = draw().long().numpy()
    assert distribution.pmf(sample).min() > 0
    edges = np.unique(distribution.ppf(np.linspace(0.005, 0.995, 100)))[:-1]
    expected = N * np.diff([0, *distribution.cdf(edges), 1])
    observed = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    "low, high", [(0, 2**32 + 1), (-(2**61), 2**62), (-(2**63), 2**62), (-(2**63), 2**63 - 1)]
)
def test_a_wide_range_of_integers_has_no_bias_in_its_high_or_low_digits(low, high):
    sample = refs.randint(low, high, (N,)).tolist()
    assert low <= min(sample) and max(sample) < high
    assert stats.kstest([(x - low) / (high - low) for x in sample], "uniform").pvalue > SIGNIFICANCE
    assert stats.chisquare(np.bincount([x % 16 for x in sample])).pvalue > SIGNIFICANCE


def test_every_permutation_is_equally_likely():
    drawn = [tuple(refs.randperm(3).tolist()) for _ in range(1200)]
    counts = [drawn.count(order) for order in itertools.permutations(range(3))]
    assert sum(counts) == 1200 and stats.chisquare(counts).pvalue > SIGNIFICANCE


def test_a_draw_without_replacement_follows_the_remaining_weights():
    first, second = refs.multinomial(weights(N), 2).numpy().T
    pairs = list(itertools.permutations(np.flatnonzero(WEIGHTS), 2))
    observed = [np.sum((first == i) & (second == j)) for i, j in pairs]
    expected = [N * WEIGHTS[i] * WEIGHTS[j] / (1 - WEIGHTS[i]) for i, j in pairs]
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(
    "draw, part",
    [(refs.rand, stats.uniform()), (refs.randn, stats.norm(0, math.sqrt(0.5)))],
)
def test_the_parts_of_a_complex_draw_are_alike_and_independent(draw, part):
    z = draw(N, dtype=refs.complex64).numpy()
    assert stats.kstest([*z.real, *z.imag], part.cdf).pvalue > SIGNIFICANCE
    assert stats.pearsonr(z.real, z.imag).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("dtype", [refs.float16, refs.bfloat16, refs.float32], ids=str)
def test_a_draw_never_rounds_up_to_the_open_bound(dtype):
    eps = refs.finfo(dtype).eps
    assert refs.rand(N, dtype=dtype).max() < 1
    assert set(full(0, dtype).uniform_(1, 1 + 2 * eps).tolist()) == {1, 1 + eps}
    top = int(8 / eps)
    assert set(refs.randint(top - 8, top, (N,), dtype=dtype).tolist()) == {top - 8, top - 4}


def test_a_geometric_count_stops_at_the_greatest_integer():
    sample = full(0, refs.int8).geometric_(0.001)
    assert (sample.min(), sample.max()) == (1, 127)


@pytest.mark.parametrize("drop", [F.alpha_dropout, F.feature_alpha_dropout])
def test_alpha_dropout_keeps_mean_0_and_variance_1(drop):
    sample = drop(refs.randn(300, 300, 1), 0.3, training=True).numpy()
    assert abs(sample.mean()) < 0.015 and abs(sample.var() - 1) < 0.03
    assert np.mean(sample == stats.mode(sample, None).mode) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    "drop, leading, ndim",
    [
        (F.dropout, 3, 3),
        (F.dropout1d, 1, 2),
        (F.dropout1d, 2, 3),
        (F.dropout2d, 2, 4),
        (F.dropout3d, 1, 4),
        (F.dropout3d, 2, 5),
    ],
)
def test_dropout_zeroes_or_scales_whole_channels(drop, leading, ndim):
    shape = (40,) * leading + (2,) * (ndim - leading)
    channels = drop(refs.ones(shape), 0.75).numpy().reshape(40**leading, -1)
    assert (channels == channels[:, :1]).all()
    assert set(channels.reshape(-1, 40, channels.shape[1])[0, :, 0]) == {0, 4}
