"""The one device and the one layout, so that code which names them runs unchanged."""

import enum
from dataclasses import dataclass

from refs.core.declaration import require_cpu

__all__ = ["device", "layout", "strided"]


@dataclass(frozen=True, init=False, repr=False)
class device:  # noqa: N801 (PyTorch's name)
    """Where a tensor lives, which is always the CPU."""

    type = "cpu"
    index = None

    def __init__(self, type: object = "cpu", index: int | None = None) -> None:
        require_cpu("device", type if index is None else f"{type}:{index}")

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"device(type={self.type!r})"


class layout(enum.Enum):  # noqa: N801 (PyTorch's name)
    """How a tensor is stored, which is always densely, with strides."""

    strided = enum.auto()

    def __repr__(self) -> str:
        return f"refs.{self.name}"

    __str__ = __repr__


strided = layout.strided
