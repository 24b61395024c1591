"""What code outside this package may know of a Tensor's state, and do to it."""

from collections.abc import Sequence

import numpy as np

from prims.core import STATE, Array, Attrs, Shape
from prims.errors import TracingError
from prims.layout import Layout
from prims.prim import Prim
from prims.transforms.batching import Batched
from prims.transforms.tracing import active_trace
from prims.values import array_under, layers
from refs.core.aliasing import View, ViewStep
from refs.core.branches import Branch
from refs.core.tensor import Tensor

value_of = Tensor._current
layout_of = Tensor._layout
is_row_major = Tensor._is_row_major
base_of = Tensor._root
write = Tensor._write
require_tensor_writable = Tensor._require_writable
linked = Tensor._linked
rebind = Tensor._rebind
chosen_from = Tensor._chosen_from


def version_of(x: Tensor) -> int:
    """How often the memory of `x` has been written."""
    return x._storage().version


def is_alias(x: Tensor) -> bool:
    """Whether the value of `x` follows that of another tensor."""
    return x._source is not None


def is_stand_in(x: Tensor) -> bool:
    """Whether `x` stands for a ref's argument, of whose memory only the strides are known."""
    return x._stands_in


def was_rebound(x: Tensor) -> bool:
    """Whether the storage or the shape of `x` was changed in place, as by `unsqueeze_`."""
    return x._rebound


def set_layout(x: Tensor, layout: Layout) -> None:
    """Say how `x` lies in memory, where that does not follow from its value."""
    if isinstance(x._source, View):
        x._source.layout = layout
    else:
        x._strides, x._offset = layout


def storage_offset_of(x: Tensor) -> int:
    """Where `x` starts in its storage, which for a transform's input is that of the argument."""
    base, offset = x._root(), x._layout().offset
    if base._source is None:
        return offset
    return offset - base._layout().offset + storage_offset_of(base._source.tensor)


def observed_strides(x: Tensor) -> Shape:
    """The strides of `x`, for code whose values depend on them. A trace then assumes them."""
    if (trace := active_trace()) and x.ndim:
        trace.assumed.strides.append(layers(x._value)[-1])
    return x._layout().strides


def observed_offset(x: Tensor) -> int:
    """The storage offset of `x`, likewise."""
    if trace := active_trace():
        trace.assumed.offsets.append(layers(x._value)[-1])
        if x._source:
            observed_strides(x._source.tensor)
    return storage_offset_of(x)


def note_untied(result: Tensor, inner: Tensor, inputs: Sequence[Tensor]) -> None:
    """Tell a trace that a transform's `result` aliases `inner`, though no write connects them."""
    if array_under(inner._value) is None:
        aliases = any(inner._storage() is x._storage() for x in inputs)
        result._branch = Branch(inner._own_branch(create=True)) if aliases else inner._own_branch()


def viewed(x: Tensor, layout: Layout, *moves: tuple[Prim, Attrs]) -> Tensor:
    """The view that prims with valid attributes give of `x`, for a caller that knows its `layout`.

    The stride of a dim of size 1 addresses nothing, so only the caller can tell PyTorch's.
    """
    value = x._current()
    if type(value) is np.ndarray and STATE.get().direct:
        steps = []
        for prim, attrs in moves:
            steps.append(ViewStep(None, prim, attrs, value.shape))
            value = prim.kernel(value, **attrs)
        return x._view(value, steps, layout)
    for prim, attrs in moves:
        x = prim(x, **attrs)
    if isinstance(x._source, View):
        x._source.layout = layout
    return x


def as_read(array: Array) -> Array:
    """`array`, whose data Python code is about to see. What is being traced may depend on that."""
    if trace := active_trace():
        trace.assumed.read.append((array, array.tobytes()))
    return array


def is_readable(x: Tensor) -> bool:
    """Whether `x` has data of its own: it is neither traced nor batched."""
    value = x._current()
    return array_under(value) is not None and Batched not in map(type, layers(value))


def array_of(x: Tensor, reader: str) -> Array:
    """The data of `x`, or an error that says why `reader` cannot have it."""
    value = x._current()
    if Batched in map(type, layers(value)):
        raise RuntimeError(
            f"vmap: {reader} cannot read a batched tensor, which, as for .item(), holds one "
            "value for each example. Compute with the tensor itself, or read it outside vmap."
        )
    if (array := array_under(value)) is None:
        raise TracingError(
            f"{reader} cannot read a traced tensor, which has no data. Compute with refs, or "
            "read the result outside the traced function."
        )
    return as_read(array)
