"""Control flow that a trace keeps: both branches, and loops whose length depends on data."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import prims
from prims import dtypes
from prims.control import branches, loops, ops
from prims.control.regions import Function, impurity
from prims.core import Value, spec_of
from prims.errors import ArgumentError, type_name
from prims.transforms.tracing import active_trace
from prims.values import number_type, scalar
from refs.core import Tensor, as_tensor, is_tensor, value_of, wrap
from refs.core.access import version_of
from refs.func.boundary import flatten, map_tensors

__all__ = ["cond", "while_loop"]

T = TypeVar("T")


class _Packing:
    """How nested tensors and numbers go into a flat list of values, and come out of one."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._structure: Any = None
        #: For each leaf: Tensor, the type of a number, or NoneType.
        self._kinds: list[type] = []

    def pack(self, tree: object) -> list[Value]:
        """The values of `tree`, which must be nested like any that was packed before."""
        found, structure = flatten(tree)
        kinds = [number_type(x) or type(x) for x in found]
        if odd := [x for x in found if not (x is None or is_tensor(x) or number_type(x))]:
            raise ArgumentError(
                f"{self.name}: expected tensors and numbers, got {type_name(odd[0])}."
            )
        if self._structure is None:
            self._structure, self._kinds = structure, kinds
        if (structure, kinds) != (self._structure, self._kinds):
            raise ArgumentError(
                f"{self.name}: a function returns {self._shown(structure, kinds)}, where it must "
                f"return {self._shown(self._structure, self._kinds)}."
            )
        pairs = zip(found, kinds, strict=True)
        return [
            value_of(x) if kind is Tensor else scalar(x, dtypes.as_dtype(kind))
            for x, kind in pairs
            if x is not None
        ]

    def unpack(self, values: Sequence[Value]) -> Any:
        """The inverse of `pack`."""
        pending = iter(values)

        def leaf(kind: type) -> object:
            if kind is type(None):
                return None
            return wrap(next(pending)) if kind is Tensor else prims.item(next(pending))

        return self._structure.unflatten(map(leaf, self._kinds))

    @staticmethod
    def _shown(structure: Any, kinds: Sequence[type]) -> str:
        return repr(structure.unflatten(kind.__name__ for kind in kinds)).replace("'", "")


def pure(name: str, function: Callable[..., T], arguments: Sequence[object]) -> T:
    """`function(*arguments)`, which may not write to them."""
    tensors = [x for x in flatten(arguments)[0] if is_tensor(x)]
    before = list(map(version_of, tensors))
    result = function(*arguments)
    if list(map(version_of, tensors)) != before:
        raise impurity(name)
    return result


def _own(tree: object) -> Any:
    """`tree` in new row-major tensors, so that no result aliases an operand, traced or not."""
    return map_tensors(lambda x: wrap(prims.clone(value_of(x))), tree)


def _flag(name: str, flag: object) -> Value:
    if kind := number_type(flag):
        return scalar(flag if kind is bool else flag != 0, dtypes.bool_)
    if not hasattr(flag, "shape"):
        raise ArgumentError(f"{name}: the condition must be a bool or a tensor, got {flag!r}.")
    if (tensor := as_tensor(flag)).numel() != 1:
        raise ArgumentError(f"{name}: the condition must have one element, got {tensor.shape}.")
    value: Value = prims.reshape(prims.convert_element_type(value_of(tensor), dtypes.bool_), ())
    return value


def _arguments(name: str, functions: Sequence[object], operands: object) -> tuple[object, ...]:
    if not all(map(callable, functions)):
        raise ArgumentError(f"{name}: expected two functions, got {functions}.")
    if not isinstance(operands, tuple | list):
        raise ArgumentError(f"{name}: the operands must be in a tuple, got {type_name(operands)}.")
    return tuple(map_tensors(lambda x: x, operands))


def cond(
    pred: Tensor | bool,
    true_fn: Callable[..., object],
    false_fn: Callable[..., object],
    operands: Sequence[object] = (),
) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`, as new tensors.

    Only the branch that is taken runs. A trace keeps both in one node, so they must return the
    same nesting, dtypes and numbers of dims. Neither may write to an operand. Under `vmap`, both
    run and each example takes its own, so their shapes must agree too.

    >>> cond(tensor(False), lambda x: x + 1, lambda x: x * 2, (tensor([1, 5]),))
    tensor([ 2, 10])
    """
    given = _arguments("cond", (true_fn, false_fn), operands)
    if isinstance(pred, int | float) or ops.is_decided(flag := _flag("cond", pred)):
        return _own(pure("cond", true_fn if pred else false_fn, given))
    results = _Packing("cond")

    def branch(function: Callable[..., object]) -> Function:
        return lambda _: results.pack(function(*given))

    return _own(results.unpack(branches.cond(flag, branch(true_fn), branch(false_fn), ())))


def while_loop(
    cond_fn: Callable[..., object], body_fn: Callable[..., object], carried_inputs: Sequence[object]
) -> Any:
    """`while cond_fn(*x): x = body_fn(*x)`, from `x = carried_inputs`. It returns the last `x`.

    The body must keep the nesting, shapes and dtypes, and neither function may write to what it is
    given. A trace keeps the loop as one node. Under `vmap` it runs until every example is done.
    A loop that is traced or batched has a forward derivative, but no backward pass.

    >>> while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * 2), (tensor(0), tensor(1.0)))
    (tensor(3), tensor(8.))
    """
    state = _Packing("while_loop")
    carried = state.pack(_arguments("while_loop", (cond_fn, body_fn), carried_inputs))

    def holds(values: Sequence[Value]) -> list[Value]:
        return [_flag("while_loop", pure("while_loop", cond_fn, state.unpack(values)))]

    def step(values: Sequence[Value]) -> list[Value]:
        new = pure("while_loop", body_fn, state.unpack(values))
        return state.pack(tuple(new) if isinstance(new, list | tuple) else (new,))

    while not active_trace() and ops.is_decided(flag := holds(carried)[0]):
        if not wrap(flag):
            return _own(state.unpack(carried))
        before, carried = carried, step(carried)
        for new, old in zip(carried, before, strict=True):
            loops.WHILE_LOOP.require_alike("returns", spec_of(new), spec_of(old))
    return _own(state.unpack(loops.while_loop(holds, step, carried)))


vars(cond).update(op=branches.COND)
vars(while_loop).update(op=loops.WHILE_LOOP)
