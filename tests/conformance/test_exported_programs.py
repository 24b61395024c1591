"""What an exported program can hold beside plain ops, read from memory and from a file."""

import collections
import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import decomp
import refs
from tests.conformance.exporting import arrays, assert_matches, assert_runs_like, export, f, loaded

READERS = [decomp.from_exported, loaded]
both_forms = pytest.mark.parametrize("decomposed", [False, True])


class Wrapped(nn.Module):
    """`function(module, *args)`."""

    def __init__(self, module, function):
        super().__init__()
        self.module, self.function = module, function

    def forward(self, *args):
        return self.function(self.module, *args)


def under_autocast(module, x):
    with torch.autocast("cpu"):
        y = module(x)
        with torch.autocast("cpu", enabled=False):
            full = module(x)
        return y + 1, functional.mse_loss(y, y * 2), full


def through_views(x):
    y = x * 1
    y[:, 1:3].mul_(2)
    y[0] = 5
    y.t()[1].add_(y[:, 0])
    y[y > 4] = -1
    y[torch.tensor([1, 2]), 0] += 1
    functional.hardswish(y, inplace=True)
    return y.unsqueeze_(0)


def by_data(x):
    count = (x > 0).sum().item()
    torch._check(count >= 1)
    return x[x > 0] * count, torch.zeros(count), x.max().item() * x


def spectrograms(x):
    hann, hamming = torch.hann_window(8), torch.hamming_window(5, periodic=False)
    centred = torch.stft(x, 8, 3, window=hann, return_complex=True)
    options = {"center": False, "normalized": True, "onesided": False, "return_complex": True}
    return centred.abs(), torch.stft(x[0], 8, None, 5, hamming, align_to_window=True, **options)


def attention(module, x):
    return module(x, x, x, key_padding_mask=x[..., 0] > 1.5, attn_mask=torch.ones(5, 5).triu(2) > 0)


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)


#: Each makes a module or a function, beside the shape of its argument.
PROGRAMS = {
    "lstm": (lambda: nn.LSTM(4, 3, 2, bidirectional=True, batch_first=True), (2, 3, 4)),
    "projected lstm": (lambda: nn.LSTM(4, 3, bias=False, proj_size=2), (3, 4)),
    "gru": (lambda: nn.GRU(4, 3, 2, dropout=0.5), (3, 2, 4)),
    "rnn": (lambda: nn.RNN(4, 3, nonlinearity="relu", bidirectional=True), (3, 2, 4)),
    "lstm cell": (lambda: nn.LSTMCell(4, 3), (2, 4)),
    "gru cell": (lambda: nn.GRUCell(4, 3), (2, 4)),
    "attention": (
        lambda: Wrapped(nn.MultiheadAttention(4, 2, batch_first=True), attention),
        (2, 5, 4),
    ),
    "encoder": (encoder, (2, 5, 4)),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 2)), (1, 2, 5)),
    "channels last": (
        lambda: nn.Sequential(nn.Conv2d(2, 3, 2), nn.Flatten()).to(
            memory_format=torch.channels_last
        ),
        (2, 2, 4, 4),
    ),
    "autocast": (lambda: Wrapped(nn.Linear(4, 3), under_autocast), (2, 4)),
    "writes through views": (lambda: through_views, (3, 4)),
    "spectrogram": (lambda: spectrograms, (2, 40)),
    "upsampling": (
        lambda: lambda x: torch.ops.aten.upsample_linear1d(x, [7], False, 1.5),
        (1, 2, 5),
    ),
    "sizes from data": (lambda: by_data, (3, 4)),
}


@both_forms
@pytest.mark.parametrize("name", PROGRAMS)
def test_everyday_code_matches_eager(name, decomposed):
    make, shape = PROGRAMS[name]
    torch.manual_seed(0)
    model, args = make(), (f(*shape),)
    if isinstance(model, nn.Module):
        model.eval()
    with torch.no_grad():
        program = export(model, args, decomposed=decomposed)
    for read in READERS:
        graph = decomp.lower(read(program))
        assert_runs_like(graph, model, args, tolerance=1e-2 if name == "autocast" else 1e-5)


