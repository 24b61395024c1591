"""Each backward op gives what ATen's own kernel does, on the calls that check makes."""

import itertools

import numpy as np
import pytest
import torch

import decomp
import refs
from decomp.names import resolve
from decomp.oracle.candidates import Candidate, torch_function
from decomp.oracle.entries import calls_for
from refs import backward

ON_THE_CPU = [name for name in backward.__all__ if torch_function(resolve(name))]


def test_only_the_kernels_of_a_gpu_are_left_to_other_tests():
    assert set(backward.__all__) - set(ON_THE_CPU) == {
        "_fused_rms_norm_backward",
        *(f"_scaled_dot_product_{x}_attention_backward" for x in ("flash", "efficient", "cudnn")),
    }


def is_plain(call):
    """Small, and without the values at which eager overflows or its two loops disagree."""
    return all(x.size < 2000 and ((abs(x) < 1e6) | (x == -np.inf)).all() for x in call.arrays())


@pytest.mark.parametrize("name", ON_THE_CPU)
def test_a_backward_op_agrees_with_aten(name):
    op, compared = resolve(name), 0
    ours, aten = Candidate(op.function), Candidate(torch_function(op), "torch")
    for call in itertools.islice(filter(is_plain, calls_for(op, refs.float64, 0, 0.3)), 6):
        got, wanted = ours.run(call), aten.run(call)
        assert (got.error is None) == (wanted.error is None), (got.error, wanted.error)
        for x, y in zip(got.results, wanted.results, strict=True):
            if x is None or y is None:
                assert x is y
                continue
            # ATen's sixth and its floor of 1e-12 are float32 constants.
            np.testing.assert_allclose(x, y, 1e-7, 1e-7, strict=True)
            compared += np.count_nonzero(y)
    assert compared


@pytest.mark.parametrize("name", ["nll_loss_backward", "tanh_backward"])
def test_check_passes_atens_kernel(name):
    kernel = getattr(torch.ops.aten, name)
    decomp.check(name, kernel, arrays="torch", dtypes=["float32"]).raise_if_failed()
