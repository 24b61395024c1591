"""What the annotations of a ref's body ask for: a Tensor or a dtype in place of what was given."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from prims.dtypes import DType, as_dtype
from prims.errors import type_name
from prims.graph import substitute
from refs.core.arguments import as_tensor
from refs.core.tensor import Tensor

Converter: TypeAlias = Callable[[Any], object]


def signature_of(body: Callable[..., object]) -> inspect.Signature:
    """The signature of `body`, with postponed annotations evaluated if they can be."""
    with suppress(NameError, AttributeError, SyntaxError, TypeError):
        return inspect.signature(body, locals={"Tensor": Tensor}, eval_str=True)
    return inspect.signature(body)


def _plain(x: object) -> object:
    """Arrays as Tensors and NumPy scalars as numbers, in any list or tuple."""
    if isinstance(x, np.generic):
        return x.item()
    if isinstance(x, np.ndarray):
        return as_tensor(x)
    return substitute(x, _plain) if type(x) in (list, tuple, slice) else x


def _tensors(x: object) -> list[Tensor]:
    if not isinstance(x, list | tuple):
        raise TypeError(f"expected a list or tuple of tensors, got {type_name(x)}.")
    return [as_tensor(item) for item in x]


_CONVERTERS: tuple[tuple[object, Converter], ...] = (
    (Tensor, as_tensor),
    (Tensor | None, lambda x: None if x is None else as_tensor(x)),
    (Sequence[Tensor], _tensors),
    (DType, as_dtype),
    (DType | None, lambda x: None if x is None else as_dtype(x)),
)


def converter_for(parameter: inspect.Parameter, strict: bool) -> Converter:
    """What prepares an argument for the body. Unless `strict`, it passes what it cannot convert."""
    convert = next((f for kind, f in _CONVERTERS if kind == parameter.annotation), _plain)

    def lenient(x: object) -> object:
        with suppress(TypeError):
            return convert(x)
        return _plain(x)

    one = convert if strict else lenient
    if parameter.kind is parameter.VAR_POSITIONAL:
        return lambda rest: tuple(map(one, rest))
    if parameter.kind is parameter.VAR_KEYWORD:
        return lambda options: {k: one(x) for k, x in options.items()}
    return one
