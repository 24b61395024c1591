"""Calls in a file, for a kernel that runs elsewhere, and the results that come back.

docs/file-formats.md describes both formats.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from decomp.files import FileFormatError, as_complex, read_metadata, read_tensors, write_tensors
from decomp.oracle.arrays import same_bits
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, Cotangents, Run
from decomp.oracle.checking import Check
from decomp.oracle.comparing import Comparison
from decomp.oracle.expected import Expected, last_place
from decomp.oracle.findings import Verdict, result_name
from decomp.oracle.freedoms import unjudged
from decomp.oracle.grouping import Shrink
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import NoAnswerError, Unsupported
from decomp.oracle.references import Reference
from decomp.oracle.replays import Replay, Source
from decomp.oracle.report import Report
from decomp.oracle.survey import Survey
from prims import dtypes
from prims.core import Array, using
from refs.shapes.queries import MemoryFormat

VERSION = 1
_CALLS, _RESULTS = "primref.calls", "primref.results"
_SAID = {_CALLS: "calls from --export", _RESULTS: "a kernel's results"}
#: A failure spells out the elements of a tensor that has at most so many.
_MOST_SPELLED = 16


class _UnwritableError(Exception):
    """An argument has no form in JSON."""


def export_calls(check: Check, path: Path) -> int:
    """Write the calls of a check of a reference against itself, and give their number.

    Those that must be refused are left out, since few kernels outside Python can refuse.
    """
    exporter = _Exporter(check.judge, Report(check.name))
    with using(overrides={}):
        check.put_calls_to(exporter)
    if not exporter.records:
        raise ValueError(f"{check.name} has no calls to export. Pass other dtypes, or inputs.")
    metadata = {"op": check.name, "calls": json.dumps(exporter.records, allow_nan=False)}
    identity = {"format": _CALLS, "version": str(VERSION), "id": _id(metadata, exporter.tensors)}
    write_tensors(path, exporter.tensors, identity | metadata)
    return len(exporter.records)


@dataclass
class _Exporter(Survey):
    """In place of counting a verdict, it keeps the call and what the call was held to."""

    records: list[dict[str, object]] = field(default_factory=list)
    tensors: dict[str, Array] = field(default_factory=dict)
    #: By id, the names of the tensors of a module's state, which many calls share.
    _shared: dict[int, str] = field(default_factory=dict)

    def take(
        self,
        call: Call,
        dtype: str | None = None,
        repeats: bool = False,
        shrink: Shrink | None = None,
    ) -> Verdict:
        """What is judged is the call as it will be read back, which has lost its strides."""
        reference, number, own = self.judge.reference, len(self.records), dict[str, Array]()

        def stored(x: Array) -> str:
            own[name := f"{number}.input.{len(own)}"] = np.array(x, order="C")
            return name

        try:
            arguments = {key: _encoded(x, stored) for key, x in _named(reference, call).items()}
            plain = _spelled(reference, arguments, own)
            call = replace(call, args=plain.args, kwargs=plain.kwargs)
            verdict = self.judge(call)
        except (NoAnswerError, _UnwritableError, TypeError):
            return Verdict()
        if verdict.comparisons:
            self.tensors |= own
            state = {key: {"tensor": self._state(number, key, x)} for key, x in call.state.items()}
            record = {"arguments": arguments, "state": state, "label": call.label}
            self.records.append(record | self._outcome(number, call, verdict))
        return Verdict(refusal=verdict.refusal)

    def _state(self, number: int, key: str, x: Array) -> str:
        name = self._shared.setdefault(id(x), f"{number}.state.{key}")
        self.tensors[name] = x
        return name

    def _outcome(self, number: int, call: Call, verdict: Verdict) -> dict[str, object]:
        run, op, results = verdict.run, self.judge.reference.op, list[object]()
        for place, y in enumerate(run.results):
            if not isinstance(y, np.ndarray | int | float | complex):
                results.append(_encoded(y, str))
                continue
            value, tolerance = np.asarray(y), np.zeros(np.shape(y))
            if expected := verdict.expected.get(name := result_name(place, run.several)):
                value, tolerance = expected.value, _tolerance(expected, verdict.comparisons[name])
            free = unjudged(op, call) if op else False
            self.tensors[f"{number}.expected.{place}"] = value
            self.tensors[f"{number}.tolerance.{place}"] = np.where(free, np.inf, tolerance)
            results.append({"tensor": f"{number}.expected.{place}"})
        for place, (before, after) in enumerate(zip(call.arrays(), run.handed, strict=True)):
            if not same_bits(before, after):
                self.tensors[f"{number}.updated.{place}"] = after
        return {"results": results, "several": run.several}


def _tolerance(expected: Expected, comparison: Comparison) -> Array:
    """How far from the rounded value a result can be, if it is within bounds of the exact one."""
    value = expected.value
    with np.errstate(all="ignore"):
        if value.dtype not in dtypes.ANY_INEXACT:
            return np.broadcast_to(comparison.allowed, value.shape).astype(float)
        rounding = np.abs(value.astype(expected.high.dtype) - expected.high - expected.low)
        bound = comparison.allowed * last_place(expected.high, value.dtype)
        found = np.nan_to_num(bound + rounding, nan=np.inf, posinf=np.inf)
        return np.where(np.isfinite(value) & np.not_equal(comparison.allowed, 0), found, 0.0)


def _named(reference: Reference, call: Call) -> Mapping[str, object]:
    """An op's arguments go by name with the defaults filled in, and a module's by number."""
    if reference.op:
        return reference.op.arguments(call.args, call.kwargs)
    return {str(place): x for place, x in enumerate(call.args)} | call.kwargs


def _spelled(
    reference: Reference, arguments: Mapping[str, object], tensors: Mapping[str, Array]
) -> Call:
    """The call that has these encoded arguments."""
    named = {key: _decoded(x, tensors) for key, x in arguments.items()}
    if reference.op:
        args, kwargs = reference.op.binder.spell(named)
        defaults = [key for key, x in kwargs.items() if reference.op.binder.is_default(key, x)]
        return Call(tuple(args), {k: x for k, x in kwargs.items() if k not in defaults})
    args = [named.pop(key) for key in [*named] if key.isdecimal()]
    return Call(tuple(args), named)


def _encoded(x: object, stored: Callable[[Array], str]) -> object:
    match x:
        case np.ndarray():
            return {"tensor": stored(x)}
        case np.dtype():
            return {"dtype": x.name}
        case float() if not math.isfinite(x):
            return {"float": str(x)}
        case complex():
            return {"complex": _encoded([x.real, x.imag], stored)}
        case slice():
            return {"slice": _encoded([x.start, x.stop, x.step], stored)}
        case MemoryFormat():
            return {"memory_format": x.name}
        case list() | tuple():
            return [_encoded(part, stored) for part in x]
        case None | bool() | int() | float() | str():
            return x
    if x is Ellipsis:
        return {"ellipsis": True}
    raise _UnwritableError


def _decoded(x: object, tensors: Mapping[str, Array]) -> object:
    match x:
        case {"tensor": str(name)}:
            return tensors[name]
        case {"dtype": str(name)}:
            return dtypes.as_dtype(name)
        case {"float": str(text)}:
            return float(text)
        case {"complex": [real, imag]}:
            return complex(*(float(str(_decoded(part, tensors))) for part in (real, imag)))
        case {"slice": [start, stop, step]}:
            return slice(start, stop, step)
        case {"memory_format": str(name)}:
            return MemoryFormat[name]
        case {"ellipsis": True}:
            return ...
        case list():
            return tuple(_decoded(part, tensors) for part in x)
        case dict():
            raise ValueError(f"{x} is no argument")
    return x


def _id(metadata: Mapping[str, str], tensors: Mapping[str, Array]) -> str:
    """A digest of all that a file of calls holds."""
    digest = hashlib.sha256(f"{metadata['op']}\n{metadata['calls']}\n".encode())
    for name, x in sorted(tensors.items()):
        digest.update(f"{name} {x.dtype.name} {list(x.shape)}\n".encode())
        digest.update(x.tobytes())
    return digest.hexdigest()


def _metadata_of(path: Path, kind: str = _CALLS) -> dict[str, str]:
    """The metadata of a file of calls or of results, once it is known to be that."""
    metadata = read_metadata(path, kind, VERSION, _SAID[kind])
    wanted = ("id", "op", "calls") if kind == _CALLS else ("calls_id",)
    if missing := [key for key in wanted if key not in metadata]:
        raise FileFormatError(path, f"its metadata lacks {missing[0]}.")
    return metadata


@dataclass(frozen=True)
class _Recorded(Candidate):
    """A kernel that has run already. It cannot be put to another call, so nothing is shrunk."""

    #: By the id of a call, its number and what came of it.
    runs: Mapping[int, tuple[int, Run]] = field(default_factory=dict)

    def run(
        self, call: Call, cotangents: Cotangents | None = None, poison: list[int] | None = None
    ) -> Run:
        """What the file of results holds for the call."""
        return self.runs[id(call)][1] if id(call) in self.runs else Run(error=Unsupported())

    def replay(self, call: Call, judge: Judge) -> Replay:
        """The call's number, and an outline of it."""
        outline = call.map(
            lambda x: x if x.size <= _MOST_SPELLED else Source(f"{x.dtype.name}{list(x.shape)}")
        )
        return Replay(f"call {self.runs[id(call)][0]}: {outline.source(judge.reference.name)}")


