"""`torch.compile` through our back end, held against eager."""

import copy

import numpy as np
import pytest
import torch

import decomp
import refs
from tests.conformance.exporting import assert_matches


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch._dynamo.reset()


def losses(model, run, batches):
    optimiser, found = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5), []
    for x, labels in batches:
        optimiser.zero_grad()
        loss = run(model, x, labels)
        loss.backward()
        optimiser.step()
        found.append(loss.item())
    return found


@pytest.mark.parametrize(("target", "compiler"), [("core_aten", None), ("prims", decomp.jit)])
def test_a_network_trains_with_eagers_losses_at_changing_batch_sizes(target, compiler):
    torch.manual_seed(0)
    nn, graphs = torch.nn, []
    model = nn.Sequential(
        *(nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(12, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3)),
    )
    if compiler:
        model = nn.Sequential(nn.Flatten(), nn.Linear(36, 8), nn.Tanh(), nn.Linear(8, 3))
    batches = [(torch.randn(4 + i % 5, 1, 6, 6), torch.arange(4 + i % 5) % 3) for i in range(20)]

    def loss(model, x, labels):
        return nn.functional.cross_entropy(model(x), labels)

    def noting(graph):
        graphs.append(graph)
        return compiler(graph) if compiler else graph

    twin = copy.deepcopy(model)
    compiled = torch.compile(loss, backend=decomp.torch_backend(target, noting), dynamic=True)
    np.testing.assert_allclose(losses(model, compiled, batches), losses(twin, loss, batches), 1e-4)
    assert_matches(list(model.buffers()), list(twin.buffers()))
    assert len(graphs) == 2
    assert all(set(graph.op_counts()) <= decomp.TARGETS[target] for graph in graphs)


def test_the_compiler_gets_a_graph_of_arrays_and_the_table_is_used():
    def compiler(graph):
        assert set(graph.op_counts()) == {"mul", "sigmoid"}
        assert [len(value.shape) for value in graph.inputs] == [2]
        return lambda x: [x / (1 + np.exp(-x)) + 1]

    table = {"silu": lambda x: x * refs.sigmoid(x)}
    backend = decomp.torch_backend(["aten.mul.Tensor", "aten.sigmoid"], compiler, table)
    function = torch.compile(lambda x: torch.nn.functional.silu(x), backend=backend, dynamic=True)
    for x in (torch.randn(3, 4), torch.randn(6, 5).T):
        assert_matches(result := function(x), torch.nn.functional.silu(x) + 1)
        assert result.stride() == x.stride()


def test_a_size_at_which_one_of_our_guards_fails_is_lowered_anew():
    def neg(x):
        return x * -1 if x.shape[0] > 4 else 0 - x

    backend = decomp.torch_backend("prims", table={"neg": neg})
    function = torch.compile(lambda x: (-x).add_(x.shape[0]), backend=backend, dynamic=True)
    for size in (6, 3, 7, 3):
        assert function(torch.ones(size)).tolist() == [size - 1] * size


def test_a_graph_that_is_lowered_anew_keeps_the_strides_that_its_backward_pass_assumes():
    def loss(a):
        return torch.linalg.det(-a).sum()

    table = {"neg": lambda x: x * -1 if x.shape[0] > 4 else 0 - x}
    compiled = torch.compile(loss, backend=decomp.torch_backend("prims", table=table), dynamic=True)
    for size in (6, 3):
        a = torch.randn(size, 2, 2).mT.requires_grad_()
        assert_matches(*(torch.autograd.grad(f(a), a) for f in (compiled, loss)))


def test_a_wrong_result_and_a_blocked_op_are_named():
    backend = decomp.torch_backend("prims", lambda graph: lambda x: [x[:1]])
    with pytest.raises(RuntimeError, match=r"compiled forward graph returned the shape \(1,\)"):
        torch.compile(lambda x: x.exp(), backend=backend)(torch.ones(3))
    with pytest.raises(RuntimeError, match=r"prims\.sin"):
        torch.compile(lambda x: x.sin(), backend=decomp.torch_backend(["exp"]))(torch.ones(3))
    with pytest.raises(ValueError, match="unknown op"):
        decomp.torch_backend(["aten.nothing.default"])
