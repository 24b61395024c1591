"""check beside PyTorch: its inputs are PyTorch's calls, and what it finds there is so."""

import random

import mpmath as mp
import numpy as np
import pytest
import torch

import decomp
from decomp.cli import main
from decomp.names import all_names, resolve
from decomp.oracle.candidates import Candidate, torch_function
from decomp.oracle.entries import has_inputs
from decomp.oracle.inputs.given import given_calls

BOTH_HAVE = [op.name for op in map(resolve, all_names()) if has_inputs(op) and torch_function(op)]


def audit(op, **options):
    return decomp.check(op, torch_function(resolve(op)), arrays="torch", **options)


@pytest.mark.parametrize("op", ["exp", "tanh", "add", "sum", "matmul", "softmax", "layer_norm"])
def test_eager_passes_in_float32(op):
    audit(op, dtypes=["float32"]).raise_if_failed()


@pytest.mark.parametrize("op", random.Random(0).sample(BOTH_HAVE, 40))
def test_eager_takes_and_refuses_the_calls_that_a_candidate_must(op):
    report = audit(op, dtypes=["float32"], max_ulp=np.inf)
    assert {failure.kind for failure in report.failures} <= {"value", "special value", "zero sign"}


@pytest.mark.parametrize("op", ["elu", "sub", "where", "masked_fill", "topk"])
def test_our_refs_agree_with_eager_as_the_oracle(op):
    decomp.check(op, oracle="torch", dtypes=["float32", "bfloat16"]).raise_if_failed()


def test_eager_as_the_oracle_finds_a_fault():
    assert not decomp.check("expm1", lambda x: np.exp(x) - 1, oracle="torch", dtypes=["float32"]).ok


def test_the_command_finds_a_backward_op_among_atens_kernels():
    line = "check hardtanh_backward --candidate torch --arrays torch --dtype float32 --no-isolate"
    assert main(line.split()) == 0


def test_an_op_that_eager_lacks_has_no_such_oracle():
    with pytest.raises(ValueError, match=r"PyTorch has no prims\.add"):
        decomp.check("prims.add", oracle="torch")


def test_a_nan_that_bfloat16_conv2d_leaks_is_found():
    x, weight = torch.ones(1, 1, 8, 8), torch.ones(1, 1, 3, 3)
    x[0, 0, 4, 4] = torch.nan
    if torch.conv2d(x.bfloat16(), weight.bfloat16()).isnan().sum() == 9:
        pytest.skip("this processor's kernel does not leak")
    assert "special value" in {x.kind for x in audit("conv2d", dtypes=["bfloat16"]).failures}


def f32(*values):
    return np.array(values, np.float32)


def f16(*values):
    return np.array(values, np.float16)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


#: The rows of docs/pytorch-audit.md that hold on any processor: a call, and its value by mpmath
#: from the elements of its tensors.
FINDINGS = [
    ("sinc", (f32(3e38),), {}, mp.sincpi),
    ("sigmoid", (f32(-90),), {}, sigmoid),
    ("silu", (f32(-90),), {}, lambda x: x * sigmoid(x)),
    ("glu", (f32(100, -90),), {}, lambda a, b: a * sigmoid(b)),
    ("gelu", (f32(-6, -6),), {}, lambda x, _: x * mp.ncdf(x)),
    ("special.ndtr", (f32(-10),), {}, mp.ncdf),
    ("i0", (f32(90),), {}, lambda x: mp.besseli(0, x)),
    ("special.airy_ai", (f32(26),), {}, mp.airyai),
    ("tanhshrink", (f32(1e-4),), {}, lambda x: x - mp.tanh(x)),
    ("softplus", (f32(90),), {"threshold": 1024.0}, lambda x: mp.log1p(mp.exp(x))),
    ("hardswish", (f32(2e38),), {}, lambda x: x),
    ("ldexp", (f32(2.56e11), f32(-155)), {}, lambda x, n: x * 2**n),
    ("vector_norm", (f32(1e23, 3e23),), {}, mp.hypot),
    ("vector_norm", (f32(2e-27, 6e-28),), {}, mp.hypot),
    ("binary_cross_entropy_with_logits", (f32(-30), f32(0)), {}, lambda x, _: mp.log1p(mp.exp(x))),
    ("softsign", (np.array([2**31 - 1], np.int32),), {}, lambda x: x / (1 + x)),
    ("nanmean", (f16(4e4, 4e4),), {}, lambda a, b: (a + b) / 2),
    ("normalize", (f16(6e4, 3e4),), {"dim": 0}, lambda a, b: a / mp.hypot(a, b)),
]


@pytest.mark.parametrize(("op", "args", "kwargs", "formula"), FINDINGS)
def test_a_finding_of_the_audit_is_confirmed_by_mpmath(op, args, kwargs, formula):
    (call,) = given_calls(resolve(op), (args, kwargs))
    eager = Candidate(torch_function(resolve(op)), "torch").run(call).results[0].flat[0]
    with mp.workdps(100):
        exact = float(formula(*(mp.mpf(float(v)) for x in args for v in x)))
    assert not abs(float(eager) - exact) <= 0.1 * abs(exact)
    assert not audit(op, dtypes=[], inputs=(args, kwargs)).ok


aten, tensor = torch.ops.aten, torch.tensor
#: The calls of docs/pytorch-audit.md on which a rule of `torch._decomp` departs from eager.
DEPARTURES = [
    (aten.multilabel_margin_loss_forward, (torch.zeros(3), tensor([1, 0, -1]), 1)),
    (aten.multi_margin_loss, (tensor([[0.0, np.nan, 0.0]]), tensor([2]))),
    (aten._weight_norm_interface, (tensor([3.0, 4.0]), tensor([1.0, 1.0]), 0)),
    (aten.pdist, (tensor([[9000.0], [9001.0]]),)),
    (aten.nll_loss, (torch.ones(2, 5), tensor([0, 4]), None, 2)),
    (aten.hinge_embedding_loss, (tensor([1.0]), tensor([1.0]), 1.0, 2)),
    (aten.logit_backward, (tensor([1.0]), tensor([-1.0]), -1.0)),
    (aten.smooth_l1_loss_backward, (tensor([1.0]), tensor([0.0]), tensor([np.nan]), 0, 1.0)),
    (aten.soft_margin_loss_backward, (tensor([1.0]), tensor([30.0]), tensor([1.0]), 0)),
    (aten.mse_loss_backward, (tensor(1.0), tensor([]), tensor([]), 1)),
    (aten.max_pool2d_with_indices, (tensor([[[-np.inf]]]), [2, 3], [2, 3], [1, 1])),
    (aten.view_copy, (torch.ones(3, 4).t(), (12,))),
    (aten.eye, (528,)),
]


@pytest.mark.parametrize(("packet", "args"), DEPARTURES, ids=[str(x[0]) for x in DEPARTURES])
def test_a_decomposition_of_pytorchs_departs_from_its_own_kernel(packet, args):
    rule, eager = torch._decomp.decomposition_table[packet.default], packet.default(*args)
    with pytest.raises((AssertionError, RuntimeError, ValueError, ZeroDivisionError)):
        torch.testing.assert_close(rule(*args), eager, rtol=1e-3, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ["hardswish", "softplus"])
def test_a_decomposition_of_pytorchs_that_is_proved_still_overflows(name):
    op = getattr(aten, name).default
    rule = torch._decomp.decomposition_table[op]
    assert decomp.prove(op, rule).status == "proved"
    assert [x.actual for x in decomp.check(op, rule, dtypes=["float32"]).failures] == ["np.inf"]
