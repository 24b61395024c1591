"""Refs: ops whose Python body is their default decomposition, and the decorator that makes one."""

from __future__ import annotations

import enum
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

import numpy as np

import prims
from prims.core import CALLER, STATE, Attrs, Op, State, Tracer, Value, innermost
from prims.dtypes import as_dtype
from prims.errors import ArgumentError, OutOfRangeError
from prims.graph import leaves, substitute
from prims.layout import dense_strides
from prims.memory import owner_of
from prims.signatures import Arguments
from prims.symbolic import same_shape
from prims.traits import Declared, Traits
from prims.transforms import splitting
from prims.transforms.tape import recorded_layers
from prims.transforms.tracing import active_trace
from prims.values import array_under
from refs.core import expansion as expansions
from refs.core.aliasing import View
from refs.core.arguments import as_tensor, is_tensor
from refs.core.expansion import Expansion, NeedsRealTensorsError, Slot
from refs.core.overriding import override
from refs.core.tensor import Tensor, wrap, wrap_new
from refs.core.variants import (
    AsInPlace,
    AsMethod,
    declare_methods,
    refuse_out_with_grad,
    refuse_overlap,
    run_in_place,
    write_out,
)

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

#: Every ref, by name.
REFS: dict[str, Ref] = {}

#: A call is planned once it has come this often: a plan costs several calls to make.
_CALLS_TO_PLAN = 3
#: When a plan raises one of these, the body is run to raise it in the name of the op.
_RAISED_AGAIN = (MemoryError, OutOfRangeError)
_NAMESPACES = ("nn.functional", "special", "linalg", "fft")
_OTHER_SPELLINGS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "from": "from_",
    "indices": "indices_or_sections",
    "sections": "indices_or_sections",
}
_FACTORY_OPTIONS = {"layout": None, "device": None, "requires_grad": False, "pin_memory": False}


class Function(Protocol[P, R_co]):
    """The type of a ref: its own signature, or any call, since numbers and arrays are taken too."""

    __name__: str
    op: Ref

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[..., R_co]: ...


class Result(enum.Enum):
    """How the tensors that a ref returns lie in memory."""

    #: Row-major, in memory of their own. Whatever else the body returns is copied.
    FRESH = enum.auto()
    #: In memory of their own, with the strides that the body gave them (clone, empty_strided).
    STRIDED = enum.auto()
    #: As the body returns them: views of an argument, an argument itself, or new.
    VIEW = enum.auto()
    #: Several views, to which autograd cannot follow a write (unbind, split).
    VIEWS = enum.auto()


def qualified_name(body: Callable[..., Any]) -> str:
    """The body's name, after the namespace of PyTorch's that its module lies in."""
    module = f"{body.__module__}."
    prefix = next((f"{n}." for n in _NAMESPACES if module.startswith(f"refs.{n}.")), "")
    return prefix + body.__name__


def _plain(x: Any) -> Any:
    """Arrays as Tensors and NumPy scalars as numbers, in any list or tuple."""
    if isinstance(x, np.generic):
        return x.item()
    if isinstance(x, np.ndarray):
        return as_tensor(x)
    return substitute(x, _plain) if type(x) in (list, tuple, slice) else x


def _tensors(x: Any) -> Any:
    if not isinstance(x, list | tuple):
        raise TypeError(f"expected a list or tuple of tensors, got {type(x).__name__}.")
    return [as_tensor(item) for item in x]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "Tensor": as_tensor,
    "Tensor | None": lambda x: None if x is None else as_tensor(x),
    "Sequence[Tensor]": _tensors,
    "DType": as_dtype,
    "DType | None": lambda x: None if x is None else as_dtype(x),
}


