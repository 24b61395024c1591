"""The inputs that a model is verified on: a user's arrays, and seeded ones for the rest."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from decomp.cli.console import UsageError
from decomp.cli.index_ranges import Ranges, index_ranges
from decomp.cli.loading import load_arrays
from decomp.graphs.graph import Graph
from prims import dtypes
from prims.core import Array, Number, Value
from prims.errors import TracingError
from prims.graph import Environment, Variable
from prims.symbolic import Symbolic, example_of

#: What to divide the ranges of indices by, in turn, and how the verdict says so.
_NARROWINGS = {1: "", 4: " with a quarter of the indices' range", 2**62: " with the least indices"}


class ModelInputs(NamedTuple):
    """A value for each input of a flat graph, and what to call them."""

    values: list[Value]
    description: str


def inputs_for(graph: Graph, path: Path | None) -> list[ModelInputs]:
    """The arrays in the file at `path`, if there is one, and drawn ones for what it lacks.

    It gives several sets of inputs. In the first, indices are drawn over their whole range. The
    others narrow that range, for a model that refuses the first.
    """
    convention, sizes = graph.convention, Environment()
    count = len(convention.inputs) - len(convention.state) - len(convention.derived)
    traced = convention.inputs[:count]
    given = _read(path, dict(traced)) if path else {}
    sizes.define([dict(traced)[name] for name in given], list(given.values()))
    lacking = [x for name, x in traced if name not in given]
    has_integers = any(type(x) is Variable and x.dtype in dtypes.INTEGER for x in lacking)
    ranges = index_ranges(graph) if has_integers else {}
    parts = [f"the inputs in {path}"] * bool(given) + ["random inputs"] * bool(lacking)

    def inputs(divisor: int) -> ModelInputs:
        random = np.random.default_rng(0)
        cut = {x: (low // divisor, max(high // divisor, 1)) for x, (low, high) in ranges.items()}
        limits = cut if divisor > 1 else ranges
        drawn = [given[n] if n in given else _drawn(x, sizes, limits, random) for n, x in traced]
        try:
            values = convention.values([*drawn, *convention.state.values()])
        except TracingError as error:
            raise UsageError(f"cannot verify on {path or 'random inputs'}: {error}") from None
        return ModelInputs(values, (" and ".join(parts) or "its constants") + _NARROWINGS[divisor])

    return [inputs(divisor) for divisor in (_NARROWINGS if ranges else [1])]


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
    # An integer that is no index is taken for a mask, or for quantised data if it has few bits.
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
