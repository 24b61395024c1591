"""The calls in PyTorch's database on which we are known to differ, and why."""

import re
from typing import NamedTuple

import torch


class Known(NamedTuple):
    """The failures of some ops under some checks whose text matches `pattern`."""

    ops: str
    checks: str
    pattern: str
    reason: str
    #: Where to look for it, if all dtypes would take long.
    dtypes: tuple = ()

    def covers(self, name, check, failure):
        """Whether this entry accounts for `failure`."""
        applies = name in self.ops.split() and check in self.checks.split()
        return applies and bool(re.search(self.pattern, str(failure), re.DOTALL))


_VALUES = "samples noncontiguous references forms plan"
LONG_SUMS = "nn.functional.conv_transpose3d nn.functional.scaled_dot_product_attention"

KNOWN = [
    Known(
        LONG_SUMS,
        _VALUES,
        "(float32|complex64).*narrowly differ",
        "Long sums that cancel round in another order; now and then eager is the luckier.",
    ),
    Known(
        "nn.functional.grid_sample",
        "references",
        r"float32\[2, 3, 345, 456\].*differ",
        "Coordinates in the hundreds round differently in float32, in eager as much as here.",
        (torch.float32,),
    ),
    Known(
        "float_power",
        "references",
        r"got \(1\+0j\), expected \(nan\+nanj\).* for 0j, 0j",
        "Complex 0 ** 0 is 1. Eager agrees only if the exponent is a number.",
        (torch.complex128,),
    ),
    Known(
        "sigmoid",
        "references",
        r"got 0j, expected \(nan\+nanj\).* for \(-inf",
        "At a real part of -inf we give the limit, 0, whatever the imaginary part.",
        (torch.complex64,),
    ),
    Known(
        "logaddexp",
        "references",
        r"expected \(.*nan.*\).* for \(.*inf",
        "Where both operands have infinite parts, eager's imaginary part is NaN.",
        (torch.complex64,),
    ),
    Known(
        "native_group_norm",
        "noncontiguous",
        "raised nothing.*is_contiguous",
        "Eager's kernel takes only contiguous input.",
    ),
    Known(
        "gather",
        "errors",
        r"out=int64\[1\].*raised nothing",
        "Eager grows out= over the index that lies beside it. We give it new memory.",
    ),
    Known("addbmm", "forms", "addbmm_.*doesn't match", "No in-place op resizes its target."),
    Known("normal", "forms", "empty out=: raised nothing", "Eager fails to resize out=."),
    Known(
        "fft.ihfft2 fft.ihfftn",
        "forms",
        "out=.*expected 0j",
        "Over one dim, eager leaves out= unwritten.",
    ),
    Known("unbind_copy", "forms", "out=.*expected NoneType", "We return out=, as every op does."),
    Known(
        "as_strided as_strided_copy",
        "gradients vmap",
        "cannot reach the memory",
        "The memory around a tensor has no history and no batch.",
    ),
    Known(
        "as_strided_scatter",
        "gradients",
        r"reverse: result 0.*(got|expected) (0\.0|0j)[, ]",
        "Eager's gradient passes through the replaced elements, and not through the rest.",
    ),
    Known(
        "logcumsumexp",
        "gradients",
        r"forward.*(narrowly differ|expected \(?nan)",
        "Eager's forward mode adds 1e-13 to a sum that may be smaller, and overflows.",
    ),
    Known(
        "_foreach_add",
        "gradients",
        r"\[\]=.*forward",
        "Eager reads a 0-d tensor as a number, and loses its tangent.",
    ),
    Known(
        "argwhere bincount repeat_interleave",
        "vmap",
        "RuntimeError: vmap",
        "The shape depends on the data. PyTorch falls back on a loop, which we never do.",
    ),
    Known(
        "tensor_split",
        "lowered",
        "number of results",
        "A graph has a fixed number of results, so a tensor cannot give their count.",
    ),
]
