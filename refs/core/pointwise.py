"""Pointwise refs: promotion, broadcasting and cached plans, derived from one declaration."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, ParamSpec, Unpack

import numpy as np

import prims
from prims import dtypes as all_dtypes
from prims.compile.fused import Fused
from prims.core import STATE, Attrs, Op, Spec, Value, bind, using
from prims.dtypes import DType
from prims.layout import broadcast_shapes
from prims.ops.shapes import expand
from prims.promotion import Kind, apply_kind, promoted_dtype
from prims.traits import Declared, call_with, parameters_of
from prims.transforms.tracing import Trace, active_trace, trace_values
from prims.values import number_caster, number_type, require_category, scalar
from refs.core.arguments import as_tensor, cast, constant, is_tensor, require_dtype
from refs.core.entry import entry_point, plan_adapter
from refs.core.expansion import unboxed
from refs.core.overriding import override
from refs.core.ref import Function, Ref, Result, is_kept_whole, qualified_name
from refs.core.tensor import Tensor, wrap, wrap_new
from refs.core.variants import (
    AsInPlace,
    AsMethod,
    declare_methods,
    refuse_out_with_grad,
    run_in_place,
    write_out,
)

P = ParamSpec("P")

_MOST_PLANS = 1024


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


_ROLES = {"Tensor": Role.OPERAND, "float": Role.PARAMETER, "Number": Role.PARAMETER}


def known(x: Any) -> Any:
    """The number behind a body's argument, if that is its default or among its `constants`."""
    return getattr(x, "_known", None)


def _dtype_of(x: Any) -> Any:
    """The dtype of a tensor, or the one that a number would take on its own; None for None."""
    kind = number_type(x)
    return x.dtype if is_tensor(x) else all_dtypes.default_of(kind) if kind else None


class Plan(NamedTuple):
    """A pointwise ref for one choice of dtypes, types of numbers and static arguments."""

    fused: Fused
    #: The arguments that the fused op takes, each with the dtype that a number becomes.
    inputs: dict[str, DType]
    computation: DType
    #: The refs and prims that the body calls.
    called: set[Op]


@dataclass(frozen=True)
class Declaration:
    """The arguments of `pointwise`."""

    kind: Kind | Callable[..., Kind]
    dtypes: frozenset[DType]
    out: bool | Literal["exact"]
    checked: frozenset[DType]
    masks: Collection[str]
    fills: Collection[str]
    constants: Mapping[str, Collection[Any]]
    check: Callable[..., None] | None
    check_dtypes: Callable[..., None] | None
    derivative: Callable[..., Any] | None
    saves_output: bool


