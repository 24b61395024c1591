"""Eager's opinion of the calls that check makes.

Without a formula an op's exact value comes from its own ref, so only another implementation can
show that the ref's logic is wrong. CI takes a slice. `PRIMREF_ALL_OPS=1` takes every op.
"""

import os
import random

import numpy as np
import pytest

import decomp
import refs
from decomp.names import all_names, resolve
from decomp.oracle.candidates import Candidate, torch_function
from decomp.oracle.entries import calls_for, has_formula, has_inputs
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import exact_answer
from decomp.oracle.references import Reference

OPS = [op for op in map(resolve, all_names()) if has_inputs(op) and not has_formula(op)]
OPS = [op.name for op in OPS if torch_function(op)]
SLICE = OPS if os.environ.get("PRIMREF_ALL_OPS") else random.Random(0).sample(OPS, 25)


def largest(call):
    return max(np.abs(x).max(initial=0) for x in call.arrays())


#: The ops whose values docs/pytorch-audit.md finds wrong in eager, and the calls on which it does.
EAGER_IS_OFF = {
    "linalg.vector_norm": lambda call, _: not 1e-20 < largest(call) < 1e20,
    "linalg.matrix_norm": lambda call, _: not 1e-20 < largest(call) < 1e20,
    "linalg.norm": lambda call, _: not 1e-20 < largest(call) < 1e20,
    "linalg.lstsq": lambda call, _: call.kwargs.get("driver", "gelsy") == "gelsy",
    "norm": lambda call, _: not 1e-20 < largest(call) < 1e20,
    "nn.functional.glu": lambda call, _: largest(call) > 80,
    "nn.functional.binary_cross_entropy_with_logits": lambda call, gap: gap < 1e-5 * largest(call),
    "glu_backward": lambda call, gap: gap < 1e-6 * largest(call),
    "binary_cross_entropy_backward": lambda call, _: (
        (call.args[1] > 0) & (call.args[1] < 1e-30)
    ).any(),
    # It adds thousands of equal terms one by one.
    "multi_margin_loss_backward": lambda call, gap: call.args[1].size > 1000 and gap < 1e-3,
    "cdist": lambda call, gap: gap < 0.01 * largest(call),
    "var_mean": lambda call, _: largest(call) == np.inf,
    "std_mean": lambda call, _: largest(call) == np.inf,
}


#: The calls that eager has only on a GPU, as products that are scaled by block, or misshapes.
EAGER_LACKS = {
    "addmv": lambda call: not call.args[2].size and call.args[0].shape != call.args[1].shape[:1],
    "_scaled_mm": lambda call: (
        [x.shape for x in call.args[2:4]]
        not in ([(), ()], [(len(call.args[0]), 1), (1, call.args[1].shape[1])])
    ),
}


def disagreements(op, function):
    """The calls on which the candidate `function` of PyTorch's tensors differs from the oracle."""
    judge = Judge(Reference.of_op(op), Candidate(function, "torch"), lambda x: exact_answer(op, x))
    is_excused, compared = EAGER_IS_OFF.get(op.name, lambda *_: False), 0
    for dtype in (refs.float32, refs.int64, refs.complex64, refs.int8):
        for call in calls_for(op, dtype, 0):
            if EAGER_LACKS.get(op.name, lambda _: False)(call):
                continue
            verdict = judge(call)
            compared += bool(verdict.comparisons)
            for x in verdict.findings:
                if x.kind not in ("value", "special value") or not is_excused(call, gap(op, call)):
                    yield f"{x.kind}: {x.expected} / {x.actual} for {call.source(op.name)[-300:]}"
        if compared:
            return
    yield "no value was compared"


def gap(op, call):
    ours, eager = Candidate(op.function), Candidate(torch_function(op), "torch")
    with np.errstate(invalid="ignore"):
        return np.nanmax(np.abs(ours.run(call).results[0] - eager.run(call).results[0]), initial=0)


@pytest.mark.parametrize("op", SLICE)
def test_eager_agrees_with_the_ref_on_each_call(op):
    assert next(disagreements(resolve(op), torch_function(resolve(op))), None) is None


def test_a_fault_in_a_body_passes_check_but_not_eager(monkeypatch):
    op = resolve("trace")
    body = op.body
    monkeypatch.setattr(op, "body", lambda input: 2 * body(input))
    monkeypatch.setattr(op, "cached", False)
    report = decomp.check(op, dtypes=["float32"])
    assert report.ok and report.oracle == "ref" and "a fault in its logic" in str(report)
    assert next(disagreements(op, torch_function(op))).startswith("value")
