"""The forms of a ref that write their result somewhere: `out=` and in-place."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

import prims
from prims import dtypes
from prims.core import CALLER, STATE, Array, Attrs, Shape, Value, using
from prims.errors import type_name
from prims.graph import leaves, substitute
from prims.layout import equal_shapes
from prims.memory import Storage, have_same_owner, storage_of
from prims.ops.shapes import slice_along
from prims.promotion import is_weakly_lesser_type
from prims.transforms.history import Tracked
from prims.values import array_under, as_value
from prims.writing import overwrite, require_writable
from refs.core.aliasing import View
from refs.core.arguments import as_tensor, cast, records_gradient, tensors_in
from refs.core.dispatch import method
from refs.core.history import requires_grad
from refs.core.namespaces import named
from refs.core.orders import like_input, reordered
from refs.core.tensor import Tensor, wrap_new

F = TypeVar("F", bound=Callable[..., Any])
Target: TypeAlias = Tensor | Array
#: Makes one function from another, such as `add_` from `add`.
Wrapper: TypeAlias = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]
AsMethod: TypeAlias = bool | Wrapper | type[property]
AsInPlace: TypeAlias = bool | Wrapper | Literal["function"]

#: The in-place methods that are functions of `refs` too.
IN_PLACE_FUNCTIONS: set[str] = set()

_CONSTANTS = frozenset(dtypes.TYPES)


def require_safe_cast(name: str, result: dtypes.DType, target: dtypes.DType) -> None:
    """Refuse to write a result into a target of a lower category."""
    if not is_weakly_lesser_type(dtypes.INFO[result].category, dtypes.INFO[target].category):
        raise RuntimeError(
            f"{name}: the result type {result} can't be cast to the target's {target}. "
            "Convert the target first, or use the result as a new tensor."
        )


def _require_target(name: str, target: object) -> None:
    if not isinstance(target, Tensor) and not isinstance(target, np.ndarray):
        raise TypeError(f"{name}: cannot write into a {type_name(target)}. Pass a Tensor.")


def require_target_takes(name: str, target: Target, value: Value, fill: bool = False) -> None:
    """Raise if `value` may not be written into the Tensor or array `target`."""
    if isinstance(target, Tensor):
        target._require_writable(name, value, fill)
        return
    require_writable(target, name, fill)
    if type(value) is not np.ndarray:
        raise RuntimeError(f"{name}: a NumPy array cannot take part in a transform. Pass a Tensor.")


def store(name: str, target: Target, value: Value) -> Tensor:
    """Write `value` into `target`, once `require_target_takes` has allowed it."""
    if isinstance(target, Tensor):
        target._store(value, name)
        return target
    overwrite(np.asarray(target), value, name)  # The array itself, which may be big-endian.
    return as_tensor(target)


def checked_for_write(name: str, target: Target, result: Tensor, fill: bool = False) -> Value:
    """`result` in the dtype of `target`, or an error if it may not be written there."""
    dtype = target.dtype if isinstance(target, Tensor) else as_value(target).dtype
    if result.shape != target.shape and not equal_shapes(result.shape, target.shape):
        raise RuntimeError(
            f"{name}: the result has shape {result.shape}, which doesn't match the shape "
            f"{target.shape} of the target. Use the out-of-place op."
        )
    if result.dtype != dtype:
        require_safe_cast(name, result.dtype, dtype)
    value = cast(result, dtype)._current()
    require_target_takes(name, target, value, fill)
    return value


def write_in_place(name: str, target: Target, result: Tensor, fill: bool = False) -> Tensor:
    """Write `result` into `target`, which keeps its shape and dtype."""
    return store(name, target, checked_for_write(name, target, result, fill))


def run_in_place(
    name: str, op: Callable[..., Tensor], args: Sequence[Any], kwargs: Attrs, fill: bool = False
) -> Tensor:
    """Call `op`, and write its result into its first argument, unless it is that argument."""
    target, caller = args[0], CALLER.get()
    _require_target(name, target)
    if STATE.get().grad:
        args, kwargs = _protected(target, args, kwargs)
    try:
        CALLER.set(caller or name)
        result = op(*args, **kwargs)
        return (
            as_tensor(target) if result is args[0] else write_in_place(name, target, result, fill)
        )
    finally:
        CALLER.set(caller)


def plain(x: object, grad: bool) -> Any:
    """The array of a Tensor if no transform can follow its use or a write to it, else None.

    A number is its own plain form. It is for direct calls, and `grad` is the grad mode.
    """
    if type(x) is not Tensor:
        return x if type(x) in _CONSTANTS else None
    value = x._value
    if x._source is not None:
        value = x._current()
        if grad and (type(x._source) is not View or plain(x._source.tensor, grad) is None):
            return None
    if type(value) is Tracked and not grad:
        value = value.primal
    return value if type(value) is np.ndarray else None


def plain_arrays(tensors: Sequence[Tensor], dtype: dtypes.DType) -> list[Array] | None:
    """The arrays of `tensors`, if they are all plain and of `dtype`."""
    grad, array = STATE.get().grad, np.ndarray
    found = [
        value
        for x in tensors
        if (type(value := x._value) is array and x._source is None)
        or (value := plain(x, grad)) is not None
        if value.dtype is dtype
    ]
    return found if len(found) == len(tensors) else None


def _storage_for_copy(array: Array, result: Array) -> Storage | None:
    """The storage of `array`, if `result` can be copied into it without a cast or a check."""
    fits = result.shape == array.shape and result.dtype == array.dtype
    if fits and array.flags.writeable and 0 not in array.strides:
        storage = storage_of(array)
        return None if storage.inference else storage
    return None


def _protected(target: Target, args: Sequence[object], kwargs: Attrs) -> Any:
    """The arguments, with a copy of each that backward may need and that the write will change."""
    if not records_gradient((args, kwargs)):
        return args, kwargs

    def protect(x: object) -> object:
        shared = isinstance(x, Tensor | np.ndarray) and have_same_owner(
            as_value(x), as_value(target)
        )
        return prims.clone(as_tensor(x)) if shared else x

    return substitute((args, kwargs), protect)


def inplace(op: Callable[..., Tensor], fill: bool = False) -> Callable[..., Tensor]:
    """The variant of `op` that writes into its first argument, such as `add_` for `add`.

    A `fill` writes what does not depend on an element's place, so its target may be expanded.
    """
    name = f"{op.__name__}_"
    is_pointwise = hasattr(op, "op") and op.op.pointwise

    def variant(input: Tensor, /, *args: object, **kwargs: object) -> Tensor:
        if "out" in kwargs:
            raise TypeError(f"{name}() writes into its first argument, and takes no out=")
        if is_pointwise and (state := STATE.get()).direct and type(input) is Tensor:
            array = plain(input, state.grad)
            result = None if array is None else op(array, *args, **kwargs)._value
            if type(result) is np.ndarray and (storage := _storage_for_copy(array, result)):
                storage.write(array, result)
                return input
        return run_in_place(name, op, (input, *args), kwargs, fill)

    return _as_variant_of(op, variant, "its result is written into the first argument")


def inplace_fill(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`inplace`, for an op that writes one number."""
    return inplace(op, fill=True)