def judge_results(check: Check, calls_path: Path, results_path: Path) -> Report:
    """Judge what a kernel gave for exported calls. What they must give is computed anew."""
    metadata, answered = _metadata_of(calls_path), _metadata_of(results_path, _RESULTS)
    if metadata["op"] != check.name:
        raise FileFormatError(calls_path, f"it holds calls of {metadata['op']}, not {check.name}.")
    tensors = read_tensors(calls_path)
    if _id(metadata, tensors) != metadata["id"]:
        raise FileFormatError(calls_path, "it is damaged or was edited. Export it again.")
    if answered["calls_id"].strip() != metadata["id"]:
        why = f"its calls_id is not the id of {calls_path}. Run the kernel on that file again."
        raise FileFormatError(results_path, why)
    reference = check.judge.reference
    try:
        exported = [_call(reference, x, tensors) for x in json.loads(metadata["calls"])]
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        why = f"its calls are not those of this {check.name} ({error}). Export them again."
        raise FileFormatError(calls_path, why) from None
    skipped = _skipped(results_path, answered.get("skipped", ""), len(exported))
    remaining, runs = read_tensors(results_path), {}
    for number, (call, right) in enumerate(exported):
        if number in skipped:
            runs[id(call)] = number, Run(error=Unsupported("listed in the results as skipped"))
        else:
            runs[id(call)] = number, _run(results_path, number, call, right, remaining)
    if remaining:
        why = f"it has a tensor {min(remaining)}, which is the result of no call that was run."
        raise FileFormatError(results_path, why)
    kernel = _Recorded(check.judge.candidate.function, state=check.judge.candidate.state, runs=runs)
    return replace(
        check,
        judge=replace(check.judge, candidate=kernel),
        options=replace(check.options, dtypes=[], like=None),
        examples=None,
        given=[call for call, _ in exported],
        replay=kernel.replay,
    ).report()


