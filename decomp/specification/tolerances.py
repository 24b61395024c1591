"""The error that `check` allows a kernel of an op, in each floating and complex dtype."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from decomp.oracle.bounds import Bound, bound_for
from decomp.oracle.entries import entry_of
from decomp.oracle.oracles import exact_answer
from decomp.specification.dtype_rules import names_of
from decomp.specification.examples import Sample
from prims import dtypes
from prims.core import Op
from prims.dtypes import DType


@dataclass(frozen=True)
class AllowedError:
    """The worst-case bound on results of these dtypes."""

    dtypes: list[str]
    bound: str


def is_judged_by_residuals(op: Op, example: Sample) -> bool:
    """Whether the call comes to a factorisation or a solve, which have no exact value here."""
    return bool(entry_of(op).residuals) and exact_answer(op, example.call).normwise


def allowed_errors(op: Op, examples: Mapping[DType, Sample]) -> list[AllowedError]:
    """The bound that the Judge takes for each dtype of result that the examples give."""
    bounds: dict[DType, str] = {}
    # Where calls in several dtypes give results of one, the call in that very dtype decides.
    for dtype, (call, results, _) in examples.items():
        for x in results:
            if isinstance(x, np.ndarray) and (x.dtype == dtype or x.dtype not in bounds):
                bounds[x.dtype] = _described(bound_for(op, call, x), x.dtype)
    groups = defaultdict(list)
    for dtype in sorted(bounds, key=list(dtypes.INFO).index):
        groups[bounds[dtype]].append(dtype)
    return [AllowedError(names_of(found), bound) for bound, found in groups.items()]


def _described(bound: Bound, dtype: DType) -> str:
    if not bound.ulps:
        return "correctly rounded" if dtype in dtypes.ANY_INEXACT else "exact"
    if not bound.growth:
        return f"{bound.ulps:g} ULP"
    condition = "κ" if math.isinf(bound.ceiling) else f"min(κ, {bound.ceiling:g})"
    if dtype in dtypes.HALF:
        return f"{bound.ulps:g} ULP + {bound.growth:g} {condition} ULP of float32"
    return f"{bound.ulps:g} + {bound.growth:g} {condition} ULP"
