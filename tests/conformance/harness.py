"""Which calls each check is run on, the running of them, and the count of what was compared."""

import collections
import enum
import random
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch

from tests.conformance import catalogue, checks, known
from tests.conformance.comparison import Call, compare
from tests.conformance.conversion import DTYPES, OutOfScopeError

#: The tensors in each list of a foreach sample: enough for every kind of number in its lists.
_LIST_LENGTH = 6
#: A check that makes several calls of each sample takes this many at most, for a variant and dtype.
_MOST_SAMPLES = 100


def _call(sample):
    return Call((sample.input, *sample.args), dict(sample.kwargs))


def _made(function, info, dtype, requires_grad=False):
    """Samples, straight from their function: the methods of OpInfo spend long on the call stack."""
    options = {"num_input_tensors": [_LIST_LENGTH]} if info.name in catalogue.FOREACH else {}
    return function(info, "cpu", dtype, requires_grad, **options) if function else []


def _samples(info, dtype, requires_grad=False):
    return [_call(x) for x in _made(info.sample_inputs_func, info, dtype, requires_grad)]


def _some_samples(info, dtype):
    calls = _samples(info, dtype)
    return random.sample(calls, _MOST_SAMPLES) if len(calls) > _MOST_SAMPLES else calls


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

    trials: Callable
    calls: Callable
    dtypes: tuple = tuple(DTYPES)


_ONE_OF_EACH_KIND = (torch.bool, torch.int64, torch.bfloat16, torch.float32, torch.complex64)

CHECKS = {
    "samples": Check(checks.direct, _samples),
    "noncontiguous": Check(checks.noncontiguous, _samples),
    "references": Check(checks.direct, _references),
    "errors": Check(checks.direct, _errors, (None,)),
    "forms": Check(checks.forms, _some_samples, _ONE_OF_EACH_KIND),
    "layouts": Check(checks.layouts, _some_samples, (torch.int64, torch.float32, torch.complex64)),
    "gradients": Check(checks.gradients, _differentiable, (torch.float64, torch.complex128)),
    "vmap": Check(checks.vmapped, _some_samples, (torch.int64, torch.float32)),
    "plan": Check(checks.planned, _some_samples, _ONE_OF_EACH_KIND),
    "lowered": Check(checks.lowered, _some_samples, _ONE_OF_EACH_KIND),
}


class Status(enum.Enum):
    """What came of a call. Only the first is evidence that an op's results are right."""

    #: The results agree in all that the check compares.
    COMPARED = "compared"
    #: Eager raised, and so did refs, with the same class. That is what `errors` asks for.
    REFUSED = "refused alike"
    #: The results are random, uninitialised or empty, and agree in shape and dtype.
    NO_VALUES = "shapes only"
    #: Eager has no such kernel, form or derivative, or refs has no such dtype or layout.
    SKIPPED = "skipped"
    #: Every difference is one of `known.KNOWN`.
    EXCUSED = "excused"
    FAILED = "failed"


class Outcome(NamedTuple):
    """What came of one call, and how many of its elements were compared."""

    status: Status
    values: int = 0
    #: The call and its differences, if it has any.
    text: str = ""
    excuses: tuple = ()


def _outcome(info, check, trial):
    try:
        differences, values, refused = compare(trial)
    except OutOfScopeError:
        return Outcome(Status.SKIPPED)
    if not differences:
        compared = values or check == "layouts"
        status = Status.REFUSED if refused else Status.COMPARED if compared else Status.NO_VALUES
        return Outcome(status, values)
    where = f"{catalogue.label(info)}{trial.call} {trial.part}"
    excuses = [known.excuse(info.name, check, trial, where, x) for x in differences]
    left = [x for x, excuse in zip(differences, excuses, strict=True) if not excuse]
    text = "\n      ".join([where, *(x.text for x in left or differences)])
    return Outcome(Status.FAILED if left else Status.EXCUSED, 0, text, tuple(filter(None, excuses)))


def _outcomes(info, name, dtype, limit):
    check, seed = CHECKS[name], f"{catalogue.label(info)} {dtype} {name}"
    rng = random.Random(seed)
    torch.default_generator.manual_seed(rng.getrandbits(32))
    random.seed(seed)  # Some samples draw from it.
    calls = check.calls(info, dtype)
    for call in rng.sample(calls, limit) if limit and limit < len(calls) else calls:
        try:
            for trial in check.trials(info, call, rng):
                yield _outcome(info, name, trial)
        except OutOfScopeError:
            yield Outcome(Status.SKIPPED)


def _dtypes(info, check, chosen):
    if check.dtypes == (None,):
        return check.dtypes
    return [dtype for dtype in chosen or check.dtypes if dtype in info.supported_dtypes("cpu")]


def each_outcome(name, check, dtypes=None, limit=None):
    """The Outcome of each call of the op `name` under a check, as it is made.

    `limit` is the most samples for each variant and dtype, chosen alike on every run. Error inputs
    are few, and are all run.
    """
    for info in catalogue.entries(name):
        for dtype in _dtypes(info, CHECKS[check], dtypes):
            yield from _outcomes(info, check, dtype, None if check == "errors" else limit)


def outcomes(name, check, dtypes=None, limit=None):
    """All those Outcomes. A RuntimeWarning of NumPy's counts as an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        return list(each_outcome(name, check, dtypes, limit))


def verdict(check, outcomes):
    """The Status of an op under a check. It is COMPARED only if some call was, and none differs."""
    found = {x.status for x in outcomes}
    if check == "errors" and Status.REFUSED in found:
        found.add(Status.COMPARED)
    order = (Status.FAILED, Status.EXCUSED, Status.COMPARED, Status.NO_VALUES)
    return next((status for status in order if status in found), Status.SKIPPED)


class Tally:
    """The counts of one check: its calls and its ops by Status, and the elements compared."""

    def __init__(self):
        self.calls, self.ops, self.values = collections.Counter(), collections.defaultdict(list), 0

    def add(self, name, check, outcomes):
        """Count the outcomes of an op."""
        self.calls.update(x.status for x in outcomes)
        self.values += sum(x.values for x in outcomes)
        if outcomes:
            self.ops[verdict(check, outcomes)].append(name)


def table(tallies):
    """The tallies of some checks, in Markdown."""
    titles = ["`--check`", "Ops that agree", "Values", *(x.value.capitalize() for x in Status)]
    rows = [titles, ["---", *["--:"] * (len(titles) - 1)]]
    for check, tally in tallies.items():
        agree, total = len(tally.ops[Status.COMPARED]), sum(map(len, tally.ops.values()))
        counts = [f"{n:,}" for n in (tally.values, *(tally.calls[status] for status in Status))]
        rows.append([f"`{check}`", f"{agree} of {total}", *counts])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