class Ref(Op):
    """An op with a body. `function` is what users call; `call` takes normalised arguments."""

    function: Callable[..., Any]

    def __init__(
        self,
        body: Callable[..., Any],
        name: str,
        result: Result = Result.FRESH,
        cached: bool = True,
        nondifferentiable: Sequence[str] = (),
        **traits: Unpack[Declared],
    ) -> None:
        self.traits = Traits(**traits)
        self.body, self.name, self.result, self.cached = body, name, result, cached
        self.nondifferentiable = nondifferentiable
        self.signature = inspect.signature(body)
        parameters = self.signature.parameters.values()
        self._by_name = {p.name: _CONVERTERS.get(str(p.annotation), _plain) for p in parameters}
        self._by_position = [self._by_name[p.name] for p in parameters if p.kind < p.VAR_POSITIONAL]
        self._variadic = next(
            (self._by_name[p.name] for p in parameters if p.kind is p.VAR_POSITIONAL), _plain
        )

    def normalised(self, args: Sequence[Any], kwargs: Attrs) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with a Tensor or a dtype wherever the body's annotations ask for one."""
        try:
            found = [convert(x) for convert, x in zip(self._by_position, args, strict=False)]
            found += map(self._variadic, args[len(found) :])
            named = {}
            for key, x in kwargs.items():
                if key not in self._by_name and _OTHER_SPELLINGS.get(key) in self._by_name:
                    key = _OTHER_SPELLINGS[key]
                named[key] = self._by_name.get(key, _plain)(x)
        except TypeError as error:
            raise TypeError(f"{self}: {error}") from None
        return found, named

    def apply(self, args: Sequence[Any], kwargs: Attrs) -> Any:
        """Run a node of a graph."""
        args, kwargs = boxed((args, kwargs))
        return expansions.unboxed(self.function(*args, **kwargs))

    def call(self, args: Sequence[Any], kwargs: Attrs) -> Any:
        """Run the op in the way that the state and the arguments ask for."""
        state = STATE.get()
        if self.nondifferentiable:
            self._refuse_gradients(args, kwargs)
        if self.cached and not (state.trace or state.overrides or state.inference):
            slot, tensors = expansions.slot_for(self, args, kwargs)
            values = [x._current() for x in tensors]
            if state.vmaps or not all(type(x) is np.ndarray for x in values):
                return self._transformed(slot, tensors, values, args, kwargs)
            slot.calls += 1
            if slot.calls == _CALLS_TO_PLAN:
                expansions.make_plan(slot, self.open, args, kwargs)
            if slot.plan:
                try:
                    return expansions.replay(slot, tensors, values, self.result is Result.FRESH)
                except _RAISED_AGAIN:
                    pass
        elif self in state.overrides:
            return self.settle(override(self, args, kwargs), (args, kwargs))
        elif trace := active_trace():
            trace.called.add(self)
            if is_kept_whole(state, expansions.unboxed(tensors_in((args, kwargs)))):
                try:
                    expansion = self.expansion(args, kwargs)
                except NeedsRealTensorsError:
                    return self.open(args, kwargs)
                if not expansion.mutates:
                    return expansions.record(trace, self, args, kwargs, expansion)
        return self.open(args, kwargs)

    def _transformed(
        self, slot: Slot, tensors: list[Tensor], values: list[Value], args: Any, kwargs: Attrs
    ) -> Any:
        """Run under grad or vmap. A body may refuse a gradient, so only what it accepted counts."""
        slot = expansions.slot_at(slot, *[bool(recorded_layers(x)) for x in values])
        if slot.composite:
            try:
                result = wrap(splitting.apply(slot.composite, values))
            except _RAISED_AGAIN:
                return self.open(args, kwargs)
            array: Any = array_under(result._value)
            is_settled = array.flags.owndata and array.flags.c_contiguous
            return result if is_settled else self.settle(result, tensors)
        result = self.open(args, kwargs)
        slot.calls += 1
        if slot.calls == _CALLS_TO_PLAN and self.result is Result.FRESH:
            expansions.make_composite(slot, self.name, self.open, args, kwargs)
        return result

    def expansion(self, args: Sequence[Any], kwargs: Attrs) -> Expansion:
        """What the body comes to for arguments like these."""
        if not self.cached:
            return expansions.expand(self.open, args, kwargs)
        slot, _ = expansions.slot_for(self, args, kwargs)
        if slot.expansion is None:
            slot.expansion = expansions.expand(self.open, args, kwargs)
        return slot.expansion

    def open(self, args: Sequence[Any], kwargs: Attrs) -> Any:
        """Run the body."""
        if self.traits.modes:
            self.require_modes(self.arguments(args, kwargs))
        if CALLER.get() is not None:
            return self.settle(self.body(*args, **kwargs), (args, kwargs))
        try:
            CALLER.set(self.name)
            return self.settle(self.body(*args, **kwargs), (args, kwargs))
        finally:
            CALLER.set(None)

    def require_modes(self, arguments: Attrs) -> None:
        """Refuse a mode that the declaration does not list."""
        for name, modes in self.traits.modes.items():
            if arguments[name] not in modes:
                known = f"{', '.join(map(repr, modes[:-1]))} or {modes[-1]!r}"
                raise ArgumentError(f"{self}: {name} must be {known}, got {arguments[name]!r}.")

    def arguments(self, args: Sequence[object], kwargs: Attrs) -> Arguments:
        """Every argument by name. NumPy's and the methods' spellings of names are taken too."""
        named = self.binder.named
        if not kwargs.keys() <= named:
            other = {key: name for key, name in _OTHER_SPELLINGS.items() if name in named}
            kwargs = {key if key in named else other.get(key, key): x for key, x in kwargs.items()}
        return self.binder.bind(args, kwargs)

    def settle(self, result: Any, arguments: Any) -> Any:
        """What the body returned, lying in memory as `self.result` promises."""
        tensors = tensors_in(arguments)
        given = {id(x._root()) for x in tensors}
        returned: set[int] = set()

        def settle(x: Any) -> Any:
            if not is_tensor(x):
                return x
            root, value = x._root(), x._current()
            borrowed = id(root) in given or shares_memory(value, tensors)
            if self.result in (Result.VIEW, Result.VIEWS) and borrowed:
                if self.result is Result.VIEWS and isinstance(x._source, View):
                    x._source.creation_meta = (
                        x._source.creation_meta or "one of multiple views returned together"
                    )
                return x
            borrowed = borrowed or id(root) in returned
            returned.add(id(root))
            if borrowed or (self.result is Result.FRESH and not _fills_its_memory(x)):
                return wrap_new(prims.clone(value))
            if x._source is None:
                return wrap_new(value) if STATE.get().inference else x
            tensor = wrap_new(value)
            tensor._strides = None if array_under(value) is not None else x._layout().strides
            return tensor

        return substitute(result, settle)

    def _refuse_gradients(self, args: Sequence[Any], kwargs: Attrs) -> None:
        given = dict(zip(self.signature.parameters, args, strict=False)) | dict(kwargs)
        for name in self.nondifferentiable:
            refuse_gradient(self.name, name, given.get(name))

    def publish(self, function: Any, extra: dict[str, Any]) -> Any:
        """Make `function` the public face of the op, with `extra` keywords in its signature."""
        functools.update_wrapper(function, self.body)
        function.__signature__ = self.signature
        if extra:
            parameters = [*self.signature.parameters.values()]
            parameters += [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in extra.items()
            ]
            parameters.sort(key=lambda p: p.kind)
            function.__signature__ = self.signature.replace(parameters=parameters)
        function.op, self.function = self, function
        REFS[self.name] = self
        return function


