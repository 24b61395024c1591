"""An Adam step written with foreach ops, beside PyTorch's."""

import numpy as np
import torch

import refs
from benchmarks.timing import best_times, duration, print_table

CASES = [(*size, x) for size in ((200, 1000), (20, 100_000)) for x in ("mul_ and add_", "lerp_")]


def adam_step(lib, count, size, spelling):
    """A step on `count` float32 parameters of `size` elements, and those parameters."""
    rng = np.random.default_rng(0)
    parameters, gradients = (
        [lib.tensor(rng.standard_normal(size, np.float32)) for _ in range(count)] for _ in range(2)
    )
    means, squares = ([lib.zeros(size) for _ in range(count)] for _ in range(2))
    for parameter in parameters:
        parameter.requires_grad_()

    def step():
        with lib.no_grad():
            if spelling == "lerp_":
                lib._foreach_lerp_(means, gradients, 0.1)
            else:
                lib._foreach_mul_(means, 0.9)
                lib._foreach_add_(means, gradients, alpha=0.1)
            lib._foreach_mul_(squares, 0.999)
            lib._foreach_addcmul_(squares, gradients, gradients, 0.001)
            denominators = lib._foreach_sqrt(squares)
            lib._foreach_div_(denominators, [0.5] * count)
            lib._foreach_add_(denominators, 1e-8)
            lib._foreach_addcdiv_(parameters, means, denominators, [-0.001] * count)

    return step, parameters


def main():
    rows = []
    for case in CASES:
        (ours, got), (theirs, expected) = (adam_step(lib, *case) for lib in (refs, torch))
        ours(), theirs()
        np.testing.assert_allclose(got[-1].detach(), expected[-1].detach(), atol=1e-6)
        times = best_times({"refs": ours, "torch": theirs}, seconds=1)
        ratio = f"{times['refs'] / times['torch']:.2f}"
        rows.append([*case, *map(duration, times.values()), ratio])
    print_table(["tensors", "elements", "the mean by", "primref", "PyTorch", "ratio"], rows)


if __name__ == "__main__":
    main()
