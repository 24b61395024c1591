"""Judging a unary op on every bit pattern of a dtype, in chunks that any executor can run."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from decomp.names import resolve
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.findings import Finding
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import NoAnswerError, oracle_for
from decomp.oracle.references import Reference
from decomp.oracle.triage import Triage
from decomp.oracle.truth import screen
from prims import dtypes
from prims.core import Array, Op
from prims.dtypes import DType
from refs.core.ref import Ref

_SWEPT = (dtypes.float16, dtypes.bfloat16, dtypes.float32)
#: The patterns in one call of the candidate, and in one task.
BLOCK, _CHUNK = 2**16, 2**22


def patterns(dtype: DType, start: int) -> Array:
    """The block of floats whose bits count up from `start`."""
    return np.arange(start, start + BLOCK, dtype=f"u{dtype.itemsize}").view(dtype)


@dataclass
class Chunk:
    """What was learnt from one chunk."""

    calls: int = 0
    values: int = 0
    #: For each run of inputs, the one that has the largest error, and that error in ULPs.
    worst: list[tuple[float, float]] = field(default_factory=list)
    #: The first block that was wrong, where the chunk ended, and what was wrong with it.
    wrong_block: int = 0
    findings: list[Finding] = field(default_factory=list)
    #: For each block that was not compared, why.
    unanswered: list[NoAnswerError] = field(default_factory=list)


@dataclass(frozen=True)
class Sweep:
    """The options of a check, in a form that can be sent to another process."""

    op: str
    #: None for the op's own ref.
    candidate: Candidate | None
    oracle: str | Callable[..., object]
    arrays: str
    max_ulp: float | None
    flush_subnormals: bool
    triage: Triage = field(default_factory=Triage)

    def chunk(self, dtype_name: str, start: int, stop: int) -> Chunk:
        """Judge the patterns from `start` to `stop`, as far as the first block that is wrong."""
        op, outcome = resolve(self.op), Chunk()
        candidate = self.candidate or Candidate(op.function)
        oracle = oracle_for(op, self.oracle, self.arrays)
        judge = Judge(Reference.of_op(op), candidate, oracle, self.max_ulp, self.flush_subnormals)
        judge, dtype = replace(judge, triage=self.triage), dtypes.as_dtype(dtype_name)
        sample = Call((np.ones(1, dtype),), {})
        (expected,) = oracle(sample).results
        ulps = judge.bound(op, sample, expected).ulps
        for first in range(start, stop, BLOCK):
            x = patterns(dtype, first)
            try:
                error, outcome.findings = self._block(judge, x, expected.value.dtype, ulps)
            except NoAnswerError as reason:
                outcome.unanswered.append(reason)
                continue
            outcome.calls += 1
            if error is not None:
                runs = error.reshape(-1, 16 if dtype.itemsize == 2 else BLOCK)
                at = runs.argmax(1) + np.arange(0, BLOCK, runs.shape[1])
                outcome.values += BLOCK
                outcome.worst += zip(map(float, x[at]), error[at].tolist(), strict=True)
            if outcome.findings:
                return replace(outcome, wrong_block=first)
        return outcome

    def _block(
        self, judge: Judge, x: Array, dtype: DType, ulps: float
    ) -> tuple[Array | None, list[Finding]]:
        """The judge sees only those elements that are not plainly within its least bound."""
        call = Call((x,), {})
        run = judge.candidate.run(call)
        actual = run.results[0] if run.results and not run.several else None
        plain = isinstance(actual, np.ndarray) and (actual.shape, actual.dtype) == (x.shape, dtype)
        if not (plain and self.oracle == "exact" and run.handed[0].tobytes() == x.tobytes()):
            verdict = judge(call)
            return next(iter(verdict.errors), None), verdict.findings
        assert actual is not None
        error, rest = screen(resolve(self.op), x, actual, ulps)
        if not rest.size:
            return error, []
        # Running the candidate again on fewer elements could take it down another path.
        verdict = replace(judge, candidate=Candidate(lambda _: actual[rest]))(Call((x[rest],), {}))
        error[rest] = verdict.errors[0]
        return error, [
            replace(f, index=(int(rest[f.index]),), shape=x.shape) for f in verdict.findings
        ]

    def outcomes(self, dtype: DType, executor: Executor | None) -> Iterator[Chunk]:
        """The outcome of each chunk in order. One that the executor loses raises its error."""
        total = 2 ** (8 * dtype.itemsize)
        size = min(total, _CHUNK)
        tasks = [(dtype.name, start, start + size) for start in range(0, total, size)]
        if executor is None and len(tasks) == 1:
            yield from (self.chunk(*task) for task in tasks)
            return
        with contextlib.ExitStack() as stack:
            if executor is None:
                # Threads that each silence warnings for a while may restore one another's filters.
                stack.enter_context(warnings.catch_warnings())
                executor = stack.enter_context(ThreadPoolExecutor(os.cpu_count()))
            futures = [executor.submit(self.chunk, *task) for task in tasks]
            try:
                yield from (future.result() for future in futures)
            finally:
                for future in futures:
                    future.cancel()


def swept_dtypes(op: Op, chosen: list[DType] | None) -> list[DType]:
    """The dtypes to sweep, by default both halves; or an error if `op` cannot be swept in them."""
    users = isinstance(op, Ref) and not op.body.__module__.startswith("refs.")
    if len(op.binder.required) != 1 or not (op.traits.elementwise or users):
        raise ValueError(f"check: exhaustive=True needs a pointwise op of one tensor; {op} is not.")
    chosen = list(_SWEPT[:2]) if chosen is None else chosen
    for dtype in chosen:
        if dtype not in _SWEPT:
            raise ValueError(
                f"check: exhaustive=True cannot sweep {dtype}. Use float16, bfloat16 or float32."
            )
        run = Candidate(op.function).run(Call((np.ones(2, dtype),), {}))
        if run.error or [np.shape(x) for x in run.results] != [(2,)]:
            why = run.error or "its result is not one tensor of the same shape"
            raise ValueError(f"check: exhaustive=True cannot sweep {op} in {dtype}: {why}")
    return chosen
