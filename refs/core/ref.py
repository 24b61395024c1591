"""Refs: ops whose body is their default decomposition, and the routes that a call can take."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, Unpack, get_args

import numpy as np

from prims.core import CALLER, STATE, Attrs, Op, Rule, Spec, Tracer, Value, bind, innermost
from prims.dtypes import TYPES
from prims.errors import ArgumentError, OutOfRangeError
from prims.graph import leaves, substitute
from prims.layout import dense_strides
from prims.lazy import lazy
from prims.signatures import Arguments, NormalForm, Spelling
from prims.traits import Declared, Traits
from prims.transforms.tracing import active_trace
from refs.core.arguments import records_gradient, tensors_in
from refs.core.expansion import Expansion, NeedsRealTensorsError, Slot, expand, slot_for
from refs.core.orders import ordering
from refs.core.parameters import Converter, converter_for, signature_of
from refs.core.purity import ImpureError, constants_of
from refs.core.results import Result, laid_out
from refs.core.saving import saving
from refs.core.tensor import Tensor, wrap

#: Every ref, by name.
REFS: dict[str, Ref] = {}
#: The refs that `import refs` declares. A user's op may take the name of any other, so that a
#: program which defines an op that we lack goes on working once we have it.
RESERVED: set[Op] = set()

#: A call is planned once the body has accepted it this often: a plan costs several calls to make.
_CALLS_TO_PLAN = 2
#: A call on this many elements is planned at once, since only a plan runs in tiles.
_ELEMENTS_TO_PLAN = 2**19
#: Planning a node takes as long as a few passes over this many elements.
_ELEMENTS_PER_NODE = 2**12
_OTHER_SPELLINGS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "from": "from_",
    "indices": "indices_or_sections",
    "sections": "indices_or_sections",
}


class Ref(Op):
    """An op with a body. Users call `function`; the methods take every argument by name."""

    has_body = True

    def __init__(
        self,
        body: Rule,
        name: str,
        result: Result = Result.FRESH,
        cached: bool = True,
        nondifferentiable: Sequence[str] = (),
        **traits: Unpack[Declared],
    ) -> None:
        self.body, self.name, self.result, self.cached = body, name, result, cached
        self.nondifferentiable, self.traits = nondifferentiable, Traits(**traits)
        self.signature = signature_of(body)
        #: Whether it is ours, and not from `define_op`.
        self.is_built_in = True

    @lazy
    def _converters(self) -> list[tuple[str, object, Converter]]:
        parameters = self.signature.parameters.values()
        return [(p.name, p.default, converter_for(p, self.is_built_in)) for p in parameters]

    @lazy
    def tensor_parameters(self) -> frozenset[str]:
        """The parameters whose annotation allows a Tensor."""
        annotations = {name: p.annotation for name, p in self.signature.parameters.items()}
        return frozenset(n for n, kind in annotations.items() if Tensor in (kind, *get_args(kind)))

    @lazy
    def decomposition(self) -> Rule:
        """Its body as a function, with the promotion and the checks around it."""

        @functools.wraps(self.body)
        def body(*args: object, **kwargs: object) -> object:
            return self.open(self.prepared(self.arguments(args, kwargs)))

        return body

    def arguments(self, args: Sequence[object], kwargs: Attrs) -> Arguments:
        """Every argument by name. NumPy's and the methods' spellings of names are taken too."""
        named = self.binder.named
        if kwargs and not kwargs.keys() <= named:
            other = {key: name for key, name in _OTHER_SPELLINGS.items() if name in named}
            kwargs = {key if key in named else other.get(key, key): x for key, x in kwargs.items()}
        return self.binder.bind(args, kwargs)

    def prepared(self, given: Attrs) -> Arguments:
        """The arguments, with a Tensor or a dtype wherever the body's annotations ask for one."""
        try:
            return {
                name: x if (x := given[name]) is default else convert(x)
                for name, default, convert in self._converters
            }
        except TypeError as error:
            raise TypeError(f"{self}: {error}") from None

    def spelled(self, arguments: Attrs) -> Spelling:
        """A call as one would write it: tensors and what is required by position, no defaults."""
        binder = self.binder
        leading = itertools.takewhile(
            lambda name: name in binder.required or holds_tensor(arguments[name]), binder.positional
        )
        args, kwargs = binder.spell(arguments, len(list(leading)))
        return args, {key: x for key, x in kwargs.items() if not binder.is_default(key, x)}

    def normal_form(self, arguments: Attrs) -> NormalForm:
        """The values of the arguments that hold tensors or None in their place, and the others."""
        operands, attrs = [], {}
        for name, x in arguments.items():
            if type(x) is Tensor:
                operands.append(x._current())
            elif type(x) in TYPES:
                attrs[name] = x
            elif (x is None and name in self.tensor_parameters) or holds_tensor(x):
                operands.append(values_in(x))
            else:
                attrs[name] = values_in(x)  # A copy, if it is a list.
        return tuple(operands), attrs

    def arguments_of(self, operands: Sequence[object], attrs: Attrs) -> Arguments:
        """The inverse of `normal_form`, with values for tensors."""
        pending = iter(operands)
        return {n: attrs[n] if n in attrs else next(pending) for n in self.signature.parameters}

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Run a node of a graph."""
        return values_in(self.call(self.arguments_of(row_major_tensors(operands), attrs)))

    execute = apply

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """A ref has no kernel: its body, or a plan of it, runs."""
        return lambda *operands, **attrs: self.apply(operands, attrs)

    def stage(
        self, variable: Callable[[Spec], Value], operands: Sequence[Value], attrs: Attrs
    ) -> tuple[object, bool]:
        """The results of a node follow from the body."""
        return self.expansion(self.arguments_of(row_major_tensors(operands), attrs)).stage(variable)

    def call(self, arguments: Arguments) -> Any:
        """Run the op on prepared arguments, in the way that the state asks for."""
        state = STATE.get()
        for name in self.nondifferentiable:
            refuse_gradient(self.name, name, arguments[name])
        # A plan does not know how inference mode marks a view.
        is_marked = state.inference and self.result is not Result.FRESH
        if self.cached and not (state.trace or state.overrides or is_marked):
            return self._planned(arguments, transformed=bool(state.vmaps))
        if not self.is_built_in and state.direct and (context := self._pure_context(arguments)):
            return self._planned(arguments, False, context)
        if self in state.overrides:
            return laid_out(state.overrides[self](arguments), self.result, tensors_in(arguments))
        if trace := active_trace():
            trace.called.add(self)
            may_keep = self.is_built_in or trace.keeps_defined_ops
            if may_keep and is_kept_whole(values_in(tensors_in(arguments))):
                with suppress(NeedsRealTensorsError):
                    return self._recorded(arguments)
        return self.open(arguments)

    def _pure_context(self, arguments: Arguments) -> Hashable:
        """What a user's body depends on beside its tensors, if the call is heavy and it is pure."""
        with suppress(ImpureError):
            if self._heavy_elements(values_in(tensors_in(arguments))):
                others = tuple(x for x in arguments.values() if type(x) is not Tensor)
                return constants_of((self.body, others))
        return None

    def _planned(self, arguments: Arguments, transformed: bool, context: Hashable = None) -> Any:
        """Run the plan of a call that has come often, or else the body."""
        slot, tensors = slot_for(self, arguments, context)
        values = [x._value for x in tensors]
        if slot.calls == _CALLS_TO_PLAN:
            slot.calls += 1
            transformed = transformed or any(type(x) is not np.ndarray for x in values)
            slot.plan = self._plan(arguments, transformed)
        elif not (slot.calls or slot.plan) and (elements := self._heavy_elements(values)):
            slot.plan = self._plan(arguments, transformed, elements // _ELEMENTS_PER_NODE)
        if slot.plan:
            try:
                return slot.plan.run(tensors, values, self.result is Result.FRESH)
            except (MemoryError, OutOfRangeError):
                pass  # The body raises it again, in the name of the op.
        result = self.open(arguments)
        slot.calls += 1
        return result

    def _heavy_elements(self, values: Sequence[Value]) -> int:
        """The size of a call that is worth a plan at once, or 0. A body may refuse a tracer."""
        sizes = [x.size for x in values if type(x) is np.ndarray]
        computes = self.result is Result.FRESH or not self.is_built_in
        is_heavy = computes and len(sizes) == len(values) and sum(sizes) >= _ELEMENTS_TO_PLAN
        return sum(sizes) if is_heavy else 0

    def _plan(
        self, arguments: Arguments, transformed: bool, most_nodes: float = math.inf
    ) -> Expansion | None:
        """None for a call that depends on data, writes to an argument or cannot be traced."""
        try:
            plan = expand(self.name, self.open, arguments, False, most_nodes)
        except Exception:  # Running the body itself raises what the caller should see.
            return None
        suits = not transformed or (self.result is Result.FRESH and plan.is_transformable)
        return plan if suits and not plan.mutates else None

    def _recorded(self, arguments: Arguments) -> Any:
        """Add the call to the running trace as one node, if that can stand for it."""
        if self.result is Result.FRESH and not self.traits.mutates:
            staged = bind(self, *self.normal_form(arguments))
            return substitute(staged, lambda x: wrap(x) if isinstance(x, Tracer) else x)
        # The node sees values alone. Which results are views depends on the real strides.
        if (expansion := self.expansion(arguments)).mutates or expansion.reads_layout:
            return self.open(arguments)
        return expansion.attached(bind(self, *self.normal_form(arguments)), tensors_in(arguments))

    def expansion(self, arguments: Arguments) -> Expansion:
        """The body, traced for arguments like these."""
        slot = slot_for(self, arguments)[0] if self.cached else Slot()
        slot.expansion = slot.expansion or expand(self.name, self.open, arguments)
        return slot.expansion

    def open(self, arguments: Arguments) -> Any:
        """Run the body."""
        self.require_modes(arguments)
        args, kwargs = self.binder.spell(arguments)
        caller = CALLER.get()
        try:
            CALLER.set(caller or self.name)
            return laid_out(self.body(*args, **kwargs), self.result, tensors_in(arguments))
        finally:
            CALLER.set(caller)

    def require_modes(self, arguments: Attrs) -> None:
        """Refuse a mode that the declaration does not list."""
        for name, modes in self.traits.modes.items():
            if arguments[name] not in modes:
                known = f"{', '.join(map(repr, modes[:-1]))} or {modes[-1]!r}"
                raise ArgumentError(f"{self}: {name} must be {known}, got {arguments[name]!r}.")

    def publish(self, function: Any, extra: Attrs) -> Any:
        """Make `function` the public face of the op, with `extra` keywords in its signature."""
        functools.update_wrapper(function, self.body)
        if self.traits.notes:
            function.__doc__ = self.traits.specification(self.body.__doc__)
        function.__signature__ = self.signature
        if extra:
            parameters = [*self.signature.parameters.values()]
            parameters += [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in extra.items()
            ]
            parameters.sort(key=lambda p: p.kind)
            function.__signature__ = self.signature.replace(parameters=parameters)
        function.op, REFS[self.name] = self, self
        self.function = saving(self, ordering(self, function), self.traits.saves)
        return self.function


def refuse_gradient(op: str, name: str, argument: object) -> None:
    """Raise if a tensor in the argument `name`, in which `op` has no derivative, requires grad."""
    if records_gradient(argument):
        raise RuntimeError(
            f"{op} is not differentiable with respect to its argument '{name}', which requires "
            "grad. Pass it detached."
        )


def holds_tensor(argument: object) -> bool:
    """Whether there is a Tensor or a value in `argument`."""
    return any(isinstance(x, Tensor | Tracer | np.ndarray) for x in leaves(argument))


def values_in(arguments: object) -> Any:
    """`arguments` with each Tensor's value in its place."""
    return substitute(arguments, lambda x: x._current() if isinstance(x, Tensor) else x)


def row_major_tensors(operands: Sequence[object]) -> tuple[object, ...]:
    """`operands` with each value as a Tensor that counts as row-major, as a graph's values do."""

    def tensor_for(x: object) -> object:
        if not isinstance(x, np.ndarray | Tracer):
            return x
        tensor = wrap(x)
        tensor._strides = dense_strides(x.shape)
        return tensor

    return tuple(substitute(operands, tensor_for))


def is_kept_whole(values: Sequence[Value]) -> bool:
    """Whether a ref on `values` becomes one node: no transform stands between it and a trace."""
    trace = active_trace()
    return bool(
        trace and trace.keep == "refs" and not STATE.get().vmaps and innermost(values) is trace
    )
