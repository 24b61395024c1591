"""Derivatives of functions: grad, vjp and jvp."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import prims
from prims import dtypes
from prims.core import STATE, Value, using
from prims.errors import type_name
from prims.ops.shapes import full
from prims.transforms.backward import backward
from prims.transforms.history import GradNode, Tracked
from prims.transforms.jvp import Jvp
from prims.transforms.tape import Tape
from refs.autograd.forward_ad import paired
from refs.autograd.reverse import cotangent_for
from refs.core import Tensor, value_of
from refs.core.access import linked
from refs.core.arguments import is_tensor
from refs.core.tensor import wrap
from refs.func.boundary import chosen, map_tensors, released, split_aux, tensors_of

__all__ = ["grad", "grad_and_value", "jvp", "vjp"]


def _or_zeros(value: Value | None, like: Tensor) -> Tensor:
    return wrap(prims.clone(full(like.shape, 0, like.dtype)) if value is None else value)


class _Recording:
    """One run of `func(*primals)` on a tape of its own."""

    def __init__(
        self, name: str, func: Callable[..., object], primals: object, has_aux: bool
    ) -> None:
        self._name, self._tape = name, Tape()
        self._inputs, self._in_structure = tensors_of(name, "the differentiated inputs", primals)
        self._leaves = [GradNode("input") for _ in self._inputs]
        tape, state = self._tape, STATE.get()
        # Under no_grad, only this tape records: the outer ones stay off.
        level = state.grad_level if state.grad and not state.inference else tape.level
        with tape.running(tape=tape, grad=True, inference=False, grad_level=level):
            arguments = self._in_structure.unflatten(map(self._tracked, self._inputs, self._leaves))
            result, aux = split_aux(name, func(*arguments), has_aux)
            outputs, self.out_structure = tensors_of(name, "the function's outputs", result)
            self._values = [value_of(x) for x in outputs]
            self.aux = map_tensors(
                lambda x: released(tape.strip(value_of(x)), x, self._inputs), aux
            )
        self.outputs = [
            released(tape.strip(value), x, self._inputs)
            for value, x in zip(self._values, outputs, strict=True)
        ]

    def _tracked(self, tensor: Tensor, node: GradNode) -> Tensor:
        if tensor.dtype not in dtypes.ANY_INEXACT:
            raise RuntimeError(
                f"{self._name}: only floating point and complex inputs have gradients, "
                f"not one of {tensor.dtype}."
            )
        return linked(tensor, lambda value: Tracked(self._tape, value, node), self._tape.strip)

    def pull(self, cotangents: Sequence[Tensor | None], retain: bool) -> Any:
        """The gradient of each primal."""
        seeds = []
        for value, given in zip(self._values, cotangents, strict=True):
            cotangent = cotangent_for(self._name, value, given)
            if isinstance(value, Tracked) and value.owner is self._tape:
                seeds.append((value.node, cotangent))
        found = backward(self._tape, seeds, set(self._leaves), retain)
        return self._in_structure.unflatten(
            map(_or_zeros, map(found.get, self._leaves), self._inputs)
        )


def vjp(func: Callable[..., object], *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from cotangents of that to a tuple of theirs.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` comes third.
    """
    run = _Recording("vjp", func, primals, has_aux)

    def pullback(
        cotangents: object, retain_graph: bool = True, create_graph: bool | None = None
    ) -> object:
        given, structure = tensors_of("vjp", "the cotangents", cotangents)
        if structure != run.out_structure:
            raise RuntimeError(
                f"vjp: the cotangents are {structure}, and the outputs {run.out_structure}."
            )
        with using(grad=STATE.get().grad if create_graph is None else create_graph):
            return run.pull(given, retain_graph)

    output = run.out_structure.unflatten(run.outputs)
    return (output, pullback, run.aux) if has_aux else (output, pullback)


def grad_and_value(
    func: Callable[..., object], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives `(gradient, value)`, or with `has_aux`, `(gradient, (value, aux))`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: object, **kwargs: object) -> object:
        partial, picked = chosen("grad", func, argnums, args, kwargs)
        run = _Recording("grad", partial, (picked,), has_aux)
        value = run.out_structure.unflatten(run.outputs)
        if not is_tensor(value) or value.ndim:
            got = f"shape {value.shape}" if is_tensor(value) else f"a {type_name(value)}"
            raise RuntimeError(
                f"grad: the function must return a scalar Tensor, got {got}. Use vjp or jacrev."
            )
        return run.pull([None], retain=False)[0], (value, run.aux) if has_aux else value

    return differentiated


def grad(
    func: Callable[..., object], argnums: int | tuple[int, ...] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar `func` in the arguments `argnums`.

    With `has_aux`, `func` returns `(output, aux)`, and the new function `(gradient, aux)`.
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: object, **kwargs: object) -> object:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def jvp(
    func: Callable[..., object],
    primals: object,
    tangents: object,
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of `tangents`.

    If `strict`, an output that does not depend on `primals` is an error. With `has_aux`, `func`
    returns `(output, aux)`, and `aux` comes third.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, got a {type_name(primals)}.")
    inputs, structure = tensors_of("jvp", "the primals", primals)
    directions, theirs = tensors_of("jvp", "the tangents", tangents)
    if structure != theirs:
        raise RuntimeError(f"jvp: the primals are {structure}, and the tangents {theirs}.")
    forward = Jvp()
    tape = Tape()  # For the tensors that come to require grad inside.
    with forward.running(), tape.running(tape=tape):
        duals = [paired("jvp", forward, *pair) for pair in zip(inputs, directions, strict=True)]
        result, aux = split_aux("jvp", func(*structure.unflatten(duals)), has_aux)
        outputs, structure = tensors_of("jvp", "the function's outputs", result)
        values = [tape.strip(value_of(x)) for x in outputs]
    if strict and not all(map(forward.owns, values)):
        raise RuntimeError("jvp: an output is independent of the primals. Pass strict=False.")
    pairs = zip(values, outputs, strict=True)
    output = structure.unflatten([released(forward.strip(value), x, inputs) for value, x in pairs])
    # Values share tangents freely, as `x` and `x + 1` do.
    slopes = [prims.clone(forward.tangent(x)) if forward.owns(x) else None for x in values]
    tangent = structure.unflatten(map(_or_zeros, slopes, outputs))
    if not has_aux:
        return output, tangent
    return output, tangent, map_tensors(lambda x: released(value_of(x), x, inputs), aux)
