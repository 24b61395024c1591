"""The bound that comes of simulating a reference: what it lets through, and what it does not."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import decomp
import refs
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import oracle_for
from decomp.oracle.references import Reference
from tests.decomp.oracle import emulations
from tests.decomp.oracle.emulations import OPERATORS, Machine, as_kernel, honest_case, matrix_unit

F = refs.nn.functional
f32, f16, bf16 = refs.float32, refs.float16, refs.bfloat16


def normal(*shapes, dtype=f32):
    rng = np.random.default_rng(1)
    return tuple(rng.standard_normal(shape).astype(dtype) for shape in shapes)


def uniform(*shapes, dtype=f32):
    rng = np.random.default_rng(1)
    return tuple(rng.random(shape).astype(dtype) for shape in shapes)


def product(a, b):
    return a @ b


def status(reference, kernel, like, **options):
    return decomp.check(reference, kernel, like=like, **options).status


@pytest.mark.parametrize("seed", [*range(3 * len(OPERATORS)), 522])
def test_an_honest_kernel_is_not_accused(seed):
    _, reference, kernel, like = honest_case(seed)
    decomp.check(reference, kernel, like=like, seed=seed).raise_if_failed()


@pytest.mark.parametrize(("dtype", "gain"), [(f32, 1.0001), (f16, 1.003), (bf16, 1.015)])
@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "quantise"])
def test_a_small_gain_is_caught(name, dtype, gain):
    reference, compute, shapes = OPERATORS[name]
    machine = Machine("tree", None, "split-K", dtype)
    kernel = as_kernel(lambda *args: compute(*args) * np.float32(gain), machine)
    assert status(reference, kernel, normal(*shapes(8, 200, 32), dtype=dtype)) == "FAILED"


defined_product = decomp.define_op("tight.product")(product)


@pytest.mark.parametrize(
    ("reference", "route"),
    [(op, route) for op in ("matmul", defined_product) for route in ("like", "inputs")]
    + [(product, "like"), (decomp.trace(product, *normal((2, 65536), (65536, 2))), "like")],
)
@pytest.mark.parametrize("draw", [normal, uniform])
def test_a_long_product_that_is_one_percent_wrong_fails_by_every_route(reference, route, draw):
    call = draw((2, 65536), (65536, 2))
    options = {"like": call} if route == "like" else {"inputs": [call], "dtypes": []}

    def kernel(a, b):
        return a @ b * np.float32(1.01 if len(b) == 65536 else 1)

    assert decomp.check(reference, kernel, **options).status == "FAILED"


@pytest.mark.parametrize(
    "function",
    [
        product,
        lambda a, b: a + b,
        lambda a, b: a / b,
        lambda a, b: a.exp(),
        lambda a, b: F.silu(a) * b,
        lambda a, b: (a @ b).softmax(-1),
        lambda a, b: F.layer_norm(a, (64,)),
        lambda a, b: a.sum(0),
    ],
)
@pytest.mark.parametrize("draw", [normal, uniform])
def test_a_function_is_allowed_no_more_than_its_worst_case(function, draw):
    op = decomp.define_op("tight.worst", replace=True)(lambda a, b: function(a, b)).op
    call, kernel = Call(draw((64, 64), (64, 64)), {}, label="x"), Candidate(op.function)
    worst = Judge(Reference.of_op(op), kernel, oracle_for(op, "exact", "numpy"), simulates=False)
    tight = Judge(Reference.read(function, call, "numpy", ["cpu"]), kernel)
    (most,), (allowed,) = (judge(call).comparisons.values() for judge in (worst, tight))
    # From four runs, an element's spread is known only to a factor of two or so.
    assert np.median(allowed.allowed / most.allowed) <= 1


def test_what_only_moves_values_must_be_exact():
    def off_by_an_ulp(x):
        return np.nextafter(x.T, np.float32(np.inf))

    assert status(lambda x: x.t().clone(), off_by_an_ulp, normal((5, 7))) == "FAILED"


def test_a_formula_that_cancels_fails_on_tiny_values():
    report = decomp.check(lambda x: 2 * x.expm1(), lambda x: 2 * (np.exp(x) - 1), like=normal(99))
    assert report.status == "FAILED"


@pytest.mark.parametrize("value", [0.1, 1 / 3, 1.7])
@pytest.mark.parametrize("order", emulations.ORDERS)
def test_equal_terms_may_round_one_way(value, order):
    x = np.full((2, 50_000), value, f32)
    assert status(lambda x: x.sum(-1), emulations.ORDERS[order], x) == "ok"


@pytest.mark.parametrize(("gain", "wanted"), [(1, "ok"), (1.0001, "FAILED")])
def test_equal_terms_may_round_one_way_on_top_of_another_value(gain, wanted):
    def kernel(x, index, source):
        np.add.at(y := x.copy(), index, source)
        return y * gain

    like = np.array([-1, 5], f32), np.arange(4000) % 2, np.full(4000, 0.9, f32)
    assert status(lambda x, index, source: x.index_add(0, index, source), kernel, like) == wanted


def test_equal_terms_of_a_product_may_round_one_way():
    like = np.full((2, 3000), 0.1, f32), np.full((3000, 2), 0.7, f32)
    assert status(product, emulations.fused_multiply_add, like) == "ok"


def test_a_norm_of_a_constant_row_may_keep_the_error_of_its_mean():
    reference, compute, _ = OPERATORS["layer_norm"]
    like = np.full((2, 300), 7.3, f32), *normal(300, 300)
    assert status(reference, as_kernel(compute, Machine("chain", 2, "fma", f32)), like) == "ok"


def test_a_variance_in_one_pass_fails_on_a_large_mean():
    def kernel(x):
        mean = x.mean(-1, keepdims=True)
        return (x - mean) / np.sqrt((x * x).mean(-1, keepdims=True) - mean**2 + np.float32(1e-5))

    assert status(lambda x: F.layer_norm(x, (256,)), kernel, normal((8, 256))) == "FAILED"


@pytest.mark.parametrize("end", [slice(1, None), slice(-1)])
@pytest.mark.parametrize("draw", [normal, uniform])
def test_one_dropped_term_of_4096_shows_in_bfloat16(end, draw):
    def kernel(x):
        return x[..., end].astype(f32).sum(-1).astype(bf16)

    assert status(lambda x: x.sum(-1), kernel, draw(4096, dtype=bf16)) == "FAILED"


@pytest.mark.parametrize("dtype", [refs.float64, refs.complex64])
def test_doubles_and_complex_numbers_are_judged_as_closely(dtype):
    a, b = (x.astype(dtype) for x in normal((8, 300), (300, 8), dtype=refs.float64))
    gain = 1 + 1000 * np.finfo(dtype).eps
    assert status(product, lambda a, b: np.einsum("ik,kj", a, b), (a, b)) == "ok"
    assert status(product, lambda a, b: a @ b * gain, (a, b)) == "FAILED"


def test_a_table_computed_from_constants_may_be_rounded_otherwise():
    def rotated(x):
        return x * (refs.arange(4000.0) * 0.37).cos()

    def kernel(x):
        return (x * np.cos(np.arange(4000) * 0.37)).astype(f32)

    assert status(rotated, kernel, normal(4000)) == "ok"


class TestJumps:
    def test_a_quantiser_that_truncates_fails(self):
        def kernel(x):
            return (x * (127 / abs(x).max(-1, keepdims=True))).astype(np.int8)

        assert status(emulations.quantise, kernel, normal((8, 100))) == "FAILED"

    @pytest.mark.parametrize(("zero_point", "wanted"), [(128, "ok"), (127, "FAILED")])
    def test_arithmetic_on_whole_numbers_is_no_jump(self, zero_point, wanted):
        def reference(x):
            return ((x * 20.3).round() + 128).clamp(1, 254).to(refs.uint8)

        def kernel(x):
            return (np.rint(x / np.float32(1 / 20.3)) + zero_point).clip(1, 254).astype(np.uint8)

        assert status(reference, kernel, normal(5000)) == wanted

    def test_routing_to_the_second_best_fails(self):
        reference, _, shapes = OPERATORS["route"]

        def kernel(x, gate, experts):
            best = (x @ gate).argsort(1)
            best[-1] = np.roll(best[-1], 1)
            return x * experts[best[:, -1]]

        assert status(reference, kernel, normal(*shapes(1, 0, 16))) == "FAILED"

    def test_any_of_equal_elements_may_be_taken(self):
        def last_of_equals(x):
            return np.argsort(x.astype(f32), kind="stable")[:, :-4:-1].copy()

        assert (
            status(lambda x: x.topk(3).indices, last_of_equals, uniform((64, 40), dtype=bf16))
            == "ok"
        )

    def test_an_op_of_ours_keeps_its_own_rule_for_ties(self):
        def last_of_equals(x, dim):
            return x.shape[1] - 1 - x[:, ::-1].argmax(1)

        assert status("argmax", last_of_equals, (np.ones((3, 4), f32), 1)) == "FAILED"


def rounding_operands(rounded, **unit):
    return lambda a, b: matrix_unit(rounded(a), rounded(b), **unit).astype(a.dtype)


def to(dtype):
    return lambda x: x.astype(dtype)


def scaled_fp8(x):
    scale = abs(x).max() / 448
    return (x / scale).astype(ml_dtypes.float8_e4m3fn).astype(f32) * scale


LOWER = [
    ("tf32", rounding_operands(emulations.tf32, bits=25)),
    ("tf32", rounding_operands(lambda x: emulations.tf32(x, truncate=True), bits=23, block=4)),
    ("float16", rounding_operands(to(f16))),
    ("bfloat16", rounding_operands(to(bf16))),
    ("fp8", rounding_operands(scaled_fp8, bits=13, block=32)),
    ("fp8", rounding_operands(lambda x: x.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn))),
]


class TestPrecision:
    @pytest.mark.parametrize(("precision", "kernel"), LOWER)
    @pytest.mark.parametrize("draw", [normal, uniform])
    def test_a_lower_one_passes_only_if_declared_and_is_named(self, precision, kernel, draw):
        like = draw((12, 512), (512, 12))
        decomp.check(product, kernel, like=like, precision=precision).raise_if_failed()
        report = decomp.check(product, kernel, like=like)
        assert report.status == "FAILED"
        finest = "tf32" if precision == "float16" else precision  # The two have the same digits.
        assert report.notes[-1] == f"the kernel would pass with precision={finest!r}."

    @pytest.mark.parametrize(("bits", "block"), [(23, 4), (23, 16), (25, 32)])
    @pytest.mark.parametrize("draw", [normal, uniform])
    def test_half_precision_may_run_on_a_unit_that_truncates(self, bits, block, draw):
        def kernel(a, b):
            return matrix_unit(a, b, bits, block)

        like = draw((3, 4096), (4096, 3), dtype=f16)
        assert status(lambda a, b: a.float() @ b.float(), kernel, like) == "ok"

    def test_single_precision_may_not(self):
        assert (
            status(product, lambda a, b: matrix_unit(a, b, 23), uniform((4, 4096), (4096, 4)))
            == "FAILED"
        )

    def test_a_declared_precision_still_catches_a_fault(self):
        like = normal((12, 512), (512, 12))
        assert status(product, lambda a, b: a[:, 1:] @ b[1:], like, precision="fp8") == "FAILED"
        assert status(product, LOWER[3][1], like, precision="tf32") == "FAILED"

    def test_no_precision_is_named_for_a_kernel_that_is_just_wrong(self):
        report = decomp.check(product, lambda a, b: a[:, 1:] @ b[1:], like=normal((9, 99), (99, 9)))
        assert "precision" not in str(report)

    def test_it_widens_the_bound_on_our_own_calls_too(self):
        def kernel(a, b):
            finite = np.isfinite(a).all() and np.isfinite(b).all()
            a, b = (emulations.tf32(x).reshape(x.shape) if finite else x for x in (a, b))
            return np.asarray(refs.mm(a, b))

        assert not decomp.check("mm", kernel, dtypes=[f32]).ok
        decomp.check("mm", kernel, dtypes=[f32], precision="tf32").raise_if_failed()


class TestSize:
    @pytest.mark.parametrize("depth", [1, 12])
    def test_memory_is_within_the_stated_multiple_at_any_depth(self, depth):
        def reference(x):
            for _ in range(depth):
                x = (x * 1.5).softmax(-1) * 100
            return x

        (x,) = normal((256, 256))
        decomp.check(reference, reference, like=refs.ones(3))
        tracemalloc.start()
        decomp.check(reference, reference, like=refs.from_numpy(x)).raise_if_failed()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 48 * x.size + 3 * 80 * x.size + 160 * x.size

    @pytest.mark.parametrize("shapes", [[(2**16, 1), (1, 2**16)], [(2**15, 2**15), (2**15, 1)]])
    def test_a_call_past_the_limit_is_refused_before_anything_runs(self, shapes):
        like = [np.broadcast_to(np.float32(1), shape) for shape in shapes]
        with pytest.raises(ValueError, match=r"the limit is 8 GiB.*--set"):
            decomp.check(product, pytest.fail, like=like)
