"""How a stock rule and an alternative are declared."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import prims
from decomp.names import resolve
from prims.core import Op, Rule
from prims.dtypes import FLOATING, DType
from prims.graph import Node
from prims.prim import Prim
from refs.core import Tensor, as_tensor, cast, widened


class StockRule:
    """A decomposition of a prim. A dtype that it lacks goes to another rule, or to the prim."""

    def __init__(
        self, prim: Prim, body: Callable[..., Tensor], covered: frozenset[DType], ulps: float
    ) -> None:
        functools.update_wrapper(self, body)
        self.prim, self.body, self.dtypes, self.ulps = prim, body, covered, ulps

    def __call__(self, *args: object, **attrs: object) -> Tensor:
        result = self.rewrite(*args, **attrs)
        return result if self.prim is prims.stop_gradient else prims.clone(result)

    def rewrite(self, *args: object, **attrs: object) -> Tensor:
        """The result for a graph, where it does no harm if that shares an operand's memory."""
        args, attrs = self.prim.normal_form(self.prim.arguments(args, attrs))
        values = self.prim.values(args)
        result, operands = self.prim.infer(values, attrs), list(map(as_tensor, values))
        if operands[0].dtype not in self.dtypes:
            others = (x.rewrite for x in STOCK[self.prim] if operands[0].dtype in x.dtypes)
            return next(others, self.prim)(*operands, **attrs)
        if self.dtypes == FLOATING:
            return cast(self.body(*map(widened, operands), **attrs), result.dtype)
        return self.body(*operands, **attrs)


#: The rules of each prim, the preferred one first.
STOCK: dict[Op, list[StockRule]] = {}


def rule(
    prim: Prim, covered: frozenset[DType], ulps: float = 0
) -> Callable[[Callable[..., Tensor]], StockRule]:
    """Declare a rule of `prim` for the `covered` dtypes. One for FLOATING computes widened.

    `ulps` bounds its error from the exact result, when it runs on our kernels. At 0, it gives
    exactly what the prim does.
    """

    def declare(body: Callable[..., Tensor]) -> StockRule:
        STOCK.setdefault(prim, []).append(StockRule(prim, body, covered, ulps))
        return STOCK[prim][-1]

    return declare


@dataclass(frozen=True)
class Goal:
    """What a lowering is for."""

    #: Whether nothing will be differentiated.
    inference: bool
    #: Whether an op is supported for a dtype.
    supports: Callable[[Op, DType], bool]
    #: Whether the user has a rule for an op.
    has_rule: Callable[[Op], bool]


#: From the goal and the dtype of a call's first operand, whether a rule is to be tried.
Condition: TypeAlias = Callable[[Goal, DType], bool]


class Alternative:
    """A decomposition that lowering prefers to the op's own, where it suits the goal better."""

    def __init__(
        self, body: Rule, covered: frozenset[DType], when: Condition, within: str | None
    ) -> None:
        functools.update_wrapper(self, body)
        self.body, self.dtypes, self.when, self.within = body, covered, when, within

    def __call__(self, *args: object, **kwargs: object) -> object:
        result = self.body(*args, **kwargs)
        return NotImplemented if result is None else result


ALTERNATIVES: dict[Op, list[Alternative]] = {}


def alternative(
    op: object, covered: frozenset[DType], when: Condition, within: str | None = None
) -> Callable[[Rule], Alternative]:
    """Declare a rule that is tried `when` it suits, on calls whose first operand is `covered`.

    It takes the op's arguments, and returns None to decline them. If it is as accurate as the op
    only in some range of their values, `within` states that range.
    """

    def declare(body: Rule) -> Alternative:
        declared = Alternative(body, covered, when, within)
        ALTERNATIVES.setdefault(resolve(op), []).append(declared)
        return declared

    return declare


def alternatives(node: Node, goal: Goal) -> list[Alternative]:
    """The alternatives to try for `node`."""
    if node.op not in ALTERNATIVES:
        return []
    dtype = getattr(node.args[0], "dtype", None)
    return [x for x in ALTERNATIVES[node.op] if dtype in x.dtypes and x.when(goal, dtype)]