class Pointwise(Ref):
    """A ref whose body is traced once for each plan, on 0-d variables."""

    pointwise = True

    def __init__(
        self, body: Callable[..., Any], name: str, declared: Declaration, traits: Declared
    ) -> None:
        super().__init__(body, name, Result.STRIDED, **(traits | {"elementwise": True}))
        self.declared = declared
        self.roles: dict[str, Role] = {}
        self.defaults: dict[str, Any] = {}
        for key, parameter in self.signature.parameters.items():
            role = _ROLES.get(str(parameter.annotation).split(" | ")[0], Role.STATIC)
            role = Role.MASK if key in declared.masks else role
            self.roles[key] = Role.FILL if key in declared.fills else role
            self.defaults[key] = parameter.default
        self._plans: dict[Any, Plan] = {}
        #: The NumPy function for each key that the entry point has seen.
        self.direct: dict[Any, Callable[..., Any]] = {}

    def enter(self, key: Any, out: Any, *args: Any) -> Any:
        """The general path from the entry point, which passes every argument in order."""
        given = dict(zip(self.roles, args, strict=True))
        if given.get("inplace"):
            rest = dict(list(given.items())[1:]) | {"inplace": False}
            return run_in_place(self.name, self.function, args[:1], rest)
        arguments = self.prepared(given)
        if out is not None:
            refuse_out_with_grad(self.name, (arguments, out))
            return write_out(
                self.name, self.run(arguments), out, args, self.declared.out == "exact"
            )
        result = self.run(arguments)
        if key is not None and type(result._value) is np.ndarray and self._are_plain(given):
            if len(self.direct) >= _MOST_PLANS:
                self.direct.clear()
            self.direct[key] = self._adapter(arguments)
        return result

    def _are_plain(self, given: Mapping[str, Any]) -> bool:
        """Whether the entry point's key describes these arguments, and they need no conversion."""
        return all(
            self.roles[name] is Role.STATIC
            or x is None
            or (type(x) in all_dtypes.TYPES and self.roles[name] is not Role.MASK)
            or (type(x) is np.ndarray and x.dtype.isnative)
            or (type(x) is Tensor and type(x._current()) is np.ndarray)
            for name, x in given.items()
        )

    def prepared(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument by name, as a Tensor, a number, None or something static."""
        arguments = {}
        for name, x in given.items():
            role = self.roles[name]
            if not is_tensor(x) and role is not Role.STATIC:
                x = self._converted(name, x, given)
            arguments[name] = x
        return arguments

    def _converted(self, name: str, x: Any, given: Mapping[str, Any]) -> Any:
        role = self.roles[name]
        if x is None and self.defaults[name] is not self.signature.empty:
            return self.defaults[name]
        if x is None and str(self.signature.parameters[name].annotation).endswith("None"):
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

    def _is_fixed(self, name: str, x: Any) -> bool:
        """Whether `x` is built into its plan."""
        if x is None or x is self.defaults[name] or self.roles[name] is Role.STATIC:
            return True
        return type(x) in all_dtypes.TYPES and x in self.declared.constants.get(name, ())

    def _must_fit(self, name: str, dtype: DType) -> bool:
        """Whether it is an error that `dtype` cannot hold the number given as `name`."""
        return self.roles[name] is Role.PARAMETER or dtype in self.declared.checked

    def plan_for(self, arguments: Mapping[str, Any]) -> Plan:
        """The plan for prepared arguments. Making it checks all that does not depend on values."""
        key: list[Any] = [all_dtypes.DEFAULT[0]]
        for name, x in arguments.items():
            if is_tensor(x) and self.roles[name] is not Role.STATIC:
                key.append((x.dtype, not x.ndim))
            elif self._is_fixed(name, x):
                key.append((type(x), x, x is self.defaults[name]))
            else:
                key.append(number_type(x))
        plan = self._plans.get(tuple(key))
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = self._plans[tuple(key)] = self._make_plan(arguments)
        return plan

    def dtypes_for(self, arguments: Mapping[str, Any]) -> tuple[DType, DType]:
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
                kind = all_dtypes.INFO[types[name]].category
                if not (kind is int and computation == all_dtypes.bool_):
                    require_category(self.name, name, x, kind, computation)
        if declared.check_dtypes:
            call_with(declared.check_dtypes, types)
        require_dtype(self.name, promoted, declared.dtypes)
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

    def _make_plan(self, arguments: Mapping[str, Any]) -> Plan:
        computation, result = self.dtypes_for(arguments)
        inputs = {
            name: x.dtype if is_tensor(x) else computation
            for name, x in arguments.items()
            if not self._is_fixed(name, x)
        }
        trace = Trace("fused", data_dependent=False)
        with trace.recording():
            variables = {name: wrap(trace.input(Spec((), dtype))) for name, dtype in inputs.items()}
            given = {
                n: self.cast_argument(n, variables.get(n, x), computation)
                for n, x in arguments.items()
            }
            value = self._with_derivative(given) if self.declared.derivative else self.body(**given)
            graph = trace.graph(cast(value, result)._current())
        assert all(node.op.pointwise for node in graph.nodes), f"{self} is not pointwise"
        fused = Fused(self.name, graph, saves_output=self.declared.saves_output)
        return Plan(fused, inputs, computation, trace.called)

    def _with_derivative(self, given: dict[str, Any]) -> Tensor:
        """The body as one op, which is differentiated by the declared slopes."""
        derivative, outer = self.declared.derivative, active_trace()
        assert derivative and outer
        names = [name for name, x in given.items() if is_tensor(x) and known(x) is None]
        operands = [name for name in given if self.roles[name] is Role.OPERAND]

        def rebound(values: Sequence[Value]) -> dict[str, Any]:
            return given | dict(zip(names, map(wrap, values), strict=True))

        def body(*values: Value) -> Value:
            result: Value = self.body(**rebound(values))._current()
            outer.called |= active_trace().called  # type: ignore[union-attr]
            return result

        def jvp(tangents: Sequence[Value | None], out: Value, *values: Value) -> Any:
            with using(overrides={}):
                found = call_with(derivative, rebound(values) | {"out": wrap(out)})
            slopes = dict(
                zip(operands, found if isinstance(found, tuple) else [found], strict=True)
            )
            terms = []
            for name, tangent in zip(names, tangents, strict=True):
                if tangent is not None and name not in slopes:
                    raise RuntimeError(f"{self} is not differentiable in '{name}'. Detach it.")
                if tangent is not None:
                    terms.append(prims.mul(tangent, unboxed(slopes[name])))
            return functools.reduce(prims.add, terms)

        values = [given[name]._current() for name in names]
        return wrap(bind(Fused(self.name, trace_values(body, values, "fused"), jvp), values, {}))

    def _adapter(self, arguments: Mapping[str, Any]) -> Callable[..., Any]:
        plan, check = self.plan_for(arguments), self.declared.check
        casts = {
            name: None
            if is_tensor(x := arguments[name])
            else number_caster(type(x), dtype, self._must_fit(name, dtype))
            for name, dtype in plan.inputs.items()
        }
        checked = {name: arguments[name] for name in parameters_of(check)} if check else {}
        check = None if casts.keys().isdisjoint(checked) else check
        names = [name for name, role in self.roles.items() if role is not Role.STATIC]
        return plan_adapter(plan.fused.run, names, casts, check, checked)  # type: ignore[no-any-return]

    def checked_plan(self, arguments: Mapping[str, Any]) -> Plan:
        """The plan for prepared arguments, once their values too have been checked."""
        plan = self.plan_for(arguments)
        if self.declared.check:
            call_with(self.declared.check, arguments)
        return plan

    def values(self, plan: Plan, arguments: Mapping[str, Any]) -> list[Value]:
        """The operands of the plan's fused op."""
        return [
            x._current()
            if is_tensor(x := arguments[name])
            else scalar(x, dtype, self._must_fit(name, dtype))
            for name, dtype in plan.inputs.items()
        ]

    def run(self, arguments: dict[str, Any]) -> Any:
        """Run the op on prepared arguments, in the way that the state asks for."""
        state, trace, plan = STATE.get(), active_trace(), self.checked_plan(arguments)
        if state.overrides:
            if self in state.overrides:
                return self.settle(override(self, *self._as_call(arguments)), arguments)
            if not plan.called.isdisjoint(state.overrides) and not (trace and trace.keep == "refs"):
                return self.open((), arguments)
        values = self.values(plan, arguments)
        if not trace:
            return wrap_new(bind(plan.fused, values, {}))
        trace.called |= {self, *plan.called}
        if is_kept_whole(state, values):
            result = wrap(trace.variable(plan.fused.infer(values, {})))
            args, kwargs = unboxed(self._as_call(arguments))
            trace.record(self, args, kwargs, result._value, False)
        else:
            result = wrap(bind(plan.fused, values, {}))
        result._follow_order([x for x in arguments.values() if is_tensor(x)])
        return result

    def _as_call(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments as one would write them: the leading ones by position, and no defaults."""
        args: list[Any] = []
        kwargs = {}
        for index, (name, parameter) in enumerate(self.signature.parameters.items()):
            x = arguments[name]
            if x is not parameter.default and name != "inplace":
                leading = index == len(args) and parameter.kind is not parameter.KEYWORD_ONLY
                if leading and (parameter.default is parameter.empty or is_tensor(x)):
                    args.append(x)
                else:
                    kwargs[name] = x
        return args, kwargs

    def open(self, args: Sequence[Any], kwargs: Attrs) -> Any:
        """Run the body on operands of their real shapes, so that the ops in it can be seen."""
        given = self.defaults | dict(zip(self.roles, args, strict=False)) | dict(kwargs)
        arguments = self.prepared(given)
        computation, dtype = self.dtypes_for(arguments)
        shape = broadcast_shapes(self.name, [x.shape for x in arguments.values() if is_tensor(x)])
        cast_ = {name: self.cast_argument(name, x, computation) for name, x in arguments.items()}
        full = {n: expand(x, shape) if is_tensor(x) and x.ndim else x for n, x in cast_.items()}  # type: ignore[arg-type]
        result = cast(self.body(**full), dtype)
        if result.ndim < len(shape) or result._source is not None:
            result = prims.clone(expand(result, shape))  # type: ignore[arg-type]
        return self.settle(result, arguments)


def pointwise(
    kind: Kind | Callable[..., Kind],
    *,
    dtypes: frozenset[DType] = all_dtypes.ALL,
    name: str | None = None,
    out: bool | Literal["exact"] = True,
    checked: frozenset[DType] = frozenset(),
    masks: Collection[str] = (),
    fills: Collection[str] = (),
    constants: Mapping[str, Collection[Any]] | None = None,
    check: Callable[..., None] | None = None,
    check_dtypes: Callable[..., None] | None = None,
    derivative: Callable[..., Any] | None = None,
    saves_output: bool = False,
    method: AsMethod = False,
    inplace: AsInPlace = False,
    **traits: Unpack[Declared],
) -> Callable[[Callable[P, Tensor]], Function[P, Tensor]]:
    """Declare a pointwise ref. Its body may use only pointwise ops, and cannot see shapes.

    Annotations give each parameter its Role: `Tensor` an operand, `float` or `Number` a parameter,
    and anything else is static. Operands and parameters reach the body as Tensors of the
    computation dtype, numbers too, so it cannot branch on them. Its result is cast for it. None
    stands for a parameter's default. A parameter called `inplace` is handled for the body.

    Args:
        kind: the type promotion kind, or a function that picks it, called as `check_dtypes` is.
        dtypes: what the operands may promote to.
        name: PyTorch's name for the op, where the body's name and module do not give it.
        out: whether it takes `out=`; 'exact' if that must have the result's dtype.
        checked: the computation dtypes that a number must fit, as an operand or a fill.
        masks: the parameters that are bool tensors.
        fills: the parameters that are cast to the operands' dtype and never promote.
        constants: for a parameter, the numbers that get a plan of their own; see `known`.
        check: called on every call with the arguments that it names, to refuse values.
        check_dtypes: likewise once for each plan, with the dtype of each tensor and number.
        derivative: the slope in each operand, from the arguments it names and `out`, for a body
            whose own derivative is inaccurate or differs from PyTorch's at a kink.
        saves_output: whether PyTorch's backward reads only the result, and so lets the operands
            be overwritten. Otherwise it is the result that may be.
        method, inplace: as for `ref`.
        traits: how it rounds, its modes and the like; see `prims.traits.Traits`.
    """
    declared = Declaration(
        kind, dtypes, out, checked, masks, fills, constants or {}, check, check_dtypes, derivative,
        saves_output,
    )  # fmt: skip

    def decorate(body: Callable[P, Tensor]) -> Any:
        op = Pointwise(body, name or qualified_name(body), declared, traits)
        static = [key for key, role in op.roles.items() if role is Role.STATIC]
        entry = entry_point(
            op.signature, static, declared.constants, bool(out), op.direct, op.enter
        )
        return declare_methods(op.publish(entry, {"out": None} if out else {}), method, inplace)

    return decorate