def _call(
    reference: Reference, record: Mapping[str, Any], tensors: Mapping[str, Array]
) -> tuple[Call, Run]:
    """A call, and a run that has the form of its right results."""
    state = {key: tensors[x["tensor"]] for key, x in record["state"].items()}
    forms = [{key: (x.shape, x.dtype) for key, x in s.items()} for s in (state, reference.state)]
    if forms[0] != forms[1]:
        raise ValueError("the parameters differ")
    spelled = _spelled(reference, record["arguments"], tensors)
    call = replace(spelled, state=state, label=str(record["label"]), varies_state=bool(state))
    return call, Run([_decoded(x, tensors) for x in record["results"]], bool(record["several"]))


def _skipped(path: Path, text: str, count: int) -> set[int]:
    listed = re.findall(r"[^\s,\[\]]+", text)
    if wrong := [x for x in listed if not re.fullmatch("[0-9]{1,9}", x) or int(x) >= count]:
        why = f"skipped must list numbers of calls, from 0 to {count - 1}, and has {wrong[0]!r}."
        raise FileFormatError(path, why)
    return set(map(int, listed))


def _run(path: Path, number: int, call: Call, right: Run, remaining: dict[str, Array]) -> Run:
    """Take the tensors of one call out of those `remaining` in a file of results."""

    def taken(name: str, like: Array) -> Array:
        if name not in remaining:
            why = f"it has no tensor {name}. If call {number} was not run, list it in skipped."
            raise FileFormatError(path, why)
        return (as_complex if like.dtype in dtypes.COMPLEX else np.asarray)(remaining.pop(name))

    results = [
        taken(f"{number}.result.{place}", y) if isinstance(y, np.ndarray) else y
        for place, y in enumerate(right.results)
    ]
    updated = {f"{number}.updated.{place}": x for place, x in enumerate(call.arrays())}
    handed = [taken(name, x) if name in remaining else x for name, x in updated.items()]
    for name, x, left in zip(updated, updated.values(), handed, strict=True):
        if (left.shape, left.dtype) != (x.shape, x.dtype):
            raise FileFormatError(path, f"{name} must have the shape and dtype of its input.")
    return Run(results, right.several, handed, aliases=[False] * len(results))
