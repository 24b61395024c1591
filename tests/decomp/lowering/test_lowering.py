"""Choosing rules, saying what is blocked, and simplifying without changing a value."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import prims
import refs

F = refs.nn.functional
X = np.array([-2.0, -0.0, 0.5, 3.0], np.float32)
MINIMAL = decomp.TARGETS["minimal"]


def table_of(**rules):
    table = decomp.Table()
    for name, rule in rules.items():
        decomp.register_decomposition(name, table)(rule)
    return table


def blocked(graph, *args, **kwargs):
    with pytest.raises(decomp.LoweringError) as caught:
        decomp.lower(graph, *args, **kwargs)
    return caught.value


def test_the_minimal_target_has_at_most_24_prims_besides_the_effects():
    pure = [name for name in MINIMAL if not prims.PRIMS[name.removeprefix("prims.")].effectful]
    assert len(pure) <= 24 and len(MINIMAL) == len(pure) + 4


def test_a_supported_ref_stays_whole_even_inside_another():
    graph = decomp.trace(lambda x: F.glu(x).exp(), X)
    low = decomp.lower(graph, {"sigmoid", *decomp.TARGETS["prims"]})
    assert low.op_counts()["sigmoid"] == low.op_counts()["prims.exp"] == 1
    assert_allclose(low(X), np.exp(X[:2] / (1 + np.exp(-X[2:]))), 1e-6)


@pytest.mark.parametrize(
    ("supported", "counts"),
    [
        (["add", "neg"], {"add": 2, "neg": 1}),
        (["sub", "neg"], {"sub": 2, "neg": 1}),
        (["prims.add", "prims.mul"], {"prims.add": 2, "prims.mul": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*of sub was passed over")
def test_rules_that_lead_to_each_other_end_in_what_is_supported(supported, counts):
    table = table_of(sub=lambda a, b: a + -b, add=lambda a, b: a - -b)
    low = decomp.lower(decomp.trace(lambda x, y: x + y - y, X, X), supported, table)
    assert_array_equal(low(X, X + 1), X)
    assert set(low.op_counts()) == set(counts)
    assert low.op_counts()[supported[0]] == 2


def test_a_cycle_with_no_way_out_is_blocked():
    table = table_of(sub=lambda a, b: a + -b, add=lambda a, b: a - -b)
    error = blocked(decomp.trace(refs.sub, X, X), ["neg"], table)
    assert error.missing <= {"prims.add", "prims.sub"} and error.missing


def test_a_rule_that_never_ends_gives_way_to_the_next():
    table = table_of(relu=lambda x: F.relu(refs.cat([x, x[:1]]))[:-1])
    with pytest.warns(UserWarning, match="relu was passed over: its rules nest more than 100 deep"):
        low = decomp.lower(decomp.trace(F.relu, X), table=table)
    assert_array_equal(low(X), [0, 0, 0.5, 3])


def test_a_rule_may_call_its_own_op_on_a_smaller_problem():
    def halves(x):
        return x[0] if len(x) == 1 else x[: len(x) // 2].sum() + x[len(x) // 2 :].sum()

    low = decomp.lower(decomp.trace(refs.sum, X), table=table_of(sum=halves))
    assert low.op_counts()["prims.add"] == 3 and low(X).item() == 1.5


def test_a_users_rule_comes_first_unless_it_is_blocked():
    table = table_of(sigmoid=lambda x: (x / 2).tanh() / 2 + 0.5)
    graph = decomp.trace(refs.sigmoid, X)
    assert "prims.tanh" in decomp.lower(graph, table=table).op_counts()
    table = table_of(sigmoid=lambda x: x.lgamma())
    with pytest.warns(
        UserWarning, match="<lambda> of sigmoid was .*: it needs prims.lgamma, which"
    ):
        assert_allclose(decomp.lower(graph, "minimal", table)(X), 1 / (1 + np.exp(-X)), 1e-6)
    error = blocked(graph, MINIMAL - {"prims.exp"}, table)
    assert "of sigmoid was passed over: it needs prims.lgamma" in str(error)


def test_a_rule_that_writes_to_its_argument_is_refused():
    with pytest.raises(RuntimeError, match="writes to an argument"):
        decomp.lower(decomp.trace(F.silu, X), table=table_of(silu=lambda x: x.mul_(x.sigmoid())))


def test_support_may_be_limited_by_dtype():
    supported = {"prims.add": [refs.float32, refs.int64], "prims.where": refs.float32}
    graph = decomp.trace(lambda c, x: prims.where(c, x + x, x), X > 0, X)
    assert decomp.lower(graph, supported).op_counts() == {"prims.add": 1, "prims.where": 1}
    error = blocked(decomp.trace(lambda x: x + x, X.astype(np.float64)), supported)
    assert error.missing == {"prims.add"} and "prims.add for float64" in str(error)


def test_half_precision_is_widened_for_a_back_end_without_it():
    x = X.astype(np.float16).reshape(2, 2)
    supported = {"prims.matmul": [refs.float32], "prims.convert_element_type": None}
    low = decomp.lower(decomp.trace(prims.matmul, x, x), supported)
    assert_array_equal(low(x, x), x @ x, strict=True)


def test_every_blocked_op_is_listed_with_its_chain():
    graph = decomp.trace(lambda x: (x.erfinv(), x.lgamma(), x.exp()), X)
    error = blocked(graph, "minimal")
    assert error.missing == {"prims.erfinv", "prims.lgamma"}
    assert error.chains["prims.lgamma"] == ("lgamma", "prims.lgamma")
    assert "erfinv > prims.erfinv" in str(error)
    assert pickle.loads(pickle.dumps(error)).missing == error.missing
    assert_allclose(decomp.lower(graph, MINIMAL | error.missing)(X)[2], np.exp(X), 1e-6)


def test_the_unblocking_set_is_smaller_than_the_missing_one_where_rules_allow():
    graph = decomp.trace(lambda x: x.tanh() + x.cosh() + x.erf(), X)
    supported = MINIMAL - {"prims.exp"}
    error = blocked(graph, supported)
    assert error.missing == {"prims.tanh", "prims.cosh", "prims.erf"}
    assert error.unblocking == {"prims.exp"}


def test_an_unknown_target_or_op_is_refused():
    graph = decomp.trace(refs.neg, X)
    with pytest.raises(ValueError, match="'prims' or 'minimal'"):
        decomp.lower(graph, "minimum")
    with pytest.raises(ValueError, match="Did you mean"):
        decomp.lower(graph, ["prims.ngg"])


def test_constants_fold_equal_calls_merge_and_dead_ones_go():
    def f(x):
        x.lgamma()
        return x.exp() * refs.arange(4.0).lgamma().cos() + x.exp()

    low = decomp.lower(decomp.trace(f, X), ["prims.exp", "prims.mul", "prims.add"])
    assert low.op_counts() == {"prims.exp": 1, "prims.mul": 1, "prims.add": 1}
    assert_allclose(low(X)[1:], np.exp(X[1:]) * (np.cos([0, 0, np.log(2)]) + 1), 1e-6)


def test_no_simplification_changes_nan_or_the_sign_of_zero():
    def f(x):
        return x + 0.0, x + -0.0, x * 0.0, x * -0.0, x - x, x / x, x == x, 0 - x, x * 1, x * True

    x = np.array([0.0, -0.0, np.inf, np.nan, -1], np.float32)
    with np.errstate(invalid="ignore"):
        expected = f(x)
    for target in decomp.TARGETS:
        for got, want in zip(decomp.lower(decomp.trace(f, x), target)(x), expected, strict=True):
            assert_array_equal(got, want)
            assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


def test_draws_and_checks_are_neither_merged_nor_dropped():
    def f(x):
        refs.rand(4)
        for _ in range(2):
            prims.check(x > -3, message="too low")
        return refs.rand(4) - refs.rand(4)

    low = decomp.lower(decomp.trace(f, X))
    assert (low.op_counts()["prims.random"], low.op_counts()["prims.check"]) == (3, 2)
    refs.manual_seed(1)
    expected = f(refs.tensor(X))
    refs.manual_seed(1)
    assert_array_equal(low(X), expected)
    with pytest.raises(RuntimeError, match="too low"):
        low(X - 5)


def test_a_constant_that_raises_does_so_when_the_graph_runs():
    low = decomp.lower(decomp.trace(lambda x: x + refs.tensor([1]) // 0, X))
    with pytest.raises(RuntimeError, match="division by zero"):
        low(X)


def test_folding_neither_expands_a_broadcast_nor_copies_a_weight():
    weight = np.ones((200, 200), np.float32)
    weight.flags.writeable = False

    def f(x):
        return x + refs.ones(200, 200) + refs.t(weight) + refs.t(weight).reshape(-1).view(200, 200)

    low = decomp.lower(decomp.trace(f, weight))
    constants = [x for node in low.flat.nodes for x in node.args if isinstance(x, np.ndarray)]
    assert all(x.size == 1 or np.shares_memory(x, weight) for x in constants)
    assert_array_equal(low(weight), weight * 4)


def test_the_work_of_lowering_is_linear_in_the_nodes():
    def calls_to_lower(count):
        def chain(x):
            for _ in range(count):
                x = F.relu(x) + x
            return x

        graph, calls = decomp.trace(chain, X), []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            decomp.lower(graph, "minimal")
        finally:
            sys.setprofile(None)
        return len(calls)

    assert calls_to_lower(1200) < 4.1 * calls_to_lower(300)


def test_a_long_chain_lowers_prints_and_runs():
    def chain(x):
        for _ in range(10_000):
            x = prims.sub(x, 1)
        return x

    low = decomp.lower(decomp.trace(chain, X), "minimal")
    assert len(str(low).splitlines()) == 10_002
    assert_array_equal(low(X), X - 10_000)


def test_bounds_from_data_may_have_either_sign_but_a_count_of_results_cannot_be_data():
    x, cuts = np.arange(6), np.array([1, 4, 2, 5, 3, 6])
    low = decomp.lower(decomp.trace(refs.tensor_split, x, cuts))
    for given in (cuts, np.array([-9, -4, 3, -1, 9, 0])):
        assert [p.tolist() for p in low(x, given)] == [p.tolist() for p in np.split(x, given)]
    with pytest.raises(RuntimeError, match="number of results"):
        decomp.trace(refs.tensor_split, x, np.array(2))
