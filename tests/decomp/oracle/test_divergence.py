"""first_divergence holds each node to the bounds of check, in any precision."""

import numpy as np
import pytest
from scipy import special

import decomp
import refs

RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(8, 300)), RANDOM.normal(size=(300, 16)) / 17


def model(x, w):
    return refs.nn.functional.gelu(x @ w).sqrt()


HONEST = {
    "matmul": lambda a, b: np.cumsum(a[..., None] * b, -2)[..., -1, :],
    "gelu": lambda x, **_: x * special.ndtr(x),
    "sqrt": lambda x: np.nextafter(np.sqrt(x), np.inf),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", HONEST)
def test_rounding_passes_and_a_thousand_times_as_much_does_not(op, dtype):
    x, w = X.astype(dtype), W.astype(dtype)
    graph, off = decomp.trace(model, x, w), 1 + 3000 * np.finfo(dtype).eps
    assert decomp.first_divergence(graph, x, w, kernels={op: HONEST[op]}) is None
    wrong = {op: lambda *args, **kwargs: HONEST[op](*args, **kwargs) * off}
    assert decomp.first_divergence(graph, x, w, kernels=wrong).op.endswith(op)


def test_only_a_quotient_or_a_root_may_be_approximated():
    graph = decomp.trace(lambda x: x * x, X)
    kernels = {"mul": lambda a, b: np.nextafter(a * b, np.inf)}
    assert decomp.first_divergence(graph, X, kernels=kernels).op == "mul"
