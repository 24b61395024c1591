"""Whole Jacobians and Hessians: a derivative mapped over the unit vectors."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import prims
from prims import dtypes
from prims.ops.indexing import positions
from prims.ops.shapes import slice_along
from refs.core import Tensor
from refs.core.tensor import wrap
from refs.func.boundary import chosen, flatten, tensors_of
from refs.func.derivatives import jvp, vjp
from refs.func.mapping import vmap

__all__ = ["hessian", "jacfwd", "jacrev"]


def _real(name: str, what: str, tree: object) -> Any:
    tensors, structure = tensors_of(name, what, tree)
    if not tensors or any(x.dtype not in dtypes.FLOATING for x in tensors):
        found = [str(x.dtype) for x in tensors]
        raise RuntimeError(f"{name}: {what} must be real floating point Tensors, got {found}.")
    return tensors, structure


def _spans(tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
    """Where the elements of each tensor lie, once all are laid end to end."""
    ends = itertools.accumulate((math.prod(x.shape) for x in tensors), initial=0)
    return list(itertools.pairwise(ends))


def _unit_vectors(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For each tensor its part of every unit vector, along a new first dimension."""
    spans = _spans(tensors)
    total = spans[-1][1]
    parts = []
    for x, (start, stop) in zip(tensors, spans, strict=True):
        shape = (total, stop - start)
        hot = prims.eq(positions(shape, 0), prims.add(positions(shape, 1), start))
        parts.append(
            wrap(prims.reshape(prims.convert_element_type(hot, x.dtype), (total, *x.shape)))
        )
    return parts


def jacrev(
    func: Callable[..., object],
    argnums: int | tuple[int, ...] = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `func` by reverse mode, a row for each output element.

    The result is nested as the outputs are, and inside that as the inputs are.
    """

    @functools.wraps(func, updated=())
    def jacobian(*args: object, **kwargs: object) -> object:
        partial, picked = chosen("jacrev", func, argnums, args, kwargs)
        _, inner = _real("jacrev", "the inputs", picked)
        result, pullback, *aux = vjp(partial, picked, has_aux=has_aux)
        outputs, outer = _real("jacrev", "the outputs", result)
        units = outer.unflatten(_unit_vectors(outputs))
        rows = flatten(vmap(pullback, chunk_size=chunk_size)(units))[0]
        found = outer.unflatten(
            inner.unflatten(
                prims.reshape(slice_along(r, 0, *span), (*y.shape, *r.shape[1:])) for r in rows
            )
            for y, span in zip(outputs, _spans(outputs), strict=True)
        )
        return (found, *aux) if has_aux else found

    return jacobian


def jacfwd(
    func: Callable[..., object],
    argnums: int | tuple[int, ...] = 0,
    has_aux: bool = False,
    *,
    randomness: str = "error",
) -> Callable[..., Any]:
    """As `jacrev`, but by forward mode, one column for each input element."""

    @functools.wraps(func, updated=())
    def jacobian(*args: object, **kwargs: object) -> object:
        partial, picked = chosen("jacfwd", func, argnums, args, kwargs)
        inputs, inner = _real("jacfwd", "the inputs", picked)

        def column(unit: object) -> object:
            return jvp(partial, (picked,), (unit,), has_aux=has_aux)[1:]

        mapped = vmap(column, out_dims=(-1, None) if has_aux else -1, randomness=randomness)
        result, *aux = mapped(inner.unflatten(_unit_vectors(inputs)))
        columns, outer = _real("jacfwd", "the outputs", result)
        found = outer.unflatten(
            inner.unflatten(
                prims.reshape(slice_along(c, c.ndim - 1, *span), (*c.shape[:-1], *x.shape))
                for x, span in zip(inputs, _spans(inputs), strict=True)
            )
            for c in columns
        )
        return (found, *aux) if has_aux else found

    return jacobian


def hessian(func: Callable[..., object], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `func`: forward mode over reverse."""
    return jacfwd(jacrev(func, argnums), argnums)
