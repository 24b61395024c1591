"""What a traced function relied on beside the shapes and dtypes of its inputs.

A graph is right only while these hold, so whoever calls one must check them or refuse.
"""

from dataclasses import dataclass, field

import numpy as np

from prims.core import Array, Value
from prims.layout import unbroadcast_view
from prims.memory import owner_of
from prims.transforms.history import GradNode, Tracked


@dataclass
class Assumptions:
    """Filled in while a trace records."""

    #: The values whose strides, and those whose storage offset, decided what the function did.
    strides: list[Value] = field(default_factory=list)
    offsets: list[Value] = field(default_factory=list)
    #: By the id of each variable that was written in place, the values that it replaced. It has
    #: their layout.
    overwritten: dict[int, list[Value]] = field(default_factory=dict)
    #: Whether the function saw that grad mode is on, and whether it turned grad mode on itself.
    reads_grad_mode: bool = False
    enables_grad: bool = False
    #: By id, each array from outside that it used, beside the copy that the graph holds.
    captured: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    #: Whether one of those arrays changed between two uses.
    refilled: bool = False
    #: By the id of such a copy, the history of a tensor that required grad where it was used.
    histories: dict[int, GradNode] = field(default_factory=dict)
    #: Each array from outside whose data Python code read, beside the bytes that it saw.
    read: list[tuple[Array, bytes]] = field(default_factory=list)
    #: Whether it changed, or tried to change, whether some tensor requires grad.
    sets_requires_grad: bool = False
    _views: dict[tuple[GradNode, int], tuple[Tracked, Value]] = field(default_factory=dict)

    def data_of(self, x: Tracked) -> Value:
        """The data of `x` as a new view, since a tensor with another history may share it."""
        view = x.primal.view() if type(x.primal) is np.ndarray else x.primal
        return self._views.setdefault((x.node, id(x.primal)), (x, view))[1]

    def constant_for(self, array: Array) -> Array:
        """What `array` holds now, in memory that cannot change."""
        if not array.flags.writeable and not owner_of(array).flags.writeable:
            return array
        if known := self.captured.get(id(array)):
            if _is_unchanged(*known):
                return known[1]
            self.refilled = True
        copy = np.array(unbroadcast_view(array))
        copy.flags.writeable = False
        copy = copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)
        self.captured[id(array)] = array, copy
        return copy

    def changes_captured(self) -> bool:
        """Whether the function itself changed an array from outside after it had used it."""
        return self.refilled or not all(_is_unchanged(*pair) for pair in self.captured.values())


def _is_unchanged(array: Array, copy: Array) -> bool:
    return (
        array.shape == copy.shape
        and unbroadcast_view(array).tobytes() == unbroadcast_view(copy).tobytes()
    )
