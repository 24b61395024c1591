"""The calls of a backward op: those that autograd would make after each call of the forward op."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

import numpy as np

from decomp.oracle.arrays import copied, stepped, transposed
from decomp.oracle.calls import Call
from decomp.oracle.inputs.draws import Calls, Draw, Inputs
from decomp.oracle.inputs.families import Family
from decomp.oracle.inputs.pointwise import PERIOD
from decomp.oracle.inputs.regimes import Regime
from prims.core import Array, Op
from prims.graph import leaves, substitute
from prims.signatures import Arguments
from refs import Tensor, from_numpy
from refs.core import is_tensor
from refs.nn.functional.loss_reduction import REDUCTIONS, chosen_reduction

T = TypeVar("T")
#: As a pin, it leaves an optional argument out of the call.
LEFT_OUT = inspect.Parameter.empty


def optional_tensor(x: Array | None) -> Tensor | None:
    """An optional argument of a forward call, as a ref takes it."""
    return None if x is None else from_numpy(x)


@dataclass
class _Pinned(Draw):
    """A Draw whose answer to some choices is fixed."""

    pins: Mapping[str, object] = field(default_factory=dict)

    def pick(self, name: str, *options: T) -> T:
        if name not in self.pins:
            return super().pick(name, *options)
        return options[0] if self.pins[name] is None else cast(T, self.pins[name])


@dataclass(frozen=True)
class Backward:
    """Inputs that follow from those of a forward op.

    The first parameter of the backward op gets a random gradient. Each other one gets the forward
    op's argument or result of its name, unless `derived` gives it.
    """

    forward: Op
    inputs: Inputs
    #: What the backward op calls the forward op's results.
    results: Sequence[str] = ("output",)
    #: Further arguments. Each is a constant, a tuple of options of which the first is usual, or a
    #: function of all that is known by then: the arguments and results, by name.
    derived: Mapping[str, object] = field(default_factory=dict)
    #: The option to take at some choices of the forward op's description; None is the usual.
    pins: Mapping[str, object] = field(default_factory=dict)
    #: The forward op's arguments for which the mask, if there is one, has a place.
    masked: Sequence[str] = ()
    #: Whether the op takes tensors that are not row-major.
    strided: bool = True
    #: From the forward op's arguments and results, whether no call is to follow from them.
    leaves_out: Callable[..., object] | None = None

    def calls(self, draw: Draw, effort: float, mixed: bool) -> Calls:
        """One for each call that the forward op accepts. A dtype that it refuses has none."""
        forward = replace(draw, op=self.forward)
        for index, call in enumerate(self._forward_inputs().calls(forward, effort, False)):
            known = self._after(call)
            if known is None or known[self.results[0]].dtype != draw.dtype:
                if not index:
                    return
            elif not (self.leaves_out and self.leaves_out(**known)):
                yield self._call(draw, known, is_first=not index)

    def _forward_inputs(self) -> Inputs:
        if not isinstance(family := self.inputs, Family) or not self.pins:
            return family

        def description(d: Draw) -> Calls:
            """Only the first call of a description heeds its choices."""
            yield next(family.description(_Pinned(**vars(d), pins=self.pins)))

        return replace(family, description=description)

    def _after(self, call: Call) -> Arguments | None:
        """The forward op's arguments and results by name; None if it refuses the call."""
        given = call.map(copied)
        try:
            result = self.forward.function(*given.args, **given.kwargs)
        except (RuntimeError, ValueError, IndexError, TypeError, AssertionError):
            return None
        known = self.forward.arguments(call.args, call.kwargs)
        return known | dict(zip(self.results, leaves(_arrays(result)), strict=False))

    def _call(self, draw: Draw, known: Arguments, is_first: bool) -> Call:
        op, output = draw.op, known[self.results[0]]
        # A large pointwise call repeats a few points, each of which is evaluated once.
        count = PERIOD if op.traits.elementwise and output.size > PERIOD**2 else output.size
        gradient = np.resize(draw.under(Regime.ORDINARY, count), output.shape)
        if not (is_first or np.asarray(known.get("input", output)).flags.c_contiguous):
            gradient = (transposed, stepped)[draw.rng.integers(2)](gradient)
        given = known | _numbered(self.forward, known) | {op.binder.positional[0]: gradient}
        wanted = (is_first or draw.rng.random() < 0.75 for _ in self.masked)
        mask = [x and known[name] is not None for name, x in zip(self.masked, wanted, strict=True)]
        parameters = op.signature.parameters
        given |= {name: mask for name in parameters if name.endswith("put_mask")}
        for name, x in self.derived.items():
            if isinstance(x, tuple):
                x = x[0 if is_first else draw.rng.integers(len(x))]
            given[name] = _arrays(x(**given)) if callable(x) else x
        for name, parameter in parameters.items():
            # A forward op may take a 0-d tensor where ATen's backward op takes only a number.
            if parameter.annotation is float and isinstance(x := given[name], np.ndarray):
                given[name] = x.item()
        args, kwargs = op.binder.spell({name: given[name] for name in parameters})
        call = Call(tuple(args), kwargs)
        return call if self.strided else call.map(lambda x: np.array(x, order="C"))


def _arrays(result: object) -> object:
    return substitute(
        result, lambda x: np.asarray(x) if is_tensor(x) or isinstance(x, np.generic) else x
    )


def _numbered(forward: Op, known: Arguments) -> Arguments:
    """The reduction, as ATen numbers it."""
    if "reduction" not in known:
        return {}
    legacy = known.get("size_average"), known.get("reduce")
    return {
        "reduction": REDUCTIONS.index(chosen_reduction(forward.name, known["reduction"], *legacy))
    }
