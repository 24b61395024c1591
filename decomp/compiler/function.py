"""`jit`: the function that users call, and its cache of programs."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np
import optree

from decomp.compiler.executable import Executable
from decomp.compiler.gradients import Differentiated
from decomp.compiler.native import llvm
from decomp.compiler.sizes import SizeFamily, without_sizes
from decomp.compiler.tracing import FunctionTrace
from prims import dtypes
from prims.cache import Cache, frozen
from prims.core import STATE, Array, Shape
from prims.errors import UntraceableError
from prims.layout import is_expanded
from prims.memory import owner_of
from prims.transforms.tape import AMBIENT
from prims.values import Handle, as_value
from refs import Tensor
from refs.core import as_tensor, value_of
from refs.core.history import report_requires_grad

P = ParamSpec("P")
R = TypeVar("R")

_TENSORS = (Handle, np.ndarray)
_LEAVES = frozenset({Tensor, np.ndarray, *dtypes.TYPES})


class _Entry(NamedTuple):
    """How to run one kind of call: by a program, or as the function is, for the given reason."""

    program: Executable | Differentiated | str
    traced: FunctionTrace | None = None


class Jitted(Generic[P, R]):
    """A function that runs as fused native kernels."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._entries: Cache[_Entry] = Cache(64)
        self._families: Cache[SizeFamily] = Cache(64)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        program, given, arrays = self._prepared(args, kwargs)
        if isinstance(program, str):
            return self._unfused(args, kwargs)  # type: ignore[no-any-return]
        return program.call(given, arrays)  # type: ignore[no-any-return]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> Any:
        return jit, (self._function,)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Which prims go into which kernel for these arguments, and what is left to NumPy and why.

        It compiles, but runs nothing.
        """
        program = self._prepared(args, kwargs)[0]
        return f"NumPy: all, because {program}" if isinstance(program, str) else program.explain()

    def _unfused(self, args: Any, kwargs: Any) -> Any:
        return self._function(
            *map(_with_tensors, args), **{key: _with_tensors(x) for key, x in kwargs.items()}
        )

    def _prepared(
        self, args: Any, kwargs: Any
    ) -> tuple[Executable | Differentiated | str, list[Any], list[Array]]:
        """The program for a call, or why it has none; and the call's tensors and their data."""
        state = STATE.get()
        if state.trace or state.vmaps or state.overrides:
            return "it is called under a transform or a table", [], []
        is_flat = not kwargs and _LEAVES.issuperset(map(type, args))
        leaves, nesting = (args, None) if is_flat else _leaves(args, kwargs)
        # All that tells calls apart: first what is not a shape or a stride, and then those.
        kind: list[Any] = [nesting, state.grad, state.inference, dtypes.get_default_dtype()]
        layouts: list[Shape] = []
        given, arrays = [], []
        for x in leaves:
            if isinstance(x, Tensor):
                value: Any = value_of(x)
            elif isinstance(x, np.ndarray):
                value = as_value(x)
            else:
                kind.append(frozen(x, lambda other: other))
                continue
            if type(value) is not np.ndarray:
                if value.owner is not AMBIENT:
                    return "a tensor carries a tangent, or belongs to a transform", [], []
                value = value.primal
                kind.append(AMBIENT)
            kind.append(value.dtype)
            layouts += (value.shape, value.strides)
            given.append(x)
            arrays.append(value)
        try:
            entry = self._entries.get(key := (*kind, *layouts))
        except TypeError as error:
            raise TypeError(
                f"jit: an argument is neither a tensor nor hashable: {error}."
            ) from None
        if entry is None or (entry.traced and entry.traced.closure and entry.traced.is_stale()):
            family_key = (*kind, *map(without_sizes, arrays))
            family = self._families.get(family_key) or self._families.put(family_key, SizeFamily())
            entry = self._entries.put(key, self._compile(args, kwargs, arrays, family))
        program, traced = entry
        if traced is None or isinstance(program, str):
            return program, [], []
        at_start, written = traced.convention.guards.at_start, traced.convention.written
        if at_start and any(as_tensor(given[i]).storage_offset() for i in at_start):
            return "it reads a storage offset that is not 0", [], []
        if written and _overlap([*arrays, *traced.captured], written):
            return "an argument that it writes to shares memory with another", [], []
        return program, given, arrays

    def _compile(self, args: Any, kwargs: Any, arrays: list[Array], family: SizeFamily) -> _Entry:
        leaves, structure, _ = _flattened(args, kwargs)
        tracked = [getattr(x, "requires_grad", False) for x in leaves if isinstance(x, _TENSORS)]

        def call(*tensors: Any) -> Any:
            for tensor, requires_grad in zip(tensors, tracked, strict=True):
                report_requires_grad(tensor, requires_grad)
            remaining = iter(tensors)
            args, kwargs = structure.unflatten(
                next(remaining) if isinstance(x, _TENSORS) else x for x in leaves
            )
            before = _flattened(args, kwargs)[0]
            result = self._function(*args, **kwargs)
            after, nesting, _ = _flattened(args, kwargs)
            if nesting != structure or any(map(operator.is_not, before, after)):
                raise UntraceableError("it changes a list or a dict among its arguments")
            return result

        has_numbers = any(isinstance(x, int | float | np.generic) for x in leaves)
        try:
            traced = family.traced(call, arrays)
        except Exception as error:
            # What is done to a history, as by a hook or by backward(), has no place in a graph.
            if isinstance(error, UntraceableError) or (any(tracked) and AMBIENT.is_recording()):
                return _Entry(str(error))
            raise
        return _Entry(_program(traced, arrays, tracked, has_numbers), traced)


