"""When a new size traces a jitted function again."""

import numpy as np
import pytest

import decomp
import refs
from refs.nn import functional as F


def counted(function):
    """The jitted function, and a list that grows each time that Python runs it."""
    runs = []
    return decomp.jit(lambda *args: runs.append(None) or function(*args)), runs


def rows(count, width=6):
    return refs.arange(count * width * 1.0).view(count, width) % 7


def test_one_more_trace_serves_every_batch_size():
    weight = rows(4)

    def model(x, y):
        return F.linear(x, weight).softmax(-1) / x.shape[0] + y[1:].sum(), x.shape[0]

    fast, runs = counted(model)
    for batch in (8, 5, 2, 40, 3, 8, 9000):
        found, size = fast(rows(batch), rows(batch, 2))
        np.testing.assert_allclose(found, model(rows(batch), rows(batch, 2))[0], rtol=1e-6)
        assert size == batch
    assert len(runs) == 2


def test_a_new_batch_size_needs_no_trace_for_its_gradient_either():
    fast, runs = counted(lambda x: (x * x).mean())
    for batch in (2, 3, 4, 5):
        fast(x := rows(batch).requires_grad_()).backward()
        np.testing.assert_allclose(x.grad, 2 * rows(batch) / x.numel(), rtol=1e-6)
    assert len(runs) == 2


def is_long(size):
    match size:
        case int() if size > 5:
            return True
    return False


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * (2 if isinstance(x.shape[0], int) and x.shape[0] > 5 else 3),
        lambda x, y: x * (2 if type(x.shape[0]) is int and x.shape[0] > 5 else 3),
        lambda x, y: x * (2 if is_long(x.shape[0]) else 3),
        lambda x, y: x * 2 if x.shape[0] > 4 else x * 3,
        lambda x, y: x * 2 if x.shape == y.shape else x * 3,
        lambda x, y: x * (2 if isinstance(x.shape[0], int) else 3),
        lambda x, y: x * {2: 5, 3: 7}.get(x.shape[0], 9),
        lambda x, y: sum(x[i] * i for i in range(len(x))) + y.sum(),
        lambda x, y: x.squeeze(0).sum(0) * x.shape[0] ** 0.5,
        lambda x, y: x + refs.tensor(y.shape[0]),
    ],
)
def test_what_a_function_makes_of_a_size_is_never_stale(function):
    fast = decomp.jit(function)
    for m, n in ((2, 2), (3, 3), (4, 4), (5, 5), (1, 1), (6, 3), (0, 2), (7, 7), (3, 8), (9, 2)):
        np.testing.assert_allclose(fast(rows(m), rows(n)), function(rows(m), rows(n)), rtol=1e-6)


def test_sizes_that_do_not_fit_raise_as_they_do_without_the_jit():
    fast = decomp.jit(lambda x, y: x.view(2, -1, 4).sum() + (x + y))
    for batch in (4, 8):
        fast(rows(batch), rows(batch))
    with pytest.raises(RuntimeError, match="do not broadcast"):
        fast(rows(4), rows(8))
    with pytest.raises(RuntimeError, match="view"):
        fast(rows(5), rows(5))
