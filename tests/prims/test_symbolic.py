"""Symbolic numbers compute as Python's do: the same value, or a guard, or an error."""

import math
import operator
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import decomp
import refs
from prims.errors import TracingError
from prims.symbolic import Symbolic
from prims.transforms.tracing import Trace

N = sympy.Symbol("n")
INTS = [0, 1, 2, 3, 4, 7, 10, 30, -1, -2, -3, -8, 2**53 + 1]
FLOATS = [0.0, -0.0, 0.1, 0.7, 1.0, -1.5, 2.5, 1e308, 5e-324, math.inf, -math.inf, math.nan]
SIZES = [n for n in INTS if n >= 0]
#: The values that each symbol may take.
SYMBOLS = {"n": SIZES, "m": SIZES, "i": INTS, "v": FLOATS, "b": [False, True]}

WHOLE = ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "{} % {}", "-{}", "abs({})", "{} ** 2"]
WHOLE += ["sym_max({}, {})", "sym_min({}, {})"]
OTHERS = [f"{{}} {sign} {{}}" for sign in ("/", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=")]
OTHERS += ["{} ** ({} % 5 - 2)", "{} ** -1", "{} ** 0.5", "{} << {} % 9", "{} >> {}", "+{}"]
OTHERS += ["~({} + 0)", "not {}", "{} and {}", "{} if {} else {}", "max({}, {})", "round({}, 1)"]
OTHERS += ["divmod({}, {})[1]", "sym_ite({} > 1, {} + 0.0, 0.7)", "math.copysign(1, {})"]
CALLED = "round int float bool math.floor math.ceil math.trunc sym_int sym_float sym_not sym_sqrt"
OTHERS += [f"{name}({{}})" for name in CALLED.split()]


def expression(rng, depth, forms, leaves):
    if not depth or rng.random() < 0.15:
        return rng.choice(leaves)
    form = rng.choice(forms)
    operands = (f"({expression(rng, depth - 1, forms, leaves)})" for _ in range(form.count("{}")))
    return form.format(*operands)


def promoted(choose):
    return lambda a, b: float(choose(a, b)) if float in (type(a), type(b)) else +choose(a, b)


COMMON = {"math": math, "inf": math.inf, "nan": math.nan}
PYTHON = COMMON | {
    "sym_max": promoted(max),
    "sym_min": promoted(min),
    "sym_int": int,
    "sym_float": float,
    "sym_not": operator.not_,
    "sym_sqrt": math.sqrt,
    "sym_ite": lambda condition, a, b: a if condition else b,
}
OURS = COMMON | {name: getattr(refs, name) for name in PYTHON.keys() - COMMON.keys()}
FAULTS = (ArithmeticError, ValueError, TypeError)


def compared(text, rng):
    """At how many random values `text` was compared, with a symbolic number for each name."""
    example = {name: rng.choice(values) for name, values in SYMBOLS.items()}
    facts = {"n": {"nonnegative": True}, "m": {"nonnegative": True}}
    symbols = {
        name: sympy.Symbol(name, integer=type(x) is int or None, **facts.get(name, {}))
        for name, x in example.items()
    }
    given = {name: Symbolic(symbols[name], type(x), x) for name, x in example.items()}
    trace = Trace("prims")
    try:
        with trace.recording():
            traced = eval(text, OURS | given)
    except (*FAULTS, TracingError):
        try:
            result = eval(text, PYTHON | example)
        except FAULTS:
            return 0
        assert "** 0.5" in text, f"{text} was refused, and is {result} at {example}"
        return 0
    count = 0
    for values in [example, *({k: rng.choice(x) for k, x in SYMBOLS.items()} for _ in range(8))]:
        bindings = {symbols[name]: x for name, x in values.items()}
        try:
            wanted = eval(text, PYTHON | values)
        except FAULTS:
            continue
        try:
            if not all(guard.evaluate(bindings) for guard in trace.guards.values()):
                assert values is not example, f"{text} breaks its own guards at {example}"
                continue
            got = traced.evaluate(bindings) if isinstance(traced, Symbolic) else traced
        except TracingError:
            assert "** 0.5" in text  # The root of a negative number is not a float.
            continue
        assert repr(got) == repr(wanted), f"{text} at {values}, traced at {example}"
        count += 1
    return count


@pytest.mark.parametrize("whole", [True, False], ids=["ints", "mixed"])
def test_random_expressions_have_pythons_values(whole, seed=0, count=400):
    rng = random.Random(seed)
    leaves = [*"nnmmii", *map(repr, INTS[:-1:2])]
    leaves += [] if whole else [*"nnmiivvvvbb", "True", *map(repr, FLOATS)]
    forms = WHOLE + (OTHERS[4:10] if whole else OTHERS)
    total = sum(compared(expression(rng, 3, forms, leaves), rng) for _ in range(count))
    assert total > 3 * count


def on_size(function):
    """`function` as a graph with a symbolic size, called with that size."""
    graph = decomp.lower(decomp.trace(lambda x: function(x.shape[0]), decomp.TensorSpec((N,))))
    return lambda n: graph(np.zeros(n, np.float32))


@pytest.mark.parametrize(
    ("function", "size", "value"),
    [
        (lambda n: n**-1, 4, 0.25),
        (lambda n: 2**-n, 3, 0.125),
        (lambda n: 1.5**n, 2, 2.25),
        (lambda n: ~n, 2, -3),
        (lambda n: -n // 2, 3, -2),
        (lambda n: -n % (2 * n), 3, 3),
        (lambda n: 1 % (n + 1), 3, 1),
        (lambda n: -1 % refs.sym_max(n, 1), 3, 2),
        (lambda n: math.floor((n + 2) * 0.7), 28, 21),
        (lambda n: (n > 2) + (n > 3), 5, 2),
        (lambda n: n == np.int64(3), 3, True),
        (lambda n: pow(n, 2, 5) + n.bit_length() + (n / 2).is_integer(), 4, 5),
        (lambda n: refs.sym_sum([n, n, 1]), 3, 7),
    ],
)
def test_a_graph_computes_with_a_size(function, size, value):
    assert repr(on_size(function)(size)) == repr(value)


@pytest.mark.parametrize(
    "function",
    [math.sqrt, lambda n: f"{n:03d}", lambda n: n == Fraction(3), lambda n: n * 3 // (n - 3)],
)
def test_what_needs_the_value_of_a_size_leaves_a_guard(function):
    with pytest.raises(TracingError, match="breaks the guard"):
        on_size(function)(3)


@pytest.mark.parametrize(
    "function", [lambda n: {3: 7}.get(n), lambda n: n in {3}, lambda n: len(str(n))]
)
def test_a_size_is_no_key_and_has_no_digits(function):
    with pytest.raises(TypeError, match="symbolic number"):
        on_size(function)


@pytest.mark.parametrize(
    "function", [lambda v: v != v, lambda v: v * 0, lambda v: v - v, lambda v: 1 / (v + 1e16 - 1)]
)
def test_an_item_may_be_any_float(function):
    graph = decomp.trace(lambda x: function(x.item()), np.zeros(()))
    for value in (math.nan, math.inf, -0.0, -1.0):
        assert repr(graph(np.array(value))) == repr(function(value))


@pytest.mark.parametrize(
    ("dtype", "held", "past"),
    [(refs.int8, -128, 128), (refs.uint8, -1, 256), (refs.float32, math.inf, 1e39)],
)
def test_a_number_that_a_direct_call_refuses_does_not_wrap(dtype, held, past):
    graph = decomp.lower(
        decomp.trace(lambda x: refs.full((), x.item(), dtype=dtype), np.array(held))
    )
    assert graph(np.array(held)).item() == np.array(held).astype(dtype)
    with pytest.raises(RuntimeError, match=r"guard|overflow"):
        graph(np.array(past))


def test_transforms_take_a_symbolic_size():
    def function(x):
        squares = refs.vmap(refs.func.grad(lambda row: (row.roll(1) ** 2).sum()))(x)
        return squares + refs.func.jvp(refs.sin, (x * 0,), (x,))[1]

    graph = decomp.lower(decomp.trace(function, decomp.TensorSpec((N, sympy.Symbol("m")))))
    for shape in [(2, 3), (1, 0)]:
        np.testing.assert_array_equal(graph(np.ones(shape, np.float32)), np.full(shape, 3))


def test_a_power_that_would_fill_the_memory_is_refused():
    graph = decomp.trace(lambda x: 3 ** x.item(), np.array(1))
    with pytest.raises(OverflowError, match="past the limit"):
        graph(np.array(2**40))


def test_an_expression_prints_and_pickles_in_pythons_order():
    n = Symbolic.size("n")
    number = math.floor((n + 2) * 0.7) - (-3 & n) + (-0.5) ** n
    assert repr(number) == "(-((-3) & n) + floor((n + 2) * 0.7)) + ((-0.5) ** n)"
    assert pickle.loads(pickle.dumps(number)).evaluate({n.expr: 2}) == 2.25


def test_the_symbolic_functions_take_plain_numbers():
    got = refs.sym_max(1, 0.5), refs.sym_min(1, 2), refs.sym_int(-2.5), refs.sym_sum(1, 2)
    assert repr(got) == "(1.0, 1, -2, 3)"
    with pytest.raises(TypeError, match="sym_max: expected ints or floats"):
        refs.sym_max("a", "b")
    with pytest.raises(TypeError, match="sym_ite: expected a bool"):
        refs.sym_ite(True, 1, 2.0)
