"""The harness notices each kind of fault that it is there for."""

import math

import numpy as np
import pytest
import torch

import refs
from tests.conformance import harness, known
from tests.conformance.catalogue import function_named
from tests.conformance.comparison import Call, Difference, Trial, compare
from tests.conformance.conversion import DTYPES, to_numpy, to_refs, to_torch
from tests.conformance.harness import Status

exp, narrow, topk, flip = refs.exp, refs.narrow, refs.topk, refs.flip


def accepts_anything(*args, **kwargs):
    return refs.ones(())


def raises_another_class(*args, **kwargs):
    raise KeyError


def spoils_its_input(x):
    result = exp(x)
    x.zero_()
    return result


def spoils_the_rest_of_its_base(x, *args):
    kept = narrow(x, *args).clone()
    x.zero_()
    return narrow(x, *args).copy_(kept)


def wrong_on(tracer):
    return lambda x: exp(x) + (type(x._current()).__name__ == tracer)


def failures(name, check, dtype):
    return [x.text for x in harness.outcomes(name, check, [dtype]) if x.status is Status.FAILED]


@pytest.mark.parametrize(
    "name, fault, check, words",
    [
        ("exp", lambda x: exp(x) * 1.0001, "samples", "differs"),
        ("exp", lambda x: exp(x).double(), "samples", "is float64"),
        ("exp", lambda x: exp(x)[None], "samples", "expected float32"),
        ("exp", lambda x: exp(x).nan_to_num(), "references", "differs"),
        ("exp", lambda x: exp(x) + (not x.is_contiguous()), "noncontiguous", "differs"),
        ("exp", spoils_its_input, "samples", "afterwards"),
        ("exp", lambda x, out=None: exp(x), "forms", "out="),
        ("exp", lambda x: exp(x.detach()) + x * 0, "gradients", "reverse"),
        ("exp", wrong_on("Batched"), "vmap", "differs"),
        ("exp", wrong_on("Variable"), "lowered", "differs"),
        ("flip", lambda *a, **k: flip(*a, **k).contiguous(), "layouts", "has strides"),
        ("flip", lambda *a, **k: flip(*a, **k) * (1 + 2**-22), "samples", "differs"),
        ("narrow", lambda *args: narrow(*args).clone(), "samples", "alias"),
        ("narrow", spoils_the_rest_of_its_base, "samples", "afterwards"),
        ("narrow", accepts_anything, "errors", "raised nothing"),
        ("narrow", raises_another_class, "errors", "raised KeyError"),
        ("topk", lambda *args: tuple(topk(*args)), "samples", "'values', 'indices'"),
        ("topk", lambda *a: topk(*a)._replace(indices=topk(*a)[1] * 0), "samples", "repeats"),
    ],
)
def test_a_faulty_op_fails(name, fault, check, words, monkeypatch):
    dtype = torch.float64 if check == "gradients" else torch.float32
    assert not failures(name, check, dtype)
    monkeypatch.setattr(refs, name, fault)
    assert any(words in text for text in failures(name, check, dtype))


def accepts(name, operands, answer, dtype=torch.float32, **kwargs):
    """Whether `answer` passes as the result of an op."""
    call = Call(tuple(torch.tensor(x, dtype=dtype) for x in operands), kwargs)

    def route(*_, **__):
        return refs.tensor(answer, dtype=DTYPES[dtype])

    return not compare(Trial(function_named(name), call, route=route, formula=name)).differences


@pytest.mark.parametrize(
    "name, operands, right, wrong",
    [
        # Eager overflows, or underflows.
        ("linalg.vector_norm", [[1e23, 3e23]], math.hypot(1e23, 3e23), [7.0, 3.1e23]),
        ("linalg.vector_norm", [[1e-27, 3e-27]], math.hypot(1e-27, 3e-27), [3.1e-27]),
        ("neg", [0.0], -0.0, [0.0]),
        ("ceil", [-0.5], -0.0, [0.0]),
        ("sum", [[4e-6, 5e-6]], 9e-6, [0.0, 8.9e-6]),
        ("exp", [math.log(9e-6)], 9e-6, [0.0, 8.9e-6]),
        # Eager has no correct digit, even in double precision.
        ("nn.functional.gelu", [-10.0], -5 * math.erfc(10 / math.sqrt(2)), [-1e-23, -1e-10]),
        # Terms that cancel leave an error of their own size's rounding, and no more.
        ("sum", [[1.0, -1.0, 1e-7]], 2e-7, [9e-6]),
    ],
)
def test_only_a_right_value_passes(name, operands, right, wrong):
    assert accepts(name, operands, right)
    assert not any(accepts(name, operands, value) for value in wrong)


