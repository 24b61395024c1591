"""Our rules in PyTorch's `run_decompositions`, and rules written with PyTorch's ops in ours."""

import numpy as np
import pytest
import sympy
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import decomp
import refs
from refs.core.ref import REFS
from refs.nn import functional as F
from tests.conformance.exporting import assert_matches, export, f, non_core, ops_of

aten = torch.ops.aten
DYNAMIC = torch.export.Dim.DYNAMIC


def decomposed(function, args, table, **options):
    return export(function, args, **options).run_decompositions(table)


def test_linear_becomes_the_ops_of_a_small_set():
    supported = {aten.mm.default, aten.permute.default, aten.view.default, aten.add.Tensor}
    table = decomp.torch_table([*supported, "aten.expand"])
    args = f(2, 3, 4), f(5, 4), f(5)
    program = decomposed(torch.nn.functional.linear, args, table)
    assert ops_of(program.graph_module) == supported | {aten.expand.default}
    assert_matches(program.module()(*args), torch.nn.functional.linear(*args))
    with pytest.raises(decomp.LoweringError, match=r"prims\.exp"):
        decomposed(torch.exp, (f(2),), table)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.TransformerEncoderLayer(8, 2, 12, 0.0, "gelu", batch_first=True)
        self.conv = torch.nn.Conv1d(8, 4, 3)

    def forward(self, x):
        y = self.conv(self.layer(x + torch.arange(x.shape[1])[:, None]).mT)
        return torch.nn.functional.hardswish(y).triu().var(-1), y.argsort(stable=True)


def test_a_model_is_decomposed_once_for_every_batch_and_length():
    torch.manual_seed(0)
    model, shapes = Block(), ({0: DYNAMIC, 1: DYNAMIC},)
    program = decomposed(
        model, (f(2, 6, 8),), decomp.torch_table("core_aten"), dynamic_shapes=shapes
    )
    assert not non_core(program.graph_module)
    for shape in ((2, 6, 8), (3, 9, 8)):
        assert_matches(program.module()(f(*shape)), model(f(*shape)))


def test_a_target_of_prims_opens_core_ops_too():
    program = decomposed(lambda x: x.float().softmax(0), (f(3, 2),), decomp.torch_table("minimal"))
    assert aten.exp.default in ops_of(program.graph_module)
    assert aten._assert_tensor_metadata.default not in ops_of(program.graph_module)
    assert_matches(program.module()(f(3, 2)), f(3, 2).softmax(0))


def test_a_result_lies_in_memory_as_a_later_view_needs():
    def function(x):
        y = torch.nn.functional.scaled_dot_product_attention(
            *[x.transpose(1, 2)] * 3, is_causal=True
        )
        return y.transpose(1, 2).view(2, 3, -1)

    x, table = f(2, 3, 2, 4), {"tril": lambda x: x * refs.tensor(np.tri(3, dtype=bool))}
    program = decomposed(function, (x,), decomp.torch_table("core_aten", table))
    assert not non_core(program.graph_module)
    assert_matches(program.module()(x), function(x))


def test_the_users_rules_of_both_kinds_are_used():
    table = decomp.Table()
    decomp.register_decomposition("silu", table)(lambda x: x * refs.sigmoid(x))

    @decomp.register_decomposition(aten.softplus.default, table)
    def softplus(x, beta=1, threshold=20):
        return torch.log1p(torch.exp(x * beta)) / beta

    def function(x):
        return torch.nn.functional.softplus(torch.nn.functional.silu(x), 2)

    rules = decomp.torch_table("core_aten", table)
    program = decomposed(function, (f(3, 4),), rules, dynamic_shapes=(({0: DYNAMIC},),))
    wanted = {aten.sigmoid, aten.mul, aten.exp, aten.log1p, aten.div}
    for module in (program.graph_module, make_fx(function, rules, "symbolic")(f(3, 4))):
        assert {op.overloadpacket for op in ops_of(module)} == wanted
    assert_matches(program.module()(f(5, 4)), function(f(5, 4)))


