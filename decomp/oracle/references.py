"""What a kernel is held to: an op, a function, a module or a Graph, and its graph of prims."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

import prims
import refs
from decomp.oracle import pytorch
from decomp.oracle.arrays import roughly_equal, same_bits
from decomp.oracle.calls import Call, described
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import entry_of
from decomp.oracle.noise.formats import PRECISIONS
from decomp.oracle.noise.simulation import require_fits, require_memory, size_of
from decomp.oracle.textbook import textbook_overrides
from prims import dtypes
from prims.cache import Cache, frozen
from prims.control.ops import all_nodes
from prims.core import Array, Op, Spec, Value
from prims.graph import FlatGraph, leaves
from prims.lazy import lazy
from prims.traits import Rounding
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from prims.values import as_value, layers
from refs.core import is_tensor, wrap

#: A fused kernel comes to far fewer prims than this.
_MOST_PRIMS = 1000
#: A graph's work is the number of elements in all its values, plus `_PER_PRIM` for each value.
#: Below `_LITTLE` a check is quick, and from `_MUCH` on it is slow.
_LITTLE, _MUCH, _PER_PRIM = 2**21, 2**24, 2**12


class UnreadableError(ValueError):
    """The reference cannot be made a graph of prims, which is no fault of the kernel."""


class RandomError(UnreadableError):
    """The reference draws random numbers, so no one result is right."""


@dataclass(frozen=True)
class Traced:
    """The prims that a reference comes to, on calls of one signature.

    The inputs are a call's arrays, its state, and a cotangent for each result in `differentiated`.
    The outputs are the tensors among the results, the `written` arrays, and the `gradients`.
    """

    graph: FlatGraph
    #: Places among the tensors of the result.
    differentiated: list[int]
    #: Places among the inputs.
    written: list[int]
    gradients: list[int]

    @lazy
    def is_network(self) -> bool:
        """Whether it is as deep as a whole network, which is tried on fewer calls."""
        return len(self.graph.nodes) > (_MOST_PRIMS if self._work < _MUCH else _MOST_PRIMS // 3)

    @property
    def is_quick(self) -> bool:
        """Whether a second check costs little."""
        return self._work < _LITTLE

    def precisions(self) -> list[str]:
        """Those that are worth a simulation each, to see whether they explain a failure."""
        if not any(node.op is prims.matmul for node in self.graph.nodes):
            return []
        if self.is_network:
            is_small = self._work < _MUCH and sum(map(size_of, self.graph.inputs)) < _LITTLE
            return ["tf32"] if is_small else []
        # float16 has the digits of tf32.
        return [name for name in PRECISIONS if self.is_quick or name != "float16"]

    @lazy
    def _work(self) -> int:
        values = [*self.graph.inputs, *(x for node in self.graph.nodes for x in node.writes())]
        return sum(_PER_PRIM + size_of(x) for x in values)


@dataclass(frozen=True)
class Reference:
    """A function whose exact value is what a kernel must give."""

    name: str
    #: It runs the function as it is written, with all of its roundings.
    written: Candidate
    op: Op | None = None
    _traces: Cache[Traced] = field(default_factory=lambda: Cache(4), repr=False, compare=False)

    @classmethod
    def of_op(cls, op: Op) -> "Reference":
        """One of our ops."""
        return cls(op.name, Candidate(op.function, "refs"), op)

    @classmethod
    def read(
        cls,
        function: Callable[..., object],
        example: Call,
        arrays: str,
        devices: Sequence[str],
        backward: bool = False,
    ) -> "Reference":
        """A PyTorch function or module, a function of refs, or a Graph.

        It is first taken to be a function of the kind of `arrays` that the `example` had.
        """
        name = getattr(function, "__name__", type(function).__name__).strip("<>")
        if pytorch.is_module(function):
            state = pytorch.state_of(function)
            require_memory(inputs=sum(x.numel() for x in state.values()))
            return cls(name, Candidate(function, "torch", devices, state))
        kinds = ["refs", *(["torch"] if "torch" in sys.modules else [])]
        errors = []
        for kind in kinds[:: -1 if arrays == "torch" else 1]:
            reference = cls(name, Candidate(function, kind, devices))
            try:
                reference.traced(example, backward)
            except UnreadableError as error:
                errors.append(error)
            else:
                return reference
        raise next((x for x in errors if isinstance(x, RandomError)), errors[0])

    def unreadable(self, why: str, advice: str = "Mend it, or the example.") -> UnreadableError:
        """The error that says why there is no verdict."""
        return UnreadableError(
            f"check: cannot read the reference {self.name!r}, so the kernel was not judged: "
            f"{why.rstrip('.')}. {advice}"
        )

    @lazy
    def state(self) -> dict[str, Array]:
        """A copy of the parameters and buffers, if it is a module."""
        return {name: pytorch.to_array(x).copy("K") for name, x in self.written.state.items()}

    def restore_state(self) -> list[str]:
        """Undo any change to the module's tensors since it was read, and name those that had one.

        Otherwise the reference would run on them too, and the bound be widened to hold its error.
        """
        changed = []
        for name, x in self.written.state.items():
            now, was = pytorch.to_array(x), self.state[name]
            if not (np.array_equal(now, was) or same_bits(now, was)):
                x.data = pytorch.to_tensor(was, x.device)  # type: ignore[attr-defined]
                changed.append(name)
        return changed

    def buffers(self) -> set[str]:
        """The names in its state that are not those of parameters."""
        return {name for name, x in self.written.state.items() if not pytorch.is_parameter(x)}

    def input_names(self, call: Call) -> list[str]:
        """What to call each of the arrays of `call`, and each of its state."""
        function = getattr(self.written.function, "forward", self.written.function)
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # A built-in function may have none.
            parameters = {}.values()
        known = dict(enumerate(p.name for p in parameters if p.kind < p.VAR_POSITIONAL))
        named = {known.get(i, f"argument {i}"): x for i, x in enumerate(call.args)} | call.kwargs
        counts = {name: len(Call((x,), {}).arrays()) for name, x in named.items()}
        names = (name if n == 1 else f"{name}[{i}]" for name, n in counts.items() for i in range(n))
        return [*names, *call.state]

    def require_readable(self, example: Call, backward: bool) -> None:
        """Raise whatever keeps the example from being judged."""
        traced = self.traced(replace(example, state=self.state), backward)
        if backward or not (self.op and entry_of(self.op).residuals):
            self.require_simulable(traced)
        first, again = (self.written.run(example) for _ in range(2))
        if error := first.error or again.error:
            raise self.unreadable(f"it fails on the example with {described(error)}")
        pairs = zip(first.results, again.results, strict=True)
        if not all(roughly_equal(a, b) for a, b in pairs if isinstance(a, np.ndarray)):
            advice = "Pass what it carries from one call to the next as an argument."
            raise self.unreadable("it gives other results when it is called again", advice)

    def require_simulable(self, traced: Traced) -> None:
        """Refuse a graph with a prim that LAPACK runs, whose elements no bound describes."""
        for node in traced.graph.nodes:
            if node.op.traits.rounding is Rounding.NORMWISE:
                raise self.unreadable(
                    f"it comes to {node.op}, whose results are judged only by their residuals",
                    "Check that op by its name, as in check('linalg.solve', kernel, like=...) "
                    "without backward=True, and pass its results to the rest as arguments.",
                )

    def traced(self, call: Call, backward: bool) -> Traced:
        """The graph for `call`. It is refused if it is random, or too large to simulate."""
        key = backward, frozen((call.args, call.kwargs), _signature)
        if (found := self._traces.get(key)) is None:
            try:
                found = _traced(self._on_tensors(call), call, self._tracked(call, backward))
            except Exception as error:
                raise self.unreadable(described(error), self._advice) from error
            if any(node.op.traits.random for node in all_nodes(found.graph)):
                advice = "Call eval() on a module, or pass the random values as an argument."
                raise RandomError(*self.unreadable("it draws random numbers", advice).args)
            require_fits(found.graph)
            self._traces.put(key, found)
        return found

    @property
    def _advice(self) -> str:
        tool = "torch.export" if self.written.arrays == "torch" else "decomp.trace"
        return (
            f"It must run on the example, and {tool} must be able to follow it: use where() in "
            "place of a branch on data, and ops that `primref ops` lists."
        )

    def _tracked(self, call: Call, backward: bool) -> list[int]:
        """The places of the inputs that have a gradient."""
        buffers, is_variable = self.buffers(), [True] * len(call.arrays())
        is_variable += (name not in buffers for name in call.state)
        pairs = enumerate(zip(call.inputs(), is_variable, strict=True))
        return [i for i, (x, has) in pairs if backward and has and x.dtype in dtypes.ANY_INEXACT]

    def _on_tensors(self, call: Call) -> Callable[..., object]:
        """The function, from a Tensor for each of the call's inputs."""
        if self.written.arrays == "torch":
            example = self.written.converted(call)
            return pytorch.exported(self.written.function, example.args, example.kwargs)

        def function(*tensors: refs.Tensor) -> object:
            remaining = iter(tensors)
            given = call.map(lambda _: next(remaining))
            return self.written.function(*given.args, **given.kwargs)

        return function