def _program(
    traced: FunctionTrace, arrays: list[Array], tracked: list[bool], has_numbers: bool
) -> Executable | Differentiated | str:
    """The program for a trace in the present grad mode, or why there is none."""
    assumed, requires_grad = traced.assumed, any(tracked) or traced.assumed.histories
    if any(is_expanded(arrays[i].shape, arrays[i].strides) for i in traced.convention.written):
        return "an argument that it writes to is expanded"
    if STATE.get().inference and assumed.reads_grad_mode:
        return "it asks whether inference mode is on"
    if requires_grad and AMBIENT.is_recording():
        try:
            return Differentiated(traced, arrays, tracked, has_numbers)
        except UntraceableError as error:
            return f"a tensor requires grad, and {error}"
    if assumed.histories or (requires_grad and assumed.enables_grad):
        return "a tensor requires grad, and it turns grad mode on"
    return Executable(traced, arrays, has_numbers)


def _with_tensors(argument: Any) -> Any:
    """`argument` itself, or if it holds arrays, a copy with Tensors for them."""
    if not any(isinstance(x, np.ndarray) for x in optree.tree_leaves(argument)):
        return argument
    return optree.tree_map(lambda x: as_tensor(x) if isinstance(x, np.ndarray) else x, argument)


def _flattened(*arguments: Any) -> tuple[list[Any], optree.PyTreeSpec, Hashable]:
    """The leaves, the structure, and the order of each dict, over which a function may iterate."""
    orders: list[tuple[object, ...]] = []

    def note(x: object) -> bool:
        if isinstance(x, dict):
            orders.append(tuple(x))
        return False

    return *optree.tree_flatten(arguments, note, none_is_leaf=True), tuple(orders)  # type: ignore[arg-type]


def _leaves(args: Any, kwargs: Any) -> tuple[Sequence[Any], Hashable]:
    """The leaves of a call, and a key for how they are nested. Plain lists take a shortcut."""
    if not kwargs and set(map(type, args)) == {list}:
        leaves = list(itertools.chain(*args))
        if _LEAVES.issuperset(map(type, leaves)):
            return leaves, tuple(map(len, args))
    leaves, *nesting = _flattened(args, kwargs)
    return leaves, tuple(nesting)


def _overlap(arrays: Sequence[Array], written: Collection[int]) -> bool:
    """Whether the span in memory of a written array meets that of another."""
    # An array on a foreign buffer does not own it, and another may lie on the same one.
    owners = {id(x) for a in arrays if (x := a).base is None or (x := owner_of(a)).base is None}
    if len(owners) == len(arrays):
        return False
    spans = sorted((*np.lib.array_utils.byte_bounds(x), i in written) for i, x in enumerate(arrays))
    end_of_any = end_of_written = 0
    for start, end, is_written in spans:
        if start < (end_of_any if is_written else end_of_written):
            return True
        end_of_any = max(end_of_any, end)
        end_of_written = max(end_of_written, end * is_written)
    return False


def jit(fn_or_graph: Callable[P, R]) -> Jitted[P, R]:
    """A function or a Graph, compiled into fused native kernels. Also a decorator.

    It is traced for each new choice of dtypes, layouts and other arguments. A size that changes
    becomes a symbol, so that one more trace serves the sizes to come. If a tensor requires grad,
    the backward pass is fused too. Under a transform the function runs as it is, unfused.
    """
    if not callable(fn_or_graph):
        raise TypeError(f"jit: expected a function or a Graph, got {type(fn_or_graph).__name__}.")
    llvm()
    return Jitted(fn_or_graph)
