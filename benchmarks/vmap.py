"""Per-example gradients of a two-layer network on 256 examples, beside torch.func."""

import numpy as np
import torch

import refs
from benchmarks.timing import best_times, duration, print_table

LAYERS = (16, 32), (64, 128), (784, 128)


def per_example_gradients(module, inputs, hidden):
    random, F = np.random.default_rng(0), module.nn.functional
    shapes = {"w1": (hidden, inputs), "b1": (hidden,), "w2": (10, hidden), "b2": (10,)}
    params = {
        k: module.tensor(random.standard_normal(s, np.float32) / 8) for k, s in shapes.items()
    }
    xs = module.tensor(random.standard_normal((256, inputs), np.float32))
    labels = module.tensor(random.integers(0, 10, 256))

    def loss(p, x, label):
        scores = F.linear(F.elu(F.linear(x, p["w1"], p["b1"])), p["w2"], p["b2"])
        return F.cross_entropy(scores, label)

    mapped = module.func.vmap(module.func.grad(loss), (None, 0, 0))
    return lambda: mapped(params, xs, labels)


def main():
    rows = []
    for inputs, hidden in LAYERS:
        calls = {m: per_example_gradients(m, inputs, hidden) for m in (refs, torch)}
        np.testing.assert_allclose(calls[refs]()["w1"], calls[torch]()["w1"], atol=1e-4)
        ours, theirs = best_times(calls).values()
        rows.append(
            [f"{inputs}-{hidden}-10", duration(ours), duration(theirs), f"{ours / theirs:.2f}"]
        )
    print_table(["layers", "primref", "torch.func", "ratio"], rows)


if __name__ == "__main__":
    main()
