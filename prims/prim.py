"""Prims: the ops that a back end implements, each declared with its kernel and its rules."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack, overload

import numpy as np

from prims.core import CALLER, Array, Attrs, Op, Rule, Value, bind, each
from prims.dtypes import STORABLE, TYPES, DType, as_dtype, bool_, default_of, listed
from prims.errors import DTypeError, OutOfRangeError, TooLargeError
from prims.lazy import lazy
from prims.signatures import Binder, NormalForm
from prims.traits import Declared, Traits
from prims.values import Handle, as_value, number_type, quiet, require_category, scalar

H = TypeVar("H", bound=Handle)

PRIMS: dict[str, Prim] = {}


class Prim(Op):
    """A primitive: pure, strict about dtypes and shapes, and run by one NumPy kernel.

    Every rule takes the operands by position and the attributes by keyword, after what is shown:

    - `spec(...)` gives the result's Spec or raises. Its signature is the prim's.
    - `kernel(...)` computes on arrays. A pointwise kernel also takes `out`.
    - `jvp(tangents, out, ...)` gives the result's tangent. A tangent of None is zero.
    - `transpose(cotangent, index, ...)` gives the cotangent of operand `index`, in which the prim
      is linear. Of that operand it may use only the shape and dtype.
    - `batch(...)` applies the prim to operands that all have a leading batch dimension. By
      default it adds one to the attribute `dim`.
    - `layout(spec, layout, ...)` marks a view, and gives its Layout from that of its operand, or
      None where it has to copy.
    - `tile(along, ...)` says how a slice of the result along that dim can be computed by itself:
      for each operand, the dim to slice likewise, or None to take it whole. The rule gives None
      if no such slice is independent. A pointwise prim needs no rule.

    A prim with several results has a tuple of them wherever one stands above, and `transpose` is
    then not used. The other keywords state facts:

    - `dtypes` are those that its data operands may have, or its result if it needs no operand.
      Masks and indices are not data. An attribute may narrow the set, as the combiner "max" does.
    - Its first `masks` operands are bools, whatever the dtype of the others.
    - If it `raises`, some values of its operands are an error.
    - If it `has_coefficients`, it is linear only in its last operand, and `transpose` reads the
      others.
    - `specialise(dtype)` gives the kernel for one dtype, if they do not all share `kernel`.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        spec: Rule,
        kernel: Rule,
        *,
        dtypes: frozenset[DType] = STORABLE,
        jvp: Rule | None = None,
        transpose: Rule | None = None,
        batch: Rule | None = None,
        layout: Rule | None = None,
        tile: Rule | None = None,
        pointwise: bool = False,
        effectful: bool = False,
        data_dependent: bool = False,
        raises: bool = False,
        masks: int = 0,
        has_coefficients: bool = False,
        specialise: Callable[[DType], Rule] | None = None,
        signature: inspect.Signature | None = None,
        **traits: Unpack[Declared],
    ) -> None:
        self.name, self.__name__ = f"prims.{name}", name
        self.spec, self.kernel, self.jvp, self.transpose = spec, kernel, jvp, transpose
        self.layout, self.tile, self.specialise, self.masks = layout, tile, specialise, masks
        self.pointwise, self.effectful, self.function = pointwise, effectful, self
        self.data_dependent, self.raises = data_dependent, raises
        self.dtypes, self.has_coefficients = dtypes, has_coefficients
        self.traits = Traits(**({"elementwise": pointwise} | traits))
        self.__doc__ = self.traits.specification(doc)
        self.signature = self.__signature__ = signature or inspect.signature(spec)
        parameters = self.signature.parameters.values()
        self._attrs = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
        variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self._arity = None if variadic else len(parameters) - len(self._attrs)
        self.batch = batch or self._batched_along_dim
        PRIMS[name] = self

    @lazy
    def binder(self) -> Binder:
        """Attributes may also follow the operands by position."""
        return Binder(self.name, self.signature, keywords_by_position=True)

    def _batched_along_dim(self, *operands: Value, dim: int, **attrs: object) -> object:
        return self(*operands, dim=dim + 1, **attrs)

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
                return operand._apply(self, operands, attrs)  # noqa: SLF001 (Handle's protocol)
        return bind(self, self.values(operands), attrs)

    def _sort_arguments(self, args: Sequence[object], kwargs: Attrs) -> NormalForm:
        return self.normal_form(self.binder.bind(args, kwargs))

    def normal_form(self, arguments: Attrs) -> NormalForm:
        """The operands and the attributes of a call, with tuples for sequences.

        An optional `dtype` that is not set is left out, so that a kernel need not know of it.
        """
        attrs = {
            name: tuple(x) if isinstance(x := arguments[name], list | range | tuple) else x
            for name in self._attrs
        }
        if "dtype" in attrs and not (attrs["dtype"] is self.binder.defaults["dtype"] is None):
            attrs["dtype"] = as_dtype(attrs["dtype"])
        else:
            attrs.pop("dtype", None)
        given = tuple(arguments.values())
        return given[0] if self._arity is None else given[: self._arity], attrs

    def values(self, operands: Sequence[Any]) -> list[Value]:
        """The operands as values. A number takes the dtype of the operand beside it."""
        kinds = [None if type(x) is np.ndarray else number_type(x) for x in operands]
        found = [x if kind else as_value(x) for x, kind in zip(operands, kinds, strict=True)]
        if not any(kinds):
            return found
        first = self.masks
        tensors = [x for x, kind in zip(found[first:], kinds[first:], strict=True) if not kind]
        highest = max((kind for kind in kinds if kind), key=TYPES.index)
        dtype = tensors[0].dtype if tensors else default_of(highest)
        for index, kind in enumerate(kinds):
            if kind:
                wanted = dtype if index >= first else bool_
                # Even bools take the ints 0 and 1, so that one rule can serve every dtype.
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
            if operands:
                require_dtype(operands[self.masks].dtype, self.dtypes)
            return self.spec(*operands, **attrs)
        except RuntimeError as error:
            error.args = (f"{self}: {error}",)
            raise

    def execute(self, operands: Sequence[Array], attrs: Attrs) -> Any:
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
        return result if spec is None else each(np.asarray, result)


def require(condition: Any, message: str) -> None:
    """Refuse a call of a prim unless `condition` holds."""
    if not condition:
        raise RuntimeError(message)


def require_dtype(dtype: DType, accepted: frozenset[DType]) -> None:
    """Refuse a call of a prim unless `dtype` is among those `accepted`."""
    if dtype not in accepted:
        raise DTypeError(f"{dtype} is not supported; it takes {listed(accepted)}.")
