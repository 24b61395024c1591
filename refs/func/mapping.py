"""vmap: a function of one example, run on a batch with no loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import prims
from prims.core import STATE, Value
from prims.errors import type_name
from prims.layout import Layout
from prims.memory import owner_of
from prims.ops.rules import without
from prims.ops.shapes import slice_along
from prims.transforms.batching import Batched, Vmap, refuse_entangled_write
from prims.transforms.tape import Tape
from prims.values import array_under
from refs.core import Tensor, base_of, layout_of, value_of
from refs.core.access import linked, set_layout
from refs.core.arguments import canonical_dim, is_tensor
from refs.func.boundary import flatten, released, trees

if TYPE_CHECKING:
    from optree import PyTreeSpec

__all__ = ["vmap"]


def _moved(value: Value, source: int, destination: int) -> Value:
    if source == destination:
        return value
    order = [dim for dim in range(value.ndim) if dim != source]
    order.insert(destination, source)
    moved: Value = prims.transpose(value, order)
    return moved


def _one_per_leaf(what: str, dims: object, tree: object) -> list[int | None]:
    """`dims` repeated over the leaves of `tree`, of which it must be a prefix."""
    if (
        isinstance(dims, tuple | list)
        and type(dims) in (tuple, list)
        and isinstance(tree, tuple | list)
    ):
        dims, tree = tuple(dims), tuple(tree)
    try:
        found: list[int | None] = trees().broadcast_prefix(dims, tree, none_is_leaf=True)
    except ValueError:
        raise ValueError(
            f"vmap: {what}={dims!r} is not compatible with the structure {flatten(tree)[1]}."
        ) from None
    if not all(dim is None or isinstance(dim, int) for dim in found):
        raise ValueError(f"vmap: {what} must hold ints and None, got {dims!r}.")
    return found


def _batch_dims(leaves: Sequence[Any], in_dims: Sequence[int | None]) -> dict[int, int]:
    """The batch dimension of each leaf that has one, by its place."""
    dims = {}
    for place, (leaf, dim) in enumerate(zip(leaves, in_dims, strict=True)):
        if dim is None:
            continue
        if not is_tensor(leaf) or not -leaf.ndim <= dim < leaf.ndim:
            got = f"of shape {leaf.shape}" if is_tensor(leaf) else f"of type {type_name(leaf)}"
            raise ValueError(
                f"vmap: an input {got} has no dimension {dim} to map over. Give it in_dims None."
            )
        dims[place] = dim % leaf.ndim
    sizes = [leaves[place].shape[dim] for place, dim in dims.items()]
    if not sizes:
        raise ValueError("vmap: there must be at least one Tensor to map over.")
    if any(size != sizes[0] for size in sizes):
        raise ValueError(f"vmap: the mapped dimensions must have the same size, got {sizes}.")
    return dims


def _entangled(leaves: Sequence[Any], dims: dict[int, int]) -> set[int]:
    """The places of the inputs in which one example shares memory with another."""
    groups: dict[int, list[int]] = {}
    for place, leaf in enumerate(leaves):
        if is_tensor(leaf):
            array = array_under(value_of(leaf))
            owner = base_of(leaf) if array is None else owner_of(array)
            groups.setdefault(id(owner), []).append(place)
    found: set[int] = set()
    for pair in (pair for group in groups.values() for pair in itertools.combinations(group, 2)):
        a, b = (leaves[place] for place in pair)
        if dims.get(pair[0]) == dims.get(pair[1]) and (a is b or pair[0] not in dims):
            continue
        first, second = array_under(value_of(a)), array_under(value_of(b))
        if first is None or second is None or np.shares_memory(first, second):
            found.update(pair)
    return found


def _example(vmap: Vmap, tensor: Tensor, dim: int, entangled: bool) -> Tensor:
    """`tensor` as one example sees it. Writes flow back."""

    def put(new: Value) -> Value:
        if entangled:
            refuse_entangled_write()
        return _moved(vmap.stacked(new), 0, dim)

    example = linked(tensor, lambda value: Batched(vmap, _moved(value, dim, 0)), put)
    if (array := array_under(value_of(example))) is None:
        set_layout(example, Layout(without(layout_of(tensor).strides, dim)))
    elif entangled:
        vmap.entangled.add(id(owner_of(array)))
    return example


def _run(
    vmap: Vmap,
    call: Callable[[list[object]], object],
    leaves: list[Any],
    dims: dict[int, int],
    out: object,
) -> tuple[list[Any], list[int | None], PyTreeSpec]:
    """The results of `call` for a batch, the dim along which each is stacked, and their nesting."""
    entangled = _entangled(leaves, dims)
    tape = Tape()  # For the tensors that come to require grad inside.
    with vmap.running(vmaps=(*STATE.get().vmaps, vmap)), tape.running(tape=tape):
        examples = leaves.copy()
        for place, dim in dims.items():
            examples[place] = _example(vmap, leaves[place], dim, place in entangled)
        result = call(examples)
        results, structure = flatten(result)
        values = [tape.strip(value_of(x)) if is_tensor(x) else None for x in results]
    if is_tensor(result) and isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    out_dims = _one_per_leaf("out_dims", out, result)
    inputs = [x for x in leaves if is_tensor(x)]
    for place, (value, wanted) in enumerate(zip(values, out_dims, strict=True)):
        if wanted is None and vmap.owns(value):
            raise ValueError("vmap: an output that differs between examples needs an out_dim.")
        if wanted is not None and value is None:
            raise ValueError(
                f"vmap: the function must return Tensors, got a {type_name(results[place])}. "
                "Give it out_dims None."
            )
        if wanted is not None and value is not None:
            out_dims[place] = dim = canonical_dim("vmap", wanted, value.ndim + 1)
            value = _moved(vmap.stacked(value), 0, dim)
        if value is not None:
            results[place] = released(value, results[place], inputs)
    return results, out_dims, structure


def vmap(
    func: Callable[..., object],
    in_dims: object = 0,
    out_dims: object = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func`, mapped over a dimension of its inputs.

    Args:
        func: takes nested containers by position, and returns nested containers of Tensors.
        in_dims: the dimension of each input to map over, or None; nested as the inputs are.
        out_dims: where the mapped dimension stands in each output.
        randomness: whether a random op is an 'error', or draws the 'same' for all examples or
            'different' numbers for each.
        chunk_size: how many examples to take at once, to bound memory; by default all.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(
            f"vmap: randomness must be 'error', 'same' or 'different', got {randomness!r}."
        )
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: chunk_size must be positive or None, got {chunk_size}.")

    @functools.wraps(func, updated=())
    def mapped(*args: object, **kwargs: object) -> object:
        leaves, structure = flatten(args)
        dims = _batch_dims(leaves, _one_per_leaf("in_dims", in_dims, args))
        size = next(leaves[place].shape[dim] for place, dim in dims.items())

        def call(examples: list[Any]) -> object:
            return func(*structure.unflatten(examples), **kwargs)

        if chunk_size is None or size <= chunk_size:
            results, _, nesting = _run(Vmap(size, randomness), call, leaves, dims, out_dims)
            return nesting.unflatten(results)
        chunks, draws = [], list[Value]()
        for start in range(0, size, chunk_size):
            stop, part = min(start + chunk_size, size), leaves.copy()
            for place, dim in dims.items():
                part[place] = slice_along(leaves[place], dim, start, stop)
            chunk = Vmap(stop - start, randomness, draws)
            results, stacked, nesting = _run(chunk, call, part, dims, out_dims)
            chunks.append(results)
        return nesting.unflatten(
            parts[0] if dim is None else prims.cat(*parts, dim=dim)
            for parts, dim in zip(zip(*chunks, strict=True), stacked, strict=True)
        )

    return mapped
