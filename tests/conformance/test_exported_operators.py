"""Whatever export emits for an operator that we have is read back, and computes what eager does."""

import random
import warnings

import pytest
import torch

import decomp
import refs
from tests.conformance import catalogue
from tests.conformance.conversion import copied, tensors, with_tensors
from tests.conformance.exporting import arrays, assert_matches, export
from tests.conformance.gauges import represent


def check(info, sample, decomposed):
    """Whether PyTorch could export the sample, which then must match if it is determined."""
    call = (sample.input, *sample.args), sample.kwargs

    def function(*operands):
        args, kwargs = with_tensors(call, operands)
        result = catalogue.program_of(info)(torch, *args, **kwargs)
        return tuple(result) if isinstance(result, tuple) else result

    operands = [x.contiguous().clone() for x in tensors(call)]
    try:
        program = export(function, copied(operands), decomposed=decomposed)
        seed = torch.get_rng_state()
        wanted = program.module()(*copied(operands))
    except Exception:
        return False
    got = decomp.from_exported(program)(*arrays(operands))
    drew = not torch.equal(seed, torch.get_rng_state())
    if not drew and "empty" not in info.name:
        assert_matches(represent(info.name, refs, got), represent(info.name, torch, wanted))
    return True


def samples(info, count):
    supported = info.supported_dtypes("cpu")
    if not supported:
        return []
    dtype = next(x for x in (torch.float32, torch.int64, *supported) if x in supported)
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        found = list(info.sample_inputs_func(info, "cpu", dtype, False))
    return random.Random(0).sample(found, min(count, len(found)))


@pytest.mark.parametrize("name", catalogue.OPERATORS)
def test_an_exported_operator_matches_eager(name):
    checked = [
        check(info, sample, decomposed=False)
        for info in catalogue.entries(name)
        if "@chunked" not in catalogue.label(info)  # It is a custom op.
        for sample in samples(info, 3)
    ]
    if not any(checked):
        pytest.skip("PyTorch cannot export it")
