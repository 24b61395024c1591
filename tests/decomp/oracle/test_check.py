"""The options of check, and its report."""

import json

import numpy as np
import pytest
from scipy import special

import decomp
import prims
import refs
from decomp.names import resolve

F32 = ["float32"]


def kinds(report):
    return [failure.kind for failure in report.failures]


def elu(input, alpha=1.0):
    return np.where(input > 0, input, alpha * np.expm1(input))


def cancelling_elu(input, alpha=1.0):
    return np.where(input >= 0, input, alpha * (np.exp(input) - 1))


def nudged(function, ulps):
    def kernel(*args):
        exact = np.asarray(function(*(np.asarray(x, np.float64) for x in args)), np.float32)
        moved = (exact.view(np.int32) + np.int32(ulps)).view(np.float32)
        return np.where(np.isfinite(exact) & np.isfinite(moved) & (exact != 0), moved, exact)

    return kernel


def test_a_failure_is_shrunk_to_a_call_that_can_be_pasted():
    failure = decomp.check("elu", cancelling_elu, dtypes=F32).failures[0]
    (x,) = failure.args
    assert (failure.kind, x.size, failure.kwargs) == ("value", 1, {})
    pasted = eval(failure.call, {"np": np, "refs": refs})
    assert np.asarray(pasted)[0] == np.float32(failure.expected) == np.expm1(x[0])
    assert np.float32(failure.actual) == cancelling_elu(x)[0]
    assert failure.ulp > failure.bound


def test_shrinking_keeps_what_the_fault_needs():
    def kernel(x):
        return np.asarray(x * 1 if x.size >= 64 else -x)

    failure = decomp.check("neg", kernel, dtypes=["int32"]).failures[0]
    assert 64 <= failure.args[0].size < 128


def test_a_pasted_call_keeps_its_strides():
    failure = decomp.check(
        "neg", lambda x: -x if x.flags.forc else x * 1, dtypes=["int8"]
    ).failures[0]
    x = eval(failure.call.removeprefix("refs.neg"), {"np": np})
    assert not x.flags.forc
    np.testing.assert_array_equal(x, failure.args[0])


def test_the_report_prints_raises_and_turns_into_json():
    report = decomp.check(refs.elu, cancelling_elu, dtypes=[np.float32, refs.float16])
    assert not report and not report.ok
    with pytest.raises(AssertionError, match=r"(?s)elu: FAILED.*float16.*value: .*expected"):
        report.raise_if_failed()
    loaded = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert loaded["failures"][0]["dtypes"] == ["float32", "float16"]
    assert loaded["max_ulp"] == report.max_ulp > 1e6


def test_a_seed_repeats_a_check_and_another_changes_it():
    def seen(seed):
        inputs = []
        decomp.check("exp", lambda x: inputs.append(x.tobytes()), dtypes=F32, seed=seed)
        return inputs

    assert seen(1) == seen(1) != seen(2)


@pytest.mark.parametrize("op", ["add", "where", "masked_fill", "gather", "layer_norm", "clamp"])
def test_a_candidate_is_handed_only_what_is_promised(op):
    calls = []
    decomp.check(op, lambda *args, **kwargs: calls.append((args, kwargs)), dtypes=["float16"])
    for args, kwargs in calls:
        assert not {"out", "inplace", "input"} & kwargs.keys()
        for x in (*args, *kwargs.values()):
            assert not isinstance(x, complex)
            if isinstance(x, np.ndarray):
                assert x.dtype in (np.float16, np.bool_, np.int64)
        for name in {"alpha", "eps"} & kwargs.keys():
            assert kwargs[name] == 0 or 2**-14 <= abs(kwargs[name]) <= 65504
    assert len(calls) > 20


def test_without_dtypes_operands_are_mixed_and_unfit_dtypes_must_be_refused():
    def numpy_promotion(a, b):
        return np.asarray(refs.maximum(a, b)).astype(np.result_type(a, b))

    assert kinds(decomp.check("maximum", numpy_promotion)) == ["dtype"]
    assert "int32" in decomp.check("elu", elu).failures[0].dtypes


def test_max_ulp_replaces_the_bound():
    assert decomp.check("tanh", nudged(np.tanh, 2), dtypes=F32).ok
    assert not decomp.check("tanh", nudged(np.tanh, 2), dtypes=F32, max_ulp=1).ok
    assert not decomp.check("tanh", nudged(np.tanh, 40), dtypes=F32).ok
    report = decomp.check("tanh", nudged(np.tanh, 40), dtypes=F32, max_ulp=81)
    assert report.ok and 39.5 <= report.max_ulp <= 81


