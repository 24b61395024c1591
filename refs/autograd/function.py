"""`Function`: an op whose derivatives its author writes."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import prims
from prims.core import STATE, Attrs, Interpreter, Spec, Value, spec_of
from prims.graph import leaves, substitute
from prims.ops.shapes import full
from prims.transforms import custom
from prims.transforms.custom import Optionals, Outcome
from prims.transforms.history import GradNode, Tracked
from prims.transforms.jvp import is_differentiable
from prims.transforms.tape import AMBIENT, recorded_layers
from prims.transforms.transposition import unbroadcast
from prims.values import as_value
from refs.core import Tensor, value_of
from refs.core.access import write
from refs.core.arguments import cast, is_tensor
from refs.core.results import shares_memory
from refs.core.tensor import wrap, wrap_new

SavedTensors: TypeAlias = tuple[Tensor | None, ...]


class FunctionCtx:
    """What `forward` hands on to `backward` and `jvp`. It takes any attribute."""

    #: For each argument, whether backward may be asked for its gradient.
    needs_input_grad: tuple[bool, ...] = ()
    #: In `backward` and `jvp`, the tensors that were saved for it.
    saved_tensors: tuple[Any, ...] = ()
    # What the methods below were told, under PyTorch's names.
    to_save: SavedTensors = ()
    saved_for_forward: SavedTensors = ()
    non_differentiable: tuple[Tensor, ...] = ()
    dirty_tensors: tuple[Tensor, ...] = ()
    materialize_grads = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep `tensors` for `backward`, which raises if one has since been written to."""
        if not all(x is None or is_tensor(x) for x in tensors):
            raise TypeError(
                "save_for_backward: it saves Tensors. Set anything else as an attribute."
            )
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep `tensors` for `jvp`."""
        self.saved_for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the arguments that `forward` writes to and returns."""
        self.dirty_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare the results that have no derivative."""
        self.non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether a missing gradient or tangent arrives as zeros, the default, or as None."""
        self.materialize_grads = value


