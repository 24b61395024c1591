"""Tables of decompositions: registering them, defining new ops, and putting a table in force."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping
from contextlib import suppress
from typing import Any, ParamSpec, TypeAlias, TypeVar

from decomp.aten.rules import AtenRule, RuleForm
from decomp.names import is_reserved, is_torch_op, named_exactly, resolve
from decomp.overriding import override
from decomp.stock import STOCK
from decomp.stock.rules import StockRule
from prims.core import Op, Scope
from refs.core.declaration import RefFunction, ref
from refs.core.ref import REFS, Ref
from refs.core.results import Result

Decomposition: TypeAlias = Callable[..., Any]
D = TypeVar("D", bound=Decomposition)
P = ParamSpec("P")
R = TypeVar("R")

#: Each live function that is or was in a table. The key is its id, since not all can be hashed.
_DECOMPOSITIONS: weakref.WeakValueDictionary[int, Decomposition] = weakref.WeakValueDictionary()


def _remembered(function: D) -> D:
    with suppress(TypeError):  # It takes no weak reference.
        _DECOMPOSITIONS[id(function)] = function
    return function


def built_in(op: Op) -> list[Decomposition]:
    """The body of a ref, or the stock rules of a prim."""
    return [_remembered(op.decomposition)] if isinstance(op, Ref) else list(STOCK.get(op, ()))


def is_decomposition(function: object) -> bool:
    """Whether `function` is or was in a table, and so takes Tensors."""
    return id(function) in _DECOMPOSITIONS or isinstance(function, StockRule)


def _refuse_export_as_caller() -> None:
    """`torch.export` copies a table with `dict()`, and would then silently ignore every key."""
    if sys._getframe(2).f_globals.get("__name__", "").startswith("torch.export"):
        raise TypeError(
            "PyTorch cannot use our table as it is. Pass decomp.torch_table(supported, table)."
        )


class Table(Mapping[Any, Decomposition]):
    """A mapping from each op, or its name, to its preferred decomposition.

    A new table is an empty layer over `parent`, by default `decomposition_table`. What is
    registered in it comes first; lowering falls back on the layers below, and last on the op's
    built-in body or stock rules.
    """

    def __init__(self, parent: Table | None = None) -> None:
        self._own: dict[Op, Decomposition] = {}
        self._layers: list[dict[Op, Decomposition]] = [self._own]
        self._layers += _ROOT_LAYERS if parent is None else parent._layers

    def _ops(self) -> dict[Op, None]:
        return dict.fromkeys([*REFS.values(), *STOCK, *(op for own in self._layers for op in own)])

    def __getitem__(self, op: object) -> Decomposition:
        if rules := rules_of(self, resolve(op)):
            return rules[0].function_for(op) if isinstance(rules[0], AtenRule) else rules[0]
        raise KeyError(f"{resolve(op)} has no decomposition")

    def __contains__(self, op: object) -> bool:
        try:
            return bool(rules_of(self, resolve(op)))
        except (KeyError, TypeError):
            return False

    def __delitem__(self, op: object) -> None:
        """Take back what was registered for `op` in this table."""
        if self._own.pop(resolve(op), None) is None:
            raise KeyError(f"nothing is registered for {resolve(op)} in this table")

    def __iter__(self) -> Iterator[Any]:
        return (op.function for op in self._ops())

    def keys(self) -> KeysView[Any]:
        """The function of each op."""
        _refuse_export_as_caller()
        return super().keys()

    def __len__(self) -> int:
        return len(self._ops())

    def __repr__(self) -> str:
        return f"<Table of {len(self)} ops, {len(self._own)} registered in it>"


def rules_of(table: Table, op: Op) -> list[Decomposition]:
    """Every decomposition of `op`, the preferred one first."""
    return users_rules(table, op) + built_in(op)


def users_rules(table: Table, op: Op) -> list[Decomposition]:
    """What is registered for `op` in `table` and in the tables below it."""
    return [layer[op.canonical] for layer in table._layers if op.canonical in layer]


def registered(table: Table) -> list[tuple[Op, Decomposition]]:
    """What is registered in `table` and its parents. The root counts only if it is `table`."""
    return [rule for layer in table._layers[:-1] or table._layers for rule in layer.items()]


_ROOT_LAYERS: list[dict[Op, Decomposition]] = []
#: The table under all others. Every ref is in it, and every prim that has a stock rule.
decomposition_table = Table()
_ROOT_LAYERS.append(decomposition_table._own)


def as_table(table: Mapping[Any, Decomposition] | None) -> Table:
    """A Table itself, `decomposition_table` for None, or any other mapping as a layer over that."""
    if table is None or isinstance(table, Table):
        return decomposition_table if table is None else table
    if not isinstance(table, Mapping):
        raise TypeError(f"expected a decomp.Table or a dict, got {type(table).__name__}.")
    layer = Table()
    for op, function in table.items():
        register_decomposition(op, layer)(function)
    return layer


def _resolved(ops: object) -> list[tuple[object, Op]]:
    """Each of one or more ops as it was given, and resolved."""
    is_list = isinstance(ops, Iterable) and not isinstance(ops, str) and not is_torch_op(ops)
    return [(key, resolve(key)) for key in (ops if is_list else [ops])]  # type: ignore[attr-defined]


def _forms(rule: Decomposition | None) -> list[RuleForm]:
    if isinstance(rule, AtenRule):
        return [*rule.forms]
    return [] if rule is None else [RuleForm(rule, None, False)]


def _overlap(a: RuleForm, b: RuleForm) -> bool:
    """Whether two rules of one op claim the same calls. Those for distinct overloads do not."""
    return a.name is None or b.name is None or str(a.name) == str(b.name)


def register_decomposition(
    op: object, table: Table | None = None, *, replace: bool = False
) -> Callable[[D], D]:
    """A decorator that makes a function the decomposition of `op`, or of each op of a list.

    The function takes the op's arguments, with Tensors for tensors, or PyTorch's if it is written
    with those. For an ATen overload it has ATen's signature. It may return NotImplemented to leave
    a call to the next decomposition. Without a `table`, it goes in `decomposition_table`. An op
    that already has one in that same table is refused, unless `replace` is set.
    """
    ops, target = _resolved(op), decomposition_table if table is None else table
    if not isinstance(target, Table):
        raise TypeError(f"register_decomposition: expected a Table, got {type(table).__name__}.")

    def register(function: D) -> D:
        if not callable(function):
            raise TypeError(f"the decomposition of {ops[0][1]} must be callable, got {function!r}.")
        rules: dict[Op, list[RuleForm]] = {}
        for key, each in ops:
            form, earlier = RuleForm.of(key, function), _forms(target._own.get(each))
            if not replace and any(_overlap(form, x) for x in earlier):
                raise DuplicateError(
                    f"{each} already has a decomposition registered in this table. "
                    "Pass replace=True, or register in a new decomp.Table()."
                )
            rules[each] = [*(x for x in rules.get(each, earlier) if not _overlap(form, x)), form]
        for each, forms in rules.items():
            is_plain = forms[0].is_plain
            target._own[each] = function if is_plain else _remembered(AtenRule(each, forms))
        takes_torch = any(forms[-1].takes_torch for forms in rules.values())
        return function if takes_torch else _remembered(function)

    return register


class DuplicateError(ValueError, RuntimeError):
    """A name or a place in a table is already taken."""


class _Entries(dict[Any, Decomposition]):
    """A dict whose keys are the ops' functions, and which also finds an op by its name."""

    def __missing__(self, op: object) -> Decomposition:
        if op not in self:
            raise KeyError(op)
        return self[resolve(op).function]

    def __contains__(self, op: object) -> bool:
        return op in decomposition_table and super().__contains__(resolve(op).function)

    def __iter__(self) -> Iterator[Any]:  # Or else `dict()` would not call `keys`.
        return super().__iter__()

    def keys(self) -> Any:
        _refuse_export_as_caller()
        return super().keys()


