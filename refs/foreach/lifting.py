"""From a function of single tensors to the ops that apply it along lists."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from prims.core import STATE, Attrs
from prims.signatures import Arguments
from refs.core import Result, Tensor, is_tensor
from refs.core.pointwise import Pointwise
from refs.core.ref import REFS, Ref
from refs.core.variants import checked_for_write, run_in_place
from refs.foreach.lists import Form, columns, described
from refs.foreach.loops import run_uniform

Each: TypeAlias = Callable[..., "Tensor"]
Mapper: TypeAlias = Callable[..., tuple["Tensor", ...]]
Writer: TypeAlias = Callable[..., list["Tensor"]]

#: PyTorch names the last operand after its form.
_LAST_OPERAND = ("scalar", "scalars", "weights")

_ALONG_LISTS = """
The lists have one length, which is at least 1. Call `i` takes item `i` of each list, and any other
argument as it is. Each call broadcasts and promotes by itself, so the tensors of a list may differ
in shape and in dtype.
"""

_RETURNING = """
The result is a tuple with a new tensor for each call.
"""

_WRITING = """
Each result is written into its tensor of `self`, in order. If any call is refused, none is written.
"""


class Foreach(Ref):
    """A ref that calls `each` once for each tensor of a list, and has its parameters.

    The parameters that `forms` names differ from item to item. If `name` is a pointwise ref, `each`
    must only hand its arguments on to that, so that a loop of its plan can stand in for it.
    """

    def __init__(self, name: str, each: Each, in_place: bool, forms: Mapping[str, Form]) -> None:
        self.each, self.in_place, self.forms = each, in_place, {"self": Form.TENSORS, **forms}
        self.single, self.fills = REFS.get(name), name == "zero"

        def body(*args: object, **kwargs: object) -> object:
            return self._run(*self._columns(self.arguments(args, kwargs)))

        parameters = inspect.signature(each).parameters.values()
        body.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [p.replace(annotation=p.empty) for p in parameters]
        )
        name += "_" if in_place else ""
        accepted = "; ".join(f"`{key}` is {described(form)}" for key, form in self.forms.items())
        body.__name__ = body.__qualname__ = f"_foreach_{name}"
        body.__doc__ = f"`{name}` of each tensor in turn.\n\n{accepted}."
        super().__init__(
            body,
            body.__name__,
            Result.VIEW if in_place else Result.STRIDED,
            False,
            mutates=["self"] * in_place,
            notes=_ALONG_LISTS + (_WRITING if in_place else _RETURNING),
        )
        self.publish(lambda *args, **kwargs: self._enter(self.arguments(args, kwargs)), {})

    def arguments(self, args: Sequence[object], kwargs: Attrs) -> Arguments:
        """Every argument by name, whichever of PyTorch's names the last operand is given by."""
        last = list(self.forms)[-1]
        return self.binder.bind(
            args, {last if k in _LAST_OPERAND else k: x for k, x in kwargs.items()}
        )

    def _columns(self, arguments: Arguments) -> tuple[list[Sequence[Any]], Arguments]:
        """The columns of a call, and the options that go to every item."""
        options = {
            key: x
            for key, x in arguments.items()
            if key not in self.forms and not self.binder.is_default(key, x)
        }
        items = columns(self.name, arguments, self.forms)
        if "alpha" in options and not is_tensor(items[1][0]):
            raise TypeError(f"{self}: alpha goes only with tensors. Scale the numbers instead.")
        return items, options

    def _run(self, items: Sequence[Sequence[Any]], options: Mapping[str, Any]) -> Any:
        each, rows = functools.partial(self.each, **options), list(zip(*items, strict=True))
        if not self.in_place:
            return tuple(each(*row) for row in rows)
        for row in rows:
            checked_for_write(self.name, row[0], each(*row), self.fills)
        # The results are computed anew, since an item may read what an earlier one wrote.
        return [run_in_place(self.name, each, row, {}, self.fills) for row in rows]

    def _enter(self, arguments: Arguments) -> object:
        if not STATE.get().direct:
            return self.call(self.prepared(arguments))
        items, options = self._columns(arguments)
        if isinstance(self.single, Pointwise):
            return run_uniform(self.single, items, options, self.in_place) or self._run(
                items, options
            )
        return self._run(items, options)


def mapping(name: str, each: Each, **forms: Form) -> Mapper:
    """The op that returns `each` of the items of its lists."""
    return Foreach(name, each, False, forms).function


def writing(name: str, each: Each, **forms: Form) -> Writer:
    """The op that writes those results into the tensors of its first list, and returns them."""
    return Foreach(name, each, True, forms).function


def pair(name: str, each: Each, **forms: Form) -> tuple[Mapper, Writer]:
    """Both of them."""
    return mapping(name, each, **forms), writing(name, each, **forms)
