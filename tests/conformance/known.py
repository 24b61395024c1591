"""The calls in PyTorch's database on which we are known to differ.

Each entry names its row of docs/differences.md, which gives the reason. An entry excuses wrong
values only as far as it says what they are instead: by a bound, or by a stand-in for eager's op.
"""

import re
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo

from tests.conformance import catalogue
from tests.conformance.comparison import compare
from tests.conformance.elements import widened


class Known(NamedTuple):
    """The differences of some ops under some checks that match `pattern`, call included."""

    ops: str
    checks: str
    pattern: str
    #: Words from the first cell of its row.
    row: str
    #: From our elements, eager's and the operands', whether each is as the row says.
    bound: Callable | None = None
    #: With this in place of PyTorch's function, the call must agree, or be within the bound.
    stand_in: Callable | None = None
    #: Where to look for it, if all dtypes would take long.
    dtypes: tuple = ()
    #: Whether it shows on every processor.
    is_certain: bool = True

    def covers(self, name, check, trial, text, difference):
        """Whether this entry accounts for a difference, which `text` describes with its call."""
        if not (
            check in self.checks.split()
            and name in self.ops.split()
            and re.search(self.pattern, text)
        ):
            return False
        if self.stand_in:
            with mock.patch(f"torch.{name}", self.stand_in(name)):
                return all(self.bound and self._bounds(x) for x in compare(trial).differences)
        return self._bounds(difference)

    def _bounds(self, difference):
        if difference.got is None or self.bound is None:
            return difference.got is None and self.bound is None
        with np.errstate(all="ignore"):
            arrays = map(widened, (difference.got, difference.want, *difference.operands))
            return bool(np.all(self.bound(*arrays)))


def excuse(name, check, trial, where, difference):
    """The entry that accounts for a difference in the call that `where` describes, or None."""
    text = f"{where}: {difference.text}"
    return next((x for x in KNOWN if x.covers(name, check, trial, text, difference)), None)


def _within(absolute=0.0, relative=0.0):
    return lambda got, want, *_: abs(got - want) <= absolute + relative * abs(want)


def _is_nearer(got, want, x):
    ours, theirs = got - x, want - x
    return (abs(ours.real) <= abs(theirs.real)) & (abs(ours.imag) <= abs(theirs.imag))


def _same_parts(a, b):
    pairs = ((a.real, b.real), (a.imag, b.imag))
    return np.logical_and(*(np.isclose(x, y, 1e-6, 0, equal_nan=True) for x, y in pairs))


def _scatter_by_a_write(name):
    def scatter(x, source, *layout, **options):
        result = x.clone()
        result.as_strided(*layout, **options).copy_(source)
        return result

    return scatter


def _each_prefix(name):
    def scan(x, dim):
        ends = range(1, x.shape[dim] + 1)
        return torch.stack([x.narrow(dim, 0, n).logsumexp(dim) for n in ends], dim)

    return scan


def _each_tensor(name):
    return lambda xs, y, **options: tuple(torch.add(x, y, **options) for x in xs)


def _copied_to_out(name):
    function = catalogue.member(torch, name)

    def through_a_copy(*args, out, **kwargs):
        result = function(*args, **kwargs)
        return out.resize_(result.shape).copy_(result)

    return through_a_copy


def _by_the_lower_factor(name):
    lower = torch.linalg.cholesky_ex

    def factor(a, upper):
        found = lower(a.mH)
        return type(found)((found.L.mH, found.info)) if name.endswith("_ex") else found.L.mH

    return factor


def _of_the_triangle(name):
    function, place = catalogue.member(torch, name), int(name != "cholesky_inverse")

    def masked(*args, upper=name == "triangular_solve"):
        a = args[place].triu() if upper else args[place].tril()
        result = function(*args[:place], a, upper=upper)
        return (result[0], args[place].clone()) if name == "triangular_solve" else result

    return masked


def _inverse_of_the_product(name):
    def inverse(factor, upper=False):
        lower = factor.triu().mH if upper else factor.tril()
        return torch.linalg.inv(lower @ lower.mH)

    return inverse


def _in_float32(name):
    function = catalogue.member(torch, name)
    return lambda x, grid, *args: function(x.float(), grid.float(), *args).to(x.dtype)


