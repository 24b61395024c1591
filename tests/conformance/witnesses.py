"""What is known of a call's exact result, for the elements on which refs and eager disagree."""

import functools

import numpy as np
import torch

from decomp.oracle.expected import Accuracy
from decomp.oracle.truth import formula_of, truth
from prims import dtypes
from refs.core.ref import REFS
from tests.conformance.conversion import (
    copied,
    is_tensor,
    leaves,
    mapped,
    tensors,
    to_array,
    to_numpy,
    to_refs,
    with_tensors,
)
from tests.conformance.elements import RELATIVE, widened

_PERTURBATIONS = 8
#: Eager's own rounding in double precision, on samples of ordinary size. Perturbations do not show
#: it where terms cancel whatever the operands are, as in the gradient of a softmax of one element.
_DOUBLE_ROUNDING = 1e-14


def _is_inexact(dtype):
    return dtype.is_floating_point or dtype.is_complex


def _in_double(x):
    dtype = x.dtype if is_tensor(x) else x
    if not isinstance(dtype, torch.dtype) or not _is_inexact(dtype):
        return x
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return x.detach().to(wide, copy=True) if is_tensor(x) else wide


def _is_double(array):
    return dtypes.INFO[array.dtype].real == dtypes.float64


def _perturbation(like):
    """By how much operands are moved: the tolerance of the dtype that computes `like`."""
    return RELATIVE[dtypes.float64 if _is_double(like) else dtypes.float32]


def _perturbed(arguments, relative, seed):
    """`arguments`, with each element moved at random. If all are integers, the first tensor's."""
    generator, given = torch.Generator().manual_seed(seed), tensors(arguments)
    if given and not any(_is_inexact(x.dtype) for x in tensors(arguments[0])):
        given[0] = given[0].double()
    for i, x in enumerate(given):
        if _is_inexact(x.dtype):
            given[i] = x * (1 + relative * torch.randn(x.shape, dtype=x.dtype, generator=generator))
    return with_tensors(arguments, given)


def double_runs(program, call):
    """Eager in double precision, as a function of the size and the seed of a perturbation.

    It gives the leaves of the result and then the tensor arguments, or None if eager raises.
    """

    @functools.cache
    def run(relative=0.0, seed=0):
        arguments = mapped(_in_double, copied(call))
        args, kwargs = _perturbed(arguments, relative, seed) if relative else arguments
        try:
            torch.set_default_dtype(torch.float64)
            return leaves((program(torch, *args, **kwargs), tensors((args, kwargs))))
        except Exception:
            return None
        finally:
            torch.set_default_dtype(torch.float32)

    return run


class InDouble:
    """The witness that is eager in double precision, for the leaf `index`, which is like `like`.

    A witness has `exact(at)`, the values at flat positions or None, and `noises`, functions that
    each say how far those values move under one small perturbation of the operands.
    """

    def __init__(self, runs, index, like, is_last):
        self.runs, self.index, self.like = runs, index, like
        self.floor = _DOUBLE_ROUNDING if is_last and _is_double(like) else 0.0
        self.noises = [functools.partial(self._noise, seed) for seed in range(_PERTURBATIONS)]

    def exact(self, at, *perturbation):
        run = self.runs(*perturbation)
        array = to_array(run[self.index]) if run else None
        return np.ravel(array)[at] if run and array.shape == self.like.shape else None

    def _noise(self, seed, at):
        moved = self.exact(at, _perturbation(self.like), seed)
        return self.floor + (0 if moved is None else abs(widened(moved) - widened(self.exact(at))))


@functools.cache
def _has_formula(name):
    """Whether `name` is a pointwise op that the oracle defines by a formula."""
    return name in REFS and formula_of(REFS[name]) is not None


class ByFormula:
    """The witness that is the oracle's formula. Where an operand is not finite, eager decides."""

    def __init__(self, name, call, like):
        self.name, self.like = name, like
        self.call = call.args, {k: v for k, v in call.kwargs.items() if k != "out"}
        self.noises = [self._noise]

    def _operands(self, at):
        given = map(to_numpy, tensors(self.call))
        return [np.broadcast_to(x, self.like.shape).flat[at] if x.ndim else x for x in given]

    def _evaluate(self, operands, found, accuracy=Accuracy.DOUBLE):
        finite = np.ones(found.shape, bool)
        for x in operands:
            finite &= np.isfinite(widened(x))
        if finite.any():
            picked = (x[finite] if x.ndim else x for x in operands)
            args, kwargs = to_refs(with_tensors(self.call, picked))
            found[finite] = truth(REFS[self.name], args, kwargs, accuracy).value
        return found

    def exact(self, at):
        return self._evaluate(self._operands(at), self.like.flat[at], Accuracy.JUDGING)

    def _noise(self, at):
        operands = [x if x.dtype == bool else widened(x) for x in self._operands(at)]
        blank = widened(np.zeros_like(self.like, shape=at.shape))
        centre, total = self._evaluate(operands, blank.copy()), 0
        for i, x in enumerate(operands):
            if x.dtype != bool:
                moved = np.asarray(x * (1 + _perturbation(self.like)))
                moved = self._evaluate([*operands[:i], moved, *operands[i + 1 :]], blank.copy())
                total = total + abs(moved - centre)
        return total


def witnesses(runs, index, like, call, formula):
    """The witnesses of one leaf, the cheapest first."""
    by_formula = _has_formula(formula)
    in_double = InDouble(runs, index, like, is_last=not by_formula)
    return [in_double, ByFormula(formula, call, like)] if by_formula else [in_double]
