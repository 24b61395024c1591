"""`check` with PyTorch's functions and modules as references, on PyTorch's tensors."""

import copy
import tempfile

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import decomp
import refs


@pytest.fixture(autouse=True)
def seeded_and_saving_to_a_folder_of_its_own(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def status(reference, kernel, like, **options):
    return decomp.check(reference, kernel, like=like, **options).status


def in_double(module):
    double = copy.deepcopy(module).double()
    return lambda x: double(x.double()).float()


def test_zeros_do_not_pass_as_a_transformer_layer():
    layer, x = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), torch.randn(2, 9, 32)
    report = decomp.check(layer, in_double(layer), like=x)
    assert report.ok and report.sensitivity < 1e-5
    assert status(layer, torch.zeros_like, x) == "FAILED"
    assert status(layer, lambda x: layer(x) * 1.0001, x) == "FAILED"


@pytest.mark.parametrize("reference", [F.cross_entropy, "cross_entropy"])
def test_a_cross_entropy_that_is_one_percent_wrong_fails(reference):
    like = torch.randn(64, 4096), torch.randint(4096, (64,))
    assert status(reference, F.cross_entropy, like) == "ok"
    assert status(reference, lambda *args: F.cross_entropy(*args) * 1.01, like) == "FAILED"


def test_so_does_a_long_product():
    like = torch.randn(2, 65536), torch.randn(65536, 2)
    assert status(torch.matmul, lambda a, b: 1.01 * (a @ b), like) == "FAILED"


def flash(*args, **kwargs):
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(*args, **kwargs)


def attention(q, k, v):
    scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


@pytest.mark.parametrize(
    ("reference", "route"),
    [(attention, "like"), *(("scaled_dot_product_attention", x) for x in ("like", "inputs"))],
)
def test_flash_attention_in_bfloat16_is_not_accused(reference, route):
    call = tuple(torch.randn(1, 2, 96, 32, dtype=torch.bfloat16) for _ in "qkv")
    options = (
        {"like": call} if route == "like" else {"inputs": [call], "dtypes": [], "arrays": "torch"}
    )
    decomp.check(reference, flash, **options).raise_if_failed()
    assert not decomp.check(reference, lambda *args: flash(*args) * 1.02, **options).ok


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_scale_of_the_scores_may_be_folded_into_the_queries(dtype):
    def kernel(q, k, v, gain=1.0):
        scores = (q.float() * (gain * 1.44269504 / 32**0.5)).to(dtype).float() @ k.float().mT
        weights = torch.exp2(scores - scores.amax(-1, True))
        return (weights.to(dtype).float() @ v.float() / weights.sum(-1, True)).to(dtype)

    like = tuple(torch.randn(2, 48, 32, dtype=dtype) for _ in "qkv")
    decomp.check(attention, kernel, like=like).raise_if_failed()
    assert status(attention, lambda *args: kernel(*args, gain=1.02), like) == "FAILED"


