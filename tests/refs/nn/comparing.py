"""Seeded data, and comparison of a layer's values and gradients with a reference."""

import numpy as np

import refs


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def assert_gives(expected, op, *args, **kwargs):
    """`op` gives `expected`, both from its body and from the plan that later calls replay."""
    for _ in range(3):
        result = np.asarray(op(*args, **kwargs))
        assert result.shape == np.shape(expected)
        np.testing.assert_allclose(result, expected, rtol=1e-11, atol=1e-12)


def gradient(function, x):
    """The gradient at `x` of the sum of what `function` gives."""
    return np.asarray(refs.func.grad(lambda t: function(t).sum())(refs.tensor(x)))
