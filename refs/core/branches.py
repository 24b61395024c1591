"""Finding out whether a traced function can tell if a `reshape` or the like made a view or a copy.

That choice depends on strides, which a graph's arguments need not repeat. It shows only when one
side of it is written and the other is then read.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from prims.core import Shape, Value
from prims.errors import UntraceableError
from prims.symbolic import definitely, expect
from prims.transforms.tracing import active_trace


class Choice(NamedTuple):
    """A point where the `strides` of `value` decided between a view and a copy."""

    value: Value
    strides: Shape
    copied: bool
    #: The shape of the view or the copy.
    shape: Shape


class Branch:
    """Tensors that share memory whatever the strides are. A Choice leads to another branch."""

    def __init__(self, parent: Branch | None = None, choice: Choice | None = None) -> None:
        self.tree: list[Branch] = parent.tree if parent else []
        self.tree.append(self)
        #: None for the first branch, and for one that shares memory in a way no trace follows.
        self.choice = choice
        #: Whether another branch was written since this one began.
        self.is_stale = False

    def note_write(self) -> None:
        """Mark the other branches stale: whether they see this write depends on the choices."""
        for branch in self.tree:
            branch.is_stale |= branch is not self

    def note_read(self) -> None:
        """If it is stale, the running trace assumes that each choice goes as it did."""
        if not (self.is_stale and (trace := active_trace())):
            return
        self.is_stale = False
        for branch in self.tree[1:]:
            if branch.choice is None:
                raise UntraceableError(
                    "a transform returned a view of its argument, and a trace cannot follow a "
                    "write from one to the other. Return a clone() from the transformed function."
                )
            value, strides, copied, shape = branch.choice
            trace.assumed.strides.append(value)
            if copied:
                expect_generic(value.shape, strides)
                _expect_straddling(value.shape, strides, shape)


def expect_generic(shape: Shape, strides: Shape) -> None:
    """Guard against the symbolic sizes, such as 1, at which dims happen to be contiguous."""
    dims = [dim for dim in zip(shape, strides, strict=True) if not definitely(dim[0] <= 1)]
    for size, _ in dims:
        expect(size > 1)
    for (_, outer), (size, inner) in itertools.pairwise(dims):
        expect(outer != size * inner)


def _expect_straddling(shape: Shape, strides: Shape, target: Shape) -> None:
    """Guard against the symbolic sizes at which reshaping to `target` would need no copy."""
    dims = [dim for dim in zip(shape, strides, strict=True) if not definitely(dim[0] <= 1)]
    edges = [math.prod(target[dim:]) for dim in range(1, len(target))]
    for dim in range(1, len(dims)):
        jump = math.prod(size for size, _ in dims[dim:])
        is_even = definitely(dims[dim - 1][1] == dims[dim][0] * dims[dim][1])
        if not is_even and not any(definitely(jump == edge) for edge in edges):
            for edge in edges:
                expect(jump != edge)
            return
