"""A graph as an FX module of ATen ops, held against the graph itself and against eager."""

import copy
import dataclasses
import operator
import pickle

import numpy as np
import pytest
import sympy
import torch

import decomp
import prims
import refs
from decomp.aten.overloads import HINTS
from decomp.aten.schemas import KNOWN, _schema
from prims.graph import leaves
from refs.core import as_tensor
from refs.nn import functional as F
from tests.conformance.exporting import arrays, assert_matches, export, f, loaded, non_core, ops_of
from tests.conformance.gauges import represent
from tests.conformance.test_core_overloads import CASES
from tests.prims.samples import SAMPLES

aten = torch.ops.aten
n = sympy.Symbol("n")


def assert_like_graph(module, graph, *args, **kwargs):
    assert_matches(graph(*arrays(args), **arrays(kwargs)), module(*args, **kwargs), 1e-5)


def test_the_known_schemas_are_pytorchs():
    core = {f"aten.{name}" for name in CASES} | {"aten._assert_async.msg"}
    assert core <= KNOWN.keys()
    for name, ours in KNOWN.items():
        text = str(operator.attrgetter(name)(torch.ops)._schema).partition("(")[2]
        theirs = _schema(name, text.rpartition(") -> ")[0])
        wanted = [x for x in theirs.parameters if not (x.keyword_only and x.name in HINTS)]
        assert ours.mutates == theirs.mutates
        for a, b in zip(ours.parameters, wanted, strict=True):
            assert (a.name, a.type, a.keyword_only) == (b.name, b.type, b.keyword_only), name
            is_ours = a.name == "half_to_float" or "randperm" in name
            assert is_ours or b.default in (a.default, [a.default]), name


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"random", "polygamma"}))
def test_a_prim_is_written_as_aten(name):
    for operands, attrs in SAMPLES[name]:

        def call(*operands, attrs=attrs):
            results = leaves(prims.PRIMS[name](*operands, **attrs))
            return [as_tensor(x) if hasattr(x, "dtype") else x for x in results]

        args = [torch.tensor(x) for x in operands]
        graph = decomp.trace(call, *arrays(args))
        results = {refs: graph(*arrays(args)), torch: graph.to_fx()(*args)}
        if name == "eig" or attrs.get("vectors", True):
            results = {lib: represent(f"linalg.{name}", lib, x) for lib, x in results.items()}
        assert_matches(*results.values(), 1e-5)


def test_a_cholesky_factorisation_that_fails_still_says_where():
    a = torch.tensor([[[4.0, 2], [2, 5]], [[1, 2], [2, 1]]])
    graph = decomp.lower(decomp.trace(refs.linalg.cholesky_ex, a.numpy()))
    assert graph.to_fx()(a).info.tolist() == [0, 2]


def test_polygamma_is_written_for_a_constant_order():
    graph = decomp.lower(decomp.trace(lambda x: refs.polygamma(2, x), f(3).numpy()))
    assert_matches(graph.to_fx()(f(3)), torch.polygamma(2, f(3)))


def test_what_aten_cannot_express_is_refused():
    graph = decomp.trace(lambda: refs.rand(3, generator=refs.Generator()))
    with pytest.raises(decomp.LoweringError, match=r"ATen cannot express prims.random: rand >"):
        graph.to_fx()


def test_a_ref_that_aten_has_stays_whole():
    graph = decomp.trace(
        lambda x, w: F.silu(F.linear(x, w)).softmax(0), *arrays([f(2, 3), f(4, 3)])
    )
    assert ops_of(graph.to_fx()) == {aten.linear.default, aten.silu.default, aten._softmax.default}
    subset = {aten.mm.default, aten.permute.default, aten.silu.default, aten._softmax.default}
    assert ops_of(decomp.lower(graph, subset).to_fx()) == subset


def attention(x, w):
    scores = F.linear(x, w) @ x.T / x.shape[0] ** 0.5
    return F.silu(scores.tril().logsumexp(-1) + refs.arange(x.shape[0]))[1::2], x.shape[0] // 2


