"""From a function of single tensors to the ops that apply it along lists."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from prims.memory import owner_of
from prims.state import STATE
from refs.core import Result, is_tensor
from refs.core.ref import Ref
from refs.core.variants import checked_for_write, plain, record_for_copy, run_in_place
from refs.foreach.lists import Form, columns, described

if TYPE_CHECKING:
    from refs import Tensor

Each: TypeAlias = Callable[..., "Tensor"]
Columns: TypeAlias = Sequence[Sequence[Any]]
Pair: TypeAlias = tuple[Callable[..., tuple["Tensor", ...]], Callable[..., list["Tensor"]]]

#: PyTorch names the last operand after its form.
_LAST_OPERAND = ("scalar", "scalars", "weights")


def _plain_columns(items: Columns) -> Columns | None:
    """The arrays and numbers among `items`, if no transform takes part in the call."""
    state = STATE.get()
    if not state.direct:
        return None
    grad = state.grad
    found = [
        [plain(x, grad) for x in column] if is_tensor(column[0]) else column for column in items
    ]
    return None if any(x is None for column in found for x in column) else found


def _may_overlap(arrays: Columns) -> bool:
    """Whether a write to one of the first column could change any other of the `arrays`."""
    targets, *others = (
        [x if x.base is None else owner_of(x) for x in column]
        for column in arrays
        if type(column[0]) is np.ndarray
    )
    written = set(map(id, targets))
    return (
        len(written) < len(targets)
        or any(not written.isdisjoint(map(id, column)) for column in others)
        or any(x.base is not None for column in (targets, *others) for x in column)
    )


def _write_plainly(each: Each, targets: Sequence[Tensor], arrays: Columns) -> bool:
    """Write all results if each is a mere copy into its target, and else none."""
    results: Any = [x._value for x in map(each, *arrays)]
    records: Any = list(map(record_for_copy, arrays[0], results))
    if not all(records):
        return False
    if _may_overlap(arrays):
        results = (x._value for x in map(each, *arrays))  # Each then sees the writes before it.
    for target, array, record, result in zip(targets, arrays[0], records, results, strict=True):
        array[...] = result
        record.version += 1
        target._writes += 1
    return True


def _write(name: str, each: Each, items: Columns, fill: bool) -> None:
    """Write each result into its first operand, in order, once all are known to be allowed."""
    rows = list(zip(*items, strict=True))
    for row in rows:
        checked_for_write(name, row[0], each(*row), fill)
    for row in rows:
        run_in_place(name, each, row, {}, fill)


class Foreach(Ref):
    """A ref that calls `each` once for each tensor of a list, and has its parameters."""

    def __init__(
        self, name: str, each: Each, forms: Mapping[str, Form], in_place: bool, fill: bool = False
    ) -> None:
        self.each, self.forms, self.in_place, self.fill = each, forms, in_place, fill

        def body(*args: Any, **kwargs: Any) -> Any:
            return self._on_tensors(*self._bound(args, kwargs))

        signature = inspect.signature(each)
        body.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[p.replace(annotation=p.empty) for p in signature.parameters.values()],
            return_annotation=signature.empty,
        )
        body.__name__ = body.__qualname__ = f"_foreach_{name}{'_' * in_place}"
        accepted = "; ".join(f"`{key}` is {described(form)}" for key, form in forms.items())
        body.__doc__ = f"`{name}{'_' * in_place}` of each tensor in turn. {accepted}."
        super().__init__(body, body.__name__, Result.VIEW if in_place else Result.STRIDED, False)

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Each, Columns]:
        """The function for one item, with the options of this call, and its operands."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self}: {error}") from None
        options = {key: x for key, x in bound.arguments.items() if key not in self.forms}
        bound.apply_defaults()
        items = columns(self.name, bound.arguments, self.forms)
        if "alpha" in options and not is_tensor(items[1][0]):
            raise TypeError(f"{self}: alpha goes only with tensors. Scale the numbers instead.")
        return functools.partial(self.each, **options) if options else self.each, items

    def _on_tensors(self, each: Each, items: Columns) -> Any:
        if not self.in_place:
            return tuple(map(each, *items))
        _write(self.name, each, items, self.fill)
        return items[0]

    def enter(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run a user's call: at once if it is on plain arrays, and else as any ref does."""
        last = list(self.forms)[-1]
        kwargs = {last if key in _LAST_OPERAND else key: x for key, x in kwargs.items()}
        if STATE.get().direct:
            each, items = self._bound(args, kwargs)
            if arrays := _plain_columns(items):
                if not self.in_place:
                    return tuple(map(each, *arrays))
                if _write_plainly(each, items[0], arrays):
                    return items[0]
        return self.call(*self.normalised(args, kwargs))


def _published(op: Foreach) -> Any:
    return op.publish(lambda *args, **kwargs: op.enter(args, kwargs), {})


def mapping(name: str, each: Each, **forms: Form) -> Callable[..., tuple[Tensor, ...]]:
    """The op that returns `each` of the items of `forms`. Other arguments go to every call."""
    return _published(Foreach(name, each, {"self": Form.TENSORS} | forms, False))  # type: ignore[no-any-return]


def writing(
    name: str, each: Each, fill: bool = False, **forms: Form
) -> Callable[..., list[Tensor]]:
    """The op that writes those results into the tensors of its first list, and returns them."""
    return _published(Foreach(name, each, {"self": Form.TENSORS} | forms, True, fill))  # type: ignore[no-any-return]


def pair(name: str, each: Each, **forms: Form) -> Pair:
    """Both of them."""
    return mapping(name, each, **forms), writing(name, each, False, **forms)
