"""decomp.jit on five whole models with random weights, beside eager, torch.compile and onnxruntime.

Arguments keep only the models whose names hold one of them. The status is 1 if a result is wrong.
"""

import io
import sys
import time
import warnings
from statistics import geometric_mean

import numpy as np
import onnxruntime
import torch
import transformers

import decomp
from benchmarks.models import TOLERANCE, graph_of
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
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would otherwise spin on into the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"x": x.numpy()})[0]


def compare(name):
    """The times, our time to compile, and our largest error as a share of the largest output."""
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
    compiling, expected = time.perf_counter() - start, model(x).numpy()
    error = np.abs(found - expected).max() / np.abs(expected).max()
    return best_times(calls, rounds=10), compiling, error


def main(words):
    names = [name for name in MODELS if not words or any(word in name for word in words)]
    rows, ratios, errors = [], [], []
    for name in names:
        with torch.no_grad():
            times, compiling, error = compare(name)
        ratios.append(times["decomp.jit"] / times["eager"])
        errors.append(error)
        timed = map(duration, times.values())
        rows.append([name, *timed, f"{ratios[-1]:.2f}", duration(compiling), f"{error:.0e}"])
    rows.append(["geometric mean", *[""] * len(times), f"{geometric_mean(ratios):.2f}", "", ""])
    print_table(["model", *times, "ours / eager", "first call", "error"], rows)
    return int(not np.max(errors) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