def get_decompositions(
    ops: Iterable[object], table: Table | None = None
) -> dict[Any, Decomposition]:
    """A dict of the preferred decompositions of just `ops`."""
    source = as_table(table)
    return _Entries({op.function: source[op] for _, op in _resolved(ops)})


def define_op(name: str, *, replace: bool = False) -> Callable[[Callable[P, R]], RefFunction[P, R]]:
    """A decorator that makes a function the op `name`, with its body as its decomposition.

    A trace keeps the op whole. Its shapes, aliasing, gradients and batching follow from its body.
    A name that an earlier `define_op` took is refused, unless `replace` is set. So is that
    of a common built-in op; one that loads on first use gives its name up.
    """
    if not isinstance(name, str) or not name:
        raise TypeError(f'define_op takes a name, as in @define_op("mylib.swiglu"); got {name!r}.')

    def define(body: Callable[P, R]) -> RefFunction[P, R]:
        taken = named_exactly(name)
        if is_reserved(name):
            raise DuplicateError(
                f"define_op: the name {name!r} is reserved. Use a namespace of your own, or give "
                "the built-in op another body with register_decomposition."
            )
        if isinstance(taken, Ref) and not taken.is_built_in and not replace:
            raise DuplicateError(f"define_op: {name!r} is already defined. Pass replace=True.")
        takes_out = "out" not in inspect.signature(body).parameters
        # A user's body may read anything, so a plan stands for it only if it is evidently pure.
        function = ref(name=name, result=Result.VIEW, out=takes_out, cached=False)(body)
        function.op.is_built_in = False
        return function

    return define


def use(table: Mapping[Any, Decomposition]) -> Scope:
    """Within the block, and in this thread alone, calls follow what is registered in `table`."""

    def changes() -> dict[str, object]:
        layered = as_table(table)
        ops = (op for layer in layered._layers for op in layer)
        return {
            "overrides": {
                op: functools.partial(override, op, rules_of(layered, op)[0]) for op in ops
            }
        }

    return Scope(changes)
