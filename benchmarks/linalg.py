"""The factorisations and solves of one 512 x 512 matrix, and of many small ones, beside eager."""

import numpy as np
import torch

import refs
from benchmarks.timing import best_times, duration, print_table

SHAPES = (512, 512), (10_000, 4, 4)
#: Each takes `linalg`, a general matrix and a positive definite one.
CALLS = {
    "cholesky": lambda linalg, a, p: linalg.cholesky(p),
    "lu_factor": lambda linalg, a, p: linalg.lu_factor(a),
    "lu": lambda linalg, a, p: linalg.lu(a),
    "ldl_factor": lambda linalg, a, p: linalg.ldl_factor(p),
    "qr": lambda linalg, a, p: linalg.qr(a),
    "eigh": lambda linalg, a, p: linalg.eigh(p),
    "eig": lambda linalg, a, p: linalg.eig(a),
    "svd": lambda linalg, a, p: linalg.svd(a),
    "solve_triangular": lambda linalg, a, p: linalg.solve_triangular(p, a, upper=True),
    "solve": lambda linalg, a, p: linalg.solve(p, a),
    "inv": lambda linalg, a, p: linalg.inv(p),
    "pinv": lambda linalg, a, p: linalg.pinv(a),
    "matrix_exp": lambda linalg, a, p: linalg.matrix_exp(a),
}


def timed(call, shape):
    a = np.random.default_rng(0).standard_normal(shape, np.float32) / shape[-1] ** 0.5
    p = a @ a.mT + np.eye(shape[-1], dtype=np.float32)
    given = {m: (m.linalg, m.from_numpy(a), m.from_numpy(p)) for m in (refs, torch)}
    calls = {m: lambda x=x: call(*x) for m, x in given.items()}
    ours, theirs = best_times(calls, seconds=0.1, rounds=5).values()
    return [duration(ours), duration(theirs), f"{ours / theirs:.1f}"]


def main():
    header = [title for x in SHAPES for title in (" x ".join(map(str, x)), "eager", "ratio")]
    rows = [
        [f"`{name}`", *(cell for shape in SHAPES for cell in timed(call, shape))]
        for name, call in CALLS.items()
    ]
    print_table(["float32", *header], rows)


if __name__ == "__main__":
    main()
