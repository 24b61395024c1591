"""How the arguments of a foreach op become columns, with one item for each tensor."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from prims.errors import type_name
from prims.values import number_type
from refs.core import as_tensor, is_tensor
from refs.core.tensor import Tensor


class Form(enum.Flag):
    """What an argument may be."""

    TENSORS = enum.auto()
    NUMBERS = enum.auto()
    #: One number for all items, or a 0-d tensor that is read as one.
    NUMBER = enum.auto()
    #: One 0-d tensor for all items.
    TENSOR = enum.auto()
    #: A 1-d tensor that is read as a list of numbers.
    PACKED = enum.auto()


_DESCRIPTIONS = {
    Form.TENSORS: "a list of tensors",
    Form.NUMBERS: "a list of numbers",
    Form.NUMBER: "a number",
    Form.TENSOR: "a 0-d tensor",
    Form.PACKED: "a 1-d tensor of numbers",
}


def described(forms: Form) -> str:
    """`forms` in words."""
    return " or ".join(_DESCRIPTIONS[form] for form in forms)


def _is_array(kind: type) -> bool:
    return issubclass(kind, Tensor | np.ndarray)


def _is_number(x: Any) -> bool:
    return bool(number_type(x)) or isinstance(x, np.generic) or (_is_array(type(x)) and not x.ndim)


def _number(x: Any) -> Any:
    return x if number_type(x) else x.item()


def _read(op: str, name: str, x: Any, forms: Form) -> Any:
    """An argument as a list of items, or as one item for all."""
    if isinstance(x, list | tuple):
        kinds = set(map(type, x))
        if Form.TENSORS in forms and all(map(_is_array, kinds)):
            return list(x if kinds == {Tensor} else map(as_tensor, x))
        if Form.NUMBERS in forms and (kinds <= {bool, int, float, complex}):
            return list(x)
        if Form.NUMBERS in forms and all(map(_is_number, x)):
            return list(map(_number, x))
    elif _is_array(type(x)) and Form.TENSOR in forms:
        if x.ndim:
            raise RuntimeError(f"{op}: a scalar tensor must be 0 dim, got shape {x.shape}.")
        return as_tensor(x)
    elif _is_array(type(x)) and Form.PACKED in forms:
        if x.ndim != 1:
            raise RuntimeError(f"{op}: a tensor of numbers must be 1 dim, got shape {x.shape}.")
        return [item.item() for item in as_tensor(x).unbind()]
    elif Form.NUMBER in forms and _is_number(x):
        return _number(x)
    given = type_name(x)
    if isinstance(x, list | tuple):
        given += f" of {', '.join(sorted(kind.__name__ for kind in kinds))}"
    raise TypeError(f"{op}: {name} must be {described(forms)}, got a {given}.")


def columns(op: str, given: Mapping[str, Any], forms: Mapping[str, Form]) -> list[Sequence[Any]]:
    """For each argument that `forms` names, its items, or an error if the lists do not match."""
    found = {name: _read(op, name, given[name], allowed) for name, allowed in forms.items()}
    lengths = {name: len(x) for name, x in found.items() if type(x) is list}
    count = next(iter(lengths.values()), None)
    if not any(type(x) is list and (not x or is_tensor(x[0])) for x in found.values()):
        raise TypeError(f"{op}: one argument must be a list of tensors.")
    if not count:
        raise RuntimeError(f"{op}: a list must have at least one tensor.")
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise RuntimeError(
            f"{op}: the lists must have the same number of tensors, and a list of numbers the "
            f"same number of elements; {listed}."
        )
    return [x if type(x) is list else [x] * count for x in found.values()]
