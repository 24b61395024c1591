"""Views show the elements that NumPy's do, share memory, and carry writes back."""

import numpy as np
import pytest
import sympy

import decomp
import refs
from tests.refs.shapes.tables import CUBE, assert_in_every_mode, assert_same, evaluated, listed

VIEWS = [
    ("x.view(4, -1)", "x.reshape(4, 6)"),
    ("x.view(size=(24,))", "x.ravel()"),
    ("x.view_as(refs.ones(6, 4))", "x.reshape(6, 4)"),
    ("refs.reshape(x[:, :, ::2], (6, 2))", "x[:, :, ::2].reshape(6, 2)"),
    ("x.reshape_as(refs.ones(3, 8))", "x.reshape(3, 8)"),
    ("x.flatten(1)", "x.reshape(2, 12)"),
    ("x.ravel()", "x.ravel()"),
    ("x.unflatten(-1, (2, -1))", "x.reshape(2, 3, 2, 2)"),
    ("x[:1, :1].squeeze()", "x[0, 0]"),
    ("x[:1, :1].squeeze(1, 2)", "x[:1, 0]"),
    ("x.unsqueeze(-2)", "x[:, :, None]"),
    ("refs.atleast_1d(x[1, 1, 1])", "x[1, 1, 1:2]"),
    ("refs.atleast_2d(x[1, 1], x[0])", "np.atleast_2d(x[1, 1], x[0])"),
    ("refs.atleast_3d([x[1, 1], x[0]])", "np.atleast_3d(x[1, 1], x[0])"),
    ("x.permute(2, 0, 1)", "x.transpose(2, 0, 1)"),
    ("x.transpose(0, -1)", "x.swapaxes(0, 2)"),
    ("refs.swapaxes(x, axis0=0, axis1=1)", "x.swapaxes(0, 1)"),
    ("x.movedim((0, 1), (2, 0))", "np.moveaxis(x, (0, 1), (2, 0))"),
    ("x.T", "x.T"),
    ("x.mT, x.mH", "x.mT, x.mT"),
    ("x[1].t(), x[1].H", "x[1].T, x[1].T"),
    ("x.narrow(2, -3, 2)", "x[..., 1:3]"),
    ("x.select(1, -1)", "x[:, 2]"),
    ("x.unbind(1)", "np.unstack(x, axis=1)"),
    ("tuple(x)", "tuple(x)"),
    ("x.split(3, 2)", "np.split(x, [3], 2)"),
    ("refs.split(x, [1, 0, 2], 1)", "np.split(x, [1, 1], 1)"),
    ("x.chunk(3, 2)", "np.split(x, 2, 2)"),
    ("x.tensor_split(sections=3, dim=2)", "np.array_split(x, 3, 2)"),
    ("x.tensor_split([1, -1, 9], 2)", "np.split(x, [1, -1, 9], 2)"),
    ("x.vsplit(2)", "np.vsplit(x, 2)"),
    ("x.hsplit([1])", "np.hsplit(x, [1])"),
    ("x.dsplit(2)", "np.dsplit(x, 2)"),
    ("x.diagonal(1, 1, 2)", "np.einsum('ijj->ij', x[:, :, 1:])"),
    ("x.diagonal(-1, 2, 0)", "np.einsum('iji->ji', x[:, :, 1:3])"),
    ("x.unfold(2, 2, 2)", "x.reshape(2, 3, 2, 2)"),
    ("x[1].as_strided((2, 2), (1, 4))", "x[1, :2, :2].T"),
    ("x[1].T.as_strided((3,), (4,), 1)", "x[0, :, 1]"),
    ("x.view(refs.int32)", "x.view(np.int32)"),
    ("x.view(refs.uint8)", "x.view(np.uint8)"),
    ("x[1].view(dtype=refs.int64)", "x[1].view(np.int64)"),
    ("refs.view_as_complex(x[..., 2:])", "x.view(np.complex64)[..., 1]"),
    ("refs.view_as_real(x.view(refs.complex64))", "x.reshape(2, 3, 2, 2)"),
]
REPEATING = [
    ("x[:, :1].expand(5, -1, 3, 4)", "np.broadcast_to(x[:, :1], (5, 2, 3, 4))"),
    ("x[0].expand_as(x)", "np.broadcast_to(x[0], x.shape)"),
    ("refs.broadcast_to(x[0, 0, 0], (2,))", "np.broadcast_to(x[0, 0, 0], (2,))"),
    ("refs.broadcast_tensors(x[0], x[:, :1])", "np.broadcast_arrays(x[0], x[:, :1])"),
    ("refs.meshgrid(x[0, 0], x[0, :, 1])", "np.meshgrid(x[0, 0], x[0, :, 1], indexing='ij')"),
    ("refs.meshgrid([x[0, 0], x[0, :, 1]], indexing='xy')", "np.meshgrid(x[0, 0], x[0, :, 1])"),
    ("x.unfold(2, 3, 1)", "np.lib.stride_tricks.sliding_window_view(x, 3, 2)"),
]