def _signature(x: object) -> object:
    return (x.shape, x.dtype, x.strides) if isinstance(x, np.ndarray) else id(x)


def _value(x: refs.Tensor) -> Value:
    return layers(as_value(x))[-1]


def _traced(function: Callable[..., object], call: Call, tracked: Sequence[int]) -> Traced:
    """Unlike `lower`, this folds no constants, whose roundings are the kernel's to choose too."""
    trace = Trace("prims")
    with trace.recording(tape=Tape(), overrides=textbook_overrides(bool(tracked))):
        tensors = [wrap(trace.input(Spec(x.shape, x.dtype))) for x in call.inputs()]
        variables = [tensors[i].requires_grad_() for i in tracked]
        results = [y for y in leaves(function(*tensors)) if is_tensor(y)]
        written = {i: x for i, x in enumerate(tensors) if _value(x) is not trace.inputs[i]}
        differentiated = {i: y for i, y in enumerate(results) if variables and y.requires_grad}
        gradients = {}
        if outputs := list(differentiated.values()):
            seeds = [wrap(trace.input(Spec(y.shape, y.dtype))) for y in outputs]
            found = refs.autograd.grad(outputs, variables, seeds, allow_unused=True)
            gradients = {i: g for i, g in zip(tracked, found, strict=True) if g is not None}
        graph = trace.graph([_value(x) for x in (*results, *written.values(), *gradients.values())])
    return Traced(graph, [*differentiated], [*written], [*gradients])
