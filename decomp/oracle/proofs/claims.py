"""The claim that a function is a pointwise op, for one choice of the op's static arguments."""

import enum
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import sympy
from sympy import Expr

import prims
from decomp.oracle.entries import entry_of
from decomp.oracle.formulas.applying import SYMBOL, as_number, formula_for
from decomp.oracle.formulas.evaluation import term_of
from decomp.oracle.inputs.pointwise import Elementwise, roles_of
from decomp.oracle.proofs.algebra import NOT_FINITE, Algebra, UnsupportedError, meant_by
from decomp.oracle.proofs.paths import UNCHANGED, CallForm, Path, unrounded
from decomp.oracle.proofs.regions import Exp, Region, explore
from prims import dtypes
from prims.core import Op, Value
from prims.dtypes import DType
from prims.graph import FlatGraph, Variable
from prims.lazy import lazy
from prims.prim import Prim
from prims.values import SCALAR
from refs.core.roles import Role

_ON_BITS = (
    prims.bitwise_and,
    prims.bitwise_or,
    prims.bitwise_xor,
    prims.shift_left,
    prims.shift_right,
)


class Standing(enum.Enum):
    """What algebra shows of a claim in one region."""

    HOLDS = enum.auto()
    #: It holds if each zero that was divided by, or whose sign was read, is +0.
    HOLDS_AT_PLUS_ZERO = enum.auto()
    OPEN = enum.auto()


@dataclass(frozen=True)
class Claim(CallForm):
    """That `candidate` is `op` in every call of this form, for all real values."""

    candidate: Callable[..., object]

    @lazy
    def ways(self) -> list[Path]:
        """The candidate's paths."""
        return self.paths(self.candidate)

    @lazy
    def formula(self) -> Expr:
        """The op's definition, in symbols that are named after its arguments."""
        given = [self.fixed.get(name, SYMBOL) for name in self.roles]
        numbers = {
            n: meant_by(x)
            for n, x in self.fixed.items()
            if self.roles[n] is not Role.STATIC and x is not None
        }
        given = [
            SYMBOL if name in numbers else x for name, x in zip(self.roles, given, strict=True)
        ]
        formula, symbols = formula_for(self.op, tuple(given), self.dtype)
        varying = [name for name, x in zip(self.roles, given, strict=True) if x is SYMBOL]
        renamed = [numbers.get(name, sympy.Symbol(name)) for name in varying]
        return formula.definition.xreplace(
            dict(zip(map(sympy.Symbol, symbols), renamed, strict=True))
        )

    def _graph_value(self, graph: FlatGraph, algebra: Algebra) -> Expr:
        producers = {node.result: node for node in graph.nodes}
        tensors = dict(zip(graph.inputs, self.tensors, strict=True))
        if any(node.effectful for node in graph.nodes):
            raise UnsupportedError("it draws random numbers or checks its data")

        @functools.cache
        def of_variable(x: Variable) -> Expr:
            if x in tensors:
                value = algebra.region.values[tensors[x]]
                return sympy.S(abs(algebra.sign(value))) if x.dtype == dtypes.bool_ else value
            node = producers[x]
            if node.op is SCALAR:
                return algebra.formula(as_number(unrounded(node.kwargs["number"].expr)))
            first = node.args[0]
            if node.op in UNCHANGED:
                return of(first)
            bits = producers.get(first) if isinstance(first, Variable) else None
            if node.op is prims.lt and bits and bits.op is prims.bitcast and of(node.args[1]) == 0:
                return algebra.apply("signbit", of(bits.args[0]))
            _require_over_the_reals(node.op, first.dtype, x.dtype)
            static = (*(SYMBOL for _ in node.args), *node.kwargs.values())
            formula, symbols = formula_for(node.op, static, node.args[-1].dtype)
            lazy = {
                s: functools.partial(of, arg) for s, arg in zip(symbols, node.args, strict=True)
            }
            value = algebra.value(term_of(as_number(formula.definition)), lazy)
            return sympy.S(abs(algebra.sign(value))) if x.dtype == dtypes.bool_ else value

        def of(x: Value) -> Expr:
            if isinstance(x, Variable):
                return of_variable(x)
            if x.dtype in dtypes.COMPLEX or len(distinct := np.unique(np.asarray(x))) != 1:
                raise UnsupportedError("it has a constant that is not one real number")
            number = (
                sympy.Float(float(distinct[0])) if x.dtype in dtypes.FLOATING else int(distinct[0])
            )
            return algebra.value(term_of(sympy.S(number)), {})

        return of(graph.outputs[0])

    def regions(self) -> Iterator[tuple[Region, Standing]]:
        """Regions that cover all real values of the arguments, and how the claim stands in each."""
        ours = self.paths(self.op.function)
        factors = {x for x in self.formula.atoms(sympy.Rational) if x.q > 10**12}
        known = frozenset(factors | {a / b for a in factors for b in factors})

        def standing(region: Region) -> Standing:
            algebra = Algebra(region, known)

            def taken(paths: list[Path]) -> Path | None:
                return next((p for p in paths if all(map(algebra.formula, p.guards))), None)

            own, path = taken(ours), taken(self.ways)
            if own and own.error:  # The op refuses these parameters.
                return Standing.HOLDS
            if not (path and path.graph):
                return Standing.OPEN
            if own and own.graph and own.graph.outputs[0].dtype != path.graph.outputs[0].dtype:
                return Standing.OPEN
            wanted = algebra.formula(as_number(self.formula))
            got = self._graph_value(path.graph, algebra)
            if wanted in NOT_FINITE or got in NOT_FINITE:
                equal = wanted == got
            else:
                equal = region.is_zero(wanted - got) or _simplifies_to_zero(wanted - got)
            if not equal:
                return Standing.OPEN
            return Standing.HOLDS_AT_PLUS_ZERO if algebra.took_plus_zero else Standing.HOLDS

        if all(path.error for path in self.ways):
            raise UnsupportedError(self.failure)
        return explore(self.names, standing)

    @property
    def failure(self) -> str | None:
        """Why the candidate could not be traced, if for some parameters it could not."""
        return next((path.failure for path in self.ways if path.error), None)


