"""The instructions that move a vector between memory and registers, at any stride."""

from typing import NamedTuple

import prims
from decomp.compiler.instructions import Lanes, Vector, scalar_type
from prims.dtypes import DType, bool_, int64, uint8


class Access(NamedTuple):
    """Where the lanes of a vector lie."""

    #: The address of the first lane and the bytes from one to the next, as int64s.
    address: str
    stride: str
    #: That stride in elements, if it is known to be 0, 1 or 2.
    step: int | None
    #: The lanes that may be touched, if not all.
    mask: Vector | None = None
    #: Further bytes to add for each lane.
    shift: Vector | None = None


def load(lanes: Lanes, access: Access, dtype: DType) -> Vector:
    """The elements of `dtype` at `access`, and 0 in the lanes that its mask leaves out."""
    code, stored = lanes.code, uint8 if dtype == bool_ else dtype
    pointer, mask = code.pointer(access.address), access.mask or lanes.constant(True, bool_)
    if access.shift is None and access.step == 1 and access.mask is None:
        found = code.load(lanes.type(stored), pointer)
    elif access.shift is None and access.step == 1:
        found = _masked(lanes, "load", pointer, mask, stored)
    elif access.shift is None and access.step == 2:  # Every other lane of twice as many.
        twice, none = Lanes(code, 2 * lanes.width), lanes.constant(False, bool_)
        spaced = [n for lane in range(lanes.width) for n in (lane, lanes.width)]
        both = _masked(twice, "load", pointer, lanes.shuffled(mask, spaced, none), stored)
        found = twice.shuffled(Vector(both, stored), range(0, twice.width, 2)).name
    else:
        found = _masked(lanes, "gather", _pointers(lanes, pointer, access), mask, stored)
    return lanes.apply(prims.convert_element_type, [Vector(found, stored)], dtype)


def store(lanes: Lanes, access: Access, x: Vector) -> None:
    """Write `x` at `access`."""
    code = lanes.code
    x = lanes.apply(prims.convert_element_type, [x], uint8 if x.dtype == bool_ else x.dtype)
    pointer, mask = code.pointer(access.address), access.mask or lanes.constant(True, bool_)
    if access.step == 1 and access.mask is None:
        code.store(lanes.type(x.dtype), x.name, pointer)
        return
    name = "store" if access.step == 1 else "scatter"
    place = pointer if access.step == 1 else _pointers(lanes, pointer, access)
    intrinsic, place_type = _intrinsic(lanes, name, x.dtype)
    types = lanes.type(x.dtype), place_type, "i32", lanes.type(bool_)
    code.call("void", intrinsic, zip(types, (x.name, place, "1", mask.name), strict=True))


def _pointers(lanes: Lanes, first: str, access: Access) -> str:
    distances = lanes.ramp("0", access.stride, int64)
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
