"""Tracing a function for a claim, and making sure that one trace stands for every call."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from sympy import Expr

import prims
from decomp.oracle.calls import Call
from decomp.oracle.proofs.algebra import UnsupportedError
from decomp.oracle.proofs.watching import ABOUT_DTYPES, ABOUT_SHAPES, Watch
from prims import dtypes
from prims.core import Op, Shape, Spec
from prims.dtypes import DType
from prims.expressions import over_the_reals
from prims.graph import FlatGraph, Variable, leaves
from prims.layout import broadcast_shapes
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.transforms.tracing import Keep, Trace
from prims.values import as_value
from refs.core import is_tensor, wrap
from refs.core.roles import Role

#: The values of a parameter at which a function is traced, to find each way that it can branch.
EXAMPLES = (0.5, 1.0, 0.0, -1.0, 3.0, -3.0)
#: The prims that leave each element as it is and, between shapes of one size, where it is.
UNCHANGED = (prims.clone, prims.stop_gradient, prims.broadcast_in_dim, prims.reshape)
#: Not 0-d, which would promote differently and hide an op that mixes elements.
_SHAPE = (2,)
#: Enough to show it if one of our own ops treats some shapes otherwise, as `t` and `squeeze` do.
_OTHER_SHAPES: list[Shape] = [(), (0,), (1,), (2**40,), (3, 3), (1, 2, 1, 3), (2, 3, 4, 5, 6)]
#: NumPy's limit, and how many of them get symbolic sizes, whose cost grows with their square.
_MOST_DIMS, _SYMBOLIC_DIMS = 64, 8


def unrounded(expression: Expr) -> Expr:
    """Python's arithmetic on the parameters, over the reals."""
    try:
        return over_the_reals(expression)
    except TypeError:
        raise UnsupportedError("it does arithmetic on a Python bool") from None


@dataclass(frozen=True)
class Path:
    """What a function comes to where its `guards` hold, as they do for the `example` parameters."""

    example: Mapping[str, float]
    guards: tuple[Expr, ...]
    #: None if it raises `error`.
    graph: FlatGraph | None
    error: BaseException | None = None
    #: What it asked of its arguments.
    asked: frozenset[str] = frozenset()

    @property
    def failure(self) -> str | None:
        """The error, as a reason why there is no proof."""
        if self.error is None:
            return None
        is_ours = isinstance(self.error, UnsupportedError)
        return str(self.error) if is_ours else f"tracing it raised {self.error!r}"


