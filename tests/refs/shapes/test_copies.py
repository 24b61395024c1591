"""Ops that join, move or replace elements give what NumPy does, in memory of their own."""

import numpy as np
import pytest

import refs
from tests.refs.shapes.tables import CUBE, assert_in_every_mode, assert_same, evaluated

COPIES = [
    ("refs.cat([x, x[:, :1]], -2)", "np.concatenate([x, x[:, :1]], 1)"),
    ("refs.concat([refs.zeros(0, dtype=refs.float64), x])", "x.astype(np.float64)"),
    ("refs.cat([x.long(), x.half()])", "np.concatenate([x, x], dtype=np.float16)"),
    ("refs.stack([x[0], x[1]], -1)", "np.stack([x[0], x[1]], -1)"),
    ("refs.hstack([x[0, 0], x[1, 1, 1]])", "np.hstack([x[0, 0], x[1, 1, 1]])"),
    ("refs.hstack([x, x])", "np.hstack([x, x])"),
    ("refs.vstack([x[0, 0], x[1]])", "np.vstack([x[0, 0], x[1]])"),
    ("refs.dstack([x[0], x[1]])", "np.dstack([x[0], x[1]])"),
    ("refs.column_stack([x[0], x[1, :, 0]])", "np.column_stack([x[0], x[1, :, 0]])"),
    ("x.repeat(2, 1, 2, 1)", "np.tile(x, (2, 1, 2, 1))"),
    ("x.tile(2)", "np.tile(x, 2)"),
    ("x.flip(0, -1)", "x[::-1, :, ::-1]"),
    ("x.flipud(), x.fliplr()", "x[::-1], x[:, ::-1]"),
    (
        "[x.rot90(k, (2, 1)) for k in range(-1, 3)]",
        "[np.rot90(x, k, (2, 1)) for k in range(-1, 3)]",
    ),
    ("x.roll(5)", "np.roll(x, 5)"),
    ("x.roll((-1, 6), (1, 2))", "np.roll(x, (-1, 6), (1, 2))"),
    (
        "refs.constant_pad_nd(x, (1, -2, 0, 1), 9)",
        "np.pad(x[..., :2], ((0, 0), (0, 1), (1, 0)), constant_values=9)",
    ),
    ("x.tril(-1), x.triu(1)", "np.tril(x, -1), np.triu(x, 1)"),
    ("x[1].diag(1), x[1, 1].diag(-2)", "np.diag(x[1], 1), np.diag(x[1, 1], -2)"),
    ("x[0].diag_embed(1, 2, 0)", "np.stack([np.diag(row, -1) for row in x[0]], 1)"),
    ("x[0].diagflat(1)", "np.diagflat(x[0], 1)"),
    ("refs.block_diag(x[1, 0, :2], x[0, 0, 1])", "np.float32([[12, 13, 0], [0, 0, 1]])"),
    ("refs.alias_copy(x)", "x"),
    ("refs.as_strided_copy(x[1], (2,), (4,))", "x[1, :2, 0]"),
    ("refs.diagonal_copy(x)", "x.diagonal()"),
    ("refs.expand_copy(x[0], (2, 3, 4))", "x[[0, 0]]"),
    ("x.narrow_copy(1, 1, 2)", "x[:, 1:]"),
    ("refs.permute_copy(x, (1, 2, 0))", "x.transpose(1, 2, 0)"),
    ("refs.select_copy(x, 1, 1)", "x[:, 1]"),
    ("refs.slice_copy(x, 2, 1, None, 2)", "x[..., 1::2]"),
    ("refs.split_copy(x, 1)", "x[:1], x[1:]"),
    ("refs.split_with_sizes_copy(x, [1, 1])", "x[:1], x[1:]"),
    ("refs.squeeze_copy(x[:1])", "x[0]"),
    ("refs.t_copy(x[0])", "x[0].T"),
    ("refs.transpose_copy(x, 1, 2)", "x.mT"),
    ("refs.unbind_copy(x)", "x[0], x[1]"),
    ("refs.unfold_copy(x, 2, 2, 2)", "x.reshape(2, 3, 2, 2)"),
    ("refs.unsqueeze_copy(x, 0)", "x[None]"),
    ("refs.view_copy(x.mT, (-1,))", "x.mT.ravel()"),
    ("refs.view_copy(x, refs.int32)", "x.view(np.int32)"),
    ("refs.view_as_complex_copy(x[..., :2])", "x.view(np.complex64)[..., 0]"),
    ("refs.view_as_real_copy(x.cfloat())", "np.stack([x, 0 * x], -1)"),
]


@pytest.mark.parametrize(("ours", "numpy"), COPIES)
def test_a_copy_holds_what_numpys_does(ours, numpy):
    assert_in_every_mode(ours, evaluated(numpy, CUBE))


@pytest.mark.parametrize(
    ("code", "place"),
    [
        ("x.slice_scatter(-x[:, 1:], 1, 1)", np.s_[:, 1:]),
        ("x.slice_scatter(-x[..., 1::2], -1, 1, 99, 2)", np.s_[..., 1::2]),
        ("x.select_scatter(-x[:, 2], 1, -1)", np.s_[:, 2]),
        ("x.diagonal_scatter(-x.diagonal(1, 1, 2), 1, 1, 2)", np.s_[:, [0, 1, 2], [1, 2, 3]]),
        ("x.as_strided_scatter(-x[0, 1:, 1], (2,), (4,), 5)", np.s_[0, 1:, 1]),
    ],
)
def test_a_scatter_replaces_the_view(code, place):
    expected = CUBE.copy()
    expected[place] *= -1
    assert_in_every_mode(code, expected)


def test_the_gradient_of_as_strided_scatter_skips_what_is_replaced():
    def total(x):
        return x.as_strided_scatter(refs.zeros(2), (2,), (2,)).sum()

    assert refs.func.grad(total)(refs.ones(4)).tolist() == [0, 1, 0, 1]


def test_triangles_hide_nan_and_work_in_place():
    x = refs.full((2, 2), np.nan)
    assert x.triu_().tril_(-1) is x
    assert_same(x, np.zeros((2, 2), np.float32))


@pytest.mark.parametrize(
    ("code", "error", "match"),
    [
        ("refs.cat([])", ValueError, "non-empty"),
        ("refs.cat([x, x.mT])", RuntimeError, "must match except"),
        ("refs.cat([x[0, 0, 0]])", RuntimeError, "0-d"),
        ("refs.cat([x[0]], out=x[0])", RuntimeError, "single memory location"),
        ("refs.stack([x, x[0]])", RuntimeError, "one shape"),
        ("x.repeat(2)", RuntimeError, "each of 3 dims"),
        ("x.roll((1, 1), 0)", RuntimeError, "pair up"),
        ("refs.constant_pad_nd(x, (-3, -2))", RuntimeError, "removes more"),
        ("x[0, 0].tril()", RuntimeError, "at least 2"),
        ("x.select_scatter(x[0, 0], 0, 0)", RuntimeError, "src must have the shape"),
    ],
)
def test_bad_arguments_are_refused(code, error, match):
    with pytest.raises(error, match=match):
        evaluated(code, refs.tensor(CUBE))
