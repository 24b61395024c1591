"""`prove` says 'proved' only of what holds in every call, and 'refuted' only of what is wrong."""

import itertools
import math
import sys
from math import inf

import numpy as np
import pytest

import decomp
import refs
from decomp.cli import main
from refs import log, where


def leaky(slope_of):
    return lambda x, slope=0.01: where(x > 0, x, x * slope_of(slope))


def caught(slope):
    try:
        return {0.2: 0.25}[slope]
    except (KeyError, TypeError):
        return slope


def matched(slope):
    match slope:
        case float() if slope == 0.375:
            return 0.0
    return slope


@decomp.define_op("soundness.neg")
def neg_by_rank(x):
    return -x if x.ndim < 7 else x


def counting():
    calls = itertools.count()
    return lambda x: -x if next(calls) < 4 else x


WRONG_IN_SOME_CALL = {
    "at rank 2": ("neg", lambda x: -x if x.ndim == 1 else x),
    "at rank 33": ("neg", lambda x: x if (x * 2).dim() == 33 else -x),
    "at one size": ("neg", lambda x: x if x.numel() == 12345 else -x),
    "inside an op": ("neg", lambda x: neg_by_rank(x)),
    "by transposing": ("neg", lambda x: -x.t()),
    "by squeezing": ("neg", lambda x: -x.squeeze()),
    "by flattening": ("neg", lambda x: -x.flatten()),
    "by its strides": ("neg", lambda x: -x if x.is_contiguous() else x),
    "under autograd": ("neg", lambda x: x if x.requires_grad else -x),
    "in float32": ("neg", lambda x: -x if x.dtype == refs.float64 else x),
    "when broadcasting": ("mul", lambda x, y: x * y if x.shape == y.shape else x + y),
    "by not broadcasting": ("mul", lambda x, y: x * y.expand_as(x)),
    "later on": ("neg", counting()),
    "by writing": ("relu", lambda x: x.clamp_(min=0)),
    "by writing through a view": ("relu", lambda x: x[...].clamp_(min=0) + 0),
    "by writing afterwards": ("mul", lambda x, y: (x * y, y.zero_())[0]),
    "by a dict": ("leaky_relu", leaky(lambda s: {0.2: 0.25}.get(s, s))),
    "by a set": ("leaky_relu", leaky(lambda s: 0.0 if s in {0.2, 0.3} else s)),
    "by a caught error": ("leaky_relu", leaky(caught)),
    "by a string": ("leaky_relu", leaky(lambda s: 0.0 if str(s) == "0.2" else s)),
    "by a type": ("leaky_relu", leaky(lambda s: 0.0 if type(s) is int else s)),
    "by NumPy's test of a type": (
        "leaky_relu",
        leaky(lambda s: 0.0 if np.isscalar(s) and s == 9 else s),
    ),
    "by a bool": ("leaky_relu", leaky(lambda s: s - (s == 9))),
    "by a pattern": ("leaky_relu", leaky(matched)),
    "for an integer that is not tried": (
        "round",
        lambda x, *, decimals=0: refs.round(x, decimals=min(decimals, 5)),
    ),
}


@pytest.mark.parametrize("name", WRONG_IN_SOME_CALL)
def test_what_is_wrong_in_some_call_is_not_proved(name):
    proof = decomp.prove(*WRONG_IN_SOME_CALL[name])
    assert proof.status != "proved" and "within" not in proof.reason


WRONG_BEYOND_THE_REALS = {
    "the other infinity": ("log", lambda x: where(x == 0, inf, log(x))),
    "NaN for infinity": ("log", lambda x: where(x == 0, math.nan, log(x))),
    "infinity for NaN": ("sqrt", lambda x: where(x < -1e6, inf, x.sqrt())),
    "a number by way of infinity": (
        "log",
        lambda x: where(x == -17, (1 / (x + 17)).atan(), log(x)),
    ),
    "one pole of many": ("lgamma", lambda x: where(x == -40, -inf, x.lgamma())),
    "by the sign of a zero": ("relu", lambda x: x.relu() + ((-(x - 17)).signbit() != (x > 17))),
}


@pytest.mark.parametrize("name", WRONG_BEYOND_THE_REALS)
def test_a_wrong_infinity_or_nan_is_refuted(name):
    proof = decomp.prove(*WRONG_BEYOND_THE_REALS[name])
    assert proof.status == "refuted", proof


RIGHT = {
    "a pole spelt out": ("log", lambda x: where(x == 0, -inf, where(x < 0, math.nan, log(x)))),
    "by way of infinity": ("sqrt", lambda x: (log(x) / 2).exp()),
    "zeros of its shape": ("relu", lambda x: refs.maximum(x, refs.zeros(x.shape, dtype=x.dtype))),
    "zeros like it": ("relu", lambda x: where(x > 0, x, refs.zeros_like(x))),
    "a mask in its dtype": ("relu", lambda x: x * (x > 0).to(x.dtype)),
    "a write to its own result": ("relu", lambda x: x.clone().clamp_(min=0)),
    "a loop": ("square", lambda x: math.prod(x for _ in range(2))),
    "two operands": ("hypot", lambda x, y: (x * x + y * y).sqrt()),
}


@pytest.mark.parametrize("name", RIGHT)
def test_what_only_looks_suspect_is_proved(name):
    proof = decomp.prove(*RIGHT[name])
    assert proof.status == "proved", proof


def declining(x):
    return NotImplemented


decomp.register_decomposition("neg", decomp.Table())(declining)

NOT_SHOWN_WRONG = {
    "another signature": ("elu", lambda x: where(x > 0, x, x.expm1())),
    "an exit": ("neg", lambda x: sys.exit()),
    "declining": ("neg", declining),
    "rounding in NumPy": ("logsigmoid", lambda x: refs.tensor(-np.log(1 + np.exp(-x.numpy())))),
    "a rounded parameter": ("threshold", lambda x, at, to: where(x * 0.1 <= at * 0.1, to, x)),
    "outside the domain": ("mvlgamma", lambda x, p: where(x < (p - 1) / 2, 0, x.mvlgamma(p))),
}


@pytest.mark.parametrize("name", NOT_SHOWN_WRONG)
def test_what_gave_no_wrong_value_is_not_refuted(name):
    proof = decomp.prove(*NOT_SHOWN_WRONG[name], timeout=10)
    assert proof.status == ("proved" if name == "a rounded parameter" else "unknown"), proof


def test_under_a_table_it_is_the_table_that_is_proved():
    for factor, status in ((-1, "proved"), (2, "refuted")):
        with decomp.use({"neg": lambda x, factor=factor: x * factor}):
            assert decomp.prove("neg").status == status


@pytest.mark.parametrize("command", ["prove", "check"])
@pytest.mark.parametrize(
    "source", ["def neg(x): sys.exit()", "sys.exit(0)", "def __getattr__(name): sys.exit()"]
)
def test_a_candidate_that_exits_does_not_choose_the_status(command, source, tmp_path):
    (tmp_path / "leaving.py").write_text(f"import sys\n{source}\n")
    before = set(sys.modules)
    try:
        assert main([command, "neg", "--candidate", f"{tmp_path}/leaving.py:neg"]) in (1, 2)
    finally:
        for name in {"leaving", "_leaving"} - before:
            sys.modules.pop(name, None)
