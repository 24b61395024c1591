"""The ways to call a pointwise op: operators, methods, `out=`, odd arrays, and what is refused."""

import operator

import numpy as np
import pytest

import refs
from refs import special
from refs.nn import functional


def tensor(values, dtype=np.float32):
    return refs.as_tensor(np.array(values, dtype))


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and", "or", "xor", "lshift", "rshift"]
ACTIVATIONS = [functional.elu, functional.celu, functional.softplus, functional.leaky_relu]


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE)
def test_operator_has_plain_reflected_and_augmented_forms(name):
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    dtype = np.int64 if name in BITWISE else np.float64
    a, b = np.array([5, 3], dtype), np.array([2, 4], dtype)
    x = tensor(a, dtype)
    assert plain(x, b).tolist() == plain(a, b).tolist()
    assert plain(7, x).tolist() == plain(7, a).tolist()
    assert isinstance(plain(b, x), refs.Tensor)
    assert augmented(x, 2) is x
    assert x.tolist() == plain(a, 2).tolist()


def test_comparisons_and_unary_operators_match_numpy():
    a = np.array([-1, 0, 1])
    for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
        compare = getattr(operator, name)
        assert compare(tensor(a), 0).tolist() == compare(a, 0).tolist()
        assert compare(0, tensor(a)).tolist() == compare(0, a).tolist()
    for op in (operator.neg, operator.pos, operator.abs, operator.invert):
        assert op(tensor(a, np.int8)).tolist() == op(a).tolist()


def test_operators_leave_foreign_objects_to_python():
    class Foreign:
        def __radd__(self, other):
            return "theirs"

    x = tensor([1])
    assert x + Foreign() == "theirs"
    assert operator.eq(x, None) is False
    assert operator.ne(x, "x") is True
    assert x in {x}
    with pytest.raises(TypeError, match="unsupported operand"):
        x - "x"


def test_each_in_place_method_writes_what_its_op_returns():
    names = [n for n in refs.elementwise.__all__ if hasattr(refs.Tensor, f"{n}_")]
    assert {"add", "exp", "lerp", "arcsin", "bitwise_not"} <= set(names)
    for name in names:
        dtype = np.int64 if name.startswith("bitwise") or name in ("gcd", "lcm") else np.float64
        x, other = tensor([0.5, 6], dtype), tensor([2, 4], dtype)
        special_cases = {"masked_fill": [other > 2, 9], "mvlgamma": [2]}
        special_cases |= {"clamp": [1], "clip": [1], "polygamma": [1]}
        parameters = getattr(refs, name).op.signature.parameters.values()
        args = special_cases.get(name, [other for p in parameters if p.default is p.empty][1:])
        expected = getattr(x, name)(*args).numpy().astype(dtype)
        assert getattr(x, f"{name}_")(*args) is x
        np.testing.assert_array_equal(x.numpy(), expected, err_msg=name)


def test_special_has_pytorchs_other_names():
    assert (special.expit, special.gammaln) == (refs.sigmoid, refs.lgamma)
    assert (special.psi, special.multigammaln) == (refs.digamma, refs.mvlgamma)


def test_activations_write_in_place_when_asked():
    x = tensor([-4, 2])
    assert functional.leaky_relu(x, 0.5, inplace=True) is x
    assert functional.leaky_relu_(x, 0.5).tolist() == [-1, 2]
    assert functional.softplus(x, 1, -5, True) is x
    assert x.relu_() is x
    assert x.tolist() == [0, 2]


def test_where_takes_its_tensor_first_as_a_method_and_gives_indices_alone():
    x = tensor([1, 0, 3])
    assert x.where(x > 1, -1).tolist() == [-1, -1, 3]
    assert [index.tolist() for index in refs.where(x)] == [[0, 2]]
    assert refs.where(tensor([2, 0], np.uint8), 1, 5).tolist() == [1, 5]


def test_real_and_imag_are_views_and_conj_is_a_copy():
    z = tensor([1 + 2j], np.complex64)
    conjugate = z.conj()
    z.real.mul_(3)
    z.imag = 5
    assert z.tolist() == [3 + 5j]
    assert conjugate.tolist() == [1 - 2j]
    assert not conjugate.is_conj()
    assert not conjugate.imag.is_neg()
    assert conjugate.resolve_conj() is conjugate.resolve_neg() is conjugate


