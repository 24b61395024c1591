"""The oracle's one entry for each op: its inputs, its independent definition and its freedoms.

Importing a module of this package enters its ops.
"""

import zlib

import numpy as np

from decomp.oracle.entries import (  # noqa: F401
    activations,
    arithmetic,
    backward,
    backward_activations,
    backward_attention,
    creation,
    factorisations,
    foreach,
    indexing,
    joining,
    layers,
    losses,
    low_precision,
    masked,
    matrix_functions,
    primitives,
    products,
    reductions,
    shapes,
    solves,
    sorting,
    special_functions,
    spectra,
    spectral,
    statistics,
    transcendental,
    windows,
)
from decomp.oracle.entries.registry import ENTRIES, Entry
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.pointwise import Elementwise
from prims.core import Op
from prims.dtypes import DType


def entry_of(op: Op) -> Entry:
    """What is known of `op`. An elementwise op has inputs even if it was never entered."""
    return ENTRIES.get(op) or Entry(Elementwise() if op.traits.elementwise else None)


def has_inputs(op: Op) -> bool:
    """Whether there are calls for `op`. A random op has none, nor has one from `define_op`."""
    return entry_of(op).inputs is not None


def has_formula(op: Op) -> bool:
    """Whether `op` is defined by a formula."""
    return entry_of(op).formula is not None


def calls_for(op: Op, dtype: DType, seed: int, effort: float = 1.0, mixed: bool = False) -> Calls:
    """The calls of `op` that `seed` picks. See Inputs."""
    if inputs := entry_of(op).inputs:
        rng = np.random.default_rng([seed, zlib.crc32(f"{op.name} {dtype}".encode())])
        yield from inputs.calls(Draw(op, dtype, rng), effort, mixed)