def test_an_op_that_can_be_exact_must_be():
    assert decomp.check("sqrt", nudged(np.sqrt, 0), dtypes=F32).ok
    assert kinds(decomp.check("sqrt", nudged(np.sqrt, 1), dtypes=F32)) == ["value"]


@pytest.mark.parametrize(
    ("op", "function"), [("exp", np.exp), ("log", np.log), ("neg", np.negative)]
)
def test_flush_subnormals_accepts_flushed_inputs_and_results(op, function):
    def flush(x):
        return np.where(abs(x) < np.finfo(np.float32).tiny, x * 0, x)

    def kernel(x):
        return flush(function(flush(x)))

    assert not decomp.check(op, kernel, dtypes=F32).ok
    assert decomp.check(op, kernel, dtypes=F32, flush_subnormals=True).ok
    assert not decomp.check(op, lambda x: x * 0, dtypes=F32, flush_subnormals=True).ok


@pytest.mark.parametrize("number", [np.float16, np.float32])
def test_a_number_may_be_rounded_to_half_precision_first_or_not(number):
    @decomp.define_op("checked.shift", replace=True)
    def shift(x, by):
        return x + by

    def kernel(x, by):
        return (x.astype(np.float32) + np.float32(number(by))).astype(np.float16)

    assert decomp.check(shift, kernel, inputs=[(np.float16([-0.1, 1]), 0.1)]).ok


@pytest.mark.parametrize("error", [ZeroDivisionError("boom\nmore"), SystemExit("boom")])
def test_a_candidate_that_raises_is_a_finding(error):
    def kernel(x):
        raise error

    (failure,) = decomp.check("exp", kernel, dtypes=F32).failures
    assert (failure.kind, failure.actual) == ("raised", f"{type(error).__name__}: boom")


@pytest.mark.parametrize("result", [None, "text", [], 1.0, np.array(["a"]), np.array([None])])
def test_a_result_that_is_no_tensor_of_numbers_is_a_finding(result):
    assert not decomp.check("exp", lambda x: result, dtypes=F32).ok


@pytest.mark.parametrize(
    ("op", "options"), [("elu", {"dtypes": ["int32"]}), ("elu", {"dtypes": []}), ("randn", {})]
)
def test_a_run_that_compared_nothing_is_not_ok(op, options):
    report = decomp.check(op, **options)
    assert not report.ok and not report.failures
    with pytest.raises(AssertionError, match="NOTHING CHECKED"):
        report.raise_if_failed()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"candidate": "exp"}, TypeError, "must be a function"),
        ({"arrays": "jax"}, ValueError, "arrays must be one of"),
        ({"oracle": "numpy"}, ValueError, "oracle must be"),
        ({"max_ulp": -1}, ValueError, "max_ulp"),
        ({"max_ulp": float("nan")}, ValueError, "max_ulp"),
        ({"seed": -1}, ValueError, "seed"),
        ({"dtypes": ["float8"]}, TypeError, "dtypes must be among"),
        ({"inputs": "x.npy"}, TypeError, "inputs must be"),
        ({"inputs": [(1, 2, 3)]}, TypeError, "no call of exp"),
        ({"inputs": [np.array(["a"])]}, TypeError, "string"),
    ],
)
def test_a_wrong_option_is_refused(options, error, message):
    with pytest.raises(error, match=message):
        decomp.check("exp", **options)


@pytest.mark.parametrize("op", ["exp", "tanh", "add", "sum", "matmul"])
def test_numpy_differs_from_pytorch_in_its_signatures_but_passes_on_values(op):
    report = decomp.check(op, getattr(np, op), dtypes=F32)
    assert report.values > 100
    assert set(kinds(report)) <= {"raised", "dtype"}


class TestOracles:
    def test_a_function_decides_the_values(self):
        def oracle(x):
            return special.erf(x.astype(np.float64))

        assert decomp.check("erf", special.erf, dtypes=F32, oracle=oracle).ok
        assert not decomp.check("erf", special.erf, dtypes=F32, oracle=np.tanh).ok

    def test_one_that_always_raises_passes_nothing(self):
        report = decomp.check("erf", dtypes=F32, oracle=lambda x: 1 / 0)
        assert not report.ok and "ZeroDivisionError" in str(report)