def test_results_that_equal_their_input_are_still_copies():
    n = tensor([1, 2], np.int64)
    for op in (refs.floor, refs.round, refs.nan_to_num, lambda x: x**1):
        for _ in range(3):
            assert not np.shares_memory(op(n).numpy(), n.numpy())


def test_none_stands_for_a_default_parameter():
    x = tensor([-1, 2])
    assert functional.elu(x, alpha=None).tolist() == functional.elu(x, 1.0).tolist()
    assert functional.celu(x, alpha=None).tolist() == functional.celu(x, 1.0).tolist()
    assert functional.softplus(x, beta=None).tolist() == functional.softplus(x, 1.0).tolist()
    assert refs.sub(x, 1, alpha=None).tolist() == [-2, 1]


def test_parameters_and_fills_take_no_part_in_promotion():
    assert refs.sub(5, 1.5).dtype == np.float32
    assert refs.sub(tensor([1], np.int8), 1, alpha=2).dtype == np.int8
    assert refs.add(tensor([0], bool), tensor([1], bool), alpha=2).tolist() == [True]
    assert tensor([1, 2], np.int8).masked_fill(np.array([True, False]), -2.7).tolist() == [-2, 2]


@pytest.mark.parametrize("op", [*ACTIVATIONS, lambda x, alpha: refs.sub(x, x, alpha=alpha)])
def test_parameter_of_a_higher_category_cannot_be_safely_cast(op):
    for x, parameter in [(tensor([1], np.int32), 1.0), (tensor([1]), 1j)]:
        with pytest.raises(ValueError, match="cannot be safely cast") as caught:
            op(x, parameter)
        assert isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize("op", ACTIVATIONS)
def test_activations_refuse_integers_without_blaming_a_default(op):
    with pytest.raises(NotImplementedError, match="int32"):
        op(tensor([1], np.int32))


def test_out_is_resized_and_may_be_wider():
    out = tensor([], np.float64)
    assert refs.sub(tensor([1, 2]), 1, out=out) is out
    assert (out.dtype, out.tolist()) == (np.float64, [0, 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda n: refs.sub(n, 0.5, out=n),
        lambda n: refs.neg(tensor([1, 2], np.int8), out=n),
        lambda n: n.sub_(tensor([[1], [2]], np.int32)),
        lambda n: n.sub_(1, alpha=0.5),
        lambda n: n.floor_divide_(tensor([2, 0], np.int32)),
        lambda n: n.masked_fill_(np.array([True, True]), 2**40),
    ],
)
def test_call_that_fails_leaves_its_target_untouched(call):
    n = tensor([4, 6], np.int32)
    with pytest.raises(RuntimeError):
        call(n)
    assert n.tolist() == [4, 6]


BASE = np.linspace(-2, 2, 6).reshape(2, 3)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(BASE),
        BASE[::-1, ::-2],
        BASE.astype(">f8"),
        np.broadcast_to(BASE[0], (4, 3)),
        np.array(-1.0),
        BASE[:0],
        np.float64(-1),
    ],
    ids=["fortran", "reversed", "big-endian", "read-only", "0-d", "empty", "scalar"],
)
def test_arrays_work_as_users_bring_them(x):
    for _ in range(3):
        for got, expected in [
            (functional.elu(x), np.where(x > 0, x, np.expm1(x))),
            (functional.softplus(x), np.logaddexp(0, x)),
            (refs.sub(x, x, alpha=3), -2 * x),
            (refs.where(x > 0, x, -x), abs(x)),
            (refs.masked_fill(x, x > 0, 0), np.minimum(x, 0)),
        ]:
            assert (got.shape, got.dtype) == (x.shape, np.float64)
            np.testing.assert_allclose(got.numpy(), expected)


@pytest.mark.parametrize(
    ("x", "word"),
    [
        (np.array([1], object), "object"),
        (np.array(["1"]), "string"),
        (np.array([1], "datetime64[s]"), "datetime"),
        (np.array([1], np.longdouble), "longdouble"),
        (np.ma.array([1.0]), "masked"),
    ],
)
def test_arrays_that_have_no_dtype_of_ours_are_refused_by_name(x, word):
    for op in (functional.elu, lambda x: refs.sub(1, x), lambda x: tensor([1]) - x):
        with pytest.raises(TypeError, match=word):
            op(x)