def test_an_op_that_we_lack_gets_pytorchs_rule_and_a_custom_op_its_body():
    @torch.library.custom_op("primref_test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    def function(x):
        return twice(torch.cartesian_prod(x, x))

    twice.register_fake(torch.empty_like)
    decomp.define_op("primref_test.twice")(lambda x: x + x)
    try:
        program = decomposed(function, (f(3),), decomp.torch_table("core_aten"))
    finally:
        del REFS["primref_test.twice"]
    assert not non_core(program.graph_module)
    assert_matches(program.module()(f(3)), function(f(3)))


@pytest.mark.parametrize("table", [decomp.Table(), decomp.get_decompositions(["silu"])])
def test_a_table_of_ours_is_refused_and_not_ignored(table):
    with pytest.raises(TypeError, match="torch_table"):
        decomposed(torch.nn.functional.silu, (f(2),), table)


def test_overloads_and_packets_name_ops():
    graph = decomp.trace(lambda x: (x + 1).softmax(0), f(3).numpy())
    for supported in ([aten.add.Tensor, aten._softmax.default], [aten.add, aten.softmax]):
        assert set(decomp.lower(graph, supported).op_counts()) == {"add", "softmax"}
    assert graph.run(f(3).numpy(), kernels={aten._softmax: lambda x, dim: x * 0}).sum() == 0
    assert aten.gelu.default in decomp.decomposition_table


def test_pytorchs_own_rules_lower_a_graph_at_symbolic_sizes():
    names = aten.native_layer_norm, aten.hardswish, aten._softmax, aten.gelu, aten.tril
    table = torch._decomp.get_decompositions(names)

    def function(x):
        y = F.hardswish(F.layer_norm(x, [4]))
        return F.gelu(y, approximate="tanh").softmax(0).tril()

    graph = decomp.trace(function, decomp.TensorSpec((sympy.Symbol("n"), 4)))
    lowered = decomp.lower(graph, "prims", table)
    assert "prims.tanh" in lowered.op_counts()
    assert "prims.tanh" not in decomp.lower(graph).op_counts()
    for rows in (1, 2, 5):
        np.testing.assert_allclose(lowered(f(rows, 4).numpy()), graph(f(rows, 4).numpy()), 1e-5)


def test_a_branch_of_a_torch_rule_on_a_size_is_a_guard():
    def neg(x):
        return torch.zeros_like(x) - x if x.shape[0] > 8 else x * torch.tensor([-1.0])

    table = {aten.neg.default: neg}
    lowered = decomp.lower(
        decomp.trace(refs.neg, decomp.TensorSpec((sympy.Symbol("n"),))), table=table
    )
    assert lowered(np.ones(9, np.float32)).tolist() == [-1] * 9
    with pytest.raises(RuntimeError, match="guard"):
        lowered(np.ones(8, np.float32))
    with decomp.use(table):
        assert refs.neg(refs.ones(2)).tolist() == [-1, -1]


def test_check_takes_a_decomposition_written_with_torch():
    theirs = torch._decomp.decomposition_table[aten.hardswish.default]
    report = decomp.check(aten.hardswish.default, theirs, dtypes=["float32"])
    assert report.status == "FAILED"
    assert "inf" in str(report)

    def hardswish(x):
        return x * (torch.clamp(x + 3, 0, 6) / 6)

    assert decomp.check("hardswish", hardswish, dtypes=["float32"]).ok
    calls = [(f(3, 4).numpy(), 0)]
    for wrong, status in ((0, "ok"), (1, "FAILED")):

        def softmax(x, dim, half_to_float, wrong=wrong):
            return torch.exp(x) / torch.exp(x).sum(dim + wrong, keepdim=True)

        assert (
            decomp.check(aten._softmax.default, softmax, dtypes=[], inputs=calls).status == status
        )


def test_a_kernel_that_converts_arrays_itself_still_gets_arrays():
    def kernel(x):
        return torch.neg(torch.from_numpy(np.array(x))).numpy()

    assert decomp.check("neg", kernel, dtypes=[], inputs=[f(3).numpy()]).ok


def test_prove_takes_a_decomposition_written_with_torch():
    theirs = torch._decomp.decomposition_table
    assert decomp.prove(aten.leaky_relu.default, theirs[aten.leaky_relu.default])
    assert decomp.prove("silu", lambda x: x / (1 + torch.exp(-x)))
    wrong = decomp.prove(aten.elu.default, lambda x, alpha=1: torch.where(x > 0, x, torch.expm1(x)))
    assert wrong.status == "refuted"
    by_rank = decomp.prove("neg", lambda x: torch.neg(x) if x.ndim != 5 + 6 else x)
    assert by_rank.status == "unknown"
