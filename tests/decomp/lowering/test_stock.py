"""Each stock rule against the oracle, and whole layers in the minimal target."""

from pathlib import Path

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import prims
import refs
from decomp.stock import STOCK

F = refs.nn.functional
RULES = [rule for rules in STOCK.values() for rule in rules]
DTYPES = [refs.float32, refs.float64, refs.int64, refs.uint8, refs.bool]
RANDOM = np.random.default_rng(0)


def lowered(function, *args):
    return decomp.lower(decomp.trace(function, *args), "minimal")


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: f"{rule.__module__}.{rule.__name__}")
def test_a_rule_passes_check_within_its_bound(rule):
    tried = DTYPES if rule.prim.pointwise else [refs.float32, refs.bool]
    dtypes = [dtype for dtype in tried if dtype in rule.dtypes] or [refs.complex64]
    decomp.check(rule.prim, rule, dtypes=dtypes, max_ulp=rule.ulps or None).raise_if_failed()


def test_the_manual_states_each_bound():
    rows = (Path(__file__).parents[3] / "docs" / "lowering.md").read_text().splitlines()
    for rule in (rule for rule in RULES if rule.ulps):
        assert any(f"`{rule.__name__}`" in row and f"| {rule.ulps} |" in row for row in rows)


def test_only_ffts_factorisations_and_rare_functions_have_no_rule():
    covered = decomp.TARGETS["minimal"] | {prim.name for prim in STOCK}
    assert {name.removeprefix("prims.") for name in decomp.TARGETS["prims"] - covered} == {
        "fft", "erfinv", "ndtri", "lgamma", "digamma", "zeta",
        "airy_ai", "bessel", "igamma", "igammac", "polygamma", "polynomial",
        "cholesky", "eig", "eigh", "ldl", "lu", "matrix_exp", "qr", "svd", "triangular_solve",
    }  # fmt: skip


@pytest.mark.parametrize("prim", [p for p in STOCK if p.pointwise], ids=str)
@pytest.mark.parametrize("dtype", [refs.float16, refs.int8], ids=str)
def test_a_pointwise_rule_ends_in_the_minimal_target(prim, dtype):
    operands = [np.array([0, 1, -3, 7], dtype), np.array(2, dtype)][: prim._arity]
    try:
        expected = prim(*operands)
    except TypeError:
        assert not any(dtype in rule.dtypes for rule in STOCK[prim])
        return
    got = lowered(prim, *operands)(*operands)
    assert got.dtype == expected.dtype
    assert_allclose(*(np.asarray(x).astype(complex) for x in (got, expected)), 1e-3, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fmod_is_exact_however_far_apart_its_operands_are(dtype):
    a, b = (np.frombuffer(RANDOM.bytes(16_000), dtype) for _ in range(2))
    with np.errstate(invalid="ignore"):
        assert_array_equal(lowered(prims.fmod, a, b)(a, b), np.fmod(a, b))


def test_powers_and_logarithms_of_two_are_exact():
    n = np.arange(-149, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), n.astype(int))
    assert_array_equal(lowered(lambda n: prims.pow(2.0, n), n)(n), powers)
    assert_array_equal(lowered(prims.log2, powers)(powers), n)


def test_a_square_is_one_product():
    x = np.array([-3.0, 2.0], np.float32)
    assert lowered(lambda x: prims.pow(x, 2.0), x).op_counts() == {"prims.mul": 1}


def test_a_graph_that_lost_its_stop_gradient_refuses_to_be_differentiated():
    x = refs.tensor([2.0], requires_grad=True)
    low = decomp.lower(decomp.trace(lambda x: x * x.detach(), x), ["prims.mul"])
    assert low(x.detach()).item() == 4
    with pytest.raises(RuntimeError, match="stop_gradient"):
        low(x)


KERNEL, TABLE = (RANDOM.normal(size=s).astype(np.float32) for s in ((4, 2, 3, 3), (9, 5)))
LAYERS = {
    "convolution": lambda x: F.conv2d(x, KERNEL, stride=2, padding=1, dilation=(1, 2)),
    "transposed": lambda x: F.conv_transpose2d(x.repeat(1, 2, 1, 1), KERNEL, stride=2),
    "pooling": lambda x: (
        F.max_pool2d(x, 3, 2, 1, return_indices=True)[1] + F.avg_pool2d(x, 3, 2, 1)
    ),
    "gelu": lambda x: F.gelu(x) + F.gelu(x, approximate="tanh"),
    "attention": lambda x: F.scaled_dot_product_attention(x.sin(), x.cos(), x, is_causal=True),
    "norm": lambda x: F.layer_norm(x, (7,)).log_softmax(-1),
    "embedding": lambda x: F.embedding((x > 0).cumsum(-1), TABLE),
    "selection": lambda x: x.argmax(2, keepdim=True) + x.cummax(2).values.flip(0, 2),
    "diagonal": lambda x: F.pad(x, (1, 2, 0, 1), value=3.0).diagonal(1, 1, 3),
    "rotary": lambda x: (refs.polar(x.exp(), x) * refs.complex(x, x + 1).conj()).imag,
    "gradient": refs.func.grad(lambda x: F.conv2d(x[..., ::2], KERNEL).tanh().sum()),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_lowers_once_and_runs_at_any_size(layer):
    batch, length = sympy.symbols("batch length")
    low = lowered(LAYERS[layer], decomp.TensorSpec((batch, 2, length, 7)))
    assert set(low.op_counts()) <= decomp.TARGETS["minimal"]
    for shape in ((2, 2, 6, 7), (3, 2, 11, 7), (1, 2, 5, 7)):
        x = refs.tensor(RANDOM.normal(size=shape).astype(np.float32))
        assert_allclose(low(x), LAYERS[layer](x), 1e-5, 1e-5)
