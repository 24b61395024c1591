"""The seven pretrained models by each way out of primref, held against eager.

Arguments keep only the models whose names hold one of them. The status is 1 if a result is wrong.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

import decomp
from benchmarks.models import MODELS, TOLERANCE, pretrained, text
from benchmarks.timing import peak_bytes, print_table
from examples import onnx_backend


def error(results, expected):
    """The largest difference in any output, as a share of that output's largest magnitude."""
    pairs = zip(map(np.asarray, results), map(np.asarray, expected.values()), strict=True)
    return np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])


def arrays(inputs):
    return {name: x.numpy() for name, x in inputs.items()}


def through_a_file(graph, inputs):
    """Whether the bits are the same, the file's size, and the memory that loading allocates."""
    with tempfile.TemporaryDirectory() as folder:
        graph.save(path := Path(folder, "model.safetensors"))
        loaded = decomp.load(path)
        before, after = (
            [x.numpy().tobytes() for x in f(**arrays(inputs))] for f in (graph, loaded)
        )
        sizes = path.stat().st_size, peak_bytes(lambda: decomp.load(path))
    return before == after, [f"{size / 1e6:.0f} MB" for size in sizes]


def routes(model, graph):
    """By name, functions from a model's inputs to its flat results."""
    on_onnx = onnx_backend.compiled(graph)
    module = decomp.lower(graph, "core_aten").to_fx()
    overloads = (x.target for x in module.graph.nodes if hasattr(x.target, "tags"))
    assert all(torch.Tag.core in x.tags or "assert" in str(x) for x in overloads)
    torch.compiler.reset()
    compiled = torch.compile(model, backend=decomp.torch_backend("prims"), fullgraph=True)
    return {
        "onnxruntime": lambda inputs: on_onnx(*arrays(inputs).values()),
        "to_fx": lambda inputs: module(**inputs),
        "torch.compile": lambda inputs: compiled(**inputs).values(),
    }


def main(words):
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    rows, is_right = [], True
    for name in (name for name in MODELS if not words or any(word in name for word in words)):
        model, calls, shapes = pretrained(name), [MODELS[name][1]()], None
        if "gpt2" in name:
            shapes = {key: {1: torch.export.Dim.DYNAMIC} for key in calls[0]}
            calls += [text(16), text(100)]
        graph = decomp.from_exported(
            torch.export.export(model, (), calls[0], dynamic_shapes=shapes)
        )
        is_same, costs = through_a_file(decomp.lower(graph), calls[0])
        expected = [model(**inputs) for inputs in calls]
        errors = {
            route: np.max(list(map(error, map(run, calls), expected)))
            for route, run in routes(model, graph).items()
        }
        is_right &= is_same and all(x <= TOLERANCE for x in errors.values())
        figures = (f"{x:.0e}" for x in errors.values())
        rows.append([name.partition("/")[2], *figures, "yes" if is_same else "NO", *costs])
        print(*rows[-1], file=sys.stderr, flush=True)
    saved = ["same bits", "file", "memory to load"]
    print_table(["model", *errors, *saved], rows)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
