"""Reading an earlier JSON report, whose failures a later check is to tolerate."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from decomp.files import FileFormatError
from decomp.oracle.report import VERSION, Failure, Report
from decomp.oracle.triggers import CLASSES, MINOR, Signature, class_of, minor_concern
from prims import dtypes

T = TypeVar("T")

_ADVICE = "A baseline is what `primref check --json` prints, or a report's to_dict() as JSON."
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?|\binf\b|\bnan\b")
_FLOATS = {dtype.name: dtype for dtype in dtypes.ANY_FLOATING}


@dataclass(frozen=True)
class Baseline:
    """The failures that some reports had, by the name of the reference."""

    name: str
    failures: dict[str, list[Failure]]
    #: Whether it is the report of one check, rather than a collection that may lack some.
    is_single: bool

    @classmethod
    def read(cls, given: object) -> "Baseline":
        """Read a file, a Report, or what `to_dict` or `--json` gives."""
        name = "the baseline"
        if isinstance(given, str | os.PathLike):
            name = f"the baseline {given}"
            given = _parsed(Path(given), name)
        elif isinstance(given, Report):
            given = given.to_dict()
        elif not isinstance(given, dict):
            raise TypeError(f"check: baseline must be a path, a Report or a dict, got {given!r}.")
        try:
            _require_version(given)
            is_single = "reports" not in _as(dict, given, "the whole")
            failures: dict[str, list[Failure]] = {}
            for report in [given] if is_single else _field(given, "reports", list):
                failures.setdefault(_field(report, "op", str), []).extend(_failures(report))
        except (ValueError, OverflowError) as error:
            raise FileFormatError(name, str(error)) from None
        return cls(name, failures, is_single)

    def require_any(self, names: list[str]) -> None:
        """Refuse a baseline that is about none of these references."""
        if self.failures.keys().isdisjoint(names):
            held = ", ".join([*self.failures][:5]) or "nothing"
            why = (
                f"it is about {held}, not {', '.join(names[:5])}. Pass the file that goes with it."
            )
            raise FileFormatError(self.name, why)


def _parsed(path: Path, name: str) -> object:
    try:
        with path.open("rb") as file:
            return json.load(file)
    except OSError as error:
        raise FileFormatError(name, f"{error.strerror}. {_ADVICE}") from None
    except (ValueError, RecursionError) as error:
        raise FileFormatError(name, f"it is not JSON ({error}). {_ADVICE}") from None


def _as(kind: type[T], x: object, what: str) -> T:
    if not isinstance(x, kind):
        raise ValueError(f"it is no report: {what} is missing or of the wrong type. {_ADVICE}")
    return x


def _field(record: object, key: str, kind: type[T]) -> T:
    return _as(kind, record.get(key) if isinstance(record, Mapping) else None, repr(key))


def _names(record: object, key: str) -> list[str]:
    return [_as(str, x, f"one of {key!r}") for x in _field(record, key, list)]


def _require_version(record: object) -> None:
    version = record.get("version", VERSION) if isinstance(record, Mapping) else VERSION
    if _as(int, version, "'version'") > VERSION:
        raise ValueError(f"it has version {version}, and this primref reads {VERSION}. Upgrade it.")


def _failures(report: object) -> list[Failure]:
    """A report without a version has no signatures, and one that had a baseline has more."""
    _require_version(report)
    is_versioned = isinstance(report, dict) and "version" in report
    known = _field(report, "known", list) if is_versioned else []
    return [_failure(x, is_versioned) for x in (*_field(report, "failures", list), *known)]


def _failure(record: object, is_versioned: bool) -> Failure:
    kind, call, expected, actual = (
        _field(record, key, str) for key in ("kind", "call", "expected", "actual")
    )
    names, count = _names(record, "dtypes"), _field(record, "count", int)
    trigger: tuple[str, ...] = ()
    if is_versioned:
        signatures = list(map(_signature, _field(record, "signatures", list)))
        trigger = tuple(_names(record, "trigger"))
    else:
        classes = _classes(call, expected, actual) if kind.endswith("value") else None
        met = [[x] for x in classes] if classes else [[], *([x] for x in CLASSES)]
        signatures = [Signature(frozenset([name]), frozenset(x)) for name in names for x in met]
    failure = Failure(kind, call, (), {}, expected, actual, count=count, dtypes=tuple(names))
    minor = minor_concern(kind, trigger)
    return replace(failure, trigger=trigger, minor=minor, signatures=tuple(signatures))


def _signature(record: Mapping[str, object]) -> Signature:
    names, conditions = (frozenset(_names(record, key)) for key in ("dtypes", "conditions"))
    match record.get("inputs"):
        case None:
            return Signature(names, conditions)
        case [float() | int() as low, float() | int() as high]:
            return Signature(names, conditions, (float(low), float(high)))
    raise ValueError(f"it is no report: 'inputs' is not a pair of numbers. {_ADVICE}")


def _classes(call: str, expected: str, actual: str) -> frozenset[str] | None:
    """A failure without signatures that shows a minor fault stands for minor ones alone."""
    dtype = next((_FLOATS[x] for x in re.findall(r"\w+", call) if x in _FLOATS), None)
    x, wanted, got = (np.array(_NUMBER.findall(text), float) for text in (call, expected, actual))
    if dtype is None or not x.size or (wanted.size, got.size) != (1, 1):
        return None
    with np.errstate(all="ignore"):
        largest = x[[np.argmax(np.abs(x))]]
        found = class_of([largest.astype(dtype)], wanted.astype(dtype), got.astype(dtype))[0]
    return MINOR if found and CLASSES[found - 1] in MINOR else None
