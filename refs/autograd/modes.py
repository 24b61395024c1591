"""The switches of grad mode and inference mode. Each thread has its own."""

import copy
import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from prims.core import STATE, switch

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
    return STATE.get().grad


def is_inference_mode_enabled() -> bool:
    """Whether this is inside `inference_mode`."""
    return STATE.get().inference


class _Mode:
    """A change of modes, for a `with` block or for each call of a decorated function."""

    _changes: dict[str, bool]
    _outer: tuple[dict[str, bool], ...] = ()

    def __new__(cls, function: object = None, **_: object) -> Any:
        """The decorator may be written without its parentheses."""
        return cls()(function) if callable(function) else super().__new__(cls)

    def __enter__(self) -> None:
        state = STATE.get()
        self._outer = (*self._outer, {name: getattr(state, name) for name in self._changes})
        switch(**self._changes)

    def __exit__(self, *_: object) -> None:
        switch(**self._outer[-1])
        self._outer = self._outer[:-1]

    def __call__(self, function: F) -> F:
        def call(step: Callable[..., object], /, *args: object, **kwargs: object) -> object:
            with copy.copy(self):  # Threads may call the function at once.
                return step(*args, **kwargs)

        def generate(*args: object, **kwargs: object) -> Generator[object, object, object]:
            generator: Any = function(*args, **kwargs)
            sent = None
            try:
                while True:
                    sent = yield call(generator.send, sent)
            except StopIteration as stop:
                return stop.value
            finally:
                call(generator.close)

        def run(*args: object, **kwargs: object) -> object:
            return call(function, *args, **kwargs)

        wrapper = generate if inspect.isgeneratorfunction(function) else run
        return functools.update_wrapper(wrapper, function)  # type: ignore[return-value]


class no_grad(_Mode):  # noqa: N801 (PyTorch's name)
    """A block or a decorator in which nothing is recorded for backward."""

    def __init__(self) -> None:
        self._changes = {"grad": False}


class enable_grad(_Mode):  # noqa: N801 (PyTorch's name)
    """A block or a decorator that undoes `no_grad`."""

    def __init__(self) -> None:
        self._changes = {"grad": True}


class inference_mode(_Mode):  # noqa: N801 (PyTorch's name)
    """Like `no_grad`, and what is made inside can later be neither saved nor written to."""

    def __init__(self, mode: bool = True) -> None:
        self._changes = {"grad": not mode, "inference": bool(mode)}


class set_grad_enabled(_Mode):  # noqa: N801 (PyTorch's name)
    """Set grad mode at once. Used as a block or a decorator, it holds only inside."""

    def __init__(self, mode: bool) -> None:
        self._changes, self._before = {"grad": bool(mode)}, [is_grad_enabled()]
        switch(**self._changes)

    def _take_back(self) -> None:
        if self._before:
            switch(grad=self._before.pop())

    def __enter__(self) -> None:
        self._take_back()
        super().__enter__()

    def __call__(self, function: F) -> F:
        self._take_back()
        return super().__call__(function)
