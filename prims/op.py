"""Ops, prims, and `bind`, the one place where a call meets the interpreters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, overload

import numpy as np

from prims import dtypes
from prims.dtypes import DType, as_dtype
from prims.errors import OutOfRangeError, TooLargeError
from prims.state import CALLER, STATE, Interpreter
from prims.values import (
    Attrs,
    Handle,
    Value,
    as_value,
    live,
    number_type,
    quiet,
    require_category,
    scalar,
)

Rule: TypeAlias = Callable[..., Any]
H = TypeVar("H", bound=Handle)

PRIMS: dict[str, Prim] = {}


class Op:
    """What a node of a graph applies: a prim, a ref, or a fused run of pointwise prims."""

    name: str
    #: Whether each element of the result depends only on the same element of each operand.
    pointwise = False
    #: Whether a call must be neither dropped, merged nor folded.
    effectful = False
    #: The rule for the result's tangent, described at Prim.
    jvp: Rule | None = None

    def apply(self, args: Sequence[Any], kwargs: Attrs) -> Any:
        """Call the op on values, under whichever transforms are running."""
        return bind(self, args, kwargs)

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """The Spec of the result, or an error if the op does not take these operands."""
        raise NotImplementedError

    def execute(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Run the op on arrays."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.name


def innermost(operands: Sequence[Any]) -> Interpreter | None:
    """The interpreter that is first to see an op on `operands`; None if NumPy just runs it."""
    top: Interpreter | None = STATE.get().trace
    for operand in operands:
        if type(operand) is not np.ndarray and (top is None or operand.owner.level > top.level):
            top = operand.owner
    return top


def bind(op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
    """Apply `op` to values."""
    top = innermost(operands)
    if op.effectful and op.name == "prims.random" and (vmaps := STATE.get().vmaps):
        top = vmaps[-1] if top is None or vmaps[-1].level > top.level else top
    if top is None:
        return op.execute(operands, attrs)
    if top.finished:
        return bind(op, [live(operand) for operand in operands], attrs)
    return top.process(op, operands, attrs)


class Prim(Op):
    """A primitive: pure, strict about dtypes and shapes, and run by one NumPy kernel.

    Every rule takes the operands by position and the attributes by keyword, after what is shown:

    - `spec(...)` gives the result's Spec or raises. Its signature is the prim's.
    - `kernel(...)` computes on arrays. A pointwise kernel also takes `out`.
    - `jvp(tangents, out, ...)` gives the result's tangent. A tangent of None is zero.
    - `transpose(cotangent, index, ...)` gives the cotangent of operand `index`, in which the prim
      is linear. Of that operand it may use only the shape and dtype.
    - `batch(...)` applies the prim to operands that all have a leading batch dimension.
    - `layout(spec, layout, ...)` marks a view, and gives its Layout from that of its operand, or
      None where it has to copy.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        spec: Rule,
        kernel: Rule,
        *,
        jvp: Rule | None = None,
        transpose: Rule | None = None,
        batch: Rule | None = None,
        layout: Rule | None = None,
        pointwise: bool = False,
        effectful: bool = False,
        specialise: Callable[[DType], Rule] | None = None,
        signature: inspect.Signature | None = None,
    ) -> None:
        self.name, self.__name__, self.__doc__ = f"prims.{name}", name, doc
        self.spec, self.kernel, self.jvp, self.transpose = spec, kernel, jvp, transpose
        self.batch, self.layout, self.specialise = batch, layout, specialise
        self.pointwise, self.effectful = pointwise, effectful
        self.__signature__ = signature or inspect.signature(spec)
        parameters = self.__signature__.parameters.values()
        attrs = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
        self._attrs = [p.name for p in attrs]
        self._defaults = {p.name: p.default for p in attrs if p.default is not p.empty}
        variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self._arity = None if variadic else len(parameters) - len(attrs)
        PRIMS[name] = self

    @overload
    def __call__(self, first: H, /, *operands: Any, **attrs: Any) -> H: ...
    @overload
    def __call__(self, first: Any, second: H, /, *operands: Any, **attrs: Any) -> H: ...
    @overload
    def __call__(self, *operands: Any, **attrs: Any) -> Any: ...
    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        if self._attrs or attrs or len(operands) != self._arity:
            operands, attrs = self._sort_arguments(operands, attrs)
        for operand in operands:
            if isinstance(operand, Handle):
                return operand._apply(self, operands, attrs)
        return bind(self, self.values(operands), attrs)

    def _sort_arguments(
        self, args: tuple[Any, ...], attrs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Operands and attributes in normal form. Attributes may also follow by position."""
        arity = len(args) if self._arity is None else self._arity
        given = self._defaults | dict(zip(self._attrs, args[arity:], strict=False)) | attrs
        if not arity <= len(args) <= arity + len(self._attrs) or given.keys() != set(self._attrs):
            names = ", ".join(self.__signature__.parameters)
            raise TypeError(f"{self} takes ({names}); got {len(args)} operands and {list(attrs)}")
        if "dtype" in given:
            given["dtype"] = as_dtype(given["dtype"])
        return args[:arity], {
            name: tuple(given[name])
            if isinstance(given[name], list | range | tuple)
            else given[name]
            for name in self._attrs
        }

    def values(self, operands: Sequence[Any]) -> list[Value]:
        """The operands as values. A number takes the dtype of the operand beside it."""
        kinds = [None if type(x) is np.ndarray else number_type(x) for x in operands]
        found = [x if kind else as_value(x) for x, kind in zip(operands, kinds, strict=True)]
        if not any(kinds):
            return found
        first = 1 if self.name == "prims.where" else 0
        tensors = [x for x, kind in zip(found[first:], kinds[first:], strict=True) if not kind]
        highest = max((kind for kind in kinds if kind), key=dtypes.TYPES.index)
        dtype = tensors[0].dtype if tensors else dtypes.default_of(highest)
        for index, kind in enumerate(kinds):
            if kind:
                wanted = dtype if index >= first else dtypes.bool_
                # 0 and 1 are numbers of every category, which lets rules serve all dtypes.
                if not (type(found[index]) is int and found[index] in (0, 1)):
                    require_category(self.name, "operand", found[index], kind, wanted)
                found[index] = scalar(found[index], wanted)
        return found

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The kernel to run on operands of these dtypes."""
        return self.specialise(operands[-1].dtype) if self.specialise else self.kernel

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """The Spec of the result, or an error that names the prim."""
        try:
            return self.spec(*operands, **attrs)
        except RuntimeError as error:
            error.args = (f"{self}: {error}",)
            raise

    def execute(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Check the operands and run the kernel, letting no warning or NumPy scalar out."""
        spec = self.infer(operands, attrs)
        try:
            result = quiet().run(self.kernel_for(operands), *operands, **attrs)
        except MemoryError as error:
            name = CALLER.get() or self
            raise TooLargeError(f"{name}: the result is too large. {error}.") from None
        except OutOfRangeError as error:
            if self.effectful:
                raise  # The message of a check names its op.
            raise OutOfRangeError(f"{CALLER.get() or self}: {error}") from None
        return result if spec is None or isinstance(spec, type) else np.asarray(result)


def require(condition: Any, message: str) -> None:
    """Refuse a call of a prim unless `condition` holds."""
    if not condition:
        raise RuntimeError(message)