def _require_over_the_reals(op: Op, operand: DType, result: DType) -> None:
    if not op.pointwise or op is prims.bitcast or result in dtypes.COMPLEX:
        raise UnsupportedError(f"it uses {op}")
    # Integers wrap, which no real function does; only their bits and their choice are followed.
    if result in dtypes.INTEGER and not (
        op in _ON_BITS
        or op is prims.where
        or (operand == dtypes.bool_ and op is prims.convert_element_type)
    ):
        raise UnsupportedError(f"it uses {op} for integers")
    if (
        op is prims.convert_element_type
        and operand == dtypes.float64
        and result in dtypes.FLOATING - {operand}
    ):
        raise UnsupportedError(f"it rounds to {result}")


def _simplifies_to_zero(e: Expr) -> bool:
    if e.is_rational_function():
        return False
    e = e.replace(Exp, sympy.exp).replace(sympy.Function("root", positive=True), sympy.sqrt)
    return bool(sympy.expand(sympy.together(e).as_numer_denom()[0]) == 0 or sympy.trigsimp(e) == 0)


def claims(op: Op, candidate: Callable[..., object]) -> Iterator[Claim]:
    """What it takes for `candidate` to be `op`, the claims with the most defaults first."""
    inputs, roles = entry_of(op).inputs, roles_of(op)
    if isinstance(op, Prim) and Role.STATIC in roles.values():
        raise UnsupportedError(f"{op} is about dtypes, not about real numbers")
    choices = inputs.choices(op) if isinstance(inputs, Elementwise) else {}
    statics = [dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())]
    optional = (n for n in roles if n not in op.binder.required and n not in choices)
    defaults = {name: op.binder.defaults[name] for name in optional}
    found = False
    for static, dtype in itertools.product(statics, (dtypes.float64, dtypes.int64)):
        if dtype == dtypes.int64 and found:
            continue
        for count in range(len(defaults), -1, -1):
            for omitted in itertools.combinations(defaults.items(), count):
                claim = Claim(op, dtype, roles, static | dict(omitted), candidate)
                if any(path.graph for path in claim.paths(op.function)):
                    found = True
                    yield claim
    if not found:
        raise UnsupportedError(f"{op} takes no real numbers")