@pytest.mark.parametrize(("ours", "numpy"), VIEWS + REPEATING)
def test_a_view_shows_what_numpys_does(ours, numpy):
    assert_in_every_mode(ours, evaluated(numpy, CUBE), view=True)


@pytest.mark.parametrize(("ours", "numpy"), VIEWS)
def test_a_traced_write_to_a_view_reaches_its_base(ours, numpy):
    def write(x):
        y = x.clone()
        listed(evaluated(ours, y))[-1].fill_(7)
        return y

    expected = CUBE.copy()
    listed(evaluated(numpy, expected))[-1][...] = 7
    assert_same(decomp.trace(write, CUBE)(CUBE), expected)


def test_a_traced_write_to_a_slice_scatters_nothing():
    def write(x):
        y = x.clone()
        y[1:, 0] = 5
        y.mT[:, ::2] = 6
        return y

    graph = decomp.trace(write, decomp.TensorSpec((sympy.Symbol("n"), 3, 4), refs.float32))
    lowered = decomp.lower(graph, supported="prims")
    assert not {"prims.scatter", "prims.iota"} & set(lowered.op_counts())
    expected = CUBE.copy()
    expected[1:, 0], expected[:, :, ::2] = 5, 6
    assert_same(lowered(CUBE), expected)


@pytest.mark.parametrize(
    ("code", "strides", "offset"),
    [
        ("x[1, 1:, ::2]", (4, 2), 16),
        ("x.mT.unsqueeze(-1)", (12, 1, 4, 1), 0),
        ("x[:, None, 1]", (12, 12, 1), 4),
        ("x[:, :1].expand(2, 5, 4)", (12, 0, 1), 0),
        ("x.diagonal(1, 1, 2)", (12, 5), 1),
        ("x[1].detach()[1]", (1,), 16),
        ("x[1].view(refs.int16)", (8, 1), 24),
        ("refs.zeros(0, 3)", (3, 1), 0),
    ],
)
def test_strides_and_offsets_are_pytorchs(code, strides, offset):
    view = evaluated(code, refs.tensor(CUBE))
    assert (view.stride(), view.storage_offset()) == (strides, offset)


def test_as_strided_reaches_the_storage_around_a_detached_view():
    x = refs.arange(6)
    view = x[3:].detach().as_strided((2,), (2,), 1)
    view += 10
    assert x.tolist() == [0, 11, 2, 13, 4, 5]


def test_as_strided_stays_within_the_memory_of_an_array():
    gapped = refs.from_numpy(np.arange(6)[1::2])
    assert gapped.as_strided((5,), (1,)).tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(RuntimeError, match="out of bounds"):
        gapped.as_strided((6,), (1,))


def test_as_strided_refuses_memory_that_has_no_history():
    leaf = refs.from_numpy(np.ones(6)[::2]).requires_grad_()
    with pytest.raises(RuntimeError, match="contiguous"):
        leaf.as_strided((2,), (1,))


def test_reshape_copies_where_view_must_refuse():
    x = refs.tensor(CUBE).mT
    assert not np.shares_memory(x.reshape(-1).numpy(), x.numpy())
    assert_same(x.reshape(-1), CUBE.mT.ravel())
    with pytest.raises(RuntimeError, match="Use reshape"):
        x.view(-1)


def test_only_a_flatten_that_merges_nothing_returns_its_input():
    x = refs.ones(3)
    assert x.flatten() is x
    assert all(y is not x for y in (x.view(3), x.squeeze(), x.t(), x[:], x[...], x.expand(3)))


