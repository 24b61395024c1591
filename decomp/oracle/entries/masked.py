"""Entries of the masked reductions and normalisations."""

import math

import numpy as np

from decomp.oracle.calls import call
from decomp.oracle.entries.notation import real_part
from decomp.oracle.entries.reductions import EXPONENTIAL, FACTORS, factors
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import NORMALISED, ORDERED, SUMMED
from prims import dtypes
from prims.core import Array, Shape
from prims.dtypes import DType
from prims.signatures import Arguments
from refs import masked


def _mask(d: Draw, shape: Shape, dim: int) -> Array:
    """Each row keeps its last element: PyTorch leaves the result of an empty row undefined."""
    mask = d.mask(*d.pick("mask is", shape, shape[dim % len(shape) :]))
    np.moveaxis(mask, dim % len(shape) - len(shape), 0)[-1:] = True
    return mask


def _in_a_dtype(d: Draw) -> Arguments:
    return d.options(dtype=[d.wider if d.dtype in dtypes.INEXACT else d.dtype])


def _along(d: Draw, *leading: object, several: bool = False, **options: object) -> Calls:
    shape, dim = d.along(least=1, lanes=1)
    x = factors(d, d(*shape)) if d.serves(masked.prod, masked.cumprod) else d(*shape)
    options |= _in_a_dtype(d) | d.options("keepdim")
    options |= {"mask": _mask(d, shape, dim)} if d.pick("masked", True, False) else {}
    both = list(dict.fromkeys([dim % len(shape), 0]))
    yield call(x, *leading, d.pick("form", dim, both, None) if several else dim, **options)
    yield from (call(d(), *leading, 0, mask=np.array(True)), call(d(2, 3), *leading, 2))
    yield from (call(d(2, 3), *leading, 1, mask=d.mask(*shape)) for shape in ((2,), (1, 2, 3)))


def _truncates_a_coarse_float(eps: float, input: Array, dtype: DType | None, **_: object) -> bool:
    """Of large integers, the last place of a float32 result decides which one it is cut to."""
    is_integral = input.dtype in dtypes.INTEGRAL and dtype not in dtypes.INEXACT
    return is_integral and bool(np.abs(real_part(input)).max(initial=0) > 2**8)


@family(masked.sum, masked.mean, regimes=SUMMED)
@family(masked.prod, regimes=FACTORS)
@family(masked.amax, masked.amin, regimes=ORDERED)
@family(masked.logsumexp, regimes=EXPONENTIAL, shifts=True, unjudged=_truncates_a_coarse_float)
def _reduction(d: Draw) -> Calls:
    return _along(d, several=True)


@family(masked.argmax, masked.argmin, masked.median, regimes=ORDERED)
@family(masked.cumsum, regimes=SUMMED)
@family(masked.cumprod, regimes=FACTORS)
@family(masked.softmax, masked.log_softmax, masked.softmin, regimes=EXPONENTIAL, shifts=True)
def _one_dim(d: Draw) -> Calls:
    return _along(d)


@family(masked.var, masked.std, regimes=NORMALISED)
def _spread(d: Draw) -> Calls:
    option = d.options(correction=(0, 0.5)) or d.options(unbiased=[False])
    return _along(d, several=True, **option)


@family(masked.norm, masked.normalize, regimes=NORMALISED)
def _norm(d: Draw) -> Calls:
    order = d.pick("order", 2, 1, 3, 0, math.inf, -math.inf)
    return _along(d, order, several=d.serves(masked.norm), **d.options(eps=[4.0]))


@family(masked.logaddexp, regimes=EXPONENTIAL)
def _logaddexp(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    other = d.broadcasting("other", shape)
    masks = d.optional(input_mask=d.mask(*shape), other_mask=d.mask(*other))
    yield call(d(*shape), d(*other), **masks, **_in_a_dtype(d))
    yield from (call(d(2), d(3)), call(d(3), d(3), input_mask=d.mask(2, 3)))