def test_a_small_element_is_not_hidden_by_a_large_one():
    logits = [[0.0, math.log(9e-6)]]
    assert accepts("softmax", logits, [1 / (1 + 9e-6), 9e-6 / (1 + 9e-6)], dim=0)
    assert not accepts("softmax", logits, [1 / (1 + 9e-6), 0.0], dim=0)


def test_float64_needs_more_digits_than_float32_has():
    assert accepts("exp", [1.0], math.e, torch.float64)
    assert not accepts("exp", [1.0], float(np.float32(math.e)), torch.float64)
    assert not accepts("exp", [-50.0], 0.0, torch.float64)


def test_a_nan_in_one_part_does_not_hide_the_other():
    operand = [complex(math.nan, 1)]
    assert accepts("neg", operand, complex(math.nan, -1), torch.complex64)
    assert not accepts("neg", operand, complex(math.nan, 5), torch.complex64)


def differences(program, route, *operands):
    return [x.text for x in compare(Trial(program, Call(operands, {}), route=route)).differences]


def test_aliasing_is_compared_beside_a_result_that_eager_conjugates_lazily():
    def program(lib, z):
        return z.conj(), z[0]

    z = torch.ones(2, dtype=torch.complex64)
    assert not differences(program, None, z)
    assert "alias" in differences(program, lambda lib, z: (z.conj(), z[0].clone()), z)[0]


def test_results_may_not_share_memory_where_eagers_do_not():
    (text,) = differences(lambda lib, x: (-x, -x), lambda lib, x: (-x,) * 2, torch.ones(2))
    assert "alias" in text


@pytest.mark.parametrize("check", [x for x in harness.CHECKS if x != "errors"])
def test_a_call_in_which_eager_raised_is_not_counted_as_compared(check, monkeypatch):
    monkeypatch.setattr(torch, "exp", raises_another_class)
    monkeypatch.setattr(refs, "exp", raises_another_class)
    outcomes = harness.outcomes("exp", check, [torch.float64], limit=2)
    assert outcomes and {x.status for x in outcomes} <= {Status.REFUSED, Status.SKIPPED}
    assert harness.verdict(check, outcomes) is Status.SKIPPED


def test_the_table_counts_calls_and_values():
    tally = harness.Tally()
    for name in ("exp", "empty_like", "maximum"):
        check = "errors" if name == "maximum" else "samples"
        tally.add(name, check, harness.outcomes(name, check, [torch.float32], limit=1)[:1])
    (sample,) = (x.values for x in harness.outcomes("exp", "samples", [torch.float32], limit=1))
    assert sample in (1, 20, 400)
    last = harness.table({"some": tally}).splitlines()[-1]
    assert last == f"| `some` | 1 of 3 | {sample} | 1 | 0 | 1 | 0 | 1 | 0 |"


@pytest.mark.parametrize(
    "name, check, operand",
    [
        ("nn.functional.grid_sample", "references", "float32[2, 3, 345, 456]"),
        ("nn.functional.conv_transpose3d", "samples", "float32[1]"),
        ("nn.functional.scaled_dot_product_attention", "samples", "float32[1]"),
    ],
)
def test_an_excuse_for_rounding_has_a_bound_on_every_element(name, check, operand):
    def is_excused(*errors):
        difference = Difference("result 0 differs", 1 + np.array(errors), np.ones(len(errors)))
        return known.excuse(name, check, None, f"{name}({operand})", difference)

    assert is_excused(5e-5)
    assert not is_excused(5e-5, 0.02)
    assert not is_excused(5e-5, math.nan)
    assert not known.excuse(name, check, None, f"{name}({operand})", Difference("raised KeyError"))


def test_an_excuse_with_a_stand_in_covers_no_other_value(monkeypatch):
    scatter = refs.as_strided_scatter
    assert not failures("as_strided_scatter", "gradients", torch.float64)
    monkeypatch.setattr(refs, "as_strided_scatter", lambda *a, **k: scatter(*a, **k) * 2)
    assert any("reverse" in x for x in failures("as_strided_scatter", "gradients", torch.float64))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_conversion_keeps_values_strides_and_overlaps(dtype):
    whole = (torch.arange(12) % 3).to(dtype).view(3, 4)
    base, part = to_refs((whole, whole.t()[1:]))
    assert part.dtype == DTYPES[dtype] and part.stride() == (1, 4)
    assert to_torch(part).tolist() == whole.t()[1:].tolist()
    to_numpy(base)[0, 1] = 0
    assert not to_numpy(part)[0, 0] and whole.tolist()[0][1]
