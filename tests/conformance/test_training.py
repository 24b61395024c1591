"""Training graphs load, lower to the minimal set, and give eager's losses and gradients."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export.experimental import _export_forward_backward
from torch.fx.experimental.proxy_tensor import make_fx

import decomp
import refs
from prims.graph import substitute
from tests.conformance import test_models
from tests.conformance.exporting import arrays, assert_matches, export, f, loaded, minimal

aten = torch.ops.aten


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        features = nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        head = nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 3)
        self.layers = nn.Sequential(*features, *head)

    def forward(self, x, labels):
        logits = self.layers(x)
        return F.cross_entropy(logits, labels), logits.detach()


def classifier():
    torch.manual_seed(0)
    return Classifier(), (torch.randn(3, 2, 8, 8), torch.tensor([2, 0, 1]))


@pytest.mark.filterwarnings("ignore")
def test_a_joint_program_gives_its_outputs_and_then_its_gradients():
    model, args = classifier()
    program = _export_forward_backward(export(copy.deepcopy(model), args))
    loss, logits = model(*args)
    loss.backward()
    wanted = {"loss": loss, "output_1": logits}
    wanted |= {f"{name}.grad": x.grad for name, x in model.named_parameters()}
    for graph in (minimal(loaded(program)), decomp.from_exported(program)):
        got = graph(*arrays(args))
        assert list(got.keys()) == list(wanted)
        assert_matches(got, [x.detach() for x in wanted.values()])
        assert "layers.1.running_mean" in graph.updates


def llama():
    model, inputs = test_models.build("LlamaForCausalLM")
    ids = inputs["input_ids"]
    return model.train(), (ids, None, None, None, None, ids)


@pytest.mark.parametrize(
    ("build", "ops"),
    [
        (classifier, "convolution native_batch_norm max_pool2d_with_indices threshold nll_loss"),
        (llama, "silu embedding_dense _scaled_dot_product_flash_attention_for_cpu nll_loss"),
    ],
)
def test_a_step_of_adamw_that_make_fx_traced(build, ops):
    model, args = build()
    names, weights = zip(*((n, x.detach()) for n, x in model.named_parameters()), strict=True)
    buffers = dict(model.named_buffers())

    def step(weights, means, squares, buffers):
        leaves = [x.detach().requires_grad_() for x in weights]
        state = dict(zip(names, leaves, strict=True)) | buffers
        loss = torch.func.functional_call(model, state, args)[0]
        gradients = list(torch.autograd.grad(loss, leaves))
        counts = [torch.tensor(3.0) for _ in leaves]
        torch.optim._functional.adamw(
            weights, gradients, means, squares, [], counts, foreach=True, amsgrad=False,
            beta1=0.9, beta2=0.99, lr=0.1, weight_decay=0.1, eps=1e-8, maximize=False,
        )  # fmt: skip
        return loss.detach()

    moments = ([torch.full_like(x, value) for x in weights] for value in (1e-3, 1e-4))
    state = list(weights), *moments, buffers
    traced = make_fx(step, _error_on_data_dependent_ops=False)(*copy.deepcopy(state))
    graph = loaded(export(lambda *state: traced(*state), copy.deepcopy(state)))
    assert {f"{op}_backward" for op in ops.split()} <= graph.op_counts().keys()
    ours = substitute(arrays(state), refs.tensor)
    assert_matches((minimal(graph)(*ours), ours), (step(*state), state))


classes, scales, image = torch.tensor([[1, 2], [3, -1]]), f(4).abs(), f(1, 2, 3, 4)
rows, offsets = torch.tensor([3, 0, 2, 1]), torch.tensor([0, 3, 3])
#: Layers whose forward kernel saves something, or has parameters of its own, and their inputs.
LAYERS = {
    "logsigmoid": (F.logsigmoid, f(3, 2)),
    "nll_loss2d": (
        lambda x: F.nll_loss(x, classes[None], scales, ignore_index=-1),
        f(1, 4, 2, 2),
    ),
    "multilabel": (
        lambda x: F.multilabel_margin_loss(x, F.pad(classes, (0, 2), value=-1)),
        f(2, 4),
    ),
    "bag of maxima": (
        lambda x: F.embedding_bag(rows, x, offsets, mode="max", padding_idx=2),
        f(4, 2),
    ),
    "weighted bag": (
        lambda x: F.embedding_bag(rows, x, offsets, mode="sum", per_sample_weights=x[:, 0]),
        f(4, 2),
    ),
    "rrelu": (lambda x: F.rrelu(x, 0.25, 0.25, training=True), f(3, 2)),
    "unpool": (lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2), f(1, 4, 4)),
    "upsample": (lambda x: F.interpolate(x, scale_factor=1.5, mode="bicubic"), f(1, 1, 3, 5)),
    "affine_grid": (
        lambda x: F.grid_sample(image, F.affine_grid(x, (1, 2, 2, 3), False), align_corners=False),
        f(1, 2, 3) / 2,
    ),
    "frozen batch_norm": (lambda x: F.batch_norm(x, -scales, scales), f(2, 4)),
    "views": (lambda x: x[1, 1:].unfold(0, 2, 1).diagonal(), f(2, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_traced_backward_of_a_layer(name):
    layer, x = LAYERS[name]

    def both(x):
        y = layer(x := x.detach().requires_grad_())
        return y.detach(), *torch.autograd.grad(y.sin().sum(), x)

    graph = decomp.from_exported(export(make_fx(both)(x), (x,)))
    assert_matches(minimal(graph)(x.numpy()), both(x))


MATRICES = {
    "row-major": f(3, 3),
    "column-major": f(3, 3).T,
    "with gaps": f(3, 6)[:, ::2],
    "complex": f(3, 3) * (1 + 2j),
}


@pytest.mark.parametrize("layout", MATRICES)
def test_the_traced_backward_of_a_determinant_reads_the_factors_that_pytorch_would(layout):
    def both(a):
        y = torch.linalg.det(a := a.detach().requires_grad_()).real + torch.linalg.slogdet(a)[1]
        return y.detach(), *torch.autograd.grad(y, a)

    traced = make_fx(both)(a := MATRICES[layout])
    assert_matches(decomp.from_exported(export(traced, (a,)))(a.numpy()), both(a))
    table = decomp.torch_table("prims")
    kernel = aten._linalg_det.default
    assert_matches(make_fx(kernel, {kernel: table[kernel]})(a)(a), kernel(a))


def as_on_a_gpu(function, *args, device="cuda"):
    """The graph of a program whose results have the shapes and dtypes that CUDA gives them."""
    with torch._subclasses.FakeTensorMode(), warnings.catch_warnings(action="ignore"):
        program = export(
            function, [torch.empty(x.shape, dtype=x.dtype, device=device) for x in args]
        )
    program.example_inputs = None
    return loaded(program)


def flash(g, q, k, v, bias):
    out, *saved, seed, offset, _ = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)
    backward = aten._scaled_dot_product_flash_attention_backward
    return out, *backward(g, q, k, v, out, *saved, 0.0, True, seed, offset)


def efficient(g, q, k, v, bias):
    found = aten._scaled_dot_product_efficient_attention(q, k, v, bias, True, scale=0.5)
    backward = aten._scaled_dot_product_efficient_attention_backward
    return found[0], *backward(g, q, k, v, bias, *found, 0.0, [True] * 4, scale=0.5)


def cudnn(g, q, k, v, bias):
    out, total, *lengths, seed, offset, _ = aten._scaled_dot_product_cudnn_attention(
        q, k, v, None, True, 0.0, True
    )
    backward = aten._scaled_dot_product_cudnn_attention_backward
    return out, *backward(g, q, k, v, out, total, seed, offset, None, *lengths, 0.0, True)


@pytest.mark.parametrize("kernel", [flash, efficient, cudnn])
def test_an_attention_kernel_of_cuda(kernel):
    heads = 2 if kernel is efficient else 1
    g, *inputs = f(1, 2, 3, 8), f(2, 2, 3, 8)[1:], *f(2, 1, heads, 5, 8), f(1, 2, 3, 5)
    got = minimal(as_on_a_gpu(kernel, g, *inputs))(*arrays([g, *inputs]))
    *qkv, bias = (x.clone().requires_grad_() for x in inputs)
    seen = torch.ones(3, 5, dtype=torch.bool)
    mask, scale = {flash: (seen.tril(2), None), efficient: (bias, 0.5), cudnn: (seen.tril(), None)}[
        kernel
    ]
    out = F.scaled_dot_product_attention(*qkv, mask, scale=scale, enable_gqa=True)
    wanted = torch.autograd.grad(out, qkv + [bias] * (kernel is efficient), g)
    assert_matches(got, (out.detach(), *wanted))


def test_the_backward_of_dropout_within_attention_is_refused():
    def with_dropout(q):
        found = aten._scaled_dot_product_efficient_attention(q, q, q, None, True, 0.5)
        backward = aten._scaled_dot_product_efficient_attention_backward
        return backward(q, q, q, q, None, *found, 0.5, [True, True, True, False])[0]

    with pytest.raises(ValueError, match="dropout_p must be 0"):
        as_on_a_gpu(with_dropout, f(1, 1, 2, 8))


def cudnn_batch_norm(g, x, w, b, mean, var):
    out, *saved, workspace = aten.cudnn_batch_norm(x, w, b, mean, var, True, 0.1, 0.5)
    return out, *aten.cudnn_batch_norm_backward(x, g, w, mean, var, *saved, 0.5, workspace)


def updating_batch_norm(g, x, w, b, mean, var):
    out, *saved, workspace = aten._batch_norm_with_update(x, w, b, mean, var, 0.1, 0.5)
    return out, *aten.batch_norm_backward(
        g, x, w, mean, var, *saved, True, 0.5, [True] * 3, workspace
    )


def frozen_batch_norm(g, x, w, b, mean, var):
    out, *saved = aten._native_batch_norm_legit_no_training(x, w, b, mean, var, 0.1, 0.5)
    return out, *aten.native_batch_norm_backward(g, x, w, mean, var, *saved, False, 0.5, [True] * 3)


@pytest.mark.parametrize("kernel", [cudnn_batch_norm, updating_batch_norm, frozen_batch_norm])
def test_a_batch_norm_kernel_of_cuda(kernel):
    g, x, w, b, *running = (t.clone() for t in (*f(2, 2, 3, 2, 2), *f(4, 3).abs()))
    ours = substitute(arrays([g, x, w, b, *running]), refs.tensor)
    # Without CUDA these cannot be traced for it. Every device but the CPU is treated alike.
    got = minimal(as_on_a_gpu(kernel, g, x, w, b, *running, device="meta"))(*ours)
    leaves = [t.requires_grad_() for t in (x, w, b)]
    out = F.batch_norm(x, *running, w, b, kernel is not frozen_batch_norm, 0.1, 0.5)
    assert_matches((got, ours[4:]), (out.detach(), *torch.autograd.grad(out, leaves, g), running))


def test_a_gpu_keeps_the_statistics_of_half_precision_in_single():
    def norms(g, x, w):
        _, mean, rstd = aten.native_layer_norm(x, [4], w, None, 0.5)
        scale = aten._fused_rms_norm(x, [4], w, 0.5)[1]
        return mean, rstd, *aten._fused_rms_norm_backward(g, x, [4], scale, w, [True, True])

    g, x, w = *f(2, 3, 4).half(), f(4).half()
    got = as_on_a_gpu(norms, g, x, w)(*arrays([g, x, w]))
    assert_matches(got[:2], aten.native_layer_norm(x.float(), [4], None, None, 0.5)[1:], 1e-6)
    leaves = [t.float().requires_grad_() for t in (x, w)]
    wanted = torch.autograd.grad(F.rms_norm(leaves[0], [4], leaves[1], 0.5), leaves, g.float())
    assert_matches(got[2:], [t.half() for t in wanted], 1e-3)
