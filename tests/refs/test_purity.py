"""A heavy call of a user's op runs as a plan only if nobody could tell the difference."""

import math
import tracemalloc
import types

import numpy as np
import pytest

import decomp
import refs
import refs.nn.functional as F

X = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
SCALE = 2.0
settings = types.SimpleNamespace(scale=2.0)
seen = []


def defined(body):
    return decomp.define_op(f"purity.{body.__name__.strip('<>')}", replace=True)(body)


def halved(x, by=2):
    return x / by


def test_a_pure_op_runs_in_tiles():
    @defined
    def attend(q, k, v, scale=None):
        logits = q @ k.mT / (math.sqrt(q.size(-1)) if scale is None else scale)
        return F.softmax(halved(logits) * SCALE, -1).to(refs.float32) @ v

    q = X.reshape(16, 1024, 64)[:8]
    tracemalloc.start()
    got = attend(q, q, q).numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    weights = np.exp(q[0].astype(float) @ q[0].T / 8)
    np.testing.assert_allclose(got[0], weights @ q[0] / weights.sum(-1, keepdims=True), atol=2e-5)
    assert peak < 8 * 1024 * 1024 * 4 / 2 + refs.get_num_threads() * 2**21


def test_a_plan_follows_the_globals_and_cells_that_it_read(monkeypatch):
    shift = 0.0
    op = defined(lambda x: halved(x) * SCALE + shift)
    np.testing.assert_array_equal(op(X).numpy(), X)
    monkeypatch.setitem(globals(), "SCALE", 4.0)
    np.testing.assert_array_equal(op(X).numpy(), 2 * X)
    shift = 1.0
    np.testing.assert_array_equal(op(X).numpy(), 2 * X + 1)
    monkeypatch.setattr(halved, "__defaults__", (4,))
    np.testing.assert_array_equal(op(X).numpy(), X + 1)


def test_what_may_change_is_read_at_each_call(monkeypatch):
    weight, table = refs.ones(1), {"scale": 1.0}
    ops = [lambda x: x * weight, lambda x: x * table["scale"], lambda x: x * settings.scale / 2]
    ops = [defined(body) for body in ops]
    for scale in (1.0, 2.0, 4.0, 8.0):
        weight.fill_(scale)
        table["scale"] = scale
        monkeypatch.setattr(settings, "scale", 2 * scale)
        for op in ops:
            np.testing.assert_array_equal(op(X).numpy(), X * scale)


def test_effects_happen_at_each_call():
    count = 0

    def counting(x):
        nonlocal count
        count += 1
        return x + 1

    ops = [defined(counting), defined(lambda x: seen.append(x + 1) or x)]
    for op in 4 * ops:
        op(X)
    assert count == len(seen) == 4
    np.testing.assert_array_equal(seen[-1].numpy(), X + 1)
    seen.clear()


def catching(x, y):
    try:
        return x * x[0, 0].item()
    except Exception:
        return x


@pytest.mark.parametrize(
    "body",
    [
        catching,
        lambda x, y: x * float(x[0, 0]),
        lambda x, y: x * (X[0, 0] if x is y else 1),
        lambda x, y: x * (1 if refs.is_grad_enabled() else x[0, 0]),
    ],
)
def test_a_body_that_could_tell_a_stand_in_runs_on_the_real_tensors(body):
    op, x = defined(body), refs.tensor(X)
    with refs.no_grad():
        for _ in range(4):
            np.testing.assert_array_equal(op(x, x).numpy(), X * X[0, 0])


def test_writes_and_views_reach_the_argument():
    x, write, view = refs.zeros(1024, 1024), defined(lambda x: x.add_(1)), defined(lambda x: x.T)
    for count in range(1, 5):
        write(x)
        view(x)[0, 1] += 1
        assert (x[0, 0], x[1, 0]) == (count, 2 * count)
