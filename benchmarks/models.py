"""Seven pretrained models, exported, lowered, and run beside eager. It downloads about 1.7 GB.

Arguments keep only the models whose names hold one of them. The status is 1 if a result is wrong.
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import decomp
from benchmarks.timing import best_times, duration, print_table

#: The error that is allowed, as a share of the output's largest magnitude.
TOLERANCE = 1e-4


def text(length=128):
    ids = torch.randint(100, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def translation():
    return text() | {"decoder_input_ids": text(32)["input_ids"]}


def image():
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def speech():
    return {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": text(32)["input_ids"]}


MODELS = {
    "distilbert/distilgpt2": ("AutoModelForCausalLM", text),
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", text),
    "microsoft/resnet-50": ("AutoModelForImageClassification", image),
    "google/vit-base-patch16-224": ("AutoModelForImageClassification", image),
    "google-t5/t5-small": ("AutoModelForSeq2SeqLM", translation),
    "openai/whisper-tiny": ("AutoModelForSpeechSeq2Seq", speech),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", text),
}


def pretrained(name):
    config = transformers.AutoConfig.from_pretrained(name)
    config.use_cache = False
    kind = getattr(transformers, MODELS[name][0])
    model = kind.from_pretrained(name, config=config, dtype=torch.float32)
    return model.eval().requires_grad_(False)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), duration(time.perf_counter() - start)


def graph_of(model, inputs, dynamic_shapes=None):
    """The model by way of a file, and how long loading that took."""
    program = torch.export.export(model, (), inputs, dynamic_shapes=dynamic_shapes)
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(program, Path(folder, "model.pt2"))
        return timed(decomp.load_pt2, Path(folder, "model.pt2"))


def calls(graph, model, inputs):
    arrays = {name: x.numpy() for name, x in inputs.items()}
    return {"ours": functools.partial(graph, **arrays), "eager": functools.partial(model, **inputs)}


def error(ours, eager):
    """The largest difference in any output, as a share of that output's largest magnitude."""
    pairs = [(a.numpy(), b.numpy()) for a, b in zip(ours(), eager().values(), strict=True)]
    return np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])


def speeds(functions):
    times = best_times(functions, rounds=3)
    ratio = times["ours"] / times["eager"]
    return duration(times["eager"]), duration(times["ours"]), f"{ratio:.1f}x"


def fixed_sizes(name, errors):
    model, inputs = pretrained(name), MODELS[name][1]()
    graph, loading = graph_of(model, inputs)
    row = [name.partition("/")[2], loading]
    for target in ("minimal", "prims"):
        lowered, lowering = timed(decomp.lower, graph, target)
        errors.append(error(**calls(lowered, model, inputs)))
        row += [lowering, len(lowered.flat.nodes), f"{errors[-1]:.0e}"]
    return [*row, *speeds(calls(lowered, model, inputs))]


def dynamic_length(name, errors):
    model, inputs = pretrained(name), text()
    graph, _ = graph_of(model, inputs, {key: {1: torch.export.Dim.DYNAMIC} for key in inputs})
    lowered, lowering = timed(decomp.lower, graph)
    print(f"{name}, with a dynamic length, lowered once in {lowering}:\n")
    for length in (16, 100, 256):
        functions = calls(lowered, model, text(length))
        errors.append(error(**functions))
        yield length, f"{errors[-1]:.0e}", *speeds(functions)


def main(words):
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    names = [name for name in MODELS if not words or any(word in name for word in words)]
    errors, speed = [], ["eager", "prims", "over eager"]
    lowerings = ["to minimal", "nodes", "error", "to prims", "nodes", "error"]
    print_table(["model", "load", *lowerings, *speed], [fixed_sizes(n, errors) for n in names])
    for name in [name for name in names if MODELS[name][1] is text][:1]:
        print_table(["length", "error", *speed], list(dynamic_length(name, errors)))
    return int(not np.max(errors) <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
