"""`prove` accepts other spellings of an op, and no function that differs from it anywhere."""

import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import decomp
import refs
from decomp.cli import main
from refs import exp, expm1, log, log1p, tanh, where

F = refs.nn.functional


def elu(x, alpha=1.0):
    return where(x > 0, x, alpha * expm1(x))


RIGHT = {
    "elu that cancels": ("elu", lambda x, alpha=1.0: where(x >= 0, x, alpha * (exp(x) - 1))),
    "elu by clamps": ("elu", lambda x, alpha=1.0: x.clamp(min=0) + alpha * expm1(x.clamp(max=0))),
    "elu that branches": ("elu", lambda x, alpha=1.0: elu(x) if alpha == 1 else elu(x, alpha)),
    "celu by elu": ("celu", lambda x, alpha=1.0: where(x > 0, x, alpha * (exp(x / alpha) - 1))),
    "softplus that overflows": (
        "softplus",
        lambda x, beta=1.0, threshold=20.0: where(
            x * beta > threshold, x, log(1 + exp(beta * x)) / beta
        ),
    ),
    "silu by division": ("silu", lambda x: x / (1 + exp(-x))),
    "sigmoid by tanh": ("sigmoid", lambda x: 0.5 + 0.5 * tanh(x / 2)),
    "hardsigmoid by a sixth": ("hardsigmoid", lambda x: (x * (1 / 6) + 0.5).clamp(0, 1)),
    "ndtr by erf": ("ndtr", lambda x: 0.5 * (1 + refs.erf(x / math.sqrt(2)))),
    "maximum by abs": ("maximum", lambda a, b: (a + b + abs(a - b)) / 2),
    "exp2 by exp": ("exp2", lambda x: exp(x * math.log(2))),
    "ceil by floor": ("ceil", lambda x: where(x.floor() == x, x, x.floor() + 1)),
}
WRONG = {
    "at one point": ("elu", lambda x, alpha=1.0: where(x == 0.3125, 0.0, elu(x, alpha))),
    "on a narrow interval": (
        "elu",
        lambda x, alpha=1.0: where((x > 12.3) & (x < 12.3 + 1e-9), -x, elu(x, alpha)),
    ),
    "by 0 / 0 at one point": ("relu", lambda x: x.relu() * ((x - 17) / (x - 17))),
    "far away": ("relu", lambda x: x.clamp(0, 1e30)),
    "by a constant": ("leaky_relu", lambda x, slope=0.01: where(x > 0, x, x * slope * (1 + 1e-11))),
    "by a rounded constant": ("ndtr", lambda x: refs.erfc(x * -0.70710678) / 2),
    "in its default": ("leaky_relu", lambda x, slope=0.02: where(x > 0, x, x * slope)),
    "by ignoring a parameter": ("celu", elu),
    "for a slope above one": ("leaky_relu", lambda x, slope=0.01: refs.maximum(x, x * slope)),
    "for one parameter": ("elu", lambda x, alpha=1.0: elu(x, 1.0 if alpha == 0.375 else alpha)),
    "for large parameters": ("elu", lambda x, alpha=1.0: elu(x, min(alpha, 5000.0))),
    "by an unscaled threshold": (
        "softplus",
        lambda x, beta=1.0, threshold=20.0: where(x > threshold, x, log1p(exp(beta * x)) / beta),
    ),
    "on the threshold": ("threshold", lambda x, at, value: where(x < at, value, x)),
    "in one mode": ("gelu", lambda x, approximate="none": F.gelu(x)),
    "outside the domain": ("sqrt", lambda x: abs(x).sqrt()),
    "by leaving the domain": ("abs", lambda x: exp(log(x))),
    "by raising": ("exp", lambda x: x.no_such_method()),
}


@pytest.mark.parametrize(
    "op",
    ["elu", "celu", "softplus", "leaky_relu", "gelu", "mish", "remainder", "clamp", "bitwise_not"],
)
def test_a_ref_is_its_formula(op):
    assert decomp.prove(op).status == "proved"


@pytest.mark.parametrize("name", RIGHT)
def test_another_spelling_is_proved(name):
    proof = decomp.prove(*RIGHT[name])
    assert proof.status == "proved", proof


@pytest.mark.parametrize("name", WRONG)
def test_a_function_that_is_wrong_is_refuted(name):
    op, candidate = WRONG[name]
    proof = decomp.prove(op, candidate)
    assert proof.status == "refuted" and not proof, proof
    example = proof.counterexample
    np.testing.assert_equal(decomp.exact(op, *example.args, **example.kwargs), [example.expected])
    if not isinstance(example.actual, Exception):
        args = [refs.from_numpy(x) if isinstance(x, np.ndarray) else x for x in example.args]
        assert candidate(*args, **example.kwargs).item() != example.expected


@pytest.mark.parametrize(
    ("op", "candidate"),
    [
        ("softplus", lambda x, beta=1.0, threshold=20.0: F.softplus(x, beta, threshold) + 1e-300),
        ("relu", lambda x: where(x * x == 2, 0.0, x.relu())),
        ("exp", lambda x: np.exp(np.asarray(x))),
        ("sum", None),
    ],
    ids=["below any rounding", "at an irrational point", "in NumPy", "not pointwise"],
)
def test_what_no_sample_refutes_is_not_thereby_proved(op, candidate):
    proof = decomp.prove(op, candidate)
    assert proof.status != "proved" and proof.reason


def test_the_time_limit_holds_off_the_main_thread_and_stops_the_work():
    def endless(x):
        while True:
            x = abs(x)

    decomp.prove("neg")
    started = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        proof = pool.submit(decomp.prove, "abs", endless, timeout=0.2).result()
    assert (proof.status, time.monotonic() - started < 5) == ("unknown", True)
    for thread in threading.enumerate():
        if thread.name == "prove":
            thread.join(10)
            assert not thread.is_alive()


@pytest.mark.parametrize("timeout", [0, -1, math.nan, "1"])
def test_a_bad_time_limit_is_refused(timeout):
    with pytest.raises(ValueError, match="timeout"):
        decomp.prove("elu", timeout=timeout)


def test_the_command_exits_by_the_outcome(tmp_path, capsys):
    assert main(["prove", "elu", "relu"]) == 0
    assert "2 of 2 proved" in capsys.readouterr().out
    (tmp_path / "kinked.py").write_text("def relu(x):\n    return x.clamp(0, 6)\n")
    assert main(["prove", "relu", "--candidate", f"{tmp_path}/kinked.py:relu", "--json"]) == 1
    (proof,) = json.loads(capsys.readouterr().out)["proofs"]
    assert proof["status"] == "refuted" and "7.0" in proof["counterexample"]
    assert main(["prove"]) == main(["prove", "elu", "--timeout", "0"]) == 2
