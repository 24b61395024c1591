"""Exported programs with each kind of control flow, against eager."""

import numpy as np
import pytest
import torch
from torch._higher_order_ops import map as mapped
from torch._higher_order_ops import scan
from torch._higher_order_ops.associative_scan import associative_scan_op

import decomp
import refs
from tests.conformance.exporting import assert_matches, assert_runs_like, export, loaded, minimal


class Branches(torch.nn.Linear):
    def forward(self, x):
        project = super().forward
        y = torch.cond(x.sum() > 0, lambda y: project(y).tanh(), lambda y: y.cumsum(0), (x,))
        return y, torch.cond(x.shape[0] > 4, lambda: x[:2] * 2, lambda: x[1:] / x.shape[0])


class Loop(torch.nn.Linear):
    def forward(self, x):
        def body(k, y):
            return k + 1, torch.cond(y.sum() > 0, lambda: y @ self.weight, lambda: y + x.sin())

        return torch.while_loop(lambda k, y: k < x[0, 0].abs() * 3, body, (torch.tensor(0), x))


class Recurrence(torch.nn.Linear):
    def forward(self, x):
        def step(state, row):
            state = torch.addmv(self.bias, self.weight, state + row).tanh()
            return state, (state * 2, row.sum())

        return scan(step, torch.zeros(3), x), scan(step, torch.ones(3), x, reverse=True)


class Rows(torch.nn.Linear):
    def forward(self, x):
        return mapped(lambda row, bias: (row + bias).softmax(0), x, self.bias)


class Prefixes(torch.nn.Linear):
    def forward(self, x):
        """The op itself, since `associative_scan` reaches it only on a GPU."""

        def compose(a, b, c, d):
            return a * c, b * c + d

        return associative_scan_op(compose, [x.sigmoid(), x + self.bias], ())


KINDS = {
    Branches: "cond",
    Loop: "while_loop",
    Recurrence: "scan",
    Rows: "scan",
    Prefixes: "scan",
}


@pytest.mark.parametrize("kind", KINDS)
def test_control_flow_loads_lowers_saves_and_goes_to_fx(kind, tmp_path):
    torch.manual_seed(0)
    model, x = kind(3, 3).requires_grad_(False), torch.randn(5, 3)
    program = export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    low = minimal(loaded(program))
    assert KINDS[kind] in low.op_counts()
    low.save(tmp_path / "low.safetensors")
    for graph in decomp.from_exported(program), decomp.load(tmp_path / "low.safetensors"):
        for given in x, -x[:4]:
            assert_runs_like(graph, program.module(), (given,))
    module = decomp.lower(loaded(program), "core_aten").to_fx()
    for given in x, -x[:4]:
        assert_matches(module(given), program.module()(given))
    assert_matches(export(module, (x,)).module()(-x), program.module()(-x))


def test_a_loop_may_carry_an_int_which_pytorch_cannot_save():
    def f(x):
        return torch.while_loop(lambda k, y: k < x.shape[0], lambda k, y: (k + 1, y * 2), (0, x))

    count, y = decomp.lower(decomp.from_exported(export(f, (torch.ones(3),))))(
        np.float32([1, 2, 3])
    )
    assert (count, y.tolist()) == (3, [8, 16, 24])


def test_our_own_control_flow_goes_to_fx():
    def f(x):
        y = refs.cond(x[0] > 0, lambda: x * refs.tensor([1.0, 2.0]), lambda: refs.arange(2.0) * 2)
        return refs.while_loop(lambda k, y: y.sum() < 20, lambda k, y: (k + 1, y * 2), (0, y))

    module = decomp.lower(decomp.trace(f, decomp.TensorSpec((2,)))).to_fx()
    again = export(module, (torch.ones(2),)).module()
    for x, count, y in ([3.0, 1.0], 2, [12, 8]), ([-1.0, 1.0], 4, [0, 32]):
        for found in module(torch.tensor(x)), again(torch.tensor(x)):
            assert (found[0], found[1].tolist()) == (count, y)
