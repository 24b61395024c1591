"""Running a list of jobs in one native call, on a team of threads.

Waking a sleeping thread takes as long as a kernel on a million elements. So the caller starts at
once, helpers claim parts of each job as they arrive, and then they spin a moment for the next list.
"""

import ctypes
import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from decomp.compiler.assembly import Assembly
from decomp.compiler.native import LOCK, Library
from prims.core import Array
from prims.threads import get_num_threads, in_background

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


class Kernel:
    """Machine code that computes the units of work from `%first` up to `%last`.

    `%arrays` is a tuple of NumPy arrays, and `%plan` the address of a table of int64s.
    """

    def __init__(self, code: Assembly) -> None:
        parameters = "ptr %arrays, ptr %plan, i64 %first, i64 %last"
        self._library = Library(code.function("kernel", parameters))
        self.address = self._library.address("kernel")


def address_of_array(code: Assembly, position: str) -> str:
    """The memory of one of a kernel's arrays: the first field of NumPy's own, by its C API."""
    item = code.offset(code.offset("%arrays", tuple.__basicsize__), position, tuple.__itemsize__)
    return code.load("i64", code.offset(code.load("ptr", item), object.__basicsize__))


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

        The leader takes them from the front and helpers from the back, so that from job to job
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

    def share(self, kernel: str, plan: str, units: str) -> None:
        """Open a job to the helpers, work on it, and wait for those that took part."""
        for name, value in (("kernel", kernel), ("arrays", "%arrays"), ("plan", plan)):
            self.put(name, value, "ptr")
        final = self.integer("sub", units, 1)
        parts = self.integer("mul", "%threads", _PARTS_PER_THREAD)
        step = self.integer("add", self.integer("udiv", final, parts), 1)
        self.put("units", units)
        self.put("step", step)
        self.put("seats", self.integer("sub", "%threads", 1))
        self.put("back", self.integer("sub", final, self.integer("urem", final, step)))
        self.put("next", 0)
        self.put("open", 1)
        self.work(leading=True)
        with self.forever() as finished:
            self.leave_unless(self.holds(self.get("working")), finished)


def _lead() -> str:
    """Runs the jobs of a table: their number, and four entries for each."""
    code = _Teamwork()
    has_team = code.slot("i1", "false")
    with code.when(code.integer("icmp sgt", "%threads", 1)):  # Another thread may have the team.
        code.store("i1", code.integer("icmp eq", code.update("xchg", "taken", 1), 0), has_team)
    with code.loop(0, code.load("i64", "%jobs")) as job:
        entries = code.offset("%jobs", job, 32)
        kernel, plan = (code.load("ptr", code.offset(entries, k, 8)) for k in (1, 2))
        units, is_large = (code.load("i64", code.offset(entries, k, 8)) for k in (3, 4))
        is_shared = code.let(f"and i1 {code.load('i1', has_team)}, {code.holds(is_large)}")
        with code.when(is_shared):
            code.share(kernel, plan, units)
        with code.when(code.let(f"xor i1 {is_shared}, true")):
            code.do(f"call void {kernel}(ptr %arrays, ptr {plan}, i64 0, i64 {units})")
    with code.when(code.load("i1", has_team)):
        code.put("taken", 0)
    return code.function("lead", "ptr %arrays, ptr %jobs, i64 %threads")


def _help() -> str:
    code = _Teamwork()
    patience = code.slot("i64", str(_SPINS))
    with code.forever() as end:
        left = code.integer("sub", code.load("i64", patience), 1)
        code.store("i64", left, patience)
        # While a list is running, its next job is not far off.
        code.leave_unless(
            code.let(f"or i1 {code.holds(left)}, {code.holds(code.get('taken'))}"), end
        )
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
def _compiled() -> tuple[Library, Any, Any]:
    library = Library(_lead() + _help())
    lead = library.function("lead", ctypes.py_object, ctypes.c_void_p, ctypes.c_int64)
    return library, lead, library.function("help")


def _entry_points() -> tuple[Any, Any]:
    with LOCK:  # Its code must outlive every call, so there must never be a second one.
        return _compiled()[1:]


class Task(NamedTuple):
    """A kernel, the table that it runs by, and its units of work."""

    kernel: Kernel
    plan: Array
    units: int
    #: As a multiple of the least that is worth sharing among threads.
    work: float
    #: The tasks whose kernels and tables it refers to.
    parts: Sequence["Task"] = ()


@functools.cache
def _dispatcher() -> Kernel:
    """Runs the units of several tasks. Its table has their number, and four entries for each."""
    code = Assembly()
    with code.loop(0, code.load("i64", "%plan")) as task:
        entries = code.offset("%plan", task, 32)
        kernel, plan = (code.load("ptr", code.offset(entries, k, 8)) for k in (1, 2))
        units, before = (code.load("i64", code.offset(entries, k, 8)) for k in (3, 4))
        first = code.integer("max", code.integer("sub", "%first", before), 0)
        last = code.integer("min", code.integer("sub", "%last", before), units)
        with code.when(code.integer("icmp slt", first, last)):
            code.do(f"call void {kernel}(ptr %arrays, ptr {plan}, i64 {first}, i64 {last})")
    return Kernel(code)


def _listed(tasks: Sequence[Task], numbers: Iterable[int]) -> Array:
    """The count of `tasks`, and for each its kernel, its table, its units and one of `numbers`."""
    pairs = zip(tasks, numbers, strict=True)
    rows = ((x.kernel.address, x.plan.ctypes.data, x.units, number) for x, number in pairs)
    return np.array([len(tasks), *itertools.chain(*rows)], np.int64)


def side_by_side(tasks: Sequence[Task]) -> Task:
    """Independent tasks as one, so that threads share them all and wait only at the end."""
    if len(tasks) == 1:
        return tasks[0]
    *starts, units = itertools.accumulate((task.units for task in tasks), initial=0)
    return Task(_dispatcher(), _listed(tasks, starts), units, sum(x.work for x in tasks), tasks)


class Queue:
    """Tasks that run in turn. Each unit is computed alike, whichever thread takes it."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        threads = [task.units if task.work >= 1 else 1 for task in tasks]
        self._tasks, self._table = tasks, _listed(tasks, (count > 1 for count in threads))
        self._address = self._table.ctypes.data
        self._most_threads = max(threads)
        self._lead, self._help = _entry_points()

    def run(self, arrays: tuple[Array, ...]) -> None:
        """Run the tasks on `arrays`, without the interpreter lock."""
        if (threads := self._most_threads) > 1:
            threads = min(threads, get_num_threads())
            for _ in range(threads - 1 - len(_AWAKE)):
                _AWAKE.append(None)
                in_background(self._be_helper)
        self._lead(arrays, self._address, threads)

    def _be_helper(self) -> None:
        try:
            self._help()
        finally:
            _AWAKE.pop()
