"""Running a graph on a back end's kernels, and finding the first that is wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import refs

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.normal(size=shape).astype(np.float32) for shape in ((16, 512), (512, 32)))


def model(x):
    return (x @ W / 8).softmax(-1).exp().sum(0)


LOW = decomp.lower(decomp.trace(model, X))


def reduce(x, *, dims, combiner):
    """Adds in order, which rounds otherwise than our tree does."""
    (dim,) = dims
    return np.take({"sum": np.add, "max": np.maximum}[combiner].accumulate(x, dim), -1, dim)


HONEST = {
    "prims.reduce": reduce,
    "prims.exp": lambda x: np.exp2(x * np.float32(np.log2(np.e))),
    "prims.matmul": lambda a, b: np.cumsum(a[..., None] * b, -2)[..., -1, :],
    "prims.div": lambda a, b: a * (1 / b),
}


def test_kernels_take_arrays_by_position_and_attributes_by_keyword():
    assert_allclose(LOW.run(X, kernels=HONEST), model(refs.tensor(X)), 1e-5)
    assert_array_equal(LOW.run(X, kernels={"prims.exp": np.ones_like}), np.full(32, 16))


def test_a_kernel_that_writes_to_its_operand_spoils_nothing():
    low, x = decomp.lower(decomp.trace(lambda x: x.exp() + x, X)), X.copy()
    assert_array_equal(low.run(x, kernels={"prims.exp": lambda a: np.exp(a, out=a)}), np.exp(X) + X)
    assert_array_equal(x, X)


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [(lambda x: x[0], "shape"), (lambda x: x.astype(float), "dtype"), (lambda x: None, "NoneType")],
)
def test_a_result_of_the_wrong_form_names_the_kernel(kernel, fault):
    with pytest.raises(RuntimeError, match=rf"prims\.exp at node \d+ returned.*{fault}"):
        LOW.run(X, kernels={"prims.exp": kernel})


def test_a_kernel_for_the_ref_where_the_graph_has_the_prim_is_refused():
    with pytest.raises(ValueError, match=r"Give it as 'prims\.exp'"):
        decomp.first_divergence(LOW, X, kernels={"exp": np.sin})


def test_honest_rounding_is_no_divergence():
    assert decomp.first_divergence(LOW, X, kernels=HONEST) is None
    assert decomp.first_divergence(LOW, X, kernels=HONEST, max_ulp=0.5).op == "prims.matmul"


def test_the_first_wrong_node_comes_with_inputs_that_show_it():
    def exp(x):
        return np.where(x > 0.5, np.float32(1.0001), 1) * np.exp(x)

    found = decomp.first_divergence(LOW, X, kernels=HONEST | {"prims.exp": exp})
    places = [i for i, node in enumerate(LOW.flat.nodes) if node.op.name == "prims.exp"]
    assert (found.op, found.index, found.origin) == ("prims.exp", places[1], ("exp",))
    assert_array_equal(exp(*found.inputs, **found.attributes), found.actual)
    assert_array_equal(np.exp(*found.inputs), found.expected)
    assert f"node {places[1]}" in str(found) and "ULP" in str(found)


@pytest.mark.parametrize(
    ("op", "kernel", "reason"),
    [
        ("prims.matmul", lambda a, b: a[:, 1:] @ b[1:], "value"),
        ("prims.matmul", lambda a, b: (a.astype("f2") @ b.astype("f2")).astype("f4"), "value"),
        ("prims.exp", lambda x: x * np.nan, "special value"),
        ("prims.exp", lambda x: np.exp(x, dtype=float), "dtype"),
        ("prims.exp", lambda x: np.exp(x).T, "shape"),
        ("prims.exp", lambda x: np.exp(x, out=x), "mutation"),
        ("prims.exp", lambda x: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_each_kind_of_fault_is_named(op, kernel, reason):
    found = decomp.first_divergence(LOW, X, kernels={op: kernel})
    assert found.op == op and reason in found.reason


def test_a_kernel_for_a_ref_is_judged_too():
    def softmax(x, dim):
        return np.exp(x) / np.exp(x).sum(dim, keepdims=True)

    graph = decomp.trace(lambda x: x.softmax(-1), X)
    assert decomp.first_divergence(graph, X, kernels={"softmax": softmax}) is None
    assert decomp.first_divergence(graph, X * 100, kernels={"softmax": softmax}).op == "softmax"


def test_random_draws_are_not_compared_and_no_argument_is_written():
    def draw(*, shape, dtype, **_):
        return RANDOM.random(shape, dtype)

    low, x = decomp.lower(decomp.trace(lambda x: x.add_(refs.rand(x.shape)), X)), X.copy()
    assert decomp.first_divergence(low, x, kernels={"prims.random": draw}) is None
    assert_array_equal(x, X)


def test_a_kernel_for_products_that_ignores_its_attributes_still_serves_half_precision():
    x = np.full((1, 2049), 1, np.float16)
    low = decomp.lower(decomp.trace(lambda x: refs.addmm(x[:, :1], x, x.T), x))
    assert low.run(x, kernels={"prims.matmul": lambda a, b, **_: a @ b}).item() == 2050
