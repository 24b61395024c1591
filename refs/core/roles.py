"""The arguments of a pointwise ref: the role of each, and the dtype that they are promoted to."""

import enum
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, get_args

import numpy as np

from prims import dtypes as all_dtypes
from prims.core import Attrs, Rule
from prims.dtypes import DType
from prims.promotion import Kind, apply_kind, promoted_dtype
from prims.signatures import Arguments
from prims.traits import Declared, call_with
from prims.values import number_type, require_category
from refs.core.arguments import as_tensor, cast, constant, is_tensor, require_dtype
from refs.core.ref import Ref
from refs.core.results import Result
from refs.core.tensor import Tensor


class Role(enum.Enum):
    """What a pointwise ref does with one argument."""

    #: A tensor or number that takes part in promotion.
    OPERAND = enum.auto()
    #: A bool tensor.
    MASK = enum.auto()
    #: A number or 0-d tensor whose category may not be above the operands'.
    PARAMETER = enum.auto()
    #: A number or 0-d tensor that is cast to the operands' dtype, whatever its own.
    FILL = enum.auto()
    #: Anything else. It reaches the body as it is, and each value has its own plan.
    STATIC = enum.auto()


def _role_of(annotation: object) -> Role:
    kinds = get_args(annotation) or [annotation]
    return Role.OPERAND if Tensor in kinds else Role.PARAMETER if float in kinds else Role.STATIC


def known(x: Any) -> Any:
    """The number behind a body's argument, if that is its default or among its `constants`."""
    return getattr(x, "_known", None)


def _dtype_of(x: object) -> DType | None:
    """The dtype of a tensor, or the one that a number would take on its own; None for None."""
    kind = number_type(x)
    return x.dtype if is_tensor(x) else all_dtypes.default_of(kind) if kind else None


@dataclass(frozen=True)
class Declaration:
    """The arguments of `pointwise`."""

    kind: Kind | Callable[..., Kind]
    dtypes: frozenset[DType]
    out: bool | Literal["exact"]
    checked: frozenset[DType]
    masks: Collection[str]
    fills: Collection[str]
    constants: Mapping[str, Collection[object]]
    check: Callable[..., None] | None
    check_dtypes: Callable[..., None] | None
    derivative: Rule | None
    saves_output: bool


class Promoting(Ref):
    """A ref whose arguments are converted, checked and promoted as their roles ask."""

    def __init__(self, body: Rule, name: str, declared: Declaration, traits: Declared) -> None:
        super().__init__(body, name, Result.STRIDED, **(traits | {"elementwise": True}))
        self.declared = declared
        self.roles = {key: _role_of(p.annotation) for key, p in self.signature.parameters.items()}
        self.roles |= dict.fromkeys(declared.masks, Role.MASK)
        self.roles |= dict.fromkeys(declared.fills, Role.FILL)
        self.defaults = {key: p.default for key, p in self.signature.parameters.items()}

    def prepared(self, given: Attrs) -> Arguments:
        """Every argument by name, as a Tensor, a number, None or something static."""
        arguments = {}
        for name, x in given.items():
            role = self.roles[name]
            if (
                not isinstance(x, Tensor)
                and role is not Role.STATIC
                and x is not self.defaults[name]
            ):
                x = self._converted(name, x, given)
            arguments[name] = x
        return arguments

    def _converted(self, name: str, x: object, given: Attrs) -> object:
        role = self.roles[name]
        if x is None and self.defaults[name] is not self.signature.empty:
            return self.defaults[name]
        if x is None and NoneType in get_args(self.signature.parameters[name].annotation):
            return None
        if isinstance(x, np.generic) and x.dtype.kind in "biufcV" and x.dtype.char not in "gG":
            # Beside a tensor, PyTorch takes a NumPy scalar for a Python number.
            beside = any(is_tensor(y) or isinstance(y, np.ndarray) for y in given.values())
            x = x.item() if beside or role is not Role.OPERAND else x
        if number_type(x) and role is not Role.MASK:
            return x
        try:
            return as_tensor(x)
        except TypeError as error:
            raise TypeError(f"{self}: {name}: {error}") from None

    def _is_fixed(self, name: str, x: object) -> bool:
        """Whether `x` is built into its plan."""
        if x is None or x is self.defaults[name] or self.roles[name] is Role.STATIC:
            return True
        return type(x) in all_dtypes.TYPES and x in self.declared.constants.get(name, ())

    def _must_fit(self, name: str, dtype: DType) -> bool:
        """Whether it is an error that `dtype` cannot hold the number given as `name`."""
        return self.roles[name] is Role.PARAMETER or dtype in self.declared.checked

    def dtypes_for(self, arguments: Attrs) -> tuple[DType, DType]:
        """The computation dtype and the result dtype, or an error if the op refuses the types."""
        self.require_modes(arguments)
        declared = self.declared
        promoted = promoted_dtype(
            *(x for n, x in arguments.items() if self.roles[n] is Role.OPERAND)
        )
        types = {
            name: x if self.roles[name] is Role.STATIC else _dtype_of(x)
            for name, x in arguments.items()
        }
        chosen = call_with(declared.kind, types) if callable(declared.kind) else declared.kind
        computation, result = apply_kind(promoted, chosen)
        for name, x in arguments.items():
            role = self.roles[name]
            if role is Role.MASK:
                require_dtype(self.name, x.dtype, all_dtypes.BOOL, f"a {name}")
            elif role in (Role.PARAMETER, Role.FILL) and is_tensor(x) and x.ndim:
                raise RuntimeError(f"{self}: {name} must be a number or 0-d, got shape {x.shape}.")
            if role is Role.PARAMETER and x is not None and x is not self.defaults[name]:
                kind = number_type(x) or all_dtypes.INFO[x.dtype].category
                if not (kind is int and computation == all_dtypes.bool_):
                    require_category(self.name, name, x, kind, computation)
        if declared.check_dtypes:
            call_with(declared.check_dtypes, types)
        accepted = declared.dtypes
        if promoted in all_dtypes.WIDE_UNSIGNED and chosen is Kind.INT_TO_FLOAT:
            promoted = all_dtypes.int64  # It is converted first, as any integer is.
        elif (
            promoted in all_dtypes.FLOAT8
            and chosen is Kind.OP_MATH
            and {*types.values()} != {promoted}
        ):
            accepted -= all_dtypes.FLOAT8  # PyTorch multiplies two such tensors, but scales none.
        require_dtype(self.name, promoted, accepted)
        return computation, result

    def cast_argument(self, name: str, x: Any, computation: DType) -> Any:
        """An argument as the body gets it."""
        role = self.roles[name]
        if x is None or role in (Role.STATIC, Role.MASK):
            return x
        if is_tensor(x):
            return cast(x, computation)
        tensor = constant(x, computation, self._must_fit(name, computation))
        if self._is_fixed(name, x):
            tensor._known = x
        return tensor