class Function:
    """Subclass it with static methods `forward` and `backward`, and call `apply`.

    `forward(ctx, *args)` runs with grad mode off; or, if there is a `setup_context(ctx, inputs,
    output)`, `forward(*args)` does. `backward(ctx, *grads)` gives a gradient or None for each
    argument. Forward mode needs `jvp(ctx, *tangents)`. Under vmap, all of them are batched.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the results."""
        raise NotImplementedError("an autograd.Function needs a static method forward(ctx, ...).")

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        """The gradient of each argument, from that of each result."""
        if hasattr(cls, "vjp"):  # PyTorch's other name for it.
            return cls.vjp(ctx, *grad_outputs)
        raise NotImplementedError(
            f"{cls.__name__} has no reverse rule. Add a static method backward(ctx, *grads)."
        )

    @classmethod
    def jvp(cls, ctx: Any, *grad_inputs: Any) -> Any:
        """The tangent of each result, from that of each argument."""
        raise NotImplementedError(
            f"{cls.__name__} has no forward rule and no decomposition. Add a static method "
            "jvp(ctx, *tangents), or write it with refs and decomp.define_op."
        )

    @classmethod
    def apply(cls, *args: Any, **kwargs: object) -> Any:
        """Run `forward`, and have every transform use `backward` and `jvp` for its derivatives."""
        ctx = () if hasattr(cls, "setup_context") else (None,)
        if kwargs or not ctx:
            bound = inspect.signature(cls.forward).bind(*ctx, *args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args[len(ctx) :], bound.kwargs
        call = _FunctionCall(cls, args, kwargs)
        values = iter(custom.call(call, [value_of(args[i]) for i in call.operands]).results)
        results = call.returned.copy()
        for place in call.results:
            if place in call.dirty:
                results[place] = args[call.dirty[place]]
                write(results[place], next(values), call.name)
            else:
                results[place] = wrap_new(next(values))
        call.finish([*results, *args])
        return tuple(results) if call.several else results[0]


def _items(returned: object) -> list[Any]:
    return list(returned) if isinstance(returned, tuple) else [returned]


def _stand_in(value: Value, tape: Interpreter | None) -> Tensor:
    """A Tensor for `value`. With a `tape`, it requires grad, as the one that it stands for does."""
    return wrap(Tracked(tape, value, GradNode("leaf")) if tape else value)


class _FunctionCall:
    """One call of a Function, in the terms of `prims.transforms.custom`."""

    def __init__(self, function: type[Function], args: Sequence[object], kwargs: Attrs) -> None:
        self.is_faithful = False
        self.name, self._function, self._kwargs = function.__name__, function, kwargs
        self._args: list[Any] = [None if is_tensor(x) else x for x in args]
        #: The Spec of each tensor among the arguments and among the results, by its place.
        self.operands = {i: spec_of(value_of(x)) for i, x in enumerate(args) if is_tensor(x)}
        self.results: dict[int, Spec] = {}
        self._ctx = FunctionCtx()
        self._ctx.needs_input_grad = tuple(
            is_tensor(x) and bool(recorded_layers(value_of(x))) for x in args
        )

    def forward(self, operands: Sequence[Value]) -> Outcome:
        ctx, function, args = self._ctx, self._function, self._args.copy()
        tape, self._stand_ins = STATE.get().tape or AMBIENT, args
        for place, value in zip(self.operands, operands, strict=True):
            args[place] = _stand_in(value, tape if ctx.needs_input_grad[place] else None)
        if hasattr(function, "setup_context"):
            returned = function.forward(*args, **self._kwargs)
            function.setup_context(ctx, tuple(args), returned)
        else:
            returned = function.forward(ctx, *args, **self._kwargs)
        self.several, self.returned = isinstance(returned, tuple), _items(returned)
        self._count = len(self.returned)
        tensors = {i: x for i, x in enumerate(self.returned) if is_tensor(x)}
        self.results = {i: spec_of(value_of(x)) for i, x in tensors.items()}
        given = {id(args[place]): place for place in self.operands}
        dirty = {id(x) for x in ctx.dirty_tensors}
        self.dirty = {i: given[id(x)] for i, x in tensors.items() if id(x) in dirty & given.keys()}
        if len(self.dirty) < len(dirty):
            raise RuntimeError(f"{self.name}: a dirty tensor must be an argument and be returned.")
        values = {}
        for x in tensors.values():
            # A write to a result that showed an argument's memory would bypass its history.
            value = tape.strip(value_of(x))
            borrowed = id(x) in given or shares_memory(value, [args[i] for i in self.operands])
            values[id(x)] = prims.clone(value) if borrowed else value
        saved = [x for x in (*ctx.to_save, *ctx.saved_for_forward) if x is not None]
        residuals = [values.get(id(x), tape.strip(value_of(x))) for x in saved]
        self._required_grad = [x.requires_grad for x in saved]
        constant = {id(x) for x in ctx.non_differentiable}
        # Only which places are filled is kept, so that backward can free the tensors.
        self._filled = [[x is not None for x in g] for g in (ctx.to_save, ctx.saved_for_forward)]
        ctx.to_save = ctx.saved_for_forward = ctx.non_differentiable = ctx.dirty_tensors = ()
        return Outcome(
            [values[id(x)] for x in tensors.values()],
            residuals,
            [n for n, x in enumerate(tensors.values()) if id(x) in constant],
        )

    def finish(self, real: Sequence[object]) -> None:
        """Where `ctx` holds a result or an argument, put the `real` one, which has a history."""
        pairs = zip((*self.returned, *self._stand_ins), real, strict=True)
        by_id = {id(seen): x for seen, x in pairs if is_tensor(x)}
        for name, held in vars(self._ctx).items():
            if any(id(x) in by_id for x in leaves(held)):
                setattr(self._ctx, name, substitute(held, lambda x: by_id.get(id(x), x)))
        self.returned = self._stand_ins = []

    def _derive(
        self,
        rule: str,
        saved: SavedTensors,
        given: Optionals,
        sources: tuple[dict[int, Spec], int],
        targets: tuple[dict[int, Spec], int],
    ) -> Optionals:
        """Run `backward` or `jvp`. `sources` and `targets` are (Specs by position, count)."""
        ctx = copy.copy(self._ctx)
        ctx.saved_tensors = saved
        args: list[Tensor | None] = [None] * sources[1]
        for (place, spec), value in zip(sources[0].items(), given, strict=True):
            if value is None and ctx.materialize_grads:
                value = full(spec.shape, 0, spec.dtype)
            args[place] = None if value is None else wrap(prims.clone(value))
        found = _items(getattr(self._function, rule)(ctx, *args))
        if len(found) < targets[1] or any(x is not None for x in found[targets[1] :]):
            raise RuntimeError(
                f"{self.name}.{rule} returned {len(found)} values where {targets[1]} are expected."
            )
        return [self._fitted(rule, found[place], spec) for place, spec in targets[0].items()]

    def _fitted(self, rule: str, found: object, spec: Spec) -> Value | None:
        if found is None or not is_differentiable(spec):
            return None
        value = as_value(found)
        sizes = zip(reversed(value.shape), reversed(spec.shape), strict=False)
        if value.ndim < spec.ndim or any(wanted not in (size, 1) for size, wanted in sizes):
            raise RuntimeError(
                f"{self.name}.{rule} returned the shape {value.shape} for a tensor of {spec.shape}."
            )
        return value_of(prims.clone(cast(wrap(unbroadcast(value, spec)), spec.dtype)))

    def _saved(self, residuals: Sequence[Value]) -> tuple[SavedTensors, ...]:
        recorded = STATE.get().grad  # If not, the values come without their histories.
        tensors = (
            _stand_in(x, AMBIENT if required and type(x) is np.ndarray and not recorded else None)
            for x, required in zip(residuals, self._required_grad, strict=True)
        )
        return tuple(tuple(next(tensors) if filled else None for filled in g) for g in self._filled)

    def backward(self, residuals: Sequence[Value], cotangents: Optionals) -> Optionals:
        results, operands = (self.results, self._count), (self.operands, len(self._args))
        return self._derive("backward", self._saved(residuals)[0], cotangents, results, operands)

    def jvp(self, residuals: Sequence[Value], tangents: Optionals) -> Optionals:
        results, operands = (self.results, self._count), (self.operands, len(self._args))
        return self._derive("jvp", self._saved(residuals)[1], tangents, operands, results)
