"""The dtypes that an op takes and gives, found by calling it in each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from decomp.specification.examples import Sample
from prims import dtypes
from prims.core import Op
from prims.dtypes import DType
from prims.graph import leaves
from prims.prim import Prim
from refs.core.pointwise import Pointwise

#: The type variable of a rule.
VARIABLE = "T"
#: The dtype of each argument that has one, the computation dtype, and those of the results.
_Types = tuple[dict[str, str], str | None, list[str]]


@dataclass(frozen=True)
class DtypeRule:
    """The dtypes of a call and of its results, in which "T" stands for any one of `dtypes`."""

    dtypes: list[str]
    arguments: dict[str, str]
    #: Only a pointwise ref declares one.
    computation: str | None
    results: list[str]


@dataclass(frozen=True)
class DtypeFacts:
    """All that is known of an op's dtypes."""

    rules: list[DtypeRule]
    #: The dtypes in which the same call raises.
    refused: list[str]
    #: Those that a prim's declaration allows its data.
    declared: list[str] | None
    #: The kind of type promotion of a pointwise ref; "varies" if its arguments pick one.
    promotion: str | None


def names_of(found: Iterable[DType]) -> list[str]:
    """The names of these dtypes, lowest first."""
    return [name for name in dtypes.listed(frozenset(found)).split(", ") if name]


def dtype_facts(op: Op, examples: Mapping[DType, Sample]) -> DtypeFacts:
    """Gather the examples into a few rules. If the op takes none, nothing follows from them."""
    taken = {dtype: _types(op, x) for dtype, x in examples.items() if x.error is None}
    refused = (
        dtype
        for dtype, x in examples.items()
        if taken and x.error and dtype.name in _argument_types(op, x).values()
    )
    kind = op.declared.kind if isinstance(op, Pointwise) else None
    return DtypeFacts(
        _rules(taken),
        names_of(refused),
        names_of(op.dtypes) if isinstance(op, Prim) else None,
        "varies" if callable(kind) else kind and kind.name,
    )


def _type_of(x: object) -> str:
    if isinstance(x, np.ndarray):
        x = x.dtype
    return x.name if isinstance(x, np.dtype) else "None" if x is None else type(x).__name__


def _argument_types(op: Op, example: Sample) -> dict[str, str]:
    found = {}
    for name, x in op.arguments(example.call.args, example.call.kwargs).items():
        typed = (leaf for leaf in leaves(x) if isinstance(leaf, np.ndarray | np.dtype))
        if names := dict.fromkeys(map(_type_of, typed)):
            found[name] = " and ".join(names)
    return found


def _types(op: Op, example: Sample) -> _Types:
    computation = None
    if isinstance(op, Pointwise):
        arguments = op.prepared(op.arguments(example.call.args, example.call.kwargs))
        computation = op.dtypes_for(arguments)[0].name
    results = [
        _type_of(x) if x is None or isinstance(x, np.ndarray) else f"Python {_type_of(x)}"
        for x in example.results
    ]
    # The length of a list of results, as from `split`, is no matter of dtypes.
    is_list = len(set(results)) == 1 and len(results) > 1
    return _argument_types(op, example), computation, results[:1] if is_list else results


def _renamed(types: _Types, old: str, new: str) -> _Types:
    arguments, computation, results = types
    names = {old: new}
    return (
        {key: names.get(x, x) for key, x in arguments.items()},
        computation and names.get(computation, computation),
        [names.get(x, x) for x in results],
    )


def _rules(taken: Mapping[DType, _Types]) -> list[DtypeRule]:
    """Greedily, each time the rule that covers the most of the calls that are left."""
    left, rules = dict(taken), []

    def covered(pattern: _Types) -> list[DType]:
        return [x for x, types in left.items() if _renamed(pattern, VARIABLE, x.name) == types]

    while left:
        patterns = (
            _renamed(types, x.name, VARIABLE) if x.name in types[0].values() else types
            for x, types in left.items()
        )
        best = max(patterns, key=lambda pattern: len(covered(pattern)))
        found = covered(best)
        rules.append(DtypeRule(names_of(found) if VARIABLE in best[0].values() else [], *best))
        left = {x: types for x, types in left.items() if x not in found}
    return rules
