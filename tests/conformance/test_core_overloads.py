"""Each overload of core ATen is exported, saved, loaded, given back and held against eager."""

import operator

import numpy as np
import pytest
import torch

import decomp
from decomp.aten.overloads import OVERLOADS
from tests.conformance.conversion import copied, tensors, with_tensors
from tests.conformance.exporting import arrays, assert_matches, export, loaded, non_core

aten = torch.ops.aten
GENERATOR = torch.Generator().manual_seed(0)


def f(*shape):
    return torch.randn(shape, generator=GENERATOR)


def i(high, *shape):
    return torch.randint(high, shape, generator=GENERATOR)


x, y, unit, whole, mask = f(3, 4), f(3, 4), f(3, 4).sigmoid(), i(9, 3, 4), f(3, 4) > 0
line, image, volume, channel = f(2, 4, 6), f(2, 4, 5, 6), f(1, 2, 4, 5, 6), f(4)
special = torch.tensor([0.0, 1.5, -torch.inf, torch.inf, torch.nan])
norm = image, f(4), f(4), f(4), f(4).exp()
window = [3, 2], [2, 1], [1, 0]
pooled, places = aten.max_pool2d_with_indices(image, *window)
ALL = [True] * 3

#: The overloads that take each list of arguments. A dict at the end holds keywords.
CALLS = [
    (
        "abs alias asinh atan ceil clone cos cosh erf exp expm1 floor mean neg reciprocal relu "
        "round sigmoid sign sin sinh tan tanh trunc prod argmax argmin sym_is_contiguous",
        (3 * x,),
    ),
    ("acos asin atanh log log10 log1p log2 rsqrt sqrt", (unit,)),
    ("acosh", (1 + unit,)),
    ("isinf isnan nonzero", (special,)),
    ("any logical_not bitwise_not", (mask,)),
    (
        "atan2 div.Tensor fmod.Tensor maximum minimum mul.Tensor remainder.Tensor copy",
        (x, y),
    ),
    ("atan2.out", (x, y, {"out": f(3, 4)})),
    ("add.Tensor sub.Tensor", (x, y, {"alpha": 2})),
    ("add.Scalar sub.Scalar", (x, 0.5, 3)),
    ("div.Scalar fmod.Scalar mul.Scalar remainder.Scalar fill.Scalar leaky_relu", (x, 0.3)),
    ("div.Scalar_mode", (x, 0.3, {"rounding_mode": "floor"})),
    ("div.Tensor_mode", (x, y, {"rounding_mode": "trunc"})),
    (
        "eq.Tensor ne.Tensor ge.Tensor gt.Tensor le.Tensor lt.Tensor bitwise_and.Tensor "
        "bitwise_or.Tensor bitwise_xor.Tensor logical_and logical_or logical_xor",
        (whole, i(3, 3, 4)),
    ),
    (
        "eq.Scalar ne.Scalar ge.Scalar gt.Scalar le.Scalar lt.Scalar bitwise_and.Scalar "
        "bitwise_or.Scalar bitwise_xor.Scalar",
        (whole, 5),
    ),
    ("pow.Scalar", (2.5, x)),
    ("pow.Tensor_Scalar", (unit, 2.5)),
    ("pow.Tensor_Tensor", (unit, x)),
    ("clamp hardtanh", (x, -0.5, 0.25)),
    ("clamp.Tensor", (x, -unit, unit)),
    ("elu", (x, 0.5, 2.0, 3.0)),
    ("gelu", (x, {"approximate": "tanh"})),
    ("where.self", (mask, x, y)),
    ("_softmax _log_softmax", (x, 0, False)),
    ("_to_copy", (3 * x, {"dtype": torch.int32})),
    ("_local_scalar_dense", (f(),)),
    ("amax amin sum.dim_IntList mean.dim", (line, [0, 2], True)),
    ("any.dim max.dim min.dim prod.dim_int sort", (whole, 1, True)),
    ("any.dims", (line > 2, [0, 2])),
    ("cumsum unsqueeze", (x, 0)),
    ("topk", (x, 2, 0, False)),
    ("var.correction", (line, [1], {"correction": 2, "keepdim": True})),
    ("var.dim", (line, [1], False)),
    ("mm", (x, f(4, 2))),
    ("bmm", (line, f(2, 6, 3))),
    ("addmm", (f(2), x, f(4, 2), {"beta": 2, "alpha": 3})),
    ("_cdist_forward", (x, y, 3.0, None)),
    ("_pdist_forward", (x, 3.0)),
    ("_fft_r2c", (line, [0, 2], 1, True)),
    ("_fft_c2r", (torch.fft.rfft2(line), [1, 2], 2, 6)),
    ("arange.start_step", (1, 9, 3)),
    ("full", ([2, 3], 7)),
    ("full_like", (x, 7, {"dtype": torch.int8})),
    ("scalar_tensor", (2.5,)),
    ("empty.memory_format rand randn", ([20, 30],)),
    ("empty_strided", ([2, 3], [1, 2])),
    ("randperm", (50,)),
    ("native_dropout", (x, 0.5, False)),
    ("as_strided", (x, [2, 2], [1, 5], 2)),
    ("cat", ([x, y], 1)),
    ("constant_pad_nd", (x, [1, -1, 0, 2], 0.5)),
    ("diagonal", (line, 1, 1, 2)),
    ("expand", (x, [2, -1, 4])),
    ("flip permute", (x, [1, 0])),
    ("repeat view resize_", (x, [2, 6])),
    ("select.int", (x, 1, -2)),
    ("select_scatter", (x, f(3), 1, -2)),
    ("slice.Tensor", (x, -1, 1, 2**63 - 1, 2)),
    ("slice_scatter", (x, f(3, 2), 1, 1, None, 2)),
    ("split_with_sizes", (x, [1, 3], 1)),
    ("squeeze.dim", (f(1, 2, 1), 2)),
    ("squeeze.dims", (f(1, 2, 1), [0, 1])),
    ("gather", (x, 1, i(4, 3, 2))),
    ("index_select", (x, 1, i(4, 5))),
    ("index.Tensor", (image, [None, i(4, 3), None, i(6, 3)])),
    ("index_put", (x, [None, i(4, 6)], f(3, 6), True)),
    ("masked_scatter", (x, mask, y)),
    ("scatter.src scatter_add", (x, 1, y.argsort()[:, :2], y)),
    ("scatter.value", (x, 1, i(4, 3, 2), 7.0)),
    ("scatter_reduce.two", (x, 1, i(4, 3, 4), y, "amax", {"include_self": False})),
    ("embedding", (x, i(3, 2, 5), -1)),
    ("embedding_dense_backward", (line, i(3, 2, 4), 5, 1, True)),
    ("_embedding_bag", (x, i(3, 9), torch.tensor([0, 2, 2]), False, 1, False, None, False, -1)),
    ("adaptive_avg_pool1d avg_pool1d", (line, [4])),
    ("_adaptive_avg_pool2d", (image, [3, 4])),
    ("_adaptive_avg_pool3d avg_pool3d max_pool3d_with_indices", (volume, [3, 2, 4])),
    ("_adaptive_avg_pool2d_backward", (f(2, 4, 3, 4), image)),
    ("avg_pool2d", (image, *window, True, False)),
    ("avg_pool2d_backward", (pooled, image, *window, False, False, None)),
    ("max_pool2d_with_indices", (image, *window, [1, 2], True)),
    ("max_pool2d_with_indices_backward", (pooled, image, *window, [1, 1], False, places)),
    ("convolution", (image, f(4, 3, 2, 2), f(6), [2, 1], [1, 0], [1, 2], True, [1, 0], 2)),
    (
        "convolution_backward",
        (f(2, 6, 3, 5), image, f(6, 2, 3, 2), [6], *window[1:], [1, 1], False, [0, 0], 2, ALL),
    ),
    ("col2im", (line, [3, 4], [2, 2], [1, 1], [0, 0], [1, 1])),
    ("grid_sampler_2d", (image, f(2, 3, 3, 2), 2, 1, False)),
    ("upsample_bilinear2d.vec", (image, None, False, [1.7, 0.8])),
    ("upsample_nearest2d.vec", (image, [7, 4], None)),
    ("reflection_pad1d", (line, [2, 1])),
    ("reflection_pad2d replication_pad2d", (image, [2, 1, 0, 3])),
    ("reflection_pad3d replication_pad3d", (volume, [2, 1, 0, 3, 1, 1])),
    ("_native_batch_norm_legit", (*norm, True, 0.3, 1e-3)),
    ("_native_batch_norm_legit.no_stats", (*norm[:3], True, 0.3, 1e-3)),
    ("_native_batch_norm_legit_no_training", (*norm, 0.3, 1e-3)),
    ("native_layer_norm", (x, [4], channel, f(4), 1e-3)),
    ("native_layer_norm_backward", (y, x, [4], f(3, 1), f(3, 1), channel, f(4), ALL)),
    ("native_group_norm", (line, channel, f(4), 2, 4, 6, 2, 1e-3)),
    ("native_group_norm_backward", (f(2, 4, 6), line, f(2, 2), f(2, 2), channel, 2, 4, 6, 2, ALL)),
]
CASES = {
    name if "." in name else f"{name}.default": arguments
    for names, arguments in CALLS
    for name in names.split()
}
#: The queries that export works out for itself, and their arguments after the tensor.
QUERIES = {
    "sym_numel.default": (),
    "sym_storage_offset.default": (),
    "sym_size.int": (0,),
    "sym_stride.int": (0,),
}
#: For the overloads whose values are not determined, what must hold of them.
PROPERTIES = {
    "empty.memory_format": lambda a: a.shape == (20, 30),
    "empty_strided.default": lambda a: a.shape == (2, 3),
    "rand.default": lambda a: a.min() >= 0 and a.max() < 1 and abs(a.mean() - 0.5) < 0.1,
    "randn.default": lambda a: abs(a.mean()) < 0.3 and abs(a.std() - 1) < 0.3,
    "randperm.default": lambda a: sorted(a) == list(range(50)) != list(a),
}


