"""float8, quantised networks and sampling, held against eager."""

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn

import decomp
import refs
from decomp.names import resolve
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import calls_for
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import exact_answer
from decomp.oracle.references import Reference
from prims import dtypes
from tests.conformance.exporting import (
    arrays,
    assert_matches,
    assert_runs_like,
    export,
    loaded,
    minimal,
)

F, PT2E = nn.functional, torch.ops.quantized_decomposed
E4M3, INT8 = torch.float8_e4m3fn, (-128, 127, torch.int8)


@pytest.mark.parametrize("dtype", sorted(dtypes.FLOAT8, key=str), ids=str)
def test_a_conversion_gives_eager_s_bits_on_and_beside_every_bfloat16(dtype):
    leading = np.arange(2**16, dtype=np.uint32) << 16
    x = np.concatenate([leading - 1, leading, leading + 1]).view(np.float32)
    theirs = torch.from_numpy(x).to(getattr(torch, dtype.name))
    ours = torch.from_dlpack(refs.from_numpy(x).to(dtype))
    assert ours.dtype == theirs.dtype and ours.view(torch.uint8).equal(theirs.view(torch.uint8))
    np.testing.assert_array_equal(refs.from_dlpack(theirs).float(), theirs.float())


@pytest.mark.parametrize("dtype", sorted(dtypes.STORAGE, key=str), ids=str)
def test_a_saved_program_takes_holds_and_returns_each_storage_dtype(dtype):
    x = torch.tensor([1.0, 2.0, 8.0]).to(getattr(torch, dtype.name))
    weight = x[[2, 1, 0]]
    graph = loaded(export(lambda x: torch.cat([x, weight]).float().mul(2).to(x.dtype), (x,)))
    got = graph(refs.from_dlpack(x))
    assert (got.dtype, got.tolist()) == (dtype, [2, 4, 16, 16, 4, 2])


@pytest.mark.parametrize("name", refs.quantized_decomposed.__all__)
def test_eager_agrees_with_a_pt2e_op_on_the_oracle_s_calls(name):
    op = resolve(f"quantized_decomposed.{name}")
    packet = getattr(PT2E, name)
    assert all(resolve(f"{packet}.{overload}") is op for overload in packet.overloads())
    eager = Candidate(packet, "torch")
    judge = Judge(Reference.of_op(op), eager, lambda call: exact_answer(op, call))
    verdicts = [judge(call) for call in calls_for(op, refs.float32, 0, 0.15)]
    assert any(x.comparisons for x in verdicts) and not any(x.findings for x in verdicts)


class Quantized(nn.Module):
    """A CNN in the ops that `convert_pt2e` leaves: its last layer is quantised dynamically."""

    def __init__(self):
        super().__init__()
        for name, shape in {"filters": (4, 3, 3, 3), "matrix": (5, 36)}.items():
            self.register_buffer(name, torch.randint(-127, 127, shape, dtype=torch.int8))
            self.register_buffer(f"{name}_scales", torch.rand(shape[0], dtype=torch.float64) / 300)

    def weight(self, name):
        scales = getattr(self, f"{name}_scales")
        return PT2E.dequantize_per_channel(getattr(self, name), scales, scales.long(), 0, *INT8)

    def forward(self, x):
        def rounded(x, *parameters):
            levels = PT2E.quantize_per_tensor(x, *parameters, *INT8)
            return PT2E.dequantize_per_tensor(levels, *parameters, *INT8)

        x = F.conv2d(rounded(x, 0.025, -3), self.weight("filters")).relu()
        x = F.max_pool2d(rounded(x, 0.0125, -128), 2).flatten(1)
        x = rounded(x, *PT2E.choose_qparams(x, -128, 127, 2**-12, torch.int8))
        return F.linear(x, self.weight("matrix"))