@pytest.mark.parametrize("read", READERS)
def test_bfloat16_weights_keep_their_bits(read):
    model = nn.Embedding(5, 3).bfloat16()
    assert_runs_like(read(export(model, [torch.arange(5)])), model, [torch.arange(5)], tolerance=0)


@both_forms
@pytest.mark.parametrize("read", READERS)
def test_running_statistics_carry_over_from_call_to_call(read, decomposed):
    model = Wrapped(nn.BatchNorm1d(3), lambda m, x: (m(x), m.running_var * m.num_batches_tracked))
    graph = decomp.lower(read(export(copy.deepcopy(model), [f(4, 3)], decomposed=decomposed)))
    for scale in (1, 2, 3):
        assert_runs_like(graph, model, [f(4, 3) * scale])


@both_forms
@pytest.mark.parametrize("read", READERS)
def test_an_argument_is_written_in_place(read, decomposed):
    graph = read(export(lambda x: x[1:].add_(1) * 2, [f(3)], decomposed=decomposed))
    x = refs.zeros(3)
    assert graph(x).tolist() == [2, 2]
    assert x.tolist() == [0, 1, 1]


@pytest.mark.parametrize("read", READERS)
def test_no_grad_stops_gradients(read):
    def function(x):
        with torch.no_grad():
            y = x * 3
        return (x * y).sum()

    assert refs.func.grad(read(export(function, [f(2)])))(refs.ones(2)).tolist() == [3, 3]


Pair = collections.namedtuple("Pair", "first second")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@dataclasses.dataclass
class Scores:
    logits: torch.Tensor
    rest: object


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


class Nested(nn.Module):
    def forward(self, items, count, *more, scale, mode=None, **others):
        z = items["z"] - items["a"][0] + more[0].view(-1, 4).sum() + others["extra"]
        return Scores(z * scale, Pair([None, count], {"z": z.shape[0], "a": items["z"]}))


@pytest.mark.parametrize("read", READERS)
def test_arguments_and_results_are_nested_as_the_models_are(read):
    args = {"z": f(2), "a": [f(2) * 2]}, 3, f(8)
    kwargs = {"extra": f(1), "scale": 0.5, "mode": None}
    graph = read(export(Nested(), args, kwargs))
    result = graph(*arrays(args), **arrays(kwargs))
    assert_matches(result, Nested()(*args, **kwargs))
    assert result.logits is result["logits"] is result[0]
    assert list(result.keys()) == ["logits", "rest"] and list(result.rest.second) == ["z", "a"]
    assert pickle.loads(pickle.dumps(result._make([1, 2]))).rest == 2
    with pytest.raises(TypeError, match="count = 3, but got 4"):
        graph(arrays(args[0]), 4, arrays(args[2]), **arrays(kwargs))