def test_in_place_forms_change_the_shape_and_spare_other_views():
    x = refs.tensor(CUBE)
    row = x[1]
    assert x.unsqueeze_(0).transpose_(1, 3).squeeze_() is x
    assert x._base is None and x[0]._base is x and row._base is x
    x[0, 0, 1] = -1
    assert (x.shape, row.shape, row[0, 0].item()) == ((4, 3, 2), (3, 4), -1)
    assert x.as_strided_((2, 3), (1, 2)).t_().tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_leaf_changes_shape_only_under_no_grad_and_stays_a_leaf():
    x = refs.ones(2, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        x.t_()
    with refs.no_grad():
        x.t_()
    (2 * x).sum().backward()
    assert x.is_leaf and x._base is None and x.grad.tolist() == [[2, 2]] * 3


def test_a_tensor_is_a_sequence():
    x = refs.tensor([[1, 2], [3, 4]])
    assert 3 in x and 5 not in x and reversed(x).tolist() == [[3, 4], [1, 2]]


def test_queries_tell_the_shape_and_the_dtype():
    x = refs.tensor(CUBE)
    assert (x.size(), x.size(-1), x.size().numel(), x.stride(1)) == ((2, 3, 4), 4, 24, 4)
    assert (x.dim(), x.numel(), len(x), x.element_size(), x.nbytes) == (3, 24, 2, 4, 96)
    assert x.is_contiguous() and not x.mT.is_contiguous() and x.is_same_size(CUBE)
    assert x.bfloat16().is_floating_point() and x.chalf().is_complex()
    assert x.bfloat16().is_signed() and not x.byte().is_signed()
    assert refs.broadcast_shapes((3, 1), 4, ()) == (3, 4)


def test_shape_is_a_plain_tuple():
    assert type(refs.ones(2).shape) is tuple and type(refs.ones(2).size()) is refs.Size


@pytest.mark.parametrize(
    ("code", "error", "match"),
    [
        ("x.view(5, -1)", RuntimeError, "view: .* invalid for 24"),
        ("x.reshape(-1, -1)", RuntimeError, "one size may be -1"),
        ("x[:0].reshape(0, -1)", RuntimeError, "could be any size"),
        ("x.reshape(2.0, 12)", TypeError, "expected ints"),
        ("x.flatten(2, 1)", RuntimeError, "cannot come after"),
        ("x.permute(0, 0, 1)", RuntimeError, "more than once"),
        ("x.transpose(0, 3)", IndexError, "transpose: dim 3"),
        ("x.t()", RuntimeError, "at most 2"),
        ("x.expand(2, 3, 5)", RuntimeError, "expand: shape"),
        ("x.expand(-1, 2, 3, 4)", RuntimeError, "dim that exists"),
        ("x.narrow(1, 2, 2)", RuntimeError, "do not lie within"),
        ("x.select(0, 2)", IndexError, "out of bounds"),
        ("x.split([1, 1], 1)", RuntimeError, "sum to 3"),
        ("x.chunk(0)", RuntimeError, "greater than 0"),
        ("x.hsplit(2)", RuntimeError, "does not divide"),
        ("x.unfold(0, 3, 1)", RuntimeError, "size from 0 to 2"),
        ("x.as_strided((5, 5), (5, 1))", RuntimeError, "out of bounds"),
        ("x.mT.view(refs.int16)", RuntimeError, "stride 1"),
        ("refs.view_as_complex(x[..., 1:3])", RuntimeError, "multiples of 2"),
        ("len(x[0, 0, 0])", TypeError, "0-d"),
        ("x[0, 0, 0].size(0)", IndexError, "0-d"),
    ],
)
def test_bad_arguments_are_refused(code, error, match):
    with pytest.raises(error, match=match):
        evaluated(code, refs.tensor(CUBE))


@pytest.mark.parametrize(
    "code",
    [
        "x.view(x.size(0), -1)[:, 1:].reshape(-1)",
        "x.transpose(0, 1).contiguous().view(3, -1, 2, 2)",
        "x[1:] - x[:-1]",
        "x[-1, None].expand(x.size(0), -1, -1)",
        "refs.cat([x, x[:3]]).roll(1, 0)",
        "x.permute(1, 2, 0).tril().flatten(1)",
        "x[refs.arange(x.size(0)), 1]",
        "x.repeat_interleave(2, 0).chunk(2, -1)[1]",
    ],
)
def test_a_graph_holds_at_other_sizes(code):
    spec = decomp.TensorSpec((sympy.Symbol("n"), 3, 4), refs.float32)
    graph = decomp.lower(decomp.trace(lambda x: evaluated(code, x), spec), supported="prims")
    for size in (2, 7):
        x = refs.arange(size * 12.0).view(size, 3, 4)
        assert_same(graph(x), evaluated(code, x).numpy())
