"""The derivatives of a region's function, from which those of control flow are made."""

from collections.abc import Sequence
from dataclasses import dataclass

from prims.control.regions import Function
from prims.core import Rule, Spec, Value, spec_of
from prims.ops.shapes import full
from prims.transforms.backward import backward
from prims.transforms.custom import Optionals, Outcome
from prims.transforms.history import GradNode, Tracked
from prims.transforms.jvp import Jvp, is_differentiable
from prims.transforms.tape import Tape


def _or_zeros(values: Optionals, likes: Sequence[Spec | Value]) -> list[Value]:
    pairs = zip(values, likes, strict=True)
    return [full(like.shape, 0, like.dtype) if x is None else x for x, like in pairs]


def with_tangents(function: Function, count: int) -> Function:
    """From `count` values and then their tangents, to the results and then theirs."""

    def both(values: Sequence[Value]) -> list[Value]:
        with (jvp := Jvp()).running():
            pairs = zip(values[:count], values[count:], strict=True)
            results = function([jvp.pair(x, t) if is_differentiable(x) else x for x, t in pairs])
            return [*map(jvp.strip, results), *_or_zeros([*map(jvp.tangent, results)], results)]

    return both


def pulled_back(function: Function, count: int) -> Function:
    """From `count` values and then the cotangents of the results, to those of the values."""

    def cotangents(values: Sequence[Value]) -> list[Value]:
        primals, roots = values[:count], [GradNode("leaf") for _ in range(count)]
        with (tape := Tape()).running():
            pairs = zip(primals, roots, strict=True)
            results = function(
                [Tracked(tape, x, n) if is_differentiable(x) else x for x, n in pairs]
            )
            seeds = [
                (x.node, seed)
                for x, seed in zip(results, values[count:], strict=True)
                if isinstance(x, Tracked) and tape.owns(x)
            ]
            found = backward(tape, seeds, set(roots), retain=False)
        return _or_zeros(list(map(found.get, roots)), primals)

    return cotangents


@dataclass
class Derivatives:
    """A call of control flow as `custom.call` takes it. Its rules get zeros in place of None."""

    name: str
    function: Function
    #: From the operands and their tangents, and from the operands and the results' cotangents.
    push: Rule
    pull: Rule
    #: These are the true derivatives, so tracing `forward` alone does not change them.
    is_faithful = True

    def forward(self, operands: Sequence[Value]) -> Outcome:
        """The results. The derivatives start again from the operands."""
        results = self.function(operands)
        self._results = list(map(spec_of, results))
        return Outcome(results, operands, ())

    def jvp(self, residuals: Sequence[Value], tangents: Optionals) -> Optionals:
        """The tangent of each result."""
        found: Optionals = self.push(residuals, _or_zeros(tangents, residuals))
        return found

    def backward(self, residuals: Sequence[Value], cotangents: Optionals) -> Optionals:
        """The cotangent of each operand."""
        found: Optionals = self.pull(residuals, _or_zeros(cotangents, self._results))
        return found
