"""The foreach ops against NumPy: their forms, their order, and that a failure writes nothing."""

import contextlib

import numpy as np
import pytest
from scipy import special

import decomp
import refs
from refs import foreach
from refs.core.ref import REFS

_SAME_NAME = "abs acos asin atan ceil cos cosh exp expm1 floor log log10 log1p log2 reciprocal "
_SAME_NAME += "round sign sin sinh sqrt tan tanh trunc"
UNARY = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    "erf": special.erf,
    "erfc": special.erfc,
    "frac": lambda x: x % 1,
    "lgamma": special.gammaln,
    "neg": np.negative,
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": special.expit,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "pow": np.power,
}
TERNARY = {
    "addcmul": lambda x, y, z, value: x + value * y * z,
    "addcdiv": lambda x, y, z, value: x + value * y / z,
}


def arrays(seed):
    rng = np.random.default_rng(seed)
    specs = [((2, 3), "f4"), ((), "f8"), ((0,), "f4"), ((4,), "f8")]
    return [rng.uniform(0.1, 0.9, shape).astype(dtype) for shape, dtype in specs]


def tensors(seed):
    return [refs.tensor(x) for x in arrays(seed)]


NUMBERS = [0.5, 2, 0.25, 3]
#: Each form of an operand, beside its items.
FORMS = {
    "number": (0.5, [0.5] * 4),
    "numbers": (NUMBERS, NUMBERS),
    "tensors": (tensors(1), arrays(1)),
    "0-d tensor": (refs.tensor(0.5), [0.5] * 4),
    "1-d tensor": (refs.tensor(NUMBERS), NUMBERS),
}


@pytest.fixture(params=["plain", "general"])
def _either_path(request):
    """In inference mode no call is direct, so it takes the path of transforms."""
    with refs.inference_mode() if request.param == "general" else contextlib.nullcontext():
        yield


def assert_lists(got, expected):
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in arrays(0)]
    for x, y in zip(got, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-5, atol=1e-6)


def assert_both_variants(name, expected, *args, **kwargs):
    targets = tensors(0)
    assert_lists(getattr(foreach, name)(targets, *args, **kwargs), expected)
    assert_lists(targets, arrays(0))
    getattr(foreach, f"{name}_")(targets, *args, **kwargs)
    assert_lists(targets, expected)
    assert all(x._version for x in targets)


@pytest.mark.usefixtures("_either_path")
class TestValues:
    @pytest.mark.parametrize("name", UNARY)
    def test_unary(self, name):
        assert_both_variants(name, list(map(UNARY[name], arrays(0))))

    @pytest.mark.parametrize("form", ["number", "numbers", "tensors", "0-d tensor"])
    @pytest.mark.parametrize("name", BINARY)
    def test_binary(self, name, form):
        other, items = FORMS[form]
        assert_both_variants(name, list(map(BINARY[name], arrays(0), items)), other)

    @pytest.mark.parametrize(
        "name, form", [("add", "tensors"), ("add", "0-d tensor"), ("sub", "tensors")]
    )
    def test_alpha_scales_the_second_operand(self, name, form):
        other, items = FORMS[form]
        expected = [BINARY[name](x, 3 * y) for x, y in zip(arrays(0), items, strict=True)]
        assert_both_variants(name, expected, other, alpha=3)

    @pytest.mark.parametrize("form", ["number", "numbers", "1-d tensor"])
    @pytest.mark.parametrize("name", TERNARY)
    def test_scaled_products_and_quotients(self, name, form):
        value, items = FORMS[form]
        expected = list(map(TERNARY[name], arrays(0), arrays(1), arrays(2), items))
        assert_both_variants(name, expected, tensors(1), tensors(2), value)

    @pytest.mark.parametrize("form", ["number", "numbers", "tensors"])
    def test_lerp(self, form):
        weight, items = FORMS[form]
        expected = [x + w * (y - x) for x, y, w in zip(arrays(0), arrays(2), items, strict=True)]
        assert_both_variants("lerp", expected, tensors(2), weight)

    def test_a_number_to_the_power_of_a_list(self):
        assert_lists(foreach.pow(3, tensors(0)), [3**x for x in arrays(0)])

    def test_matrix_products(self):
        assert foreach.mm([refs.ones(1, 3)], [refs.ones(3, 2)])[0].tolist() == [[3, 3]]

    def test_reductions(self):
        xs = [refs.tensor([3.0, -4.0]), refs.tensor([[-1.0]])]
        assert [x.item() for x in foreach.norm(xs)] == [5, 1]
        assert [x.item() for x in foreach.norm(xs, ord=1)] == [7, 1]
        assert [x.item() for x in foreach.max(xs)] == [3, -1]

    def test_copy_casts_and_broadcasts(self):
        xs = [refs.zeros(2, dtype=refs.int32)]
        foreach.copy_(xs, [refs.tensor(2.9)], non_blocking=True)
        assert xs[0].tolist() == [2, 2]

    def test_zero_overwrites_anything_even_if_expanded(self):
        xs = [refs.tensor([np.nan, np.inf]), refs.ones(1).expand(2)]
        foreach.zero_(xs)
        assert [x.tolist() for x in xs] == [[0, 0], [0, 0]]

    def test_each_item_promotes_on_its_own(self):
        results = foreach.sub([refs.tensor([1, 2]), refs.tensor([3])], scalars=[1, 0.5])
        assert [(x.dtype, x.tolist()) for x in results] == [("i8", [0, 1]), ("f4", [2.5])]

    @pytest.mark.parametrize(
        "pair",
        [
            lambda memory: (refs.from_numpy(memory[:1].copy()), refs.from_numpy(memory[1:].copy())),
            lambda memory: refs.from_numpy(memory).split(1),
            lambda memory: (memory[:1], memory[1:]),
        ],
    )
    def test_each_write_is_seen_by_the_later_items(self, pair):
        a, b = pair(np.ones(2))
        foreach.add_([a, b, a], [b, a, a])
        assert (a.tolist(), b.tolist()) == ([4], [3])

    def test_memory_that_is_shared_from_outside_is_written_in_order(self):
        memory = bytearray(np.ones(1).tobytes())
        foreach.mul_([refs.from_numpy(np.frombuffer(memory)) for _ in range(2)], 3)
        assert np.frombuffer(memory).tolist() == [9]

    @pytest.mark.parametrize(
        "last, other, words",
        [
            (lambda: refs.tensor([1]), 0.5, "cast"),
            (lambda: refs.ones(1), [refs.ones(1), refs.ones(2)], "shape"),
            (lambda: refs.ones(3), [refs.ones(1), refs.ones(2)], "broadcast"),
            (lambda: refs.ones(1).expand(2), 2, "expanded"),
            (lambda: np.broadcast_to(np.ones(1), 1), 2, "read-only"),
        ],
    )
    def test_a_failing_call_changes_no_tensor(self, last, other, words):
        first = refs.ones(1)
        with pytest.raises(RuntimeError, match=words):
            foreach.add_([first, last()], other)
        assert first.tolist() == [1]


