"""Ops that PyTorch has under a second name or signature, and `fill_diagonal_`."""

import operator

import numpy as np
import pytest

import refs
from refs.core.ref import REFS

REFLECTED = {
    "__radd__": operator.add, "__rsub__": operator.sub, "__rmul__": operator.mul,
    "__rdiv__": operator.truediv, "__rmod__": operator.mod, "__rpow__": operator.pow,
    "__rand__": operator.and_, "__ror__": operator.or_, "__rxor__": operator.xor,
}  # fmt: skip


@pytest.mark.parametrize("name", REFLECTED)
def test_a_reflected_op_gives_what_its_operator_does(name):
    x, expected = refs.tensor([2, 4]), [REFLECTED[name](7, n) for n in (2, 4)]
    assert REFS[name].function(x, 7).tolist() == getattr(x, name)(7).tolist() == expected


def test_top_level_layers_take_their_arguments_in_pytorchs_order():
    x, weight, bias = refs.tensor([[[1.0, 3.0]]]), refs.tensor([2.0]), refs.tensor([5.0])
    for norm in (refs.batch_norm, refs.instance_norm):
        assert norm(x, weight, bias, None, None, True, 0.1, 1e-20, False).tolist() == [[[3, 7]]]
    for drop in (refs.dropout, refs.alpha_dropout, refs.feature_alpha_dropout):
        assert drop(x, 1.0, False) is x
        assert not drop(x, 1.0, True).any()


@pytest.mark.parametrize(("padding_idx", "expected"), [(-1, [[1], [1]]), (1, [[1], [0]])])
def test_top_level_embedding_takes_minus_one_for_no_padding(padding_idx, expected):
    slope = refs.func.grad(lambda w: refs.embedding(w, refs.tensor([0, 1]), padding_idx).sum())
    assert slope(refs.ones(2, 1)).tolist() == expected


def test_methods_that_are_also_functions():
    x = refs.ones((), requires_grad=True) * 2
    assert refs.detach_(x) is x
    assert not x.requires_grad
    assert refs.is_nonzero(x)
    assert [refs.is_signed(y) for y in (x, x.byte(), x.bool())] == [True, False, False]


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (7, 3), (8, 3), (4, 1), (3, 0), (2, 2, 2)])
def test_fill_diagonal_agrees_with_numpy(shape, wrap):
    expected = np.zeros(shape, np.float32)
    np.fill_diagonal(expected, 2, wrap)
    np.testing.assert_array_equal(refs.zeros(shape).fill_diagonal_(2, wrap), expected, strict=True)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 2)])
def test_fill_diagonal_refuses_a_shape_without_one(shape):
    with pytest.raises(RuntimeError, match="expected a matrix"):
        refs.zeros(shape).fill_diagonal_(1)