def test_the_cases_are_the_overloads_that_pytorch_tags_as_core():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names())
    parts = ([*name.split("."), "default"][:2] for name in names if "::" not in name)
    overloads = {f"{op}.{kind}": getattr(getattr(aten, op), kind) for op, kind in parts}
    assert {*CASES, *QUERIES} == {
        name for name, op in overloads.items() if torch.Tag.core in op.tags
    }


@pytest.mark.parametrize("name", CASES)
def test_a_core_overload_matches_eager(name):
    overload, operands = operator.attrgetter(name)(aten), copied(tensors(CASES[name]))

    def function(*operands):
        *args, last = with_tensors(CASES[name], [operand.clone() for operand in operands])
        result = overload(*args, **last) if isinstance(last, dict) else overload(*args, last)
        return result[0] if name == "_embedding_bag.default" else result

    program = export(function, operands)
    assert overload in [node.target for node in program.graph.nodes]
    stated = OVERLOADS.get(name) or OVERLOADS.get(name.partition(".")[0])
    # A scaled elu is no call of ours, and a trace opens a ref that writes to an argument.
    if stated and stated.op and name not in ("elu.default", "_native_batch_norm_legit.default"):
        assert stated.op.name in decomp.from_exported(program).op_counts()
    module = decomp.lower(decomp.from_exported(program), "core_aten").to_fx()
    assert not non_core(module)
    graphs = decomp.from_exported(program), decomp.lower(loaded(program))
    for got in (*(graph(*arrays(operands)) for graph in graphs), module(*operands)):
        wanted = function(*operands)
        if name in PROPERTIES:
            assert PROPERTIES[name](np.asarray(got))
            assert str(wanted.dtype).endswith(str(got.dtype))
        else:
            assert_matches(got, wanted, 1e-5)


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_of_the_layout_matches_eager(name):
    overload = operator.attrgetter(name)(aten)
    program = export(lambda a: a[1:, 2:].sum().item(), [whole])
    *_, sliced, _, item, _ = program.graph.nodes
    item.target, item.args = overload, (sliced, *QUERIES[name])
    assert loaded(program)(*arrays([whole])) == overload(whole[1:, 2:], *QUERIES[name])
