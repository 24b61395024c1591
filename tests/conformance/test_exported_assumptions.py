"""What export leaves unsaid, or says in Python: default dtypes, autocast, and sums on sizes."""

import collections
import contextlib

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.export.pt2_archive._package import package_pt2

import decomp
import refs
from tests.conformance.exporting import arrays, assert_matches, assert_runs_like, export, f, loaded

aten = torch.ops.aten
both_readers = pytest.mark.parametrize("read", [decomp.from_exported, loaded])


@contextlib.contextmanager
def default_dtype(library, name):
    library.set_default_dtype(getattr(library, name))
    try:
        yield
    finally:
        library.set_default_dtype(library.float32)


@both_readers
@pytest.mark.parametrize("ours", ["float32", "float64"])
@pytest.mark.parametrize("theirs", ["float32", "float64", "bfloat16"])
def test_a_program_keeps_the_default_dtype_of_its_export(read, theirs, ours):
    def function(x):
        return x + torch.ones(8) + torch.arange(8) / 3, torch.arange(3).sin(), (x > 0) * 0.1

    x = f(8).half()
    with default_dtype(torch, theirs):
        program, wanted = export(function, [x]), function(x)
    with default_dtype(refs, ours):
        graph = read(program)
        for each in (graph, decomp.lower(graph)):
            assert_matches(each(*arrays([x])), wanted, 1e-14 if theirs == "float64" else 1e-6)


@pytest.mark.parametrize(
    "number",
    [
        lambda n: 0.99**n,
        lambda n: n & 3,
        lambda n: (n | 5) + (n >> 1) - (n << 2),
        lambda n: (1 << n) % 1000,
        lambda n: torch.sym_int((n + 2) * 0.7),
        lambda n: torch.sym_sqrt(n) + torch.sym_max(n / 8, 2),
        lambda n: torch.sym_ite(n > 30, n - 1, n + 1),
    ],
)
@both_readers
def test_numbers_are_computed_from_a_size(read, number):
    def function(x):
        return x * number(x.shape[0])

    graph = read(export(function, [f(200)], dynamic_shapes=[({0: Dim.DYNAMIC},)]))
    for length in (3, 28, 41):
        assert_runs_like(decomp.lower(graph), function, [f(length)], tolerance=1e-6)


def test_a_power_may_have_an_item_for_its_exponent():
    def function(x, step):
        return x / (1 - 0.9 ** step.item()) + (step.item() | 6)

    graph = decomp.from_exported(export(function, [f(2), torch.tensor(3)]))
    assert_runs_like(graph, function, [f(2), torch.tensor(500)], tolerance=1e-6)


Point = collections.namedtuple("Point", "x y")
torch.utils._pytree._register_namedtuple(Point, serialized_type_name="tests.Point")


@both_readers
@pytest.mark.parametrize("strict", [False, True])
def test_a_guard_may_speak_of_a_named_tuple(read, strict):
    class Folding(nn.Module):
        def forward(self, point):
            return point.y.view(-1, 4) + point.x

    shapes = [Point(None, {0: Dim.AUTO})]
    program = export(Folding(), [Point(f(4), f(24))], dynamic_shapes=shapes, strict=strict)
    assert strict or any(".y.size()" in guard for guard in program._guards_code)
    graph, point = read(program), Point if read is decomp.from_exported else lambda *x: x
    assert_matches(graph(arrays(point(f(4), f(12)))), Folding()(Point(f(4), f(12))))
    with pytest.raises(RuntimeError, match="guard"):
        graph(arrays(point(f(4), f(13))))


@both_readers
def test_a_dynamic_int_is_held_to_its_range(read):
    def function(x, n):
        return x * torch.sym_max(n, 0)

    program = export(function, [f(2), 3], dynamic_shapes=[(None, Dim.DYNAMIC)])
    assert [int(x.lower) for x in program.range_constraints.values()] == [0]
    graph = read(program)
    with pytest.raises(RuntimeError, match="breaks the guard"):
        graph(*arrays([f(2)]), -3)


class Autocast(nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, *args):
        with torch.autocast("cpu"):
            return self.module(*args)


@pytest.mark.parametrize(
    ("make", "args"),
    [
        (lambda: nn.GRUCell(4, 3), [f(2, 4)]),
        (lambda: nn.GRUCell(4, 3), [f(2, 4).bfloat16()]),
        (lambda: nn.LSTMCell(4, 3), [f(2, 4)]),
        (lambda: nn.RNNCell(4, 3), [f(2, 4)]),
        (lambda: nn.GRU(4, 3), [f(2, 2, 4)]),
        (lambda: nn.RNN(4, 3), [f(2, 2, 4)]),
        (lambda: nn.LSTM(4, 3, proj_size=2), [f(2, 2, 4)]),
        (lambda: nn.Bilinear(4, 3, 2), [f(2, 4), f(2, 3)]),
        (lambda: torch.polar, [f(3).bfloat16(), f(3).bfloat16()]),
    ],
)
def test_autocast_reaches_the_products_within_an_op(make, args):
    torch.manual_seed(0)
    model = Autocast(make())
    with torch.no_grad():
        graph = decomp.lower(decomp.from_exported(export(model, args)))
    # Without the casts, the difference is about 1e-3.
    assert_runs_like(graph, model, args, tolerance=1e-6)


def test_a_decomposed_bilinear_is_read():
    model, args = nn.Bilinear(4, 3, 2), [f(5, 4), f(5, 3)]
    assert_runs_like(loaded(export(model, args, decomposed=True)), model, args)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: aten.upsample_nearest2d(x, [7, 9], 2.0, 1.5),
        lambda x: aten.upsample_nearest2d(x, [7, 9], None, 1.5),
        lambda x: aten._upsample_nearest_exact2d(x, [7, 9], 3.0, 3.0),
        lambda x: aten.upsample_bilinear2d(x, [7, 9], False, 2.0, 2.5),
        lambda x: aten.upsample_bilinear2d(x, [7, 9], True, 2.0, 2.5),
        lambda x: aten.upsample_bilinear2d(x, [8, 7], False, 2.0, 1.5),
        lambda x: aten.upsample_bicubic2d(x, [3, 9], False, 2.0, None),
        lambda x: aten.upsample_linear1d(x[0], [8], False, 2.0),
    ],
)
def test_upsampling_heeds_both_the_sizes_and_the_scales(function):
    args = [f(1, 2, 4, 5)]
    assert_runs_like(decomp.lower(loaded(export(function, args))), function, args, tolerance=1e-6)


def test_an_archive_of_named_models_is_read_if_it_has_one(tmp_path):
    model, path = nn.Linear(2, 3), str(tmp_path / "m.pt2")
    program = export(model, [f(2)])
    package_pt2(path, exported_programs={"a": program, "b": program})
    with pytest.raises(ValueError, match="several models"):
        decomp.load_pt2(path)
    package_pt2(path, exported_programs={"encoder": program})
    assert_runs_like(decomp.load_pt2(path), model, [f(2)])


def test_a_program_of_an_older_pytorch_is_refused_as_such():
    program = export(nn.ReLU(), [f(2)])
    del program._guards_code
    with pytest.raises(ValueError, match=r"has no '_guards_code'.*Export it with PyTorch 2\.13"):
        decomp.from_exported(program)


def test_a_conversion_does_not_bind_the_strides_of_a_call():
    def function(x):
        return x.to(torch.float64) + 1

    program = export(function, [f(2, 3)])
    assert aten._assert_tensor_metadata.default in [node.target for node in program.graph.nodes]
    x = f(3, 2).T
    assert_matches(decomp.from_exported(program)(x.numpy()), function(x))
