"""Tensors print as PyTorch's do, and cross to and from it by DLPack."""

import numpy as np
import pytest
import torch

import refs
from tests.conformance.conversion import DTYPES


@pytest.mark.parametrize(("theirs", "ours"), DTYPES.items())
def test_dlpack_shares_memory_both_ways(theirs, ours):
    original = torch.tensor([[0, 1, 1], [1, 0, 0]]).to(theirs)
    imported = refs.from_dlpack(original.t())
    assert (imported.dtype, imported.stride()) == (ours, (1, 3))
    imported[0, 0] = 1
    back = torch.from_dlpack(imported[:, 0])
    assert (back.dtype, back.data_ptr()) == (theirs, original.data_ptr())
    assert back.to(torch.complex64).tolist() == [1, 1, 1]


def test_a_capsule_is_taken_once():
    capsule = torch.to_dlpack(torch.ones(2, dtype=torch.bfloat16))
    assert refs.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(TypeError, match="has not been used"):
        refs.from_dlpack(capsule)


_NOISE = np.random.default_rng(0).standard_normal((40, 50), np.float32)


@pytest.mark.parametrize(
    "data",
    [
        *(1.5, 3, True, [], [[], []], [1.0, -20.0], [1e-7, 1.0], [1e9], [[True, False]]),
        *([float("nan"), -float("inf"), 0.25], [0.0, -0.0], [1 + 2j, -0.5 - 1j], [1.0, 5000.0]),
        *(np.arange(24).reshape(2, 3, 4), np.arange(40), np.arange(2000), np.float16([0.1, 2])),
        *(_NOISE, _NOISE[:2, :3].astype(np.float64), _NOISE[0], _NOISE.reshape(10, 20, 10)),
    ],
)
def test_printing_agrees(data):
    assert repr(refs.tensor(data)) == repr(torch.tensor(data)).replace("torch.", "")