def tensors_in(arguments: Any) -> list[Tensor]:
    """The Tensors among `arguments`, however nested."""
    return [x for x in leaves(arguments) if is_tensor(x)]


def refuse_gradient(op: str, name: str, argument: Any) -> None:
    """Raise if a tensor in the argument `name`, in which `op` has no derivative, requires grad."""
    if any(recorded_layers(x._current()) for x in tensors_in(argument)):
        raise RuntimeError(
            f"{op} is not differentiable with respect to its argument '{name}', which requires "
            "grad. Pass it detached."
        )


def boxed(arguments: Any) -> Any:
    """`arguments` with each value as a Tensor that counts as row-major, as a graph's values do."""

    def box(x: Any) -> Any:
        if not isinstance(x, np.ndarray | Tracer):
            return x
        tensor = wrap(x)
        tensor._strides = dense_strides(x.shape)
        return tensor

    return substitute(arguments, box)


def is_kept_whole(state: State, values: Sequence[Value]) -> bool:
    """Whether a ref on `values` becomes one node: no transform stands between it and a trace."""
    trace = active_trace()
    return bool(trace and trace.keep == "refs" and not state.vmaps and innermost(values) is trace)


def shares_memory(value: Value, tensors: Sequence[Tensor]) -> bool:
    """Whether `value` is a view of the memory of one of `tensors`."""
    array = array_under(value)
    if array is None or array.base is None:
        return False
    others = (array_under(x._value) for x in tensors)
    return any(other is not None and owner_of(other) is owner_of(array) for other in others)


