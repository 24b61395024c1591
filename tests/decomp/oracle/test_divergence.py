"""first_divergence holds each node to the bounds of check, in any precision."""

import numpy as np
import pytest
import sympy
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


F = refs.nn.functional
X32, W32 = X.astype(np.float32), W.astype(np.float32)


def layers(x, w):
    return F.gelu(F.layer_norm(x @ w, (16,))).softmax(-1).topk(3)


def first_wrong(rules, *args, function=layers, target="prims", **options):
    graph = decomp.trace(function, *args)
    low = decomp.lower(graph, target, rules, **options)
    return decomp.first_divergence(graph, *args, lowered=low)


def test_honest_rules_are_not_accused():
    textbook = {
        "gelu": lambda x: x * (1 + (x * 0.5**0.5).erf()) / 2,
        "matmul": lambda a, b: (a[..., None] * b).sum(1),
    }
    assert first_wrong(textbook, X32, W32) is None
    assert first_wrong({}, X32, W32, target="minimal", inference=True) is None


def test_a_wrong_rule_is_named_with_its_node_and_its_values():
    def tanh_form(x):
        return F.gelu(x, approximate="tanh")

    found = first_wrong(
        {"gelu": lambda x, approximate: tanh_form(x) if approximate == "none" else NotImplemented},
        X32,
        W32,
    )
    assert (found.op, found.index, found.origin) == ("nn.functional.gelu", 2, ())
    assert found.rule.endswith("<lambda>") and found.rule in str(found)
    (x,) = found.inputs
    np.testing.assert_allclose(found.expected, x * special.ndtr(x), 1e-5)
    np.testing.assert_allclose(found.actual, tanh_form(x), 1e-5)


def test_the_blame_goes_to_the_rule_inside_and_not_to_those_around_it():
    rules = {"softmax": lambda x, dim: x.exp() / x.exp().sum(dim, True)}
    found = first_wrong(
        rules | {"prims.exp": lambda x: (x * 1.4427).exp2()},
        5 * X32,
        function=lambda x: x.neg().softmax(1),
        target=decomp.TARGETS["prims"] - {"prims.exp"},
    )
    assert (found.op, found.index, found.origin) == ("prims.exp", 1, ("softmax", "exp"))


@pytest.mark.parametrize(
    ("op", "rule", "reason"),
    [
        ("tanh", lambda x: x.nan_to_num().sinh() / x.nan_to_num().cosh(), "special value"),
        ("sum", lambda x: x.nan_to_num().cumsum(0)[-1], "special value"),
        ("flip", lambda x, dims: x.gather(0, 3 - refs.arange(3)), "raised"),
        ("argmax", lambda x: x.argmin() + 1, "value"),
    ],
)
def test_a_rule_may_be_wrong_in_other_ways_than_by_rounding(op, rule, reason):
    def function(x):
        return x.tanh(), x.flip(0), x.argmax(), x.sum()

    found = first_wrong({op: rule}, np.float32([1, np.nan, 2]), function=function)
    assert found.op == op and found.reason.startswith(reason)


def test_a_plain_formula_outside_its_range_says_what_that_is():
    found = first_wrong({}, np.float32([3e38, 3e38]), function=refs.mean, inference=True)
    assert found.rule == "mean" and "holds where magnitudes are at most 1e28" in found.reason


def test_rules_are_followed_through_two_lowerings_at_any_size_and_then_come_the_kernels():
    graph = decomp.trace(lambda x: x.mean().tanh(), decomp.TensorSpec((sympy.Symbol("n"),)))
    wrong = decomp.lower(decomp.lower(graph), "minimal", {"prims.tanh": lambda x: x.sin()})
    assert decomp.first_divergence(graph, X32[0] + 1, lowered=wrong).op == "prims.tanh"
    kernels = {"prims.tanh": np.sin}
    found = decomp.first_divergence(graph, X32[0] + 1, lowered=decomp.lower(graph), kernels=kernels)
    assert (found.op, found.rule) == ("prims.tanh", None)


def test_a_graph_that_was_not_lowered_from_the_first_is_refused():
    graph, other = decomp.trace(refs.neg, X), decomp.trace(refs.abs, X)
    with pytest.raises(ValueError, match="returned for this graph"):
        decomp.first_divergence(graph, X, lowered=decomp.lower(other))
    with pytest.raises(TypeError, match="pass kernels=, or lowered="):
        decomp.first_divergence(graph, X)


def test_rules_are_followed_past_sizes_and_numbers_that_depend_on_data():
    def function(x):
        return (x[x > 0].flip(0) * (x > 0).sum().item()).tanh()

    assert first_wrong({}, X32[0] / 100, function=function, target="minimal") is None
    assert first_wrong({"tanh": refs.sin}, X32[0] / 100, function=function).op == "tanh"