@pytest.mark.parametrize("target", [None, "core_aten", "prims", "minimal"])
def test_symbolic_sizes_on_any_device_and_exported_again(target):
    graph = decomp.trace(attention, decomp.TensorSpec((n, 4)), decomp.TensorSpec((4, 4)))
    module = (decomp.lower(graph, target) if target else graph).to_fx()
    for rows in (2, 5):
        assert_like_graph(module, graph, f(4, rows).T, f(4, 4))
    on_meta = copy.deepcopy(module).to("meta")(f(7, 4).to("meta"), f(4, 4).to("meta"))
    assert (on_meta[0].device.type, on_meta[0].shape, on_meta[1]) == ("meta", (3,), 3)
    if target == "core_aten":
        assert not non_core(module)
        shapes = {"x": {0: torch.export.Dim.DYNAMIC}, "w": None}
        program = export(module, (f(6, 4), f(4, 4)), dynamic_shapes=shapes)
        assert_like_graph(program.module(), graph, f(9, 4), f(4, 4))
        assert_like_graph(pickle.loads(pickle.dumps(module)), graph, f(3, 4), f(4, 4))
        assert_like_graph(torch.fx.Interpreter(module).run, graph, f(3, 4), f(4, 4))


def test_a_size_that_depends_on_data():
    graph = decomp.trace(lambda x: x[x > 0].repeat(2) * (x > 1).sum().item(), f(9).numpy())
    for module in (graph.to_fx(), decomp.lower(graph, "core_aten").to_fx()):
        assert_like_graph(module, graph, f(9))
        assert_like_graph(module, graph, -f(9))


def test_it_is_called_like_the_graph_and_refuses_what_the_graph_does():
    def function(pair, torch, flag=True):
        return {"sum": (pair["a"] + pair["b"][0]).view(-1, 2) * torch, "same": pair["a"]}

    specs = {"a": decomp.TensorSpec((n,)), "b": [decomp.TensorSpec((n,))]}
    graph = decomp.trace(function, specs, 3, flag=False)
    module, pair = graph.to_fx(), {"a": f(4), "b": [f(8)[::2]]}
    assert_like_graph(module, graph, pair, 3, flag=False)
    assert module(pair)["same"] is pair["a"]
    for bad, message in [
        (({"a": f(4), "b": [f(1)]},), "takes pair_b_0 with shape"),
        (({"a": f(3), "b": [f(3)]},), "guard"),
        (({"a": f(4).double(), "b": [f(4)]},), "dtype float32"),
        ((pair, 4), "torch = 3"),
        (({"a": f(4), "b": [f(4), f(4)]},), "takes pair_b as"),
    ]:
        with pytest.raises(AssertionError, match=message):
            module(*bad)


def test_a_constant_argument_of_any_plain_kind_must_be_the_traced_one():
    graph = decomp.trace(
        lambda x, d, z, y: (x * z).to(d) + y, f(2).numpy(), refs.cdouble, 1j, np.nan
    )
    module, call = graph.to_fx(), {"x": f(2), "d": torch.cdouble, "z": 1j, "y": np.nan}
    assert module(**call).dtype == torch.cdouble
    for name, other in {"d": torch.cfloat, "z": 2j, "y": 0.0}.items():
        with pytest.raises(AssertionError, match=f"takes {name} = "):
            module(**call | {name: other})


@pytest.mark.parametrize(
    ("function", "traced", "other"),
    [
        (lambda x, c: x[c], slice(0, 2), slice(1, 3)),
        (lambda x, c: x[list(c)], range(2), range(1, 3)),
        (lambda x, c: x[c, None], ..., 0),
        (lambda x, c: x * c, np.float32(2), np.float32(3)),
        (lambda x, c: x / c, 0.0, -0.0),
        (lambda x, c: x / c, -0.0, 0.0),
        (lambda x, c: x[c], 1, True),
        (lambda x, c: x.long() * c, 2, 2.0),
        (lambda x, c: c(x), operator.neg, operator.abs),
    ],
)
def test_a_constant_argument_of_any_other_kind_must_be_the_traced_one(function, traced, other):
    x = f(4)
    module = decomp.trace(function, x.numpy(), traced).to_fx()
    assert torch.equal(module(x, traced), function(x, traced))
    with pytest.raises(AssertionError, match="takes c = "):
        module(x, other)