def _made_in_float64(name):
    function = catalogue.member(torch, name)
    return lambda *args, dtype=torch.float32, **kw: function(*args, dtype=torch.double, **kw).to(
        dtype
    )


def _of_contiguous(name):
    function = catalogue.member(torch, name)
    return lambda x, *args: function(x.contiguous(), *args)


_VALUES = "samples noncontiguous references forms vmap plan lowered"
_OTHER_ZERO = "has the other zero"
_BINARY = " ".join(
    {
        x.name
        for name in catalogue.OPERATORS
        for x in catalogue.entries(name)
        if isinstance(x, BinaryUfuncInfo)
    }
)
_WITH_A_NUMBER = r"\(([\d.]+, [^,]*|[^,]*, [\d.]+)\)"
_ATTENTION = "nn.functional.scaled_dot_product_attention"
_POOLS = " ".join(name for name in catalogue.OPERATORS if "_pool" in name)
_TRANSFORMS = " ".join(
    ["einsum", "stft", *(x for x in catalogue.OPERATORS if re.search("fft[2n]?$", x))]
)
_CONVOLUTIONS = [f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)]

KNOWN = [
    # Arguments.
    Known(
        _BINARY,
        "errors",
        rf"{_WITH_A_NUMBER} : raised (nothing|OutOfRange.*), expected TypeError",
        "A number, a NumPy scalar or an array",
    ),
    Known(
        "native_group_norm",
        "noncontiguous",
        "raised nothing.*is_contiguous",
        "only lack a CPU kernel",
        stand_in=_of_contiguous,
    ),
    # Rounding.
    Known(
        f"nn.functional.conv_transpose3d nn.functional.poisson_nll_loss {_ATTENTION}",
        _VALUES,
        r"\((float32|complex64|int64)",
        "Long sums that cancel",
        _within(2e-4),
    ),
    Known(
        "nn.functional.conv_transpose3d",
        "noncontiguous",
        r"\(float16",
        "Long sums that cancel",
        _within(2e-5),
        dtypes=(torch.float16,),
        is_certain=False,
    ),
    Known(
        _ATTENTION,
        "lowered",
        r"\(bfloat16",
        "Attention in half precision",
        _within(9 * 2**-9),  # The samples' values reach 9.
        dtypes=(torch.bfloat16,),
        is_certain=False,
    ),
    Known(
        "nn.functional.multi_head_attention_forward",
        _VALUES,
        r"\(float32",
        "Long sums that cancel",
        _within(2e-4, 1e-5),
        dtypes=(torch.float32,),
    ),
    Known(
        "grid_sampler_3d",
        "vmap",
        r"\(float32",
        "Long sums that cancel",
        _within(2e-7),
        dtypes=(torch.float32,),
        is_certain=False,
    ),
    Known(
        "linalg.matrix_power",
        "forms",
        r"\(float32",
        "Long sums that cancel",
        _within(relative=2e-6),
        dtypes=(torch.float32,),
        is_certain=False,
    ),
    Known(
        "nn.functional.cosine_embedding_loss",
        "lowered",
        r"\(bool",
        "Long sums that cancel",
        _within(2**-23),
        dtypes=(torch.bool,),
    ),
    Known(
        "masked.normalize",
        "gradients",
        "inf.*forward",
        "Long sums that cancel",
        _within(1e-13),
        dtypes=(torch.float64,),
        is_certain=False,
    ),
    Known(
        "nn.functional.multi_head_attention_forward",
        "vmap lowered",
        r"\(float32",
        "Logits in the thousands",
        _within(2e-2),
        dtypes=(torch.float32,),
        is_certain=False,
    ),
    Known(
        "nn.functional.linear_cross_entropy",
        "vmap",
        r"\(float32",
        "`linear_cross_entropy` that is nearly 0",
        lambda got, want, *_: (want == 0) & (got >= 0) & (got < 1e-11),
        dtypes=(torch.float32,),
    ),
    Known("stft", _VALUES, "return_complex=False", "Long sums that cancel", _within(2e-14)),
    Known(_ATTENTION, "gradients", "reverse", "Long sums that cancel", _within(2e-13)),
    Known(
        "nn.functional.interpolate nn.functional.upsample_bilinear nn.functional.grid_sample",
        "references",
        r"float32\[2, 3, 345, 456\]",
        "Coordinates in the hundreds",
        _within(1e-2),
        dtypes=(torch.float32,),
    ),
    Known(
        "nn.functional.grid_sample",
        "references",
        r"float16\[2, 3, 345, 456\]",
        "Half-precision `grid_sample`",
        _within(1e-2, 2**-7),
        stand_in=_in_float32,
        dtypes=(torch.float16,),
    ),
    Known(
        " ".join(name for name in catalogue.OPERATORS if name.startswith("signal.windows.")),
        _VALUES,
        "differs",
        "Windows in float32",
        _within(5e-7),
        stand_in=_made_in_float64,
        dtypes=(torch.float32,),
    ),
    Known(
        "nn.functional.embedding_bag",
        _VALUES,
        r"float16\[.*max_norm=[12]",
        "`embedding_bag` with `max_norm`",
        _within(2**-6),
        dtypes=(torch.bfloat16,),
    ),
    Known(
        "bfloat16 chalf half",
        _VALUES,
        r"\((float64|complex128)",
        "From float64 to half precision",
        _is_nearer,
        dtypes=(torch.float64,),
    ),
    # Zeros, infinities and NaN.
    Known(
        "clamp clamp_max clamp_min fmax fmin max maximum min minimum",
        "references",
        _OTHER_ZERO,
        "of `0.0` and `-0.0`",
        lambda got, want, x, y: (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y)),
        dtypes=(torch.float32, torch.bfloat16),
    ),
    Known(
        "nn.functional.softshrink",
        _VALUES,
        _OTHER_ZERO,
        "The zeros of `softshrink`",
        lambda got, want, *_: ~np.signbit(got),
    ),
    Known(
        "sinc",
        _VALUES,
        _OTHER_ZERO,
        "`sinc` of a whole number",
        lambda got, want, x, *_: (x == np.round(x)) & (x != 0),
        dtypes=(torch.float16,),
    ),
    Known(
        "polygamma special.polygamma",
        _VALUES,
        r", 1\) ",
        "`polygamma` of order 1",
        lambda got, want, x, *_: (got == np.inf) & (x < 0) & (x == np.round(x)),
        dtypes=(torch.int8,),
    ),
    Known(
        "nn.functional.tanhshrink",
        "references",
        _OTHER_ZERO,
        "`tanhshrink` that underflows",
        lambda got, want, x: np.signbit(got) == np.signbit(x),
        dtypes=(torch.float16,),
    ),
    Known(
        "nn.functional.linear_cross_entropy",
        _VALUES,
        rf"float16\[.*{_OTHER_ZERO}",
        "`linear_cross_entropy` in half precision",
        lambda got, want, *_: ~np.signbit(got),
        dtypes=(torch.float16,),
    ),
    Known(
        "native_layer_norm nn.functional.layer_norm",
        _VALUES,
        _OTHER_ZERO,
        "A layer norm of constant data",
        lambda got, want, *_: np.signbit(got),
    ),
    Known(
        "float_power",
        "references",
        "differs",
        "Complex `0 ** 0`",
        lambda got, want, x, y: (x == 0) & np.where(y == 0, got == 1, (y.real < 0) & np.isnan(got)),
        dtypes=(torch.complex128,),
    ),
    Known(
        "sigmoid",
        "references",
        "differs",
        "Complex `sigmoid`",
        lambda got, want, x: (got == 0) & (x.real == -np.inf) & ~np.isfinite(x.imag),
        dtypes=(torch.complex64,),
    ),
    Known(
        "log1p",
        "references",
        "differs",
        "Complex `log1p`",
        lambda got, want, x: ~np.isfinite(x) & _same_parts(got, np.log(x + 1)),
        dtypes=(torch.complex64,),
    ),
    Known(
        "logaddexp",
        "references",
        "differs",
        "Complex `logaddexp`",
        lambda got, want, x, y: ~np.isfinite([got, want, x + y]).any(axis=0),
        dtypes=(torch.complex64,),
    ),
    Known(
        "cov",
        _VALUES,
        r"\(complex.*correction=[1-9]",
        "Complex `cov`",
        lambda got, want, *_: (got.real == want.real) & ~np.isfinite([got.imag, want.imag]).any(0),
        dtypes=(torch.complex128,),
        is_certain=False,
    ),
    Known(
        "logcumsumexp",
        _VALUES,
        r"\(complex",
        "Complex `logcumsumexp`",
        lambda got, want, *_: abs(np.exp(got - want) - 1) < 1e-5,
        dtypes=(torch.complex64,),
    ),
    # Memory order.
    Known(_POOLS, "layouts", "channels-last: .*has strides", "pooling for channels-last input"),
    Known(_TRANSFORMS, "layouts", "has strides", "The strides of FFTs"),
    Known(
        " ".join(f"nn.functional.{x}" for x in ("pixel_unshuffle", *_CONVOLUTIONS)),
        "layouts",
        "channels-last: .*has strides",
        "Whether a convolution",
    ),
    Known(
        "ldexp __radd__ __rand__ __rdiv__ __rmul__ __ror__ __rxor__",
        "layouts",
        r"\(\w+\[\d+, \d+, \d+\].*, \w+\[\d+, .*has strides",
        "operands that lie in different orders",
    ),
    # Writes.
    Known("gather", "errors", r"out=int64\[1\].*raised nothing", "`resize_` or `out=` that needs"),
    Known("addbmm", "forms", "addbmm_: raised .*doesn't match", "`addbmm_`"),
    Known("normal", "forms", "empty out=: raised nothing", "`out=` of `normal`"),
    Known("fft.ihfft2 fft.ihfftn", "forms", "out=", "`out=` of `ihfft2`", stand_in=_copied_to_out),
    Known("split_with_sizes_copy unbind_copy", "forms", "out=.*expected NoneType", "`unbind_copy`"),
    # Derivatives and transforms.
    Known(
        "as_strided as_strided_copy",
        "gradients vmap",
        "raised .*cannot reach the memory",
        "`as_strided` of a tensor that is no view",
    ),
    Known(
        "as_strided_scatter",
        "gradients",
        "reverse",
        "Gradient of `as_strided_scatter`",
        stand_in=_scatter_by_a_write,
    ),
    Known(
        "nn.functional.hardsigmoid",
        "gradients",
        "differs",
        "Gradient of `hardsigmoid`",
        _within(relative=2**-24),
    ),
    Known(
        "logcumsumexp",
        "gradients",
        "forward",
        "Forward mode of `logcumsumexp`",
        stand_in=_each_prefix,
    ),
    Known(
        "masked.logaddexp",
        "gradients",
        "forward",
        "Forward mode of `masked.logaddexp`",
        lambda got, want, *_: (got == 0) & np.isnan(want),
    ),
    Known(
        "_foreach_add",
        "gradients",
        "forward",
        "Forward mode of `_foreach_add`",
        stand_in=_each_tensor,
    ),
    Known(
        "argwhere bincount repeat_interleave",
        "vmap",
        "raised RuntimeError: vmap",
        "`vmap` of an op whose shape depends on data",
    ),
    Known(
        "cholesky_inverse",
        "gradients",
        "forward",
        "Forward mode of `cholesky_inverse`",
        stand_in=_inverse_of_the_product,
    ),
    Known(
        "cholesky_inverse cholesky_solve triangular_solve",
        "gradients",
        "differs",
        "in the triangle that they do not read",
        stand_in=_of_the_triangle,
    ),
    Known(
        "linalg.cholesky linalg.cholesky_ex cholesky",
        "gradients",
        "'upper': True.*reverse",
        "a complex `cholesky` with `upper=True`",
        stand_in=_by_the_lower_factor,
        dtypes=(torch.complex128,),
    ),
    Known("linalg.lstsq", "layouts", "result 0 .* has strides", "The solution of `linalg.lstsq`"),
    Known("unravel_index", "layouts", "has strides", "The coordinates from `unravel_index`"),
    Known("linalg.ldl_solve", "vmap", "raised .*an earlier row", "Pivots of `linalg.ldl_solve`"),
    Known("lu", "forms", r"True.*(out=|\.lu).*the result is \(\('LU'", "`lu` with `get_infos`"),
    Known("cholesky_inverse", "vmap", "the other zero", "The sign of a zero", _within()),
    Known("tensor_split", "lowered", "raised .*number of results", "A traced `tensor_split`"),
]
