"""Seeing what a user's code learns of its arguments, beside the values that a trace follows.

A trace is one run. It stands for all runs only if the code asked nothing that has another answer in
another: the rank of a tensor, say, or the type of a parameter.
"""

import dis
import sys
from collections.abc import Callable
from types import FrameType
from typing import TypeAlias

from decomp.aten.capturing import ASKED
from prims.graph import leaves
from prims.symbolic import Symbolic
from refs.core import is_tensor

_OURS = ("prims", "refs", "decomp")
#: Code that works for whoever called it.
_NEUTRAL = sys.stdlib_module_names | {"numpy", "scipy", "sympy", "mpmath", "ml_dtypes", "optree"}
#: What tells a symbolic number from a float without a call that could be seen.
_ABOUT_TYPES = frozenset(("isinstance", "type", "__class__", "id", "hasattr", "MATCH_CLASS"))
#: The questions that have one answer for all tensors of one shape, and for all of one dtype.
ABOUT_SHAPES = frozenset(("shape", "ndim", "size", "dim", "numel", "__len__"))
ABOUT_DTYPES = frozenset(("dtype", "is_floating_point", "is_complex", "is_tensor", "device"))

_Tracer: TypeAlias = Callable[[FrameType, str, object], "_Tracer | None"]


def _package(frame: FrameType) -> str:
    is_generated = frame.f_code.co_filename.startswith("<primref")
    return "prims" if is_generated else str(frame.f_globals.get("__name__")).partition(".")[0]


class Watch:
    """Runs a function, and names all that it asked."""

    def __init__(self) -> None:
        #: The attributes of tensors and parameters that were read, and the builtins called on them.
        self.asked: set[str] = set()
        #: An error that the user's code met, and may have caught.
        self.error: BaseException | None = None

    def run(self, function: Callable[[], object]) -> object:
        """Call `function`. The trace function that holds the time limit goes on working."""
        outer = sys.gettrace()

        def on_call(frame: FrameType, event: str, argument: object) -> _Tracer | None:
            if outer:
                outer(frame, "call", argument)
            package = _package(frame)
            from_users = frame.f_back is not None and frame.f_back.f_trace == self._in_users
            if not from_users and (package in _OURS or package in _NEUTRAL):
                return None
            frame.f_trace_lines = False
            return self._enter_ours(frame) if package in _OURS else self._enter_users(frame)

        sys.settrace(on_call)
        token = ASKED.set(self.asked)  # A function of PyTorch's tensors runs in another thread.
        try:
            return function()
        finally:
            ASKED.reset(token)
            sys.settrace(outer)

    def _enter_users(self, frame: FrameType) -> _Tracer:
        if any(type(x) is Symbolic for x in leaves(dict(frame.f_locals))):
            steps = (step.opname for step in dis.get_instructions(frame.f_code))
            self.asked |= _ABOUT_TYPES & {*frame.f_code.co_names, *steps}
        return self._in_users

    def _in_users(self, frame: FrameType, event: str, argument: object) -> _Tracer:
        match event, argument:
            case "exception", (_, Exception() as error, _) if not isinstance(error, StopIteration):
                self.error = self.error if _package(frame) in _NEUTRAL else error
        return self._in_users

    def _enter_ours(self, frame: FrameType) -> _Tracer:
        name, given = frame.f_code.co_name, leaves(dict(frame.f_locals))

        def on_event(frame: FrameType, event: str, result: object) -> _Tracer:
            if event == "return" and any(map(is_tensor, given)):
                told = not all(
                    x is NotImplemented or is_tensor(x) for x in leaves(result) or [None]
                )
                self.asked |= {name} if told and name != "__setitem__" else set()
            elif event == "return" and any(type(x) is Symbolic for x in given):
                # Whatever else a symbolic number gives is symbolic too, or leaves a guard.
                self.asked |= {name} if type(result) is str else set()
            return on_event

        return on_event
