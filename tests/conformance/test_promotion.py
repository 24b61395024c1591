import itertools

import numpy as np
import pytest
import torch

import refs
from prims.dtypes import STORABLE, STORAGE
from tests.conformance.conversion import DTYPES


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("default", [torch.float32, torch.float64])
def test_result_type_is_pytorch_s_on_all_900_pairs(default):
    operands = [(number, number) for number in (True, 2, 2.5, 2j)]
    for (theirs, ours), shape in itertools.product(DTYPES.items(), [(), (1,)]):
        operands.append((torch.empty(shape, dtype=theirs), np.empty(shape, ours)))
    pairs = [tuple(zip(*pair, strict=True)) for pair in itertools.product(operands, repeat=2)]
    try:
        torch.set_default_dtype(default)
        refs.set_default_dtype(DTYPES[default])
        expected = [DTYPES[torch.result_type(*theirs)] for theirs, _ in pairs]
        assert [refs.result_type(*ours) for _, ours in pairs] == expected
        assert [refs.add(*ours).dtype for _, ours in pairs] == expected
    finally:
        torch.set_default_dtype(torch.float32)
        refs.set_default_dtype(refs.float32)
    assert len(pairs) == 900


def outcome(library, *operands):
    try:
        return str(library.result_type(*operands)).removeprefix("torch.")
    except RuntimeError:
        return "refused"


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", sorted(STORAGE, key=str), ids=str)
def test_a_storage_dtype_promotes_only_where_pytorch_s_does(dtype):
    def pair(dtype, shape):
        return torch.empty(shape, dtype=getattr(torch, dtype.name)), np.empty(shape, dtype)

    others = [(number, number) for number in (True, 2, 2.5, 2j)]
    others += itertools.starmap(pair, itertools.product(STORABLE, [(), (1,)]))
    for (a, b), (c, d) in itertools.product([pair(dtype, ()), pair(dtype, (1,))], others):
        assert outcome(refs, b, d) == outcome(torch, a, c), (a, c)
