"""The switches of grad mode and inference mode. Each thread has its own."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from prims.core import STATE, Attrs, Scope, State, switch
from prims.transforms.tracing import active_trace

__all__ = [
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "set_grad_enabled",
]

F = TypeVar("F", bound=Callable[..., object])


def is_grad_enabled() -> bool:
    """Whether ops on tensors that require grad are recorded."""
    if trace := active_trace():
        trace.assumed.reads_grad_mode |= STATE.get().grad
    return STATE.get().grad


def is_inference_mode_enabled() -> bool:
    """Whether this is inside `inference_mode`."""
    if trace := active_trace():
        trace.assumed.reads_grad_mode |= not STATE.get().inference
    return STATE.get().inference


def _changes(**modes: bool) -> Attrs:
    """Return `modes`, and tell a running trace if they turn grad mode on."""
    if trace := active_trace():
        trace.assumed.enables_grad |= modes["grad"]
    return modes


class Modes(Scope):
    """A block that restores only the modes that it set: a generator may exit it out of order."""

    def _restore(self, before: State, changes: Attrs) -> None:
        switch(**{name: getattr(before, name) for name in changes})


class _Mode(Modes):
    """A change of modes, for a `with` block or for each call of a decorated function."""

    def __new__(cls, function: Any = None, **_: object) -> Any:
        """The decorator may be written without its parentheses."""
        return cls()(function) if callable(function) else super().__new__(cls)

    def __call__(self, function: F) -> F:
        decorate = super().__call__
        if not inspect.isgeneratorfunction(function):
            return decorate(function)

        @functools.wraps(function)
        def generate(*args: object, **kwargs: object) -> Generator[object, object, object]:
            generator, sent = function(*args, **kwargs), None
            send = decorate(generator.send)
            try:
                while True:
                    sent = yield send(sent)
            except StopIteration as stop:
                return stop.value
            finally:
                decorate(generator.close)()

        return cast(F, generate)


class no_grad(_Mode):  # noqa: N801 (PyTorch's name)
    """A block or a decorator in which nothing is recorded for backward."""

    def __init__(self) -> None:
        super().__init__({"grad": False}.copy)


class enable_grad(_Mode):  # noqa: N801 (PyTorch's name)
    """A block or a decorator that undoes `no_grad`."""

    def __init__(self) -> None:
        super().__init__(lambda: _changes(grad=True))


class inference_mode(_Mode):  # noqa: N801 (PyTorch's name)
    """Like `no_grad`, and what is made inside can later be neither saved nor written to."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(lambda: _changes(grad=not mode, inference=bool(mode)))


class set_grad_enabled(_Mode):  # noqa: N801 (PyTorch's name)
    """Set grad mode at once. Used as a block or a decorator, it holds only inside."""

    def __init__(self, mode: bool) -> None:
        super().__init__(lambda: _changes(grad=bool(mode)))
        self._before = [STATE.get().grad]
        switch(**self._changes())

    def _take_back(self) -> None:
        if self._before:
            switch(grad=self._before.pop())

    def __enter__(self) -> None:  # type: ignore[override]
        self._take_back()
        return super().__enter__()

    def __call__(self, function: F) -> F:
        self._take_back()
        return super().__call__(function)
