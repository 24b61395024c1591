"""Forward and backward of elu on 16 elements, and the growth of a long chain's time."""

import torch

import refs
from benchmarks.timing import best_times, duration, print_table


def elu_step(module, summed):
    x = module.linspace(-2, 2, 16).requires_grad_()
    seed, elu = module.ones(16), module.nn.functional.elu
    return (lambda: elu(x).sum().backward()) if summed else (lambda: elu(x).backward(seed))


def chain(module, length):
    def run():
        y = module.ones(1, requires_grad=True)
        for _ in range(length):
            y = y + 1
        y.backward()

    return run


def main():
    rows = []
    for name, make, setting in (
        ("elu(x).backward(seed)", elu_step, False),
        ("elu(x).sum().backward()", elu_step, True),
        ("a chain of 10,000 ops", chain, 10_000),
        ("a chain of 100,000 ops", chain, 100_000),
    ):
        ours, theirs = best_times({m: make(m, setting) for m in (refs, torch)}, rounds=5).values()
        rows.append([name, duration(ours), duration(theirs), f"{ours / theirs:.2f}"])
    print_table(["forward and backward", "primref", "PyTorch", "ratio"], rows)


if __name__ == "__main__":
    main()
