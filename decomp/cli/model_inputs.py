"""The inputs that a model is verified on: a user's arrays, and seeded ones for the rest."""

import itertools
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

import prims
from decomp.cli.console import UsageError
from decomp.cli.loading import load_arrays
from decomp.graphs.graph import Graph
from decomp.lowering.lower import lower_quietly
from decomp.table import built_in, decomposition_table, registered
from prims import dtypes
from prims.core import Array, Number, Value
from prims.errors import TracingError
from prims.graph import Environment, FlatGraph, Node, Variable
from prims.symbolic import Symbolic, example_of
from prims.traits import Rounding
from prims.values import SCALAR

#: The least and the greatest value of each input that is used as an index.
Ranges: TypeAlias = dict[Variable, tuple[int, int]]


class ModelInputs(NamedTuple):
    """A value for each input of a flat graph, and what to call them."""

    values: list[Value]
    description: str


def inputs_for(graph: Graph, path: Path | None) -> list[ModelInputs]:
    """The arrays in the file at `path`, if there is one, and drawn ones for what it lacks.

    In the first, indices have their whole range. The others are for a model that refuses that.
    """
    convention, sizes = graph.convention, Environment()
    count = len(convention.inputs) - len(convention.state) - len(convention.derived)
    traced = convention.inputs[:count]
    given = _read(path, dict(traced)) if path else {}
    sizes.define([dict(traced)[name] for name in given], list(given.values()))
    lacking = [x for name, x in traced if name not in given]
    has_integers = any(type(x) is Variable and x.dtype in dtypes.INTEGER for x in lacking)
    ranges = _index_ranges(graph) if has_integers else {}
    parts = [f"the inputs in {path}"] * bool(given) + ["random inputs"] * bool(lacking)

    def inputs(divisor: int, note: str) -> ModelInputs:
        random = np.random.default_rng(0)
        cut = {x: (low // divisor, max(high // divisor, 1)) for x, (low, high) in ranges.items()}
        limits = cut if divisor > 1 else ranges
        drawn = [given[n] if n in given else _drawn(x, sizes, limits, random) for n, x in traced]
        try:
            values = convention.values([*drawn, *convention.state.values()])
        except TracingError as error:
            raise UsageError(f"cannot verify on {path or 'random inputs'}: {error}") from None
        return ModelInputs(values, (" and ".join(parts) or "its constants") + note)

    cautious = {4: " with a quarter of the indices' range", 2**62: " with the least indices"}
    return list(itertools.starmap(inputs, ({1: ""} | (cautious if ranges else {})).items()))


def _drawn(
    x: Variable | Symbolic, sizes: Environment, ranges: Ranges, random: np.random.Generator
) -> Array | Number:
    """Normal floats, or integers among which are both ends of their range."""
    if isinstance(x, Symbolic):
        number: Number = example_of(sizes.read(x))
        return number
    shape = list(map(example_of, sizes.read(x.shape)))
    if x.dtype in dtypes.ANY_INEXACT:
        return np.asarray(random.normal(size=shape)).astype(x.dtype)
    least, most = map(int, dtypes.limits(x.dtype))
    # What is no index is a mask if it is wide, and quantised data if it is narrow.
    low, high = ranges.get(x, (0, 1) if x.dtype.itemsize > 2 else (least, most))
    low, high = max(low, least), min(high, most)
    found = np.asarray(random.integers(low, high, shape, endpoint=True))
    ends = random.permutation(found.size)[:2]
    found.flat[ends] = [high, low][: len(ends)]
    return found.astype(x.dtype)


def _read(path: Path, traced: dict[str, Variable | Symbolic]) -> dict[str, Array | Number]:
    """Arrays are named after the inputs. Those that were saved without names go in order."""
    arrays = load_arrays(path)
    if len(arrays) <= len(traced) and list(arrays) in (
        [""],
        [f"arr_{i}" for i in range(len(arrays))],
    ):
        arrays = dict(zip(traced, arrays.values(), strict=False))
    if unknown := arrays.keys() - traced.keys():
        raise UsageError(
            f"{path} has {sorted(unknown)}, but the model's inputs are {list(traced)}."
        )
    return {name: _converted(f"{name!r} in {path}", x, traced[name]) for name, x in arrays.items()}


def _converted(what: str, x: Array, traced: Variable | Symbolic) -> Array | Number:
    """Floats may be rounded, since such a file cannot hold bfloat16. Integers must be kept."""
    dtype = dtypes.default_of(traced.kind) if isinstance(traced, Symbolic) else traced.dtype
    is_number = x.dtype.kind in ("biufc" if dtype in dtypes.COMPLEX else "biuf")
    with np.errstate(all="ignore"):
        found = x.astype(dtype) if is_number else x
    if not is_number or not (dtype in dtypes.ANY_INEXACT or np.array_equal(found, x)):
        raise UsageError(f"{what} is of {x.dtype}, with values that the model's {dtype} lacks.")
    if isinstance(traced, Variable):
        return found
    if x.ndim:
        raise UsageError(f"{what} must be one number, got the shape {x.shape}.")
    number: Number = traced.kind(x.item())
    return number


def _index_ranges(graph: Graph) -> Ranges:
    # A rule that is registered for all may be the very one that is wrong.
    bodies = {op: built_in(op)[0] for op, _ in registered(decomposition_table) if op.has_body}
    limits = _Limits(lower_quietly(graph, "prims", bodies).flat)
    return {
        x: (int(limits.low[x] if limits.low[x] > -math.inf else 0), int(high))
        for x in graph.flat.inputs
        if type(x) is Variable and max(limits.low[x], 0) <= (high := limits.high[x]) < math.inf
    }


class _Limits:
    """What gathers, scatters and checks demand of each integer, followed back to the inputs."""

    def __init__(self, graph: FlatGraph) -> None:
        self.low: dict[Variable, float] = defaultdict(lambda: -math.inf)
        self.high: dict[Variable, float] = defaultdict(lambda: math.inf)
        self._numbers = {
            node.result: example_of(node.kwargs["number"])
            for node in graph.nodes
            if node.op is SCALAR
        }
        checked: set[Variable] = set()
        for node in reversed(graph.nodes):
            if node.op in (prims.gather, prims.scatter):
                self._limit(node.args[1], 0, example_of(node.args[0].shape[node.kwargs["dim"]]) - 1)
            if node.op is prims.check or not checked.isdisjoint(node.writes()):
                checked.update(x for x in node.reads() if x.dtype == dtypes.bool_)
                self._follow_comparison(node)
            elif type(node.result) is Variable and node.result.dtype in dtypes.INTEGER:
                self._follow(node, self.low[node.result], self.high[node.result])

    def _number(self, x: Value) -> float | None:
        if isinstance(x, np.ndarray):
            return None if x.ndim else x.item()
        return self._numbers.get(x)

    def _limit(self, x: Value, low: float = -math.inf, high: float = math.inf) -> None:
        if type(x) is Variable and x.dtype in dtypes.INTEGER:
            self.low[x], self.high[x] = max(self.low[x], low), min(self.high[x], high)

    def _follow_comparison(self, node: Node) -> None:
        if node.op in (prims.lt, prims.le):
            (a, b), gap = node.args, node.op is prims.lt
            if (number := self._number(b)) is not None:
                self._limit(a, high=number - gap)
            elif (number := self._number(a)) is not None:
                self._limit(b, low=number + gap)

    def _follow(self, node: Node, low: float, high: float) -> None:
        op, first = node.op, node.args[0] if node.args else None
        number = self._number(node.args[1]) if len(node.args) == 2 else None
        if first is None or high == math.inf:
            return
        if op in (prims.add, prims.sub) and number is not None:
            shift = number if op is prims.sub else -number
            if high + shift >= 0:  # Or else it serves the indices that count from the end.
                self._limit(first, low + shift, high + shift)
        elif op in (prims.fmod, prims.minimum) and number is not None:
            self._limit(first, high=2 * number)  # So that it also wraps, or is clamped.
        elif op.traits.rounding is Rounding.NEVER and op is not prims.neg:
            takes_lower = op in (prims.where, prims.maximum)
            for x in node.args[:1] if op is prims.gather else node.args:
                self._limit(x, -math.inf if takes_lower else low, high)