@pytest.mark.parametrize("strict", [False, True])
def test_a_module_that_checks_the_sign_of_a_zero_can_be_exported(strict):
    x = f(4)
    module = decomp.trace(operator.truediv, x.numpy(), -0.0).to_fx()
    assert torch.equal(
        torch.export.export(module, (x, -0.0), strict=strict).module()(x, -0.0), x / -0.0
    )


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_the_kernel_of_ctc_loss_is_not_taken_to_zero_an_infinite_loss(zero_infinity):
    def loss(x, targets):
        return F.ctc_loss(x, targets, [2], [3], reduction="none", zero_infinity=zero_infinity)

    graph = decomp.trace(loss, f(2, 1, 3).numpy(), np.array([[1, 1, 2]]))
    lowered = decomp.lower(graph, {aten._ctc_loss.default, *decomp.TARGETS["prims"]})
    assert ("nn.functional.ctc_loss" in lowered.op_counts()) is not zero_infinity


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(3)

    def forward(self, x, cache):
        before = cache[0] * 1
        cache[0] = self.norm(x).sum(0) + cache[1]
        return before, cache.t().clone()


@pytest.mark.parametrize("target", ["prims", "core_aten"])
def test_written_inputs_and_buffers(target):
    model, ours, theirs = Counter().train(), f(3, 2).T, f(3, 2).T
    program = export(copy.deepcopy(model), (f(4, 3), f(2, 3)))
    module = decomp.lower(decomp.from_exported(program), target).to_fx()
    again = export(copy.deepcopy(module), (f(4, 3), f(2, 3))).module()
    for step in range(2):
        x, cache = f(4, 3) + step, ours.contiguous().clone()
        with torch.no_grad():
            wanted = model(x, theirs)
        assert_matches([*module(x, ours), ours], [*wanted, theirs])
        assert_matches([*again(x, cache), cache], [*wanted, theirs])
    assert_matches(module.norm.running_mean, model.norm.running_mean)
    assert module.norm.num_batches_tracked == 2


def test_a_result_shares_no_memory_with_what_is_written_or_held():
    held = np.ones(3, np.float32)

    def swap(a, b):
        old = a.clone()
        a.copy_(b), b.copy_(old)
        return old, refs.as_tensor(held)

    a, b = f(3), f(3) + 1
    module = decomp.lower(decomp.trace(swap, *arrays([a, b])), "core_aten", inference=True).to_fx()
    old, constant = module(a, b)
    assert_matches([old, a, b], [f(3), f(3) + 1, f(3)])
    constant.zero_()
    assert module(a, b)[1].tolist() == [1, 1, 1]


def test_a_gradient_that_the_graph_would_refuse_is_refused():
    graph = decomp.trace(lambda x: x * x.detach(), f(3).numpy())
    x = f(3).requires_grad_()
    assert_matches(torch.autograd.grad(graph.to_fx()(x).sum(), x), [f(3)])
    with pytest.raises(AssertionError, match="no gradient"):
        decomp.lower(graph, "core_aten").to_fx()(x)


def test_names_from_a_model_stay_text():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer('a") + 1 + ("', f(2))
            self.register_buffer("code", f(2) + 1)

        def forward(self, x):
            return Pair(x * getattr(self, 'a") + 1 + ("'), x + self.code)

    Pair = dataclasses.make_dataclass("Pair", ["a", "b"])
    torch.export.register_dataclass(Pair, serialized_type_name="tests.Pair")
    module = decomp.from_exported(export(Model(), (f(2),))).to_fx()
    assert_matches(module(f(2)).b, f(2) + f(2) + 1)
    assert_matches(loaded(export(module, (f(2),)))(f(2).numpy()), [*module(f(2))])
