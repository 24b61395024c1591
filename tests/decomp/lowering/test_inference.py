"""`inference=True`: what it drops, and each plain formula at the ends of its range."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import refs
from decomp.names import resolve
from decomp.oracle.calls import GIVEN, Call
from decomp.oracle.checking import Check
from decomp.oracle.options import CheckOptions
from decomp.stock.rules import ALTERNATIVES

F = refs.nn.functional
RANDOM = np.random.default_rng(0)
PLAIN = {op: rule for op, rules in ALTERNATIVES.items() for rule in rules if rule.within}
X = RANDOM.normal(size=(2, 4, 24))
UNIT = X / np.abs(X).max(-1, keepdims=True)
SQUARES = [X, UNIT * 1e-12, UNIT * 1e14]
SPREAD = [*SQUARES, X + 100 * X.std(-1, keepdims=True)]
#: In the last, one term is nine times the others together.
SHARED = [X, X - 1e4, np.where(np.arange(24), X * 0, np.log(9 * 23))]
POOLED = [X.round(), np.where(X > 2, np.nan, np.where(X < 0, -np.inf, X))]
WEIGHTS = [RANDOM.normal(size=n) for n in (24, 24, 4, 4)]


def line(low):
    return [np.concatenate([np.linspace(low, 90, 500), X.ravel(), [0, 1e-30, 6e4, np.inf, np.nan]])]


#: For each op, its inputs, and its other arguments.
CASES = {
    "mean": ([X, X + 1e6, UNIT * 1e28, X * 1e-30], (-1,)),
    "var": (SPREAD, (-1,)),
    "std": (SPREAD, (-1, False, True)),
    "var_mean": (SPREAD, (-1, False)),
    "std_mean": (SPREAD, (-1,)),
    "linalg.vector_norm": (SQUARES, (2, -1)),
    "native_layer_norm": (SPREAD, ((24,), *WEIGHTS[:2], 1e-5)),
    "native_group_norm": (SPREAD, (*WEIGHTS[2:], 2, 4, 24, 2, 1e-5)),
    "instance_norm": (SPREAD, (None, None, *WEIGHTS[2:])),
    "log_softmax": (SHARED, (-1,)),
    "logsumexp": (SHARED, (-1,)),
    "sigmoid": (line(-88), ()),
    "silu": (line(-88), ()),
    "gelu": (line(-10), ("tanh",)),
    "softplus": (line(-200), (2.0, 88.0)),
    "mish": (line(-200), ()),
    "clamp_min": (line(-200), (0.5,)),
    "clamp_max": (line(-200), (0.5,)),
    "max_pool1d": (POOLED, (3, 2, 1, 2, True)),
    "max_pool2d": (POOLED, (3, 2, 1)),
    "max_pool3d": ([x[None] for x in POOLED], ((1, 2, 9),)),
}


def test_each_plain_formula_has_its_cases_here_and_its_range_in_the_manual():
    assert set(map(resolve, CASES)) == set(PLAIN)
    rows = (Path(__file__).parents[3] / "docs" / "lowering.md").read_text().splitlines()
    for rule in PLAIN.values():
        assert any(f"`{rule.__name__}`" in row and rule.within in row for row in rows), rule.within


@pytest.mark.parametrize("dtype", [refs.float32, refs.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_plain_formula_passes_check_within_its_range_in_fewer_prims(name, dtype):
    op, (inputs, others) = resolve(name), CASES[name]
    others = [x.astype(dtype) if isinstance(x, np.ndarray) else x for x in others]
    graph = decomp.trace(op.function, inputs[0].astype(dtype), *others)
    low = decomp.lower(graph, inference=True)
    assert len(low.flat.nodes) < len(decomp.lower(graph).flat.nodes)
    judge = Check.of(op, low, CheckOptions()).judge
    for x in inputs:
        verdict = judge(Call((x.astype(dtype), *others), {}, label=GIVEN))
        assert verdict.comparisons and not verdict.findings


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mean((0, 2), True, dtype=refs.float64),
        lambda x: x.double().mean(dtype=refs.float16),
        lambda x: x[:0].mean(),
        lambda x: x[0, 0, 0].mean(0),
        lambda x: refs.var(x, False),
        lambda x: x.std(1, correction=2.5),
        lambda x: x[:, :1].var(1),
        lambda x: refs.linalg.vector_norm(x, 3, 1) + x.norm(dim=1, dtype=refs.float64),
        lambda x: F.layer_norm(x[:0], (4, 24)),
        lambda x: F.group_norm(x, 2) + F.gelu(x) + F.softplus(x, -2, 1) + F.log_softmax(x, 0),
        lambda x: (x - np.inf).logsumexp((0, 1), True),
    ],
)
def test_the_other_arguments_mean_what_they_did(function):
    x = refs.tensor(X.astype(np.float32))
    low = decomp.lower(decomp.trace(function, x), inference=True)
    assert_allclose(low(x), function(x), 1e-5, 1e-6, strict=True)


def test_a_mean_is_a_sum_and_a_quotient():
    low = decomp.lower(decomp.trace(lambda x: x.mean(-1), X), inference=True)
    assert low.op_counts() == {"prims.reduce": 1, "prims.div": 1}


@pytest.mark.parametrize(
    ("function", "selections"),
    [
        (F.relu, 1),
        (F.elu, 1),
        (F.hardtanh, 0),
        (lambda x: F.prelu(x, x[0, :, 0]), 1),
        (lambda x: x.detach().softmax(0), 0),
        (lambda x: F.embedding((x > 0).long(), x[0], padding_idx=1), 0),
    ],
)
def test_what_only_serves_gradients_is_dropped(function, selections):
    x = refs.tensor(np.where(X > 2, np.nan, X.round()))
    low = decomp.lower(decomp.trace(function, x), inference=True)
    assert low.op_counts()["prims.where"] == selections
    assert low.op_counts().keys().isdisjoint({"prims.stop_gradient", "prims.clone"})
    assert_array_equal(low(x), function(x))
    with pytest.raises(RuntimeError, match="lowered with inference=True"):
        low(x.requires_grad_())


def test_a_users_rule_comes_before_a_plain_formula():
    table = {"sigmoid": lambda x: (x / 2).tanh() / 2 + 0.5}
    low = decomp.lower(decomp.trace(refs.sigmoid, X), table=table, inference=True)
    assert "prims.tanh" in low.op_counts()
