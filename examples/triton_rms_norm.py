"""RMSNorm as Triton kernels, forward and backward, checked as they are and with two faults.

Without a GPU, run it under Triton's interpreter: `TRITON_INTERPRET=1 python triton_rms_norm.py`.
"""

import os
import sys
from functools import partial

import torch
import triton
import triton.language as tl

import decomp

EPS = 1e-6
#: How many rows one program of the backward kernel takes.
ROWS = 16
DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda"


def rms_norm(x, weight):
    """The reference."""
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


@triton.jit
def forward_kernel(X, W, Y, RSTD, columns, count, eps, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    inside = at < columns
    x = tl.load(X + row * columns + at, inside, 0).to(tl.float32)
    w = tl.load(W + at, inside, 0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x) / count + eps)
    tl.store(RSTD + row, rstd)
    tl.store(Y + row * columns + at, x * rstd * w, inside)


@triton.jit
def backward_kernel(X, W, RSTD, DY, DX, DW, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    group, at = tl.program_id(0), tl.arange(0, BLOCK)[None, :]
    row = group * ROWS + tl.arange(0, ROWS)[:, None]
    inside = (row < rows) & (at < columns)
    rstd = tl.load(RSTD + row, row < rows, 0)
    normed = tl.load(X + row * columns + at, inside, 0).to(tl.float32) * rstd
    dy = tl.load(DY + row * columns + at, inside, 0).to(tl.float32)
    scaled = dy * tl.load(W + at, at < columns, 0).to(tl.float32)
    along = tl.sum(scaled * normed, 1, keep_dims=True) / columns
    tl.store(DX + row * columns + at, (scaled - along * normed) * rstd, inside)
    tl.store(DW + group * columns + at, tl.sum(dy * normed, 0, keep_dims=True), at < columns)


class RMSNorm(torch.autograd.Function):
    """The kernels, with a `fault` or with None."""

    @staticmethod
    def forward(ctx, x, weight, fault):
        (rows, columns), block = x.shape, triton.next_power_of_2(x.shape[1])
        y, rstd = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        count = block if fault == "the mean counts the padding" else columns
        forward_kernel[(rows,)](x, weight, y, rstd, columns, count, EPS, block)
        ctx.save_for_backward(x, weight, rstd)
        ctx.fault = fault
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, rstd = ctx.saved_tensors
        (rows, columns), block = x.shape, triton.next_power_of_2(x.shape[1])
        groups = triton.cdiv(rows, ROWS)
        if ctx.fault == "backward skips a partial group of rows":
            groups = max(rows // ROWS, 1)
        dx, dw = torch.zeros_like(x), rstd.new_empty(groups, columns)
        dy = dy.contiguous()
        backward_kernel[(groups,)](x, weight, rstd, dy, dx, dw, rows, columns, ROWS, block)
        return dx, dw.sum(0).to(weight.dtype), None


def kernel(x, weight, fault=None):
    """What is checked."""
    return RMSNorm.apply(x, weight, fault)


def example(rows, columns, dtype):
    """One call."""
    return tuple(torch.randn(n, dtype=dtype, device=DEVICE) for n in ((rows, columns), columns))


def main():
    """Print each report, and exit with 1 if a verdict is not the right one."""
    faults = ("the mean counts the padding", "backward skips a partial group of rows")
    cases = [(torch.float32, None), (torch.float16, None), *((torch.float16, x) for x in faults)]
    verdicts = []
    for dtype, fault in cases:
        report = decomp.check(
            rms_norm,
            partial(kernel, fault=fault),
            like=partial(example, dtype=dtype),
            sizes={"rows": range(1, 41), "columns": range(2, 1025)},
            backward=True,
        )
        print(f"--- {fault or 'no fault'}\n{report}\n")
        verdicts.append(report.status == ("FAILED" if fault else "ok"))
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