def by_size(x, n):
    length = x.shape[0]
    scaled = x * torch.sym_float(length) ** 0.5 / torch.sym_max(length, 9)
    return scaled.reshape(-1, 4)[: length // 8] + n, length % 3 + n, torch.arange(n) / length


@both_forms
@pytest.mark.parametrize("read", READERS)
def test_sizes_are_computed_and_guarded_on_each_call(read, decomposed):
    shapes = [({0: Dim.DYNAMIC}, Dim.DYNAMIC)]
    program = export(by_size, (f(24), 5), decomposed=decomposed, dynamic_shapes=shapes)
    graph = decomp.lower(read(program))
    for length, n in [(24, 5), (44, 2), (64, 7)]:
        assert_runs_like(graph, by_size, (f(length), n))
    with pytest.raises(RuntimeError, match="guard"):
        graph(np.ones(25, np.float32), 5)


@pytest.mark.parametrize("read", READERS)
def test_assertions_are_checked_on_each_call(read):
    def function(x):
        torch._assert_async(x[0] > 0, "the first is not positive")
        torch._check(x[1].item() < 5)
        return x + 1

    graph = decomp.lower(read(export(function, [torch.tensor([1, 1])])))
    assert graph(np.array([2, 4])).tolist() == [3, 5]
    for values, message in [([0, 1], "the first is not positive"), ([1, 5], "guard")]:
        with pytest.raises(RuntimeError, match=message):
            graph(np.array(values))


@torch.library.custom_op("exported::blend", mutates_args=())
def blend(a: torch.Tensor, b: torch.Tensor, *, share: float = 0.5) -> torch.Tensor:
    return a + share * b


blend.register_fake(lambda a, b, share=0.5: torch.empty_like(a))


@pytest.mark.parametrize("read", READERS)
def test_unknown_ops_are_listed_together_and_a_custom_one_can_be_defined(read, monkeypatch):
    monkeypatch.setattr(decomp.aten.overloads, "REFS", {})
    program = export(
        lambda x: blend(torch._dirichlet_grad(x, x, x), torch._standard_gamma(x)), [f(2)]
    )
    lacking = "aten._dirichlet_grad.default, aten._standard_gamma.default, exported.blend"
    with pytest.raises(ValueError, match=lacking):
        read(program)
    monkeypatch.undo()

    @decomp.define_op("exported.blend", replace=True)
    def _(x, y, *, share=0.5):
        return x + share * y

    def function(x):
        return blend(x, x.exp(), share=2.0)

    assert_runs_like(read(export(function, [f(3)])), function, [f(3)])


def test_later_changes_to_the_model_do_not_reach_the_graph():
    model = nn.Linear(2, 2)
    graph, before = decomp.from_exported(export(model, [f(2)])), copy.deepcopy(model)
    nn.init.zeros_(model.weight)
    assert_runs_like(graph, before, [f(2)])


@pytest.mark.parametrize("read", READERS)
def test_a_strict_export_keeps_its_guards(read):
    class Folding(nn.Module):
        def forward(self, items):
            return items["x"].view(-1, 4) + 1

    shapes = [{"x": {0: Dim.AUTO}}]
    graph = read(export(Folding(), [{"x": f(24)}], strict=True, dynamic_shapes=shapes))
    assert_runs_like(graph, Folding(), [{"x": f(12)}])
    with pytest.raises(RuntimeError, match="guard"):
        graph({"x": np.ones(13, np.float32)})


@pytest.mark.parametrize("read", READERS)
def test_a_convolutional_network_runs_at_any_image_size(read):
    layers = nn.Conv2d(2, 3, 3, 2, 1), nn.MaxPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear")
    model = nn.Sequential(*layers, nn.GroupNorm(1, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    shapes = [dict.fromkeys((0, 2, 3), Dim.DYNAMIC)]
    graph = decomp.lower(read(export(model, [f(2, 2, 16, 20)], dynamic_shapes=shapes)))
    for shape in [(3, 2, 13, 30), (1, 2, 24, 9)]:
        assert_runs_like(graph, model, [f(*shape)])


@pytest.mark.parametrize("example", [f(4).expand(3, 4), f(4, 3).T, f(4, 9)[1:, 1::2]])
def test_the_strides_of_an_example_do_not_bind_a_call(example):
    def function(x):
        return x.sum(0), x.reshape(-1) * 2, x.contiguous(), x.slice_scatter(x[:1] * 0, 0, 0, 1)

    graph = decomp.lower(loaded(export(function, [example])))
    assert_runs_like(graph, function, [f(3, 4)])


@pytest.mark.parametrize(
    ("function", "shapes", "parts"),
    [
        (torch.bilinear, [(2, 3), (2, 4), (5, 3, 4), (5,)], "einsum add"),
        (torch._weight_norm, [(2, 3), (2, 1)], "linalg.vector_norm div mul"),
        (
            lambda x, w: torch.stft(x, 8, 3, 5, w, return_complex=True),
            [(2, 40), (5,)],
            "view pad unfold mul fft.rfft mT",
        ),
    ],
)
def test_a_composed_op_is_one_node_and_lowers_to_its_parts(function, shapes, parts):
    args = [f(*shape) for shape in shapes]
    graph = decomp.from_exported(export(function, args))
    assert {"nn.functional.bilinear", "_weight_norm", "stft"} & graph.op_counts().keys()
    assert_runs_like(decomp.lower(graph, parts.split()), function, args)
