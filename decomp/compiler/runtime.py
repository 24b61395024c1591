"""The native code that all kernels share: strided copies, and a team of threads.

Waking a sleeping thread takes as long as a kernel on a million elements. So the caller starts at
once, helpers claim parts of the job as they arrive, and then they spin a moment for the next one.
"""

import ctypes
import functools
import os
from typing import Any

from decomp.compiler.assembly import Assembly
from decomp.compiler.native import LOCK, Library
from prims.threads import get_num_threads, in_background

#: The lanes of a vector. LLVM splits it over several registers, whose work then overlaps.
WIDTH = 32
#: How often an idle helper looks for a job before it sleeps: for about 0.3 ms.
_SPINS = 1_000_000
_PARTS_PER_THREAD = 8


_CONTROL = ("taken", "open", "working", "seats")
_JOB = ("kernel", "arrays", "plan", "units", "step", "next", "back")


class _Team(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in _CONTROL + _JOB)


_TEAM = _Team()
#: A token for each helper that is awake, or soon will be.
_AWAKE: list[None] = []


def _disband() -> None:
    ctypes.memset(ctypes.addressof(_TEAM), 0, ctypes.sizeof(_TEAM))
    _AWAKE.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disband)


def _copy(size: int) -> str:
    """Copies `count` elements. A source of stride 0 fills a buffer, which is padded to vectors."""
    code, element, vector = Assembly(), f"i{8 * size}", f"<{WIDTH} x i{8 * size}>"
    end = code.label()
    with code.when(code.integer("icmp eq", "%stride", 0)):
        first = code.let(
            f"insertelement {vector} poison, {element} {code.load(element, '%from')}, i64 0"
        )
        lanes = code.let(
            f"shufflevector {vector} {first}, {vector} poison, <{WIDTH} x i32> zeroinitializer"
        )
        with code.loop(0, "%count", WIDTH) as i:
            code.store(vector, lanes, code.offset("%to", i, size))
        code.leave_unless("false", end)
    with code.loop(0, "%count") as i:
        value = code.load(element, code.offset("%from", i, "%stride"))
        code.store(element, value, code.offset("%to", i, "%to_stride"))
    code.enter(end)
    return code.function(
        f"copy{size}", "ptr %to, i64 %to_stride, ptr %from, i64 %stride, i64 %count"
    )


class _Teamwork(Assembly):
    """Code that reads and writes the fields of the team, in one order that all threads see."""

    def field(self, name: str) -> str:
        return f"inttoptr (i64 {ctypes.addressof(_TEAM) + getattr(_Team, name).offset} to ptr)"

    def get(self, name: str, type: str = "i64") -> str:
        return self.let(f"load atomic {type}, ptr {self.field(name)} seq_cst, align 8")

    def put(self, name: str, value: Any, type: str = "i64") -> None:
        self.do(f"store atomic {type} {value}, ptr {self.field(name)} seq_cst, align 8")

    def update(self, operation: str, name: str, value: Any) -> str:
        return self.let(f"atomicrmw {operation} ptr {self.field(name)}, i64 {value} seq_cst")

    def holds(self, value: str) -> str:
        return self.integer("icmp sgt", value, 0)

    def work(self, leading: bool) -> None:
        """Run parts of the job until none is left.

        The leader takes them from the front and helpers from the back, so that from call to call
        a thread finds its part in its own cache.
        """
        kernel, arrays, plan = (self.get(name, "ptr") for name in ("kernel", "arrays", "plan"))
        units, step = self.get("units"), self.get("step")
        front = self.slot("i64", "0")
        with self.forever() as end:
            claimed = self.update("add", "next", step)
            self.leave_unless(self.integer("icmp slt", claimed, units), end)
            if leading:
                first = self.load("i64", front)
                self.store("i64", self.integer("add", first, step), front)
            else:
                first = self.update("sub", "back", step)
            last = self.integer("min", self.integer("add", first, step), units)
            self.do(f"call void {kernel}(ptr {arrays}, ptr {plan}, i64 {first}, i64 {last})")
        self.put("open", 0)


def _lead() -> str:
    code = _Teamwork()
    end = code.label()
    with code.when(code.holds(code.update("xchg", "taken", 1))):  # Another thread has the team.
        code.do("call void %kernel(ptr %arrays, ptr %plan, i64 0, i64 %units)")
        code.leave_unless("false", end)
    for name in ("kernel", "arrays", "plan"):
        code.put(name, f"%{name}", "ptr")
    for name in ("units", "step", "seats"):
        code.put(name, f"%{name}")
    final = code.integer("sub", "%units", 1)
    code.put("back", code.integer("sub", final, code.integer("urem", final, "%step")))
    code.put("next", 0)
    code.put("open", 1)
    code.work(leading=True)
    with code.forever() as finished:
        code.leave_unless(code.holds(code.get("working")), finished)
    code.put("taken", 0)
    code.enter(end)
    parameters = "ptr %kernel, ptr %arrays, ptr %plan, i64 %units, i64 %step, i64 %seats"
    return code.function("lead", parameters)


def _help() -> str:
    code = _Teamwork()
    patience = code.slot("i64", str(_SPINS))
    with code.forever() as end:
        left = code.integer("sub", code.load("i64", patience), 1)
        code.store("i64", left, patience)
        code.leave_unless(code.holds(left), end)
        with code.when(code.holds(code.get("open"))):
            # Once it counts as working, a job that is still open cannot end without it.
            code.update("add", "working", 1)
            with (
                code.when(code.holds(code.get("open"))),
                code.when(code.holds(code.update("sub", "seats", 1))),
            ):
                code.work(leading=False)
                code.store("i64", str(_SPINS), patience)
            code.update("sub", "working", 1)
    return code.function("help", "")


@functools.cache
def _compiled() -> Library:
    return Library("".join([*map(_copy, (1, 2, 4, 8)), _lead(), _help()]))


def _library() -> Library:
    with LOCK:  # Kernels hold its addresses, so there must never be a second one.
        return _compiled()


@functools.cache
def copier(size: int) -> str:
    """The address, in assembly, of `copy(to, to_stride, from, stride, count)` for an item size."""
    return f"inttoptr (i64 {_library().address(f'copy{size}')} to ptr)"


@functools.cache
def _entry_points() -> tuple[Any, Any]:
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    lead = _library().function("lead", pointer, ctypes.py_object, pointer, count, count, count)
    return lead, _library().function("help")


def _be_helper() -> None:
    try:
        _entry_points()[1]()
    finally:
        _AWAKE.pop()


def run_shared(kernel: int, arrays: tuple[Any, ...], plan: int, units: int) -> None:
    """Run the kernel at an address on `range(units)`, shared among the threads."""
    threads = min(get_num_threads(), units)
    for _ in range(threads - 1 - len(_AWAKE)):
        _AWAKE.append(None)
        in_background(_be_helper)
    step = -(-units // (threads * _PARTS_PER_THREAD))
    _entry_points()[0](kernel, arrays, plan, units, step, threads - 1)