class Float8(nn.Module):
    """An MLP whose first weight is dequantised, and whose second meets float8 activations."""

    def __init__(self):
        super().__init__()
        for name, shape in {"up": (32, 8), "down": (16, 32)}.items():
            self.register_buffer(name, (100 * torch.randn(shape)).to(E4M3))
            self.register_buffer(f"{name}_scale", torch.rand(shape[0], 1) / 100)

    def forward(self, x):
        x = F.silu(F.linear(x.flatten(0, -2), self.up.to(x.dtype) * self.up_scale))
        scale = x.abs().amax(1, keepdim=True) / 448
        operands = (x / scale).to(E4M3), self.down.T
        by_row, scales = F.ScalingType.RowWise, (scale, self.down_scale.view(1, -1))
        return (
            torch._scaled_mm(*operands, *scales, out_dtype=x.dtype),
            F.scaled_mm(*operands, scales[0], by_row, scales[1], by_row, output_dtype=x.dtype),
        )


def fake_quantized(x):
    x = torch.fake_quantize_per_tensor_affine(x, 0.03, 0, -128, 127)
    x = torch.fake_quantize_per_tensor_affine(x, x.amax() / 101, torch.tensor(1).int(), -128, 127)
    return torch.fake_quantize_per_channel_affine(
        x, torch.ones(3) / 9, torch.ones(3).int(), 1, -8, 7
    )


@pytest.mark.parametrize(
    ("make", "decomposed"),
    [(Quantized, False), (Float8, False), (lambda: fake_quantized, True)],
    ids=["PT2E", "float8", "fake"],
)
def test_a_saved_quantised_network_lowers_to_the_minimal_set(make, decomposed):
    torch.manual_seed(0)
    model, x = make(), torch.randn(2, 3, 8, 8)
    graph = loaded(export(model, (x,), decomposed=decomposed))
    without_float8 = dict.fromkeys(decomp.TARGETS["minimal"], dtypes.ALL)
    for lowered in (minimal(graph), decomp.lower(graph, without_float8)):
        assert_runs_like(lowered, model, (x,), tolerance=1e-5)


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
def test_an_observer_tracks_the_range_and_quantises_as_eager_s_does(by_row, symmetric):
    def observed(x, flags, *state):
        arguments = x, *flags.split(1), *state, 0.25, -127, 127, 0, by_row, symmetric
        return torch.fused_moving_avg_obs_fake_quant(*arguments)

    torch.manual_seed(0)
    count, x = 3 if by_row else 1, torch.randn(3, 8)
    state = [torch.full((count,), start) for start in (torch.inf, -torch.inf, 1.0)]
    state.append(torch.zeros(count, dtype=torch.int32))
    program = export(observed, (x, torch.ones(2).long(), *state), decomposed=symmetric)
    graph, ours = minimal(loaded(program)), [*map(refs.tensor, arrays(state))]
    steps = [(0 * x, 1, 1), (x.abs() / 1e4, 1, 1), (x, 1, 0), (x + 1, 1, 1), (9 * x, 0, 1)]
    for y, *flags in steps:
        got = graph(y.numpy(), np.array(flags), *ours)
        assert_matches([got, *ours], [observed(y, torch.tensor(flags), *state), *state], 1e-5)


def probabilities(logits):
    """Those of the top 5, cut to the fewest that hold 80% of them."""
    logits = (logits / 0.7).masked_fill(logits < logits.topk(5).values[:, -1:], -torch.inf)
    ordered, places = logits.softmax(-1).sort(descending=True)
    kept = ordered.masked_fill(ordered.cumsum(-1) - ordered > 0.8, 0)
    return torch.zeros_like(kept).scatter(-1, places, kept / kept.sum(-1, keepdim=True))


def test_a_saved_top_k_sampler_lowers_to_the_minimal_set_and_draws_as_eager_would():
    logits = torch.randn(2, 20, generator=torch.Generator().manual_seed(0))
    program = export(lambda x: (p := probabilities(x), p.multinomial(2000, True)), (logits,))
    refs.manual_seed(0)
    got, tokens = minimal(loaded(program))(logits.numpy())
    wanted = probabilities(logits).numpy()
    np.testing.assert_allclose(got, wanted, 1e-5)
    shares = np.stack([np.bincount(row, minlength=20) for row in np.asarray(tokens)]) / 2000
    assert np.all(np.abs(shares - wanted) <= 5 * np.sqrt(wanted * (1 - wanted) / 2000))