@decomp.define_op("checked.swiglu")
def swiglu(a, b):
    return refs.nn.functional.silu(a) * b


A, B = np.random.default_rng(0).standard_normal((2, 50)).astype(np.float32)


class TestInputs:
    @pytest.mark.parametrize(
        "inputs",
        [[(A, B)], (A, B), [A, B], {"a": A, "b": B}, [((A,), {"b": B})], [(refs.tensor(A), B)]],
    )
    def test_they_serve_a_defined_op(self, inputs):
        assert decomp.check(swiglu, lambda a, b: a * special.expit(a) * b, inputs=inputs).ok
        assert not decomp.check(swiglu, lambda a, b: special.expit(a) * b, inputs=inputs).ok

    def test_a_defined_op_has_none_of_its_own(self):
        assert "pass some as inputs" in str(decomp.check(swiglu))

    def test_they_are_added_to_the_ops_own(self):
        def kernel(x):
            return np.where(x == np.float32(0.123456), 0, np.exp(x))

        assert decomp.check("exp", kernel, dtypes=F32).ok
        assert not decomp.check("exp", kernel, dtypes=F32, inputs=np.float32([1, 0.123456])).ok

    def test_activations_alone_do_for_an_op_with_a_dim(self):
        assert decomp.check("softmax", dtypes=[], inputs=A).values == A.size

    def test_they_are_never_changed(self):
        x = np.float32([1, 2])
        report = decomp.check("neg", lambda x: np.negative(x, out=x), dtypes=[], inputs=x)
        assert kinds(report) == ["mutation", "aliasing"]
        assert x.tolist() == [1, 2]

    def test_one_that_the_op_refuses_is_mentioned(self):
        assert "refuses the input" in str(decomp.check("elu", dtypes=F32, inputs=np.int32([1])))


def guarded_elu(input, alpha=1.0):
    return refs.where(input > 0, input, alpha * refs.expm1(refs.where(input > 0, 0, input)))


def unguarded_elu(input, alpha=1.0):
    return refs.where(input > 0, input, alpha * refs.expm1(input))


def softplus_with_a_false_kink(input, beta=1.0, threshold=20.0):
    z = input * beta
    smooth = refs.clamp(z, min=0) + refs.log1p(refs.exp(-refs.abs(z)))
    return refs.where(z > threshold, input, smooth / beta)


def softmax_with_a_constant_sum(input, dim, dtype=None):
    right = refs.softmax(input, dim, dtype).detach()
    return right * (1 + (input - input.detach()).nan_to_num()).to(right.dtype)


class TestRefsCandidates:
    @pytest.mark.parametrize(
        ("op", "candidate"),
        [
            ("elu", unguarded_elu),
            ("softplus", softplus_with_a_false_kink),
            ("softmax", softmax_with_a_constant_sum),
            ("tanh", lambda x: refs.tanh(x.detach())),
        ],
    )
    def test_right_values_with_a_wrong_gradient_fail(self, op, candidate):
        assert kinds(decomp.check(op, candidate, dtypes=F32, arrays="refs")) == ["gradient"]

    @pytest.mark.parametrize(
        ("op", "candidate"),
        [
            ("elu", guarded_elu),
            ("relu", lambda x: refs.maximum(x, refs.zeros_like(x))),
            ("prims.neg", lambda x: prims.mul(x, -1)),
            *((op, resolve(op).function) for op in ("softplus", "pow", "amax", "cumsum", "mm")),
        ],
    )
    def test_a_right_gradient_passes_and_a_kink_may_have_any_slope_between(self, op, candidate):
        decomp.check(op, candidate, dtypes=F32, arrays="refs").raise_if_failed()

    def test_a_registered_decomposition_is_handed_tensors(self):
        @decomp.register_decomposition("square", decomp.Table())
        def square(input):
            return input.mul(input)

        decomp.check("square", square, dtypes=F32).raise_if_failed()

    def test_a_view_must_stay_one_but_on_numpy_arrays_may_be_a_copy(self):
        assert kinds(decomp.check("t", refs.t_copy, dtypes=F32, arrays="refs")) == ["aliasing"]
        assert decomp.check("t", refs.t_copy, dtypes=F32).ok


def test_a_slope_is_not_judged_where_the_value_is_not():
    decomp.check("mvlgamma", refs.mvlgamma, dtypes=F32, arrays="refs").raise_if_failed()
