"""`primref lower --verify`: holding each rule, and then the whole lowered graph, to the model."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import refs
from decomp.cli.model_inputs import ModelInputs
from decomp.graphs.graph import Graph
from decomp.oracle.calls import Call, described
from decomp.oracle.divergence import first_wrong_rule
from decomp.oracle.nodes import UNSIMULATED, tight_finding
from prims import dtypes
from prims.core import Array, Tracer, Value
from prims.errors import TracingError
from prims.values import as_value
from refs.core import is_tensor, wrap

#: Outputs that differ by this share of their largest magnitude must be within the tight bound.
_SUSPECT = 1e-4
#: In half precision, that share is this many epsilons of the dtype instead.
_ROUNDINGS = 8
_REFUSALS = (RuntimeError, IndexError, ValueError)


class Verification(NamedTuple):
    """The verdict of `verify`. Its fields are keys of `--json`."""

    ok: bool
    message: str
    #: The largest difference between two outputs, as a share of the model's largest.
    error: float | None = None
    #: The first rule that changed a value, its op, and the place of the node in the model.
    rule: str | None = None
    op: str | None = None
    node: int | None = None


def verify(graph: Graph, lowered: Graph, choices: Sequence[ModelInputs]) -> Verification:
    """Whether `lowered` computes what `graph` does, on the first inputs that `graph` takes."""
    refusals = []
    for inputs in choices:
        try:
            wanted = _outputs(graph, inputs.values)
        except _REFUSALS as refusal:
            refusals.append(f"the model refuses {inputs.description}. {described(refusal)}")
        else:
            return _compared(graph, lowered, inputs, wanted)
    return Verification(
        False, f"Not verified: {refusals[0]} Pass some that it takes with --inputs."
    )


def _compared(
    graph: Graph, lowered: Graph, inputs: ModelInputs, wanted: list[object]
) -> Verification:
    values, on = inputs
    error, is_suspect, failure = None, True, None
    try:
        got = _outputs(lowered, values)
        measured = [_difference(*map(np.asarray, pair)) for pair in zip(wanted, got, strict=True)]
        largest = max((share for share, _ in measured), default=0.0)
        is_suspect = any(share > allowed for share, allowed in measured)
        error = largest if largest < math.inf else None
    except _REFUSALS as refusal:
        failure = f"Not verified: the lowered graph fails on {on}. {described(refusal)}"
    with contextlib.suppress(TracingError):  # A broken guard has been reported above.
        if found := first_wrong_rule(graph, lowered, values):
            message = f"Mismatch on {on} at {found}."
            return Verification(False, message, error, found.rule, found.op, found.index)
    if failure:
        return Verification(False, failure)
    differs = f"an output differs from the model's by {largest:.1e} of its largest magnitude"
    if is_suspect and not _is_within_rounding(graph, values, got):
        return Verification(False, f"Mismatch on {on}: no one rule is wrong, but {differs}.", error)
    return Verification(
        True, f"Verified on {on}: each rule is within its bound, and {differs}.", error
    )


def _outputs(graph: Graph, values: Sequence[Value]) -> list[object]:
    refs.manual_seed(0)
    return graph.flat.evaluate(*values)


def _difference(wanted: Array, got: Array) -> tuple[float, float]:
    """The largest difference as a share of the largest magnitude, and the share that is usual."""
    if wanted.shape != got.shape or wanted.dtype not in dtypes.ANY_INEXACT:
        return 0.0 if np.array_equal(wanted, got) else math.inf, _SUSPECT
    usual = max(_SUSPECT, _ROUNDINGS * float(dtypes.finfo(wanted.dtype).eps))
    a, b = wanted.astype(np.complex128), got.astype(np.complex128)
    with np.errstate(all="ignore"):
        largest = np.max(np.abs(a), initial=0, where=np.isfinite(a))
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        error = float(np.max(np.abs(a - b) / largest, initial=0, where=differs))
    return math.inf if math.isnan(error) else error, usual


def _is_within_rounding(graph: Graph, values: Sequence[Value], got: list[object]) -> bool:
    """Whether the model's own roundings could grow to that, as where two scores all but tie."""

    def model(*given: Value) -> object:
        outputs = graph.flat.evaluate(*(as_value(x) if is_tensor(x) else x for x in given))
        return [wrap(x) if isinstance(x, np.ndarray | Tracer) else x for x in outputs]

    try:
        return tight_finding(model, Call(tuple(values), {}), got) is None
    except UNSIMULATED:
        return False
