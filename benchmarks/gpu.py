"""`decomp.check` on the kernels of a CUDA GPU, right and wrong: `python -m benchmarks.gpu`."""

import sys
import time

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import decomp
from benchmarks.timing import print_table

MATMUL = torch.backends.cuda.matmul
HALVES = (torch.float16, torch.bfloat16)


def normal(dtype, *shapes):
    return tuple(torch.randn(shape, device="cuda").to(dtype) for shape in shapes)


def in_tf32(a, b):
    MATMUL.allow_tf32 = True
    try:
        return a @ b
    finally:
        MATMUL.allow_tf32 = False


def attention(q, k, v):
    scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1)
    return (scores.masked_fill(future, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def fused(backend):
    def kernel(q, k, v):
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    return kernel


def cases():
    """A name, the reference, the kernel, and the options of the check."""
    for k in (512, 8192):
        shapes = (128, k), (k, 128)
        single = {"like": normal(torch.float32, *shapes)}
        yield f"cuBLAS float32, K = {k}", torch.matmul, torch.matmul, single
        yield f"cuBLAS TF32, not declared, K = {k}", torch.matmul, in_tf32, single
        yield f"cuBLAS TF32, K = {k}", torch.matmul, in_tf32, single | {"precision": "tf32"}
        for dtype in HALVES:
            yield (
                f"cuBLAS {dtype}, K = {k}",
                torch.matmul,
                torch.matmul,
                {"like": normal(dtype, *shapes)},
            )
    for backend in (
        SDPBackend.FLASH_ATTENTION,
        SDPBackend.EFFICIENT_ATTENTION,
        SDPBackend.CUDNN_ATTENTION,
    ):
        for dtype in HALVES:
            for backward in (False, True):
                options = {"like": normal(dtype, *[(2, 2, 256, 64)] * 3), "backward": backward}
                name = f"{backend.name.lower()}, {dtype}{', backward' * backward}"
                yield name, attention, fused(backend), options


def main():
    rows = []
    for index, (name, reference, kernel, options) in enumerate(cases()):
        if sys.argv[1:] and str(index) not in sys.argv[1:]:
            continue
        start = time.perf_counter()
        report = decomp.check(reference, kernel, **options)
        seconds = time.perf_counter() - start
        wrong = decomp.check(reference, lambda *xs, kernel=kernel: kernel(*xs) * 1.01, **options)
        rows.append(
            [name, report.status, f"{report.sensitivity:.1e}", wrong.status, f"{seconds:.1f} s"]
        )
        if not report.ok:
            print(name, report, sep="\n", file=sys.stderr)
    print_table(["kernel", "verdict", "sensitivity", "the same times 1.01", "time"], rows)


if __name__ == "__main__":
    main()