def _fills_its_memory(x: Tensor) -> bool:
    root = x._root()
    whole = root is x or same_shape(
        (math.prod(x.shape) * x.dtype.itemsize,), (math.prod(root.shape) * root.dtype.itemsize,)
    )
    return whole and x._is_row_major()


def ref(
    *,
    name: str | None = None,
    result: Result = Result.FRESH,
    out: bool | Literal["exact", "dtype"] = False,
    disjoint: bool = False,
    factory: bool = False,
    nondifferentiable: Sequence[str] = (),
    cached: bool = True,
    method: AsMethod = False,
    inplace: AsInPlace = False,
    **traits: Unpack[Declared],
) -> Callable[[Callable[P, R]], Function[P, R]]:
    """Declare a ref that is not pointwise.

    The body gets a Tensor for each parameter annotated `Tensor`, `Tensor | None` or
    `Sequence[Tensor]`, and a dtype for `DType`. A parameter called `inplace` is handled for it.

    Args:
        name: PyTorch's name for the op, where the body's name and module do not give it.
        result: how the results lie in memory.
        out: whether it takes `out=`; 'exact' if that must have the result's dtype; 'dtype' if
            moreover its dtype is the default for the parameter `dtype`.
        disjoint: whether PyTorch refuses an `out=` that overlaps an argument.
        factory: whether it takes `device`, `layout`, `pin_memory` and `requires_grad`.
        nondifferentiable: the arguments that may not require grad.
        cached: whether the body depends only on its arguments, so that a plan may stand for it.
        method: whether it is a method of Tensor too, or what makes it one: `variadic`, `property`.
        inplace: whether Tensor has an in-place variant of it, or what makes that, as `inplace_view`
            does; 'function' if `refs` has the variant too.
        traits: how it rounds, what it mutates and the like; see `prims.traits.Traits`.
    """

    def decorate(body: Callable[P, R]) -> Any:
        op = Ref(body, name or qualified_name(body), result, cached, nondifferentiable, **traits)
        names = list(op.signature.parameters)
        flag = names.index("inplace") if "inplace" in names else None

        def function(*args: Any, **kwargs: Any) -> Any:
            if flag is not None:
                given = args[flag] if flag < len(args) else kwargs.pop("inplace", False)
                args = (*args[:flag], False, *args[flag + 1 :]) if flag < len(args) else args
                if given:
                    args = args or (kwargs.pop(names[0]),)
                    return run_in_place(op.name, function, args, kwargs)
            if not kwargs:
                return op.call(*op.normalised(args, kwargs))
            target = kwargs.pop("out", None) if out else None
            requires_grad = factory and _factory_options(op.name, kwargs)
            arguments = op.normalised(args, kwargs)
            if target is None:
                tensor = op.call(*arguments)
            else:
                refuse_out_with_grad(op.name, (arguments, target))
                if disjoint:
                    refuse_overlap(op.name, arguments, target)
                follows_out = out == "dtype" or (factory and "dtype" in names)
                if follows_out and kwargs.get("dtype") is None:
                    arguments[1]["dtype"] = as_tensor(target).dtype
                tensor = write_out(op.name, op.call(*arguments), target, args, out is not True)
            return tensor.requires_grad_() if requires_grad else tensor

        extra = ({"out": None} if out else {}) | (_FACTORY_OPTIONS if factory else {})
        return declare_methods(op.publish(function, extra), method, inplace)

    return decorate


def require_cpu(name: str, device: Any) -> None:
    """Refuse every device but the CPU."""
    if device is not None and str(device) not in ("cpu", "cpu:0"):
        raise RuntimeError(f"{name}: the only device is 'cpu', got {device!r}.")


def _factory_options(name: str, kwargs: dict[str, Any]) -> bool:
    """Take the options of a creation op out of `kwargs`, and return its `requires_grad`."""
    layout, device, requires_grad, _ = (kwargs.pop(*item) for item in _FACTORY_OPTIONS.items())
    require_cpu(name, device)
    if layout is not None and not str(layout).endswith("strided"):
        raise RuntimeError(f"{name}: the only layout is strided, got {layout!r}.")
    return bool(requires_grad)
