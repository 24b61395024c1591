"""Half-precision products stay so, and what acts on weights is left to the back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import prims
import refs

F = refs.nn.functional
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=refs.bfloat16):
    return RANDOM.normal(size=shape).astype(dtype)


def unit(dtype, target="prims"):
    return dict.fromkeys(decomp.TARGETS[target]) | {"prims.matmul": [dtype]}


def products(graph):
    """The dtypes of the operands and of the result of each."""
    found = (node for node in graph.flat.nodes if node.op is prims.matmul)
    return {(*(x.dtype for x in node.args), node.result.dtype) for node in found}


LAYERS = {
    "linear": (F.linear, (2, 3, 5), (4, 5), (4,)),
    "addmm": (lambda c, a, b: refs.addmm(c, a, b, alpha=0.3), (4,), (3, 5), (5, 4)),
    "broadcast": (refs.matmul, (3, 5), (2, 5, 4)),
    "einsum": (lambda a, b: refs.einsum("bik,bjk->bji", a, b), (2, 3, 5), (2, 4, 5)),
    "convolution": (lambda *xs: F.conv2d(*xs, padding=1), (2, 3, 5, 5), (4, 3, 3, 3), (4,)),
    "transposed": (lambda *xs: F.conv_transpose1d(*xs, stride=2), (2, 3, 5), (3, 4, 3)),
    "gradient": (refs.func.grad(lambda x, w: F.linear(x, w).tanh().sum(), 1), (3, 5), (4, 5)),
}


@pytest.mark.parametrize(("dtype", "target"), [(refs.bfloat16, "prims"), (refs.float16, "minimal")])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_multiplies_in_half_precision_and_no_value_changes(layer, dtype, target):
    function, *shapes = LAYERS[layer]
    first, *weights = (normal(*shape, dtype=dtype) for shape in shapes)
    graph = decomp.trace(lambda x: function(x, *map(refs.tensor, weights)), first)
    low = decomp.lower(graph, unit(dtype, target))
    assert {product[:2] for product in products(low)} == {(dtype, dtype)}
    assert_array_equal(low(first), graph(first), strict=True)
    assert products(decomp.lower(graph)) == products(low)
    assert products(decomp.lower(graph, unit(refs.float32))) == {(refs.float32,) * 3}


def test_the_sum_is_not_rounded_before_the_bias_is_added():
    x, w, b = (np.array(v, refs.bfloat16) for v in ([[256, 1]], [[1, 1]], [-256]))
    low = decomp.lower(decomp.trace(F.linear, x, w, b))
    (product,) = (node for node in low.nodes if node.op == "prims.matmul")
    assert product.attributes == {"dtype": refs.float32} and low(x, w, b).item() == 1
    assert prims.matmul(x, w.T, dtype=refs.float32).item() == 257
    assert prims.matmul(x, w.T).item() == 256
    with pytest.raises(RuntimeError, match="summed in float32, not float64"):
        prims.matmul(x, w.T, dtype=refs.float64)


def test_a_product_with_a_wide_result_has_derivatives_and_batches():
    a, b = refs.tensor(normal(2, 3, 5)), refs.tensor(normal(5, 4))

    def transforms(product):
        gradients = refs.func.grad(lambda a, b: product(a, b).sin().sum(), (0, 1))(a[0], b)
        tangent = refs.func.jvp(product, (a[0], b), (a[1], b))[1]
        return *gradients, tangent, refs.func.vmap(product, (0, None))(a, b)

    found = transforms(lambda a, b: prims.matmul(a, b, dtype=refs.float32))
    for got, want in zip(found, transforms(lambda a, b: a.float() @ b.float()), strict=True):
        assert_array_equal(got, want, strict=True)


def test_a_kernel_gets_half_precision_only_if_it_takes_a_dtype():
    x, w, seen = normal(3, 5), normal(4, 5), []

    def plain(a, b):
        seen.append(a.dtype)
        return a @ b

    def mixed(a, b, *, dtype):
        seen.append(a.dtype)
        return a.astype(dtype) @ b.astype(dtype)

    low = decomp.lower(decomp.trace(F.linear, x, w))
    for kernels in ({"prims.matmul": plain}, {"prims.matmul": mixed}):
        assert_array_equal(low.run(x, w, kernels=kernels), F.linear(x, w))
        assert decomp.first_divergence(low, x, w, kernels=kernels) is None
    assert seen == [refs.float32] * 2 + [refs.bfloat16] * 2
    rounding = {"prims.matmul": lambda a, b, dtype: plain(a, b).astype(a.dtype).astype(dtype)}
    assert decomp.first_divergence(low, x, w, kernels=rounding).op == "prims.matmul"


@pytest.mark.parametrize("dtype", [refs.bfloat16, refs.float16], ids=str)
def test_attention_rounds_its_weights_within_the_bound_of_check(dtype):
    mask = np.tri(6, k=-1, dtype=bool)  # The first query may attend to nothing.

    def attention(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    like = tuple(refs.tensor(normal(1, heads, 6, 12, dtype=dtype)) for heads in (4, 2, 2))
    graph = decomp.trace(attention, *like)
    low = decomp.lower(graph, unit(dtype))
    assert products(low) == {(dtype, dtype, refs.float32)}
    decomp.check(attention, low, like=like).raise_if_failed()
    assert_array_equal(decomp.lower(graph, unit(refs.float32))(*like), attention(*like))


def test_a_product_in_single_precision_is_blocked_unless_it_has_one_term():
    x, w = normal(3, 5), normal(5, 4, dtype=np.float32)
    with pytest.raises(
        decomp.LoweringError, match=r"prims\.matmul for float32: matmul >"
    ) as caught:
        decomp.lower(decomp.trace(lambda x: (x.float() @ w).lgamma(), x), unit(x.dtype, "minimal"))
    assert caught.value.missing == {"prims.matmul", "prims.lgamma"}
    outer = decomp.trace(lambda x: x[:, :1].float() @ w[:1], x)
    assert_allclose(decomp.lower(outer, unit(x.dtype))(x), x[:, :1].astype(w.dtype) * w[:1])


def test_a_widened_operand_is_followed_through_supported_views_and_through_nothing_else():
    x = normal(2, 3, 3)
    supported = unit(x.dtype) | dict.fromkeys(["permute", "sum_to_size"])
    low = decomp.lower(decomp.trace(lambda x: x.float().permute(0, 2, 1) @ x.float(), x), supported)
    assert low.op_counts() == {"permute": 1, "prims.matmul": 1}
    with pytest.raises(decomp.LoweringError):
        decomp.lower(decomp.trace(lambda x: x.float() @ x.float().sum_to_size(3, 3), x), supported)


def test_a_dense_layer_is_one_half_precision_addmm_for_a_target_that_has_that():
    x, w, b = normal(2, 3, 5), normal(4, 5), normal(4)
    graph = decomp.trace(lambda x: F.linear(x, w, b) + F.linear(x, w), x)
    low = decomp.lower(graph, ["mm", "addmm", "t", "reshape", "add"])
    assert low.op_counts()["mm"] == low.op_counts()["addmm"] == 1 and "f32" not in str(low)
    assert_allclose(low(x).float(), graph(x).float(), 2**-7)


@decomp.define_op("test_products.gemm")
def gemm(a, b):
    return prims.matmul(a, b)


def test_a_unit_that_is_an_op_of_the_users_gets_the_products_too():
    x, w = normal(2, 3, 5), normal(4, 5)
    supported = dict.fromkeys(decomp.TARGETS["prims"] - {"prims.matmul"}) | {gemm: refs.bfloat16}
    rules = {prims.matmul: lambda a, b: gemm(a, b) if a.dtype == refs.bfloat16 else NotImplemented}
    low = decomp.lower(graph := decomp.trace(F.linear, x, w), supported, rules)
    assert decomp.first_divergence(graph, x, w, lowered=low) is None
    assert low.op_counts()["test_products.gemm"] == 1
    assert_array_equal(low(x, w), F.linear(x, w), strict=True)
    with pytest.raises(decomp.LoweringError, match=r"prims\.matmul"):
        decomp.lower(decomp.trace(F.linear, *(v.astype("f") for v in (x, w))), supported, rules)


@decomp.define_op("test_products.dequantise")
def dequantise(q, scale):
    return q.float() * scale


@decomp.define_op("test_products.weight")
def quantised_weight(q, scale):
    return dequantise(q, scale).t()


@pytest.mark.parametrize("read", [dequantise, quantised_weight])
def test_a_supported_op_on_weights_is_left_to_the_back_end(read):
    q, scale, x = np.int8([[1, 2], [3, 4]]), np.float32([0.5, 2]), np.eye(2, dtype=np.float32)
    graph = decomp.trace(lambda x: x @ read(refs.tensor(q), refs.tensor(scale)), x)
    low = decomp.lower(graph, {dequantise, *decomp.TARGETS["prims"]})
    found = low.run(x, kernels={dequantise: lambda q, scale: -scale * q})
    assert sorted(found.flatten().tolist()) == [-8, -4, -1.5, -0.5]
    assert decomp.lower(graph).op_counts()["prims.mul"] == 1


def test_a_call_on_weights_that_nothing_supports_is_folded():
    w = np.float32([1, 2, 3])
    low = decomp.lower(decomp.trace(lambda x: x * refs.lgamma(w).exp(), w), ["prims.mul", "exp"])
    assert low.op_counts() == {"exp": 1, "prims.mul": 1}
    assert_allclose(low(w), [1, 2, 6], 1e-6)
