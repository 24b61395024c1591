"""How a Tensor prints: as PyTorch's do, with four decimals and a summary of large ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.transforms.batching import Batched
from prims.transforms.history import tracked_layers
from prims.values import array_under, layers, quiet
from refs.core import Tensor, method
from refs.core.access import is_readable

_PREFIX = "tensor("
_WIDTH = 80
#: Beyond this many elements, only `_EDGE` are shown at each end of each dim.
_MOST_ELEMENTS, _EDGE = 1000, 3


def _ends(array: Array) -> Array:
    """The elements that a summary shows."""
    for dim, size in enumerate(array.shape):
        if size > 2 * _EDGE:
            array = np.concatenate(np.split(array, [_EDGE, size - _EDGE], dim)[::2], dim)
    return array


def _notation(values: Array) -> tuple[Callable[[float], str], int]:
    """One notation that suits all of the real `values`, and the width of the widest in it."""
    sizeable = values[np.isfinite(values) & (values != 0)]
    low, high = (np.abs(sizeable).min(), np.abs(sizeable).max()) if sizeable.size else (1, 1)
    if high > 1000 * low or high > 1e8 or low < 1e-4:
        spec = ".4e"
    else:
        spec = "#.0f" if (sizeable == np.ceil(sizeable)).all() else ".4f"
    return f"{{:{spec}}}".format, max((len(format(x, spec)) for x in sizeable), default=1)


def _formatter(shown: Array) -> tuple[Callable[[Any], str], int]:
    """The function that writes one Python number so that columns align, and its width."""
    if shown.dtype in dtypes.ANY_INTEGRAL:
        width = max(len(str(x)) for x in shown.flat)
        return lambda x: str(x).rjust(width), width
    wide = shown.astype(np.complex128 if shown.dtype in dtypes.COMPLEX else np.float64).ravel()
    real, width = _notation(wide.real)
    if shown.dtype in dtypes.ANY_FLOATING:
        return lambda x: real(x).rjust(width), width
    imag, extra = _notation(wide.imag)

    def both_parts(z: complex) -> str:
        return f"{real(z.real):>{width}}+{imag(z.imag)}j".replace("+-", "-")

    return both_parts, width + extra + 1


def _elements(array: Array) -> str:
    if not array.size:
        return "[]"
    shown = _ends(array) if array.size > _MOST_ELEMENTS else array
    write, width = _formatter(shown)

    def nested(items: Any, dim: int) -> str:
        if dim == array.ndim:
            return write(items)
        parts, indent = [nested(item, dim + 1) for item in items], len(_PREFIX) + dim
        is_row = dim == array.ndim - 1
        if len(items) < array.shape[dim]:
            parts.insert(_EDGE, " ..." if is_row else "...")
        count = max((_WIDTH - indent) // (width + 2), 1) if is_row else 1
        lines = (", ".join(parts[i : i + count]) for i in range(0, len(parts), count))
        gap = "," + "\n" * max(array.ndim - dim - 1, 1) + " " * (indent + 1)
        return f"[{gap.join(lines)}]"

    return nested(shown.tolist(), 0)


@method
def __repr__(self: Tensor) -> str:
    """Its elements, then its size and dtype where they do not show, and its `grad_fn`."""
    value = self._current()
    array, notes = array_under(value), []
    if array is None or (not array.size and self.shape != (0,)):
        notes.append(f"size={self.shape}")
    told = dtypes.default_of(
        float if array is None or not array.size else dtypes.INFO[self.dtype].category
    )
    if self.dtype != told:
        notes.append(f"dtype={self.dtype}")
    if batch := sum(type(layer) is Batched for layer in layers(value)):
        notes.append(f"batch_dims={batch}")
    for layer in tracked_layers(value)[:1]:
        notes.append(f"grad_fn={layer.node}" if layer.node.pull else "requires_grad=True")
    text = _PREFIX + ("<traced>" if array is None else quiet().run(_elements, array))
    for note in notes:
        fits = len(text.rsplit("\n", 1)[-1]) + len(note) + 3 <= _WIDTH
        text += f", {note}" if fits else f",\n{' ' * len(_PREFIX)}{note}"
    return text + ")"


@method
def __format__(self: Tensor, spec: str) -> str:
    if self.ndim or not (spec or is_readable(self)):
        return object.__format__(self, spec)
    return format(self.tolist(), spec)