def test_a_leaf_that_requires_grad_is_written_only_under_no_grad():
    xs = [refs.ones(1), refs.ones(1, requires_grad=True)]
    with pytest.raises(RuntimeError, match="leaf"):
        foreach.mul_(xs, 2)
    with refs.no_grad():
        foreach.mul_(xs, 3)
    assert [x.tolist() for x in xs] == [[3], [3]] and xs[1].requires_grad and xs[1].is_leaf


def test_an_inference_tensor_is_written_only_in_inference_mode():
    with refs.inference_mode():
        xs = [refs.ones(1)]
    with pytest.raises(RuntimeError, match="inference"):
        foreach.neg_(xs)


def test_a_write_is_seen_by_a_backward_that_saved_the_tensor():
    x, factor = refs.ones(1, requires_grad=True), refs.ones(1)
    y = x * factor
    foreach.add_([factor], 1)
    with pytest.raises(RuntimeError, match="modified"):
        y.backward()


def test_gradients_flow_through_both_variants():
    x, scale = refs.tensor([2.0], requires_grad=True), refs.tensor(5.0, requires_grad=True)
    a, b = foreach.mul([x, x], scale)
    foreach.mul_([a, b], [a, x])
    (a + b).backward()  # 25 x^2 + 5 x^2
    assert (x.grad.item(), scale.grad.item()) == (120, 44)


def test_vmap_maps_over_the_items():
    def step(x, y):
        (z,) = foreach.add([x], [y], alpha=2)
        foreach.neg_([z])
        return z

    assert refs.vmap(step, (0, None))(refs.arange(2.0), refs.tensor(1.0)).tolist() == [-2, -3]


def test_a_traced_call_is_one_node_that_lowers_to_one_for_each_tensor():
    graph = decomp.trace(lambda x, y: foreach.mul([x, y], [2, 3]), refs.ones(1), refs.ones(2))
    assert graph.op_counts() == {"_foreach_mul": 1}
    lowered = decomp.lower(graph, ["mul"])
    assert lowered.op_counts() == {"mul": 2}
    assert [x.tolist() for x in lowered(refs.ones(1), refs.ones(2))] == [[2], [3, 3]]


def test_each_op_has_both_spellings_and_is_a_ref():
    for name in foreach.__all__:
        function = getattr(foreach, name)
        assert function is getattr(refs, f"_foreach_{name}") is REFS[f"_foreach_{name}"].function


ONE = [refs.ones(1)]


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: foreach.exp([]), RuntimeError, "at least one tensor"),
        (lambda: foreach.pow(2, []), RuntimeError, "at least one tensor"),
        (lambda: foreach.add(ONE * 2, ONE), RuntimeError, "same number of tensors"),
        (lambda: foreach.add(ONE, [1, 2]), RuntimeError, "same number of elements"),
        (lambda: foreach.addcmul(ONE, ONE, ONE, refs.ones(2)), RuntimeError, "same number"),
        (lambda: foreach.addcmul(ONE, ONE, ONE, refs.ones(1, 1)), RuntimeError, "1 dim"),
        (lambda: foreach.mul(ONE, refs.ones(1)), RuntimeError, "0 dim"),
        (lambda: foreach.add(ONE, 1, alpha=2), TypeError, "alpha"),
        (lambda: foreach.add(refs.ones(1), 1), TypeError, "list of tensors"),
        (lambda: foreach.add(ONE * 2, [*ONE, 1]), TypeError, "list of Tensor, int"),
        (lambda: foreach.abs_([refs.tensor(1j)]), RuntimeError, "complex64"),
        (lambda: foreach.pow(2, [3]), TypeError, "list of tensors"),
        (lambda: foreach.add(ONE), TypeError, "_foreach_add: missing"),
    ],
)
def test_lists_that_do_not_match_are_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_clone_copies_each_tensor():
    originals = tensors(0)
    copies = foreach.clone(originals)
    foreach.zero_(originals)
    assert_lists(copies, arrays(0))