F32, F64, F16 = (np.ones(2, dtype) for dtype in (np.float32, np.float64, np.float16))
I8, U8, BOOLS = (np.ones(2, dtype) for dtype in (np.int8, np.uint8, bool))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: refs.sub(BOOLS, 1), "bools cannot be subtracted"),
        (lambda: refs.add(F32, F32, alpha=True), "bool alpha"),
        (lambda: refs.addcdiv(F32, I8, I8), "cannot divide integers"),
        (lambda: refs.lerp(F32, F64, 0.5), "one dtype"),
        (lambda: refs.lerp(F32, F32, 1j), "complex weight"),
        (lambda: refs.div(F32, 2, rounding_mode="up"), "rounding_mode"),
        (lambda: refs.div(BOOLS, BOOLS, rounding_mode="trunc"), "rounding mode"),
        (lambda: refs.remainder(I8, 0), "ZeroDivisionError"),
        (lambda: refs.round(I8, decimals=-1), "decimals"),
        (lambda: refs.pow(I8, -1), "negative integer power"),
        (lambda: refs.pow(I8, 1000), "overflows"),
        (lambda: refs.clamp(F32), "at least one"),
        (lambda: refs.clamp(I8, max=1000), "overflow"),
        (lambda: refs.where(BOOLS, I8, 1000), "overflow"),
        (lambda: refs.where(F32, 1, 0), "condition"),
        (lambda: refs.masked_fill(F32, U8, 0), "mask"),
        (lambda: refs.masked_fill(F32, BOOLS, F32), "0-d"),
        (lambda: refs.masked_fill(F32, BOOLS, np.array(1j)), "real part"),
        (lambda: refs.heaviside(F32, F64), "Convert"),
        (lambda: refs.complex(F32, F64), "same dtype"),
        (lambda: refs.imag(F32), "imag"),
        (lambda: refs.frexp(I8), "frexp"),
        (lambda: refs.mvlgamma(F32, 0), "at least 1"),
        (lambda: refs.isclose(F32, F64), "same dtype"),
        (lambda: refs.isclose(F32, F32, atol=-1), "at least 0"),
        (lambda: tensor([1j], np.complex64).abs_(), "abs_"),
        (lambda: tensor([1]).float_power_(2), "double precision"),
        (lambda: functional.celu(F32, 0), "alpha cannot be 0"),
        (lambda: functional.gelu(F32, "erf"), "approximate"),
        (lambda: functional.hardtanh(U8, -1, 1), "uint8"),
        (lambda: functional.softshrink(F32, -1), "lambd"),
        (lambda: functional.threshold(F16, 0, 1e9), "overflow"),
        (lambda: functional.prelu(F32, F32), "weight"),
    ],
)
def test_bad_call_is_refused(call, message):
    for _ in range(3):
        with pytest.raises(RuntimeError, match=message):
            call()


def test_values_are_checked_after_a_plan_is_cached():
    for _ in range(3):
        functional.hardtanh(F32, -2.0, 2.0)
    with pytest.raises(ValueError, match="cannot be greater"):
        functional.hardtanh(F32, 2.0, -2.0)


@pytest.mark.parametrize("op", [refs.allclose, refs.equal])
def test_vmap_refuses_by_name_an_op_that_gives_one_bool(op):
    with pytest.raises(RuntimeError, match=op.__name__):
        refs.vmap(lambda x: x * op(x, x))(tensor([[1], [2]]))


@pytest.mark.parametrize(
    "name",
    ["exp", "exp2", "expm1", "sqrt", "rsqrt", "reciprocal", "sigmoid", "tan", "tanh", "relu"],
)
def test_operand_may_be_overwritten_where_pytorch_saves_only_the_result(name):
    op, leaf = getattr(refs, name), tensor([0.5], np.float64).requires_grad_()
    x = leaf * 1
    y = op(x)
    x.mul_(-3)
    y.backward()
    slope = (op(np.array(0.5 + 1e-6)) - op(np.array(0.5 - 1e-6))) / 2e-6
    assert float(leaf.grad) == pytest.approx(float(slope))


def test_result_may_be_overwritten_where_pytorch_saves_the_operand():
    x = tensor([0.5], np.float64).requires_grad_()
    x.sin().mul_(2).backward()
    assert float(x.grad) == pytest.approx(2 * np.cos(0.5))
