"""Pointwise refs: a body is traced once for each choice of dtypes, and then serves every shape."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, ParamSpec, Unpack

import numpy as np

import prims
from prims import dtypes as all_dtypes
from prims.cache import Cache, frozen
from prims.compile.call import CallOp
from prims.core import STATE, Attrs, Op, Rule, Spec, Value, bind, using
from prims.dtypes import DType
from prims.graph import FlatGraph
from prims.layout import broadcast_shapes
from prims.ops import rules
from prims.ops.shapes import expand
from prims.promotion import Kind
from prims.signatures import Arguments
from prims.traits import Declared, call_with, parameters_of
from prims.transforms.tracing import Trace, active_trace, trace_values
from prims.values import number_caster, number_type, scalar
from refs.core.arguments import cast, is_tensor, tensors_in
from refs.core.declaration import RefFunction, qualified_name
from refs.core.entry import entry_point, plan_adapter
from refs.core.orders import in_declared_order
from refs.core.ref import is_kept_whole, values_in
from refs.core.results import laid_out
from refs.core.roles import Declaration, Promoting, Role, known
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


def _without_gradient(graph: FlatGraph) -> Rule | None:
    """The jvp of a body that stops every gradient, whose result then does not require one."""
    if not any(node.op is prims.stop_gradient for node in graph.nodes):
        return None
    reached = set(map(id, graph.inputs))
    for node in graph.nodes:
        if node.op is not prims.stop_gradient and not reached.isdisjoint(map(id, node.args)):
            reached.add(id(node.result))
    return None if id(graph.outputs[0]) in reached else rules.constant


class Plan(NamedTuple):
    """A pointwise ref for one choice of dtypes, types of numbers and static arguments."""

    op: CallOp
    #: The arguments that the op takes, each with the dtype that a number becomes.
    inputs: dict[str, DType]
    computation: DType
    #: The refs and prims that the body calls.
    called: set[Op]


class Pointwise(Promoting):
    """A ref whose body is traced once for each plan, on 0-d variables."""

    pointwise = True

    def __init__(self, body: Rule, name: str, declared: Declaration, traits: Declared) -> None:
        super().__init__(body, name, declared, traits)
        self._plans: Cache[Plan] = Cache(1024)
        #: The NumPy function for each key that the entry point has seen.
        self.direct: Cache[Rule] = Cache(1024)

    def enter(self, key: Hashable, out: object, *args: object) -> object:
        """The general path from the entry point, which passes every argument in order."""
        given = dict(zip(self.roles, args, strict=True))
        if given.get("inplace"):
            call = self.binder.spell(given | {"inplace": False})
            return run_in_place(self.name, self.function, *call)
        arguments = self.prepared(given)
        if out is not None:
            refuse_out_with_grad(self.name, (arguments, out))
            new = in_declared_order(self, self.call(arguments), arguments)
            return write_out(self.name, new, out, args, self.declared.out == "exact")
        result = self.call(arguments)
        if key is not None and type(result._value) is np.ndarray and self._are_plain(given):
            self.direct.put(key, self._adapter(arguments))
        return result

    def _are_plain(self, given: Attrs) -> bool:
        """Whether the entry point's key describes these arguments, and they need no conversion."""
        return all(
            self.roles[name] is Role.STATIC
            or x is None
            or (type(x) in all_dtypes.TYPES and self.roles[name] is not Role.MASK)
            or (type(x) is np.ndarray and x.dtype.isnative)
            or (type(x) is Tensor and type(x._current()) is np.ndarray)
            for name, x in given.items()
        )

    def plan_for(self, arguments: Attrs) -> Plan:
        """The plan for prepared arguments. Making it checks all that does not depend on values."""
        each: list[object] = [all_dtypes.get_default_dtype()]
        for name, x in arguments.items():
            if x is self.defaults[name]:
                each.append(None)
            elif isinstance(x, Tensor) and self.roles[name] is not Role.STATIC:
                each.append((x._value.dtype, not x._value.shape))
            elif self._is_fixed(name, x):
                each.append((frozen(x, lambda other: other),))
            else:
                each.append(number_type(x))
        return self._plans.get(key := tuple(each)) or self._plans.put(
            key, self._make_plan(arguments)
        )

    def _make_plan(self, arguments: Attrs) -> Plan:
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
        jvp, saves_output = _without_gradient(graph), self.declared.saves_output
        op = CallOp(self.name, graph, pointwise=True, jvp=jvp, saves_output=saves_output)
        return Plan(op, inputs, computation, trace.called)

    def _with_derivative(self, given: Arguments) -> Tensor:
        """The body as one op, which is differentiated by the declared slopes."""
        derivative, outer = self.declared.derivative, active_trace()
        assert derivative and outer
        names = [name for name, x in given.items() if is_tensor(x) and known(x) is None]
        operands = [name for name in given if self.roles[name] is Role.OPERAND]

        def rebound(values: Sequence[Value]) -> Arguments:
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
                    terms.append(prims.mul(tangent, values_in(slopes[name])))
            return functools.reduce(prims.add, terms)

        values = [given[name]._current() for name in names]
        op = CallOp(self.name, trace_values(body, values, "fused"), pointwise=True, jvp=jvp)
        return wrap(bind(op, values, {}))

    def _adapter(self, arguments: Attrs) -> Rule:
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
        return plan_adapter(plan.op.run, names, casts, check, checked)

    def checked_plan(self, arguments: Attrs) -> Plan:
        """The plan for prepared arguments, once their values too have been checked."""
        plan = self.plan_for(arguments)
        if self.declared.check:
            call_with(self.declared.check, arguments)
        return plan

    def values(self, plan: Plan, arguments: Attrs) -> list[Value]:
        """The operands of the plan's op."""
        return [
            x._current()
            if is_tensor(x := arguments[name])
            else scalar(x, dtype, self._must_fit(name, dtype))
            for name, dtype in plan.inputs.items()
        ]

    def stage(
        self, variable: Callable[[Spec], Value], operands: Sequence[Value], attrs: Attrs
    ) -> tuple[object, bool]:
        """The result of a node follows from its plan."""
        tensors = [None if x is None else wrap(x) for x in operands]
        plan = self.checked_plan(arguments := self.arguments_of(tensors, attrs))
        return variable(plan.op.infer(self.values(plan, arguments), {})), False

    def call(self, arguments: Arguments) -> Any:
        """Run the op on prepared arguments, in the way that the state asks for."""
        state = STATE.get()
        overrides, trace = state.overrides, active_trace() if state.trace else None
        if self in overrides:
            self.checked_plan(arguments)
            return laid_out(overrides[self](arguments), self.result, tensors_in(arguments))
        tensors = [x for x in arguments.values() if is_tensor(x)] if trace else []
        if trace and is_kept_whole([x._current() for x in tensors]):
            result = wrap(bind(self, *self.normal_form(arguments)))
        else:
            plan = self.checked_plan(arguments)
            if (
                overrides
                and not plan.called.isdisjoint(overrides)
                and not (trace and trace.keep == "refs")
            ):
                return self.open(arguments)
            result = wrap_new(bind(plan.op, self.values(plan, arguments), {}))
            if not trace:
                return result
            trace.called |= {self, *plan.called}
        result._follow_order(tensors)
        return result

    def open(self, arguments: Arguments) -> Any:
        """Run the body on operands of their real shapes, so that the ops in it can be seen."""
        computation, dtype = self.dtypes_for(arguments)
        shape = broadcast_shapes(self.name, [x.shape for x in arguments.values() if is_tensor(x)])
        cast_ = {name: self.cast_argument(name, x, computation) for name, x in arguments.items()}
        full = {n: expand(x, shape) if is_tensor(x) and x.ndim else x for n, x in cast_.items()}  # type: ignore[arg-type]
        result = cast(self.body(**full), dtype)
        if result.ndim < len(shape) or result._source is not None:
            result = prims.clone(expand(result, shape))  # type: ignore[arg-type]
        return laid_out(result, self.result, tensors_in(arguments))


def pointwise(
    kind: Kind | Callable[..., Kind],
    *,
    dtypes: frozenset[DType] = all_dtypes.ALL,
    name: str | None = None,
    out: bool | Literal["exact"] = True,
    checked: frozenset[DType] = frozenset(),
    masks: Collection[str] = (),
    fills: Collection[str] = (),
    constants: Mapping[str, Collection[object]] | None = None,
    check: Callable[..., None] | None = None,
    check_dtypes: Callable[..., None] | None = None,
    derivative: Rule | None = None,
    saves_output: bool = False,
    method: AsMethod = False,
    inplace: AsInPlace = False,
    **traits: Unpack[Declared],
) -> Callable[[Callable[P, Tensor]], RefFunction[P, Tensor]]:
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
