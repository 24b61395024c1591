"""The example of a back end, on what whole models do not use."""

import runpy
import sys

import numpy as np
import onnx
import pytest
import sympy

import decomp
import refs
from examples import onnx_backend
from prims.graph import leaves
from tests.decomp.aten.files import TINY

F = refs.nn.functional
ROWS = decomp.TensorSpec((sympy.Symbol("n"), 3))
FUNCTIONS = {
    "a mask": lambda x: x[x > 0].sum() + ((x > 0) | (x < -1)).any(0),
    "sizes as numbers": lambda x: (x.mean(0) * x.shape[0] ** 0.5, x[: x.shape[0] // 3] * 2),
    "scattering": lambda x: x.index_add(1, refs.tensor([2, 2, 0]), x).cumsum(1),
    "integers": lambda x: ((x * 9).long() // 4 % 3, x.argmax(1)),
    "padding": lambda x: F.pad(x, (1, 2), value=3).flip(0),
    "remainders of sizes": lambda x: (x.roll(2, 0), x * (x.shape[0] % 3)),
}


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 3), np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_onnxruntime_gives_the_direct_call_s_values(name):
    run = onnx_backend.compiled(decomp.trace(FUNCTIONS[name], ROWS))
    for x in rows(4), rows(49):
        for got, wanted in zip(run(x), leaves(FUNCTIONS[name](refs.tensor(x))), strict=True):
            np.testing.assert_allclose(got, wanted.numpy(), rtol=1e-4, atol=1e-6, strict=True)


def test_a_broken_guard_or_check_is_an_error():
    def f(x, index):
        return F.one_hot(index, 3) * x[:4] if x.shape[0] > 4 else x

    run = onnx_backend.compiled(decomp.trace(f, ROWS, np.arange(4)))
    assert run(np.ones((5, 3), np.float32), np.arange(4) % 3)[0].sum() == 4
    for x, index in (rows(4), np.arange(4) % 3), (rows(5), np.arange(4)):
        with pytest.raises(ValueError, match="guard or a check"):
            run(x, index)


def test_the_command_writes_a_valid_model(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["onnx_backend.py", str(TINY), str(tmp_path / "tiny.onnx")])
    runpy.run_path(onnx_backend.__file__, run_name="__main__")
    onnx.checker.check_model(model := onnx.load(tmp_path / "tiny.onnx"), full_check=True)
    assert [x.name for x in model.graph.output] == ["output:0", "output:1", "new:calls", "ok"]