def inplace_view(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The variant of a view op that changes the shape of its argument, such as `unsqueeze_`."""

    def variant(input: Tensor, /, *args: object, **kwargs: object) -> Tensor:
        return run_inplace_view(variant.__name__, input, lambda old: op(old, *args, **kwargs))

    return _as_variant_of(op, variant, "the tensor itself turns into that view")


def _as_variant_of(
    op: Callable[..., Tensor], variant: Callable[..., Tensor], effect: str
) -> Callable[..., Tensor]:
    signature = inspect.signature(op)
    kept = [p for p in signature.parameters.values() if p.name not in ("out", "inplace")]
    vars(variant)["__signature__"] = signature.replace(parameters=kept)
    return named(f"{op.__name__}_", variant, f"`{op.__name__}` in place: {effect}.")


def declare_methods(op: F, as_method: AsMethod, as_in_place: AsInPlace) -> F:
    """Give Tensor the methods that the `method=` and `inplace=` of the ref `op` ask for."""
    member = as_method(op) if callable(as_method) else op
    if as_method:
        method(member, op.__name__)
    if as_in_place and callable(member):
        variant = method((as_in_place if callable(as_in_place) else inplace)(member))
        if as_in_place == "function":
            IN_PLACE_FUNCTIONS.add(variant.__name__)
    return op


def refuse_out_with_grad(name: str, arguments: object) -> None:
    """`out=` is not differentiated."""
    if records_gradient(arguments):
        raise RuntimeError(
            f"{name}: functions with out= arguments don't support automatic differentiation, but "
            "an argument requires grad. Use the returned tensor, or call it under no_grad()."
        )


def refuse_overlap(name: str, arguments: object, out: Target) -> None:
    """Refuse an `out` that overlaps an argument. As in PyTorch, only those without gaps count."""
    tensors = [as_tensor(out), *tensors_in(arguments)]
    written, *read = (array_under(x._current()) if x._is_row_major() else None for x in tensors)
    if written is not None and any(x is not None and np.may_share_memory(x, written) for x in read):
        raise RuntimeError(
            f"{name}: some elements of an argument and of out= refer to a single memory location. "
            "Pass a clone() of that argument."
        )


def write_out(name: str, result: object, out: Any, inputs: object, exact: bool = False) -> Any:
    """Write each result into its `out`, resized if need be. If one cannot be, none is."""
    results = leaves(result)
    several = isinstance(result, tuple | list)
    targets = list(out) if several and isinstance(out, tuple | list) else [out]
    if len(targets) != len(results):
        raise TypeError(f"{name}: out= must be a tuple of {len(results)} tensors.")
    values = []
    for tensor, target in zip(results, targets, strict=True):
        _require_target(name, target)
        dtype = as_value(target).dtype
        if exact and dtype != tensor.dtype:
            raise RuntimeError(f"{name}: out= must have the dtype {tensor.dtype}, not {dtype}.")
        require_safe_cast(name, tensor.dtype, dtype)
        values.append(cast(tensor, dtype)._current())
        require_target_takes(name, target, values[-1])
        fixed = not isinstance(target, Tensor) or any(target is x for x in leaves(inputs))
        if fixed and target.shape != tensor.shape:
            raise RuntimeError(
                f"{name}: out= has shape {target.shape} and the result {tensor.shape}, but an "
                "operand or a NumPy array cannot be resized. Pass one of the right shape."
            )
    written = iter([_store_resized(name, *x) for x in zip(targets, values, results, strict=True)])
    return substitute(result, lambda _: next(written))


def _store_resized(name: str, target: Target, value: Value, result: Tensor) -> Tensor:
    """A target that has to be resized also takes on the order in memory of the `result`."""
    if isinstance(target, Tensor) and target.shape != value.shape:
        shape, order = value.shape, like_input(result)
        run_inplace_view(
            name, target, lambda x: reordered(resized(x, shape), order), is_write=False
        )
    return store(name, target, value)


def resized(x: Tensor, shape: Shape) -> Tensor:
    """The first elements of `x`, then zeros, in `shape`: a view if they lie in order in `x`."""
    have, wanted = math.prod(x.shape), math.prod(shape)
    if wanted <= have and x._is_row_major():
        return prims.reshape(prims.slice(prims.reshape(x, (have,)), (0,), (wanted,), (1,)), shape)
    flat = prims.reshape(x._current(), (have,))
    padded = prims.pad(flat, (0,), (max(wanted - have, 0),), (0,))
    return wrap_new(prims.clone(prims.reshape(slice_along(padded, 0, 0, wanted), shape)))


def run_inplace_view(
    name: str, tensor: Tensor, change: Callable[[Tensor], Tensor], is_write: bool = True
) -> Tensor:
    """Make `tensor` itself `change` of what it was. A leaf that requires grad stays one."""
    if requires_grad(tensor) or tensor.is_inference():
        tensor._require_writable(name, fill=True)
    is_parameter = requires_grad(tensor) and tensor.is_leaf
    # A history must follow the new shape even under no_grad, and a leaf starts one afresh.
    with using(grad=not is_parameter and (requires_grad(tensor) or STATE.get().grad)):
        tensor._rebind(change)
    if is_write and (array := array_under(tensor._current())) is not None:
        storage_of(array).write(array, array)
    return tensor.requires_grad_() if is_parameter else tensor
