"""`prove`: decide in limited time whether a decomposition is its op's formula over the reals."""

import math
import numbers
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from decomp.aten.rules import AtenRule, RuleForm
from decomp.names import resolve
from decomp.oracle.calls import described, spelled
from decomp.oracle.entries import entry_of, has_formula
from decomp.oracle.inputs.pointwise import Elementwise
from decomp.oracle.tables import with_table
from prims.core import Op
from prims.values import quiet


@dataclass(frozen=True)
class Counterexample:
    """A call in float64 at which the candidate is wrong, even when nothing is rounded."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    expected: Any
    #: The candidate's value, or the error that it raised.
    actual: Any
    #: The call as Python.
    call: str = field(repr=False)

    def __str__(self) -> str:
        raised = isinstance(self.actual, Exception)
        actual = described(self.actual) if raised else spelled(self.actual)
        return f"{self.call} is {spelled(self.expected)}, but the candidate gives {actual}"


@dataclass(frozen=True)
class Proof:
    """The outcome of `prove`. It is true only if its status is 'proved'."""

    op: str
    status: Literal["proved", "refuted", "unknown"]
    #: Why it is not proved.
    reason: str = ""
    counterexample: Counterexample | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __str__(self) -> str:
        return f"{self.op}: {self.status}" + (f": {self.reason}" if self.reason else "")


class _OutOfTime(BaseException):
    """No Exception, so that neither SymPy nor a candidate swallows it."""


def prove(
    op: object, candidate: Callable[..., object] | None = None, *, timeout: float = 30.0
) -> Proof:
    """Compare the prims of a pointwise decomposition with the op's formula, over the reals.

    Operands and parameters stay symbolic, and each branch is compared by itself. A proof says
    nothing of rounding, overflow, operands that are not finite or the sign of zero: `check` does.

    Args:
        op: a pointwise ref or prim, or its name.
        candidate: a function of our Tensors or of PyTorch's, with the signature of the op or the
            ATen overload; None for the op's own ref.
        timeout: the seconds after which the answer is 'unknown'.
    """
    key, op = op, resolve(op)
    if candidate is not None and not callable(candidate):
        raise TypeError(f"prove: the candidate must be a function or None, got {candidate!r}.")
    if not (isinstance(timeout, numbers.Real) and 0 < float(timeout) < math.inf):
        raise ValueError(f"prove: timeout must be a positive number of seconds, got {timeout!r}.")
    if candidate is not None and not (form := RuleForm.of(key, candidate)).is_plain:
        candidate = AtenRule(op, [form])
    decide = _decision(op, with_table(op.function if candidate is None else candidate))
    try:
        return _within(min(timeout, threading.TIMEOUT_MAX), decide)
    except TimeoutError:
        return Proof(op.name, "unknown", f"there was no answer within {timeout:g} s")


def _within(seconds: float, function: Callable[[], Proof]) -> Proof:
    """Signals reach only the main thread, so a thread of its own stops at its first late call."""
    outcome: Future[Proof] = Future()
    deadline, now = time.monotonic() + seconds, time.monotonic

    def watch(*_: object) -> None:
        if now() > deadline:
            raise _OutOfTime

    def run() -> None:
        try:
            sys.settrace(watch)
            outcome.set_result(quiet().run(function))
        except BaseException as error:
            sys.settrace(None)
            outcome.set_exception(TimeoutError() if isinstance(error, _OutOfTime) else error)

    threading.Thread(target=run, name="prove", daemon=True).start()
    return outcome.result(seconds)


def _decision(op: Op, candidate: Callable[..., object]) -> Callable[[], Proof]:
    # These load SciPy, which is not to be cut short by the time limit.
    from decomp.oracle.proofs import algebra, claims, witnesses

    def refuted(found: witnesses.Witness) -> Proof:
        call, expected, actual = found
        example = Counterexample(call.args, call.kwargs, expected, actual, call.source(op.name))
        return Proof(op.name, "refuted", str(example), example)

    def require_general(claim: claims.Claim) -> None:
        """The body of a pointwise ref is traced without shapes, and so cannot depend on them."""
        if candidate is op.function:
            return
        for path in claim.ways:
            if path.graph:
                claim.require_general(candidate, path)
        inputs = entry_of(op).inputs
        for name in inputs.statics if isinstance(inputs, Elementwise) else ():
            raise algebra.UnsupportedError(
                f"it is right for the few values of {name} that were tried"
            )

    def decide() -> Proof:
        if not has_formula(op):
            return Proof(op.name, "unknown", "only a built-in pointwise op has a formula")
        reasons = []
        try:
            every = list(claims.claims(op, candidate))
            # Sampling can only refute, but it does so much sooner.
            for claim in every:
                if found := witnesses.witness(claim, witnesses.grid(claim)):
                    return refuted(found)
            for claim in every:
                for region, standing in claim.regions():
                    if standing is claims.Standing.HOLDS:
                        continue
                    if found := witnesses.witness(claim, witnesses.points_in(region)):
                        return refuted(found)
                    if standing is claims.Standing.OPEN:
                        reasons.append(
                            claim.failure or f"the two were not shown to be equal {region}"
                        )
            for claim in () if reasons else every:
                require_general(claim)
        except algebra.UnsupportedError as error:
            reasons.append(str(error))
        return Proof(op.name, "unknown", reasons[-1]) if reasons else Proof(op.name, "proved")

    return decide
