"""The instructions that move a vector between memory and registers, at any stride."""

from typing import NamedTuple

import prims
from decomp.compiler.instructions import Lanes, Vector, scalar_type
from prims.dtypes import DType, bool_, int64, uint8

CACHE_LINE = 64
#: Vectors of so many lanes belong to long loops, which ask for their memory this many bytes ahead.
_STREAMING_WIDTH, _AHEAD = 64, 4096


class Access(NamedTuple):
    """Where the lanes of a vector lie."""

    #: The address of the first lane and the bytes from one to the next, as int64s.
    address: str
    stride: str
    #: That stride in elements, if it is known to be from -1 to 2.
    step: int | None
    #: The lanes that may be touched, if not all.
    mask: Vector | None = None
    #: Further bytes to add for each lane.
    shift: Vector | None = None


def load(lanes: Lanes, access: Access, dtype: DType) -> Vector:
    """The elements of `dtype` at `access`, and 0 in the lanes that its mask leaves out."""
    code, stored = lanes.code, uint8 if dtype == bool_ else dtype
    if access.step and access.shift is None:
        _prefetch(lanes, access, stored, to_write=False)
        span, pointer, mask, order = _span(lanes, access, stored)
        name = (
            _masked(span, "load", pointer, mask, stored)
            if mask
            else code.load(span.type(stored), pointer)
        )
        found = span.shuffled(Vector(name, stored), [*map(order.index, range(lanes.width))])
    else:
        mask = access.mask or lanes.constant(True, bool_)
        found = Vector(_masked(lanes, "gather", _pointers(lanes, access), mask, stored), stored)
    return lanes.apply(prims.convert_element_type, [found], dtype)


def store(lanes: Lanes, access: Access, x: Vector) -> None:
    """Write `x` at `access`."""
    code, name = lanes.code, "store" if access.step else "scatter"
    x = lanes.apply(prims.convert_element_type, [x], uint8 if x.dtype == bool_ else x.dtype)
    if access.step:
        _prefetch(lanes, access, x.dtype, to_write=True)
        span, place, mask, order = _span(lanes, access, x.dtype)
        x, lanes = lanes.shuffled(x, order), span
    else:
        place, mask = _pointers(lanes, access), access.mask or lanes.constant(True, bool_)
    if mask is None:
        code.store(lanes.type(x.dtype), x.name, place)
        return
    intrinsic, place_type = _intrinsic(lanes, name, x.dtype)
    types = lanes.type(x.dtype), place_type, "i32", lanes.type(bool_)
    code.call("void", intrinsic, zip(types, (x.name, place, "1", mask.name), strict=True))


def _prefetch(lanes: Lanes, access: Access, dtype: DType, to_write: bool) -> None:
    """A hint, which cannot fault. The processor's own prefetching stops at the end of a page."""
    if lanes.width >= _STREAMING_WIDTH and access.step == 1 and access.mask is None:
        for line in range(0, lanes.width * dtype.itemsize, CACHE_LINE):
            ahead = lanes.code.pointer(lanes.code.integer("add", access.address, _AHEAD + line))
            options = [("i32", str(n)) for n in (int(to_write), 3, 1)]  # Keep it, as data.
            lanes.code.call("void", "llvm.prefetch.p0", [("ptr", ahead), *options])


def _span(
    lanes: Lanes, access: Access, dtype: DType
) -> tuple[Lanes, str, Vector | None, list[int]]:
    """The run of memory that holds lanes a known step apart, as one vector.

    It comes with its address, its mask, and the lane of each element, or the width for a gap.
    """
    code, width, step, mask = lanes.code, lanes.width, access.step, access.mask
    assert step
    order = [n for lane in range(width) for n in (lane, *[width] * (abs(step) - 1))]
    order = order if step > 0 else order[::-1]
    before = (len(order) - 1) * dtype.itemsize if step < 0 else 0
    if mask or abs(step) > 1:
        mask = lanes.shuffled(
            mask or lanes.constant(True, bool_), order, lanes.constant(False, bool_)
        )
    pointer = code.pointer(code.integer("sub", access.address, before))
    return Lanes(code, len(order)), pointer, mask, order


def _pointers(lanes: Lanes, access: Access) -> str:
    first, distances = lanes.code.pointer(access.address), lanes.ramp("0", access.stride, int64)
    if access.shift:
        distances = lanes.apply(prims.add, [distances, access.shift], int64)
    return lanes.code.let(f"getelementptr i8, ptr {first}, {lanes.typed(distances)}")


def _masked(lanes: Lanes, name: str, place: str, mask: Vector, dtype: DType) -> str:
    intrinsic, place_type = _intrinsic(lanes, name, dtype)
    types = place_type, "i32", lanes.type(bool_), lanes.type(dtype)
    values = place, "1", mask.name, "zeroinitializer"
    return lanes.code.call(lanes.type(dtype), intrinsic, zip(types, values, strict=True))


def _intrinsic(lanes: Lanes, name: str, dtype: DType) -> tuple[str, str]:
    """LLVM's full name for a masked access, and the type of its address or addresses."""
    element = scalar_type(dtype).replace("float", "f32").replace("double", "f64")
    prefix = f"llvm.masked.{name}.v{lanes.width}{element}"
    if name in ("load", "store"):
        return f"{prefix}.p0", "ptr"
    return f"{prefix}.v{lanes.width}p0", f"<{lanes.width} x ptr>"
