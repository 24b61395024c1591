"""A transform's arguments and results, which are nested containers (pytrees) of tensors."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

import prims
from prims.core import Attrs, Value
from prims.errors import ArgumentError, type_name
from prims.memory import have_same_owner
from refs.core import Tensor, value_of
from refs.core.access import note_untied
from refs.core.arguments import as_tensor, is_tensor
from refs.core.tensor import carries_derivative, wrap

if TYPE_CHECKING:
    from optree import PyTreeSpec


@functools.cache
def trees() -> ModuleType:
    """The module optree, imported on first use to keep `import refs` quick."""
    return importlib.import_module("optree")


def flatten(tree: object) -> tuple[list[Any], PyTreeSpec]:
    """The leaves of nested containers, None among them, with each array as a Tensor."""
    leaves, structure = trees().tree_flatten(tree, none_is_leaf=True)
    return [
        as_tensor(x) if isinstance(x, np.ndarray | np.generic) else x for x in leaves
    ], structure


def tensors_of(name: str, what: str, tree: object) -> tuple[list[Tensor], PyTreeSpec]:
    """The leaves of nested containers that may hold only tensors."""
    leaves, structure = flatten(tree)
    for leaf in leaves:
        if not is_tensor(leaf):
            raise ArgumentError(f"{name}: {what} must be Tensors, got a {type_name(leaf)}.")
    return leaves, structure


def map_tensors(change: Callable[[Tensor], object], tree: object) -> Any:
    """`tree` with `change` applied to each of its tensors."""
    leaves, structure = flatten(tree)
    return structure.unflatten([change(x) if is_tensor(x) else x for x in leaves])


def released(value: Value, inner: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """The caller's Tensor for the result `inner`: a copy, if a write could bypass autograd."""
    if carries_derivative(value) and any(have_same_owner(value, value_of(x)) for x in inputs):
        value = prims.clone(value)
    note_untied(result := wrap(value), inner, inputs)
    return result


def split_aux(name: str, result: object, has_aux: bool) -> tuple[object, object]:
    """A function's result, and the auxiliary one that goes along with it."""
    if not has_aux:
        return result, None
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"{name}: with has_aux=True the function must return (output, aux).")
    return result


def chosen(
    name: str,
    func: Callable[..., object],
    argnums: int | tuple[int, ...],
    args: Sequence[object],
    kwargs: Attrs,
) -> tuple[Callable[..., object], object]:
    """`func` as a function of only the arguments `argnums`, and those arguments."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(isinstance(n, int) and -len(args) <= n < len(args) for n in numbers):
        raise RuntimeError(
            f"{name}: argnums={argnums} must pick from {len(args)} positional inputs."
        )
    places = [n % len(args) for n in numbers]
    if len(set(places)) < len(places):
        raise RuntimeError(f"{name}: argnums={argnums} must be unique.")

    def partial(picked: Any) -> object:
        given = dict(zip(places, picked if isinstance(argnums, tuple) else (picked,), strict=True))
        return func(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

    return partial, tuple(args[i] for i in places) if isinstance(argnums, tuple) else args[argnums]