@dataclass(frozen=True)
class CallForm:
    """The calls of `op` in `dtype` that differ only in the arguments that are not `fixed`."""

    op: Op
    dtype: DType
    roles: Mapping[str, Role]
    #: Static arguments, and those that are left at their defaults.
    fixed: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        """The arguments that vary."""
        return [name for name in self.roles if name not in self.fixed]

    @property
    def tensors(self) -> dict[str, DType]:
        """Those of them that are passed as tensors."""
        of_role = {Role.OPERAND: self.dtype, Role.MASK: dtypes.bool_}
        return {n: of_role[self.roles[n]] for n in self.names if self.roles[n] in of_role}

    def call(self, values: Mapping[str, object]) -> Call:
        """A call as one would write it: by position as far as it goes, and with no defaults."""
        given = dict(self.fixed) | dict(values)
        defaults, args, kwargs = self.op.binder.defaults, list[object](), {}
        for index, name in enumerate(self.roles):
            if given[name] is defaults[name]:
                continue
            if index == len(args) and name in self.op.binder.positional:
                args.append(given[name])
            else:
                kwargs[name] = given[name]
        return Call(tuple(args), kwargs)

    def paths(self, function: Callable[..., object]) -> list[Path]:
        """The ways that were found for `function` to go, which need not be all."""
        numbers, found = [name for name in self.names if name not in self.tensors], list[Path]()
        for values in itertools.product((*EXAMPLES, math.inf), repeat=len(numbers)):
            example = dict(zip(numbers, values, strict=True))
            exact = {sympy.Symbol(name): x for name, x in example.items()}
            if not any(all(guard.subs(exact) for guard in path.guards) for path in found):
                found.append(self.trace(function, example))
        return found

    def trace(
        self,
        function: Callable[..., object],
        example: Mapping[str, float],
        shapes: Mapping[str, Shape] | None = None,
        keep: Keep = "prims",
    ) -> Path:
        """One run. Whatever keeps it from being that of a pointwise function is its error."""
        shapes = shapes or dict.fromkeys(self.tensors, _SHAPE)
        trace, watch = Trace(keep, data_dependent=False), Watch()
        with trace.recording():
            shape = broadcast_shapes(self.op.name, list(shapes.values()))
            inputs = {n: trace.input(Spec(shapes[n], dtype)) for n, dtype in self.tensors.items()}
            tensors = {name: wrap(x) for name, x in inputs.items()}
            numbers = {n: Symbolic(sympy.Symbol(n), float, x) for n, x in example.items()}
            call = self.call(tensors | numbers)
            try:
                result = watch.run(lambda: function(*call.args, **call.kwargs))
                if watch.error:
                    raise UnsupportedError(f"it catches an error: {watch.error!r}")
                if result is NotImplemented:
                    raise UnsupportedError("it declines the call")
                if not is_tensor(result) or result.shape != shape:
                    raise UnsupportedError("it does not return a Tensor of its operands' shape")
                if any(as_value(tensors[name]) is not x for name, x in inputs.items()):
                    raise UnsupportedError("it writes to an argument")
            except (Exception, SystemExit) as error:
                return Path(example, tuple(map(unrounded, trace.guards)), None, error)
            graph = trace.graph(as_value(result))
            return Path(
                example,
                tuple(map(unrounded, trace.guards)),
                graph,
                asked=frozenset(watch.asked),
            )

    def require_general(self, function: Callable[..., object], path: Path) -> None:
        """Raise unless `function` goes the way of `path` for tensors of any shape and layout."""
        harmless = ABOUT_DTYPES | ABOUT_SHAPES if len(self.tensors) == 1 else ABOUT_DTYPES
        if asked := sorted(path.asked - harmless):
            raise UnsupportedError(f"what it does may depend on {', '.join(asked)}")
        for shapes in self._shapes(every=not path.asked.isdisjoint(ABOUT_SHAPES)):
            other = self.trace(function, path.example, shapes)
            if _steps(other) != _steps(path):
                given = " and ".join(dict.fromkeys(map(str, shapes.values())))
                why = other.failure or "it does something else"
                raise UnsupportedError(f"for the shape {given} {why}")
        if self.dtype == dtypes.float64 and not path.asked.isdisjoint(ABOUT_DTYPES):
            forms = self, replace(self, dtype=dtypes.float32)
            double, single = (x.trace(function, path.example, keep="refs") for x in forms)
            if _steps(double, dtypes.complex64) != _steps(single, dtypes.complex64):
                raise UnsupportedError("in float32 it does something else")

    def _shapes(self, every: bool) -> Iterator[dict[str, Shape]]:
        """A few shapes for the tensors; or `every` rank, with sizes that a branch would guard."""
        yield from (dict.fromkeys(self.tensors, shape) for shape in _OTHER_SHAPES)
        smaller: list[Shape] = [()] if isinstance(self.op, Prim) else [(), (3,), (2, 1)]
        for name, shape in itertools.product(self.tensors, smaller):
            yield dict.fromkeys(self.tensors, (2, 3)) | {name: shape}
        sizes: list[Any] = [Symbolic.size(f"n{dim}", 2) for dim in range(_SYMBOLIC_DIMS)]
        longest = (*[1] * (_MOST_DIMS - _SYMBOLIC_DIMS), *sizes)
        for rank in range(1, _MOST_DIMS + 1) if every else ():
            yield dict.fromkeys(self.tensors, longest[-rank:])


def _steps(path: Path, held: DType = dtypes.complex128) -> Hashable:
    """All that `path` does to an element, without the shapes, and with its constants so `held`."""
    if path.graph is None:
        return None
    known: dict[Variable, Hashable] = {x: i for i, x in enumerate(path.graph.inputs)}

    def form(x: object) -> Hashable:
        if isinstance(x, Variable):
            return known[x]
        if isinstance(x, np.ndarray):
            return repr(np.unique(x.astype(held)).tolist())
        return "float" if isinstance(x, np.dtype) and x in dtypes.FLOATING else repr(x)

    steps: list[Hashable] = []
    for node in path.graph.nodes:
        if node.op in UNCHANGED:
            known[node.result] = form(node.args[0])
        else:
            steps.append((node.op, *map(form, leaves((node.args, node.kwargs)))))
            known |= {x: (len(steps), i) for i, x in enumerate(node.writes())}
    return path.guards, path.asked, tuple(steps), form(path.graph.outputs[0])
