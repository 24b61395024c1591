"""Which calls each check is run on, and the running of them."""

import random
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch

from tests.conformance import catalogue, checks
from tests.conformance.comparison import Call, described
from tests.conformance.conversion import DTYPES, OutOfScopeError

#: The tensors in each list of a foreach sample: enough for every kind of number in its lists.
_LIST_LENGTH = 6


def _call(sample):
    return Call((sample.input, *sample.args), dict(sample.kwargs))


def _made(function, info, dtype, requires_grad=False):
    """Samples, straight from their function: the methods of OpInfo spend long on the call stack."""
    options = {"num_input_tensors": [_LIST_LENGTH]} if info.name in catalogue.FOREACH else {}
    return function(info, "cpu", dtype, requires_grad, **options) if function else []


def _samples(info, dtype, requires_grad=False):
    return [_call(x) for x in _made(info.sample_inputs_func, info, dtype, requires_grad)]


def _noncontiguous(info, dtype):
    return [_call(x.noncontiguous()) for x in _made(info.sample_inputs_func, info, dtype)]


def _references(info, dtype):
    return [_call(x) for x in _made(info.reference_inputs_func, info, dtype)]


def _errors(info, dtype):
    if info.error_inputs_func is None:
        return []
    return [_call(error.sample_input) for error in info.error_inputs_func(info, "cpu")]


def _differentiable(info, dtype):
    if not info.supports_autograd or dtype not in info.supported_backward_dtypes("cpu"):
        return []
    return _samples(info, dtype, requires_grad=True)


class Check(NamedTuple):
    """A check, where its calls come from, and their dtypes. None stands for no dtype."""

    run: Callable
    calls: Callable
    dtypes: tuple = tuple(DTYPES)


_ONE_OF_EACH_KIND = (torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex64)

CHECKS = {
    "samples": Check(checks.check_call, _samples),
    "noncontiguous": Check(checks.check_call, _noncontiguous),
    "references": Check(checks.check_call, _references),
    "errors": Check(checks.check_error, _errors, (None,)),
    "forms": Check(checks.check_forms, _samples, _ONE_OF_EACH_KIND),
    "gradients": Check(checks.check_gradients, _differentiable, (torch.float64, torch.complex128)),
    "vmap": Check(checks.check_vmap, _samples, (torch.int64, torch.float32)),
    "plan": Check(checks.check_plan, _samples, _ONE_OF_EACH_KIND),
    "lowered": Check(checks.check_lowered, _samples, _ONE_OF_EACH_KIND),
}


class Failure(NamedTuple):
    """One call that failed."""

    entry: str
    call: Call
    problem: str

    def __str__(self):
        return f"{self.entry}{self.call}\n      {self.problem}"


def _dtypes(info, check, chosen):
    if check.dtypes == (None,):
        return check.dtypes
    return [dtype for dtype in chosen or check.dtypes if dtype in info.supported_dtypes("cpu")]


def _judged(info, check, dtype, limit):
    """None for each call that passes, and a Failure for each that does not."""
    seed = f"{catalogue.label(info)} {dtype} {check.calls.__name__} {check.run.__name__}"
    rng = random.Random(seed)
    torch.default_generator.manual_seed(rng.getrandbits(32))
    random.seed(seed)  # Some samples draw from it.
    calls = check.calls(info, dtype)
    for call in rng.sample(calls, limit) if limit and limit < len(calls) else calls:
        try:
            check.run(info, call, rng)
        except OutOfScopeError:
            continue
        except Exception as error:
            yield Failure(catalogue.label(info), call, described(error))
        else:
            yield None


def outcomes(name, check, dtypes=None, limit=None):
    """For each call of the op `name` that can be judged, None or a Failure.

    `limit` is the most calls for each variant and dtype, chosen alike on every run. Error inputs
    are few, and are all run.
    """
    limit, check = None if check == "errors" else limit, CHECKS[check]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        return [
            outcome
            for info in catalogue.entries(name)
            for dtype in _dtypes(info, check, dtypes)
            for outcome in _judged(info, check, dtype, limit)
        ]