class Gain(torch.autograd.Function):
    """The identity, with a gradient that is 1% too large."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return (gradient.float() * 1.01).to(gradient.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_gradients_of_flash_attention_pass_and_one_that_is_a_little_off_fails(dtype):
    like = tuple(torch.randn(1, 2, 64, 32, dtype=dtype) for _ in "qkv")
    decomp.check(attention, flash, like=like, backward=True).raise_if_failed()
    report = decomp.check(
        attention, lambda q, k, v: flash(q, Gain.apply(k), v), like=like, backward=True
    )
    where, _, factor = report.failures[0].where.partition(", everywhere, by a factor of ")
    assert where == "in the gradient of k" and float(factor) == pytest.approx(1.01, abs=1e-3)


def test_autograd_may_go_through_the_maximum_of_a_softmax():
    def kernel(x, target):
        peak = x.max(-1, True).values
        return (peak + (x - peak).exp().sum(-1, True).log() - x.gather(1, target[:, None])).mean()

    like = torch.randn(12, 1000), torch.randint(1000, (12,))
    report = decomp.check(F.cross_entropy, kernel, like=like, backward=True)
    assert report.ok and report.sensitivity < 1e-5


class Norm(nn.LayerNorm):
    def __init__(self, fault=None):
        super().__init__(40)
        self.fault = fault

    def forward(self, x):
        weight = Gain.apply(self.weight) if self.fault == "gradient" else self.weight
        y = (x - x.mean(-1, True)) * (x.var(-1, False, True) + self.eps).rsqrt() * weight
        return y if self.fault == "no bias" else y + self.bias


class TestModules:
    def test_parameters_are_varied_and_then_restored(self):
        reference, kernel = nn.LayerNorm(40), Norm("no bias")
        assert status(reference, Norm(), torch.randn(5, 40)) == "ok"
        (failure,) = decomp.check(reference, kernel, like=torch.randn(5, 40)).failures
        assert failure.trial == "other parameters"
        assert not (reference.bias.any() or kernel.bias.any())
        names = {"torch": torch, "decomp": decomp, "reference": reference, "kernel": kernel}
        exec(failure.replay.replace("decomp.check", "report = decomp.check"), names)
        assert names["report"].failures[0].trial == "the example"

    def test_they_are_found_under_other_names(self):
        assert (
            status(nn.LayerNorm(40), nn.Sequential(Norm("no bias")), torch.randn(5, 40)) == "FAILED"
        )

    def test_they_are_left_alone_in_a_kernel_that_keeps_a_copy(self):
        class Transposed(nn.Linear):
            def forward(self, x):
                return x @ self.transposed + self.bias

        reference, kernel = nn.Linear(8, 8), Transposed(8, 8)
        kernel.load_state_dict(reference.state_dict())
        kernel.transposed = reference.weight.detach().T.contiguous()
        report = decomp.check(reference, kernel, like=torch.randn(5, 8))
        assert report.ok and "the parameters were not varied" in str(report)

    @pytest.mark.parametrize("trainable", [True, False])
    def test_their_gradients_are_judged(self, trainable):
        reference, x = nn.LayerNorm(40).requires_grad_(trainable), torch.randn(5, 40)
        assert status(reference, Norm().requires_grad_(trainable), x, backward=True) == "ok"
        report = decomp.check(reference, Norm("gradient"), like=x, backward=True)
        assert report.failures[0].where.startswith("in the gradient of weight")
        assert reference.weight.requires_grad == trainable and reference.weight.grad is None

    def test_gradients_that_could_not_be_found_leave_no_plain_ok(self):
        reference = nn.Linear(8, 8)
        hidden = copy.deepcopy(reference)
        assert (
            status(reference, lambda x: hidden(x), torch.randn(5, 8), backward=True)
            == "INCONCLUSIVE"
        )

    def test_running_statistics_are_as_they_were_after_a_check_in_training_mode(self):
        reference, kernel = nn.BatchNorm1d(6), nn.BatchNorm1d(6)
        assert status(reference, kernel, torch.randn(20, 6), backward=True) == "ok"
        assert not (reference.running_mean.any() or kernel.num_batches_tracked)

    @pytest.mark.parametrize(("correction", "wrong"), [(1, []), (0, ["running_var"])])
    def test_what_a_kernel_writes_to_its_buffers_is_judged(self, correction, wrong):
        class Kernel(nn.BatchNorm1d):
            def forward(self, x):
                self.running_mean.lerp_(x.mean(0), 0.1)
                self.running_var.lerp_(x.var(0, correction=correction), 0.1)
                return F.batch_norm(x, None, None, self.weight, self.bias, training=True)

        report = decomp.check(nn.BatchNorm1d(6), Kernel(6), like=torch.randn(200, 6))
        assert [x.where.split(",")[0] for x in report.failures] == [f"in {x}" for x in wrong]
        assert "the kernel does not update num_batches_tracked" in str(report)

    def test_a_buffer_that_the_reference_leaves_alone_must_be_left_alone(self):
        class Kernel(nn.BatchNorm1d):
            def forward(self, x):
                y = super().forward(x)
                self.running_mean.lerp_(x.mean(0), 0.1)
                return y

        report = decomp.check(nn.BatchNorm1d(6).eval(), Kernel(6).eval(), like=torch.randn(20, 6))
        assert [x.kind for x in report.failures] == ["mutation"]

    def test_a_network_with_pooling_passes_backward(self):
        layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        network = nn.Sequential(*layers, nn.Linear(64, 5), nn.GELU())
        assert (
            status(network, copy.deepcopy(network), torch.randn(3, 2, 10, 10), backward=True)
            == "ok"
        )


def test_a_kernel_gets_the_layouts_of_the_example():
    packed, seen = torch.randn(6, 3, 8, dtype=torch.bfloat16), set()
    like = packed[:, 1], torch.randn(2, 3, 6, 8).to(memory_format=torch.channels_last)

    def kernel(a, b):
        seen.add((a.stride(), a.dtype, b.stride()))
        return a * b

    assert status(torch.mul, kernel, like) == "ok"
    assert seen == {(like[0].stride(), torch.bfloat16, like[1].stride())}


def test_unwritten_output_fails_though_the_memory_held_the_right_values():
    def lower_half_only(x):
        poisoned = torch.are_deterministic_algorithms_enabled()
        out = torch.empty_like(x) if poisoned else torch.zeros_like(x)
        return torch.where(torch.ones_like(x).tril().bool(), x, out)

    report = decomp.check(torch.tril, lower_half_only, like=torch.randn(20, 20))
    assert report.failures[0].where.endswith("above the diagonal, as NaN")
    assert not torch.are_deterministic_algorithms_enabled()


def test_gelu_may_be_spelled_as_pytorch_documents_it():
    def textbook(x, y):
        return 0.5 * x * (1 + torch.erf(x * 0.5**0.5)) * y

    like = torch.randn(999), torch.randn(999)
    assert status(lambda x, y: refs.nn.functional.gelu(x) * y, textbook, like) == "ok"
    assert status(lambda x, y: F.gelu(x, approximate="tanh") * y, textbook, like) == "FAILED"


def test_a_kernel_may_be_as_wrong_as_the_reference_as_it_is_written():
    """Eager finds the slope as `expm1(x) + 1`, which cancels."""
    report = decomp.check(torch.expm1, torch.expm1, like=torch.randn(999), backward=True)
    assert report.ok and "which was widened" in str(report)


@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_a_slope_may_be_taken_from_a_result_that_is_an_ulp_off(name):
    """The reference is one of refs, whose own gradient does not cancel."""

    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain):
            ctx.y, ctx.gain = getattr(x, name)().nextafter(x * 0), gain
            return ctx.y.clone()

        @staticmethod
        def backward(ctx, gradient):
            return ctx.gain * gradient * (1 - ctx.y) * (ctx.y + (name == "tanh")), None

    def reference(x):
        return getattr(refs, name)(x)

    like = torch.randn(999)
    report = decomp.check(reference, lambda x: Kernel.apply(x, 1), like=like, backward=True)
    assert report.ok and "widened" not in str(report)
    assert status(reference, lambda x: Kernel.apply(x, 1.00001), like, backward=True) == "FAILED"


def test_a_saved_call_is_replayed_with_torch():
    def kernel(x, *, gain):
        return x * gain * 1.01

    def reference(x, *, gain):
        return x * gain

    (failure,) = decomp.check(reference, kernel, like=((torch.randn(99),), {"gain": 3.0})).failures
    names = {"torch": torch, "decomp": decomp, "reference": reference, "kernel": kernel}
    assert float(eval(failure.call, names)[failure.index]) == pytest.approx(float(failure.actual))
    assert eval(failure.replay, names).failures[0].actual == failure.actual


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "torch.export must be able to follow it"),
        (lambda x: torch._standard_gamma_grad(x, x), "ops that we lack: aten._standard_gamma_grad"),
        (nn.Dropout(), r"Call eval\(\)"),
    ],
)
def test_a_reference_that_cannot_be_read_says_why(reference, message):
    with pytest.raises(ValueError, match=message):
        decomp.check(reference, pytest.fail, like=torch.randn(9))


class Recurrent(nn.Module):
    """It keeps its hidden state in an attribute, and makes a mask when it is first called."""

    def __init__(self):
        super().__init__()
        self.hidden, self.masks = torch.zeros(4, 4), {}

    def forward(self, x, hidden=None):
        if hidden is not None:
            self.hidden.copy_(hidden)
        self.hidden = x + self.hidden
        return self.hidden * self.masks.setdefault(len(x), torch.ones(4, 4).tril())


def test_a_module_may_keep_tensors_in_its_attributes():
    reference, like = Recurrent(), (torch.randn(4, 4), torch.randn(4, 4))
    assert status(reference, lambda x, hidden: (x + hidden).tril(), like) == "ok"
    assert status(reference, lambda x, hidden: x + hidden, like) == "FAILED"
    assert type(reference.hidden) is type(reference.masks[4]) is torch.Tensor


def test_but_its_result_may_not_depend_on_earlier_calls():
    with pytest.raises(ValueError, match="other results when it is called again"):
        decomp.check(Recurrent(), pytest.fail, like=torch.randn(4, 4))


@pytest.mark.parametrize(("correction", "wanted"), [(0, "ok"), (1, "FAILED")])
def test_a_bias_does_not_hide_a_gain_of_one_ulp_in_a_float16_layer_norm(correction, wanted):
    def kernel(x, weight, bias):
        variance, mean = torch.var_mean(x.float(), -1, correction=correction, keepdim=True)
        return ((x - mean) * (variance + 1e-5).rsqrt() * weight + bias).half()

    like = tuple(torch.randn(shape).half() for shape in ((16, 512), 512, 512))
    assert status(lambda x, w, b: F.layer_norm(x, (512,), w, b), kernel, like) == wanted


def test_a_kernel_that_rounds_the_references_weights_in_place_does_not_widen_its_bound():
    layer, x = nn.Linear(16, 8), torch.randn(4, 16)
    weight = layer.weight.detach().clone()

    def kernel(x):
        layer.weight.data.copy_(layer.weight.half())
        return layer(x)

    kinds = {failure.kind for failure in decomp.check(layer, kernel, like=x).failures}
    assert kinds == {"mutation", "value"} and torch.equal(layer.weight, weight)


def test_a_kernel_may_change_a_weight_that_the_reference_changes():
    table = nn.Embedding(9, 4, max_norm=0.5)
    assert status(table, lambda index: table(index), torch.randint(9, (6,))) == "ok"
