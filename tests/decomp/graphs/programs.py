"""Functions whose graphs use every part of the saved format. Run, it writes the stored sample."""

import collections
import json
import sys
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
import sympy

import decomp
import refs

F = refs.nn.functional
n = sympy.Symbol("n")
Pair = collections.namedtuple("Pair", "low high")
WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3) / 7
#: What this module wrote in the first version of the format. It is never written again.
VERSION_1 = Path(__file__).with_name("version1.safetensors")


@decomp.define_op("tests.gated", replace=True)
def gated(x, gates, scale=1.0):
    return F.silu(x) * gates[0] * scale, gates[1] + x.shape[0]


def everything(batch, total, *, power):
    """Nested arguments, a write, a closure, a user's op, data and symbolic arithmetic."""
    x, mask = batch["x"], batch["mask"]
    y, z = gated(x @ refs.tensor(WEIGHT).T, [total, total * 2], scale=x.shape[0] ** 0.5)
    total += y.sum(0)
    picked = y[mask] ** power
    halves = refs.cat([y, y]).clamp(max=float("inf"))[::2]
    count = picked.shape[0]
    return {"picked": picked, "rest": Pair(z / count, halves.max(1)), "count": count, "no": None}


def traced():
    batch = {"x": decomp.TensorSpec((n, 3)), "mask": decomp.TensorSpec((n,), refs.bool)}
    return decomp.trace(everything, batch, decomp.TensorSpec((4,)), power=2)


def arguments(rows):
    x = np.linspace(-2, 3, rows * 3, dtype=np.float32).reshape(rows, 3)
    return {"x": x, "mask": np.arange(rows) % 2 == 0}, np.float32([1, 2, 3, 4])


def expected(rows):
    """What `everything` returns and leaves in `total`, by NumPy."""
    batch, total = arguments(rows)
    product = batch["x"] @ WEIGHT.T
    y = product / (1 + np.exp(-product)) * total * rows**0.5
    halves, count = np.concatenate([y, y])[::2], (rows + 1) // 2
    rest = (total * 2 + rows) / count, halves.max(1), halves.argmax(1)
    return [y[::2] ** 2, *rest, count], total + y.sum(0)


def parts(path):
    """The metadata of a file, with its graph decoded, and its tensors."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    return metadata | {"graph": json.loads(metadata["graph"])}, safetensors.numpy.load_file(path)


def write(path, metadata, tensors):
    """The inverse of `parts`, as a new file: a graph may still map the old one."""
    path.unlink(missing_ok=True)
    texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in metadata.items()}
    safetensors.numpy.save_file(tensors, path, texts)
    return path


if __name__ == "__main__":
    decomp.lower(traced(), {*decomp.TARGETS["prims"], "tests.gated", "cat", "max"}).save(
        sys.argv[1]
    )
