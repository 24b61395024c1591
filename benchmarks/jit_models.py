"""decomp.jit on five whole models with random weights, beside eager, torch.compile and onnxruntime.

Arguments keep only the models whose names hold one of them. The status is 1 if a result is more
than three times as far from the model in float64 as eager's is.
"""

import sys
import time
from statistics import geometric_mean

import numpy as np
import onnxruntime
import torch
import transformers

import decomp
from benchmarks.models import graph_of
from benchmarks.timing import best_times, duration, print_table


def tokens(batch, length):
    return torch.randint(100, 20000, (batch, length))


def bert():
    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 12}
    config = transformers.BertConfig(num_hidden_layers=6, **sizes)
    return transformers.BertModel(config), tokens(4, 128)


def llama():
    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9}
    config = transformers.LlamaConfig(
        num_hidden_layers=6, num_key_value_heads=3, use_cache=False, **sizes
    )
    return transformers.LlamaModel(config), tokens(1, 512)


def on_an_image(config):
    """Batch norms take their statistics from one pass, or the activations would die away."""
    model = transformers.AutoModel.from_config(config)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    return model, torch.randn(1, 3, 224, 224)


MODELS = {
    "BERT": bert,
    "Llama": llama,
    "ResNet-50": lambda: on_an_image(transformers.ResNetConfig()),
    "MobileNetV2": lambda: on_an_image(transformers.MobileNetV2Config()),
    "ConvNeXt-T": lambda: on_an_image(transformers.ConvNextConfig()),
}


class LastHiddenState(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).last_hidden_state


def built(name):
    torch.manual_seed(0)
    model, x = MODELS[name]()
    return LastHiddenState(model).eval().requires_grad_(False), x


def on_onnxruntime(model, x):
    exported = torch.onnx.export(model, (x,), input_names=["x"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would otherwise spin on into the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(exported.model_proto.SerializeToString(), options)
    return lambda: session.run(None, {"x": x.numpy()})[0]


def compare(name):
    """The times, our first call's, and our error and eager's as shares of the largest output."""
    model, x = built(name)
    fast, compiled = decomp.jit(graph_of(model, {"x": x})[0]), torch.compile(model)
    calls = {
        "decomp.jit": lambda: fast(x=x.numpy()),
        "eager": lambda: model(x),
        "torch.compile": lambda: compiled(x),
        "onnxruntime": on_onnxruntime(model, x),
    }
    start = time.perf_counter()
    found = calls["decomp.jit"]().numpy()
    compiling = time.perf_counter() - start
    times, theirs = best_times(calls, rounds=10), model(x).numpy()
    exact = model.double()(x.double() if x.is_floating_point() else x).numpy()
    errors = [np.abs(y - exact).max() / np.abs(exact).max() for y in (found, theirs)]
    return times, compiling, errors


def main(words):
    names = [name for name in MODELS if not words or any(word in name for word in words)]
    rows, ratios, is_right = [], [], True
    for name in names:
        with torch.no_grad():
            times, compiling, errors = compare(name)
        ratios.append(times["decomp.jit"] / times["eager"])
        is_right &= errors[0] <= 3 * errors[1]
        row = [name, *map(duration, times.values()), f"{ratios[-1]:.2f}", duration(compiling)]
        rows.append([*row, *(f"{error:.0e}" for error in errors)])
    rows.append(["geometric mean", *[""] * len(times), f"{geometric_mean(ratios):.2f}", "", "", ""])
    print_table(["model", *times, "ours / eager", "first call", "error", "eager's error"], rows)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
