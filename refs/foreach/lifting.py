"""From a function of single tensors to the ops that apply it along lists."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from prims.core import STATE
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


class Foreach(Ref):
    """A ref that calls `each` once for each tensor of a list, and has its parameters.

    The parameters that `forms` names differ from item to item. If `name` is a pointwise ref, `each`
    must only hand its arguments on to that, so that a loop of its plan can stand in for it.
    """

    def __init__(self, name: str, each: Each, in_place: bool, forms: Mapping[str, Form]) -> None:
        self.each, self.in_place, self.forms = each, in_place, {"self": Form.TENSORS, **forms}
        self.single, self.fills = REFS.get(name), name == "zero"

        def body(*args: Any, **kwargs: Any) -> Any:
            return self._run(*self._bound(args, kwargs))

        parameters = inspect.signature(each).parameters.values()
        body.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [p.replace(annotation=p.empty) for p in parameters]
        )
        name += "_" if in_place else ""
        accepted = "; ".join(f"`{key}` is {described(form)}" for key, form in self.forms.items())
        body.__name__ = body.__qualname__ = f"_foreach_{name}"
        body.__doc__ = f"`{name}` of each tensor in turn. {accepted}."
        result, mutates = (Result.VIEW, ["self"]) if in_place else (Result.STRIDED, [])
        super().__init__(body, body.__name__, result, False, mutates=mutates)
        self.publish(lambda *args, **kwargs: self._enter(args, kwargs), {})

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """The columns of a call, and the options that go to every item."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self}: {error}") from None
        options = {key: x for key, x in bound.arguments.items() if key not in self.forms}
        bound.apply_defaults()
        items = columns(self.name, bound.arguments, self.forms)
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

    def _enter(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        last = list(self.forms)[-1]
        kwargs = {last if key in _LAST_OPERAND else key: x for key, x in kwargs.items()}
        if not STATE.get().direct:
            return self.call(*self.normalised(args, kwargs))
        items, options = self._bound(args, kwargs)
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
