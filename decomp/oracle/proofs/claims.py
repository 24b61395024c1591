"""The claim that a function is a pointwise op, for one choice of the op's static arguments."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr

import prims
from decomp.oracle.calls import Call
from decomp.oracle.entries import entry_of
from decomp.oracle.formulas.applying import SYMBOL, as_number, formula_for
from decomp.oracle.formulas.evaluation import term_of
from decomp.oracle.inputs.pointwise import Elementwise, roles_of
from decomp.oracle.proofs.algebra import Algebra, UndefinedError, UnsupportedError, meant_by
from decomp.oracle.proofs.regions import Exp, Region, explore
from prims import dtypes
from prims.core import Op, Spec, Value
from prims.dtypes import DType
from prims.expressions import over_the_reals
from prims.graph import FlatGraph, Variable
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.transforms.tracing import Trace
from prims.values import SCALAR, as_value
from refs.core import is_tensor, wrap
from refs.core.pointwise import Role

#: The values of a parameter at which a function is traced, to find each way that it can branch.
EXAMPLES = (0.5, 1.0, 0.0, -1.0, 3.0, -3.0)
_ON_BITS = (
    prims.bitwise_and,
    prims.bitwise_or,
    prims.bitwise_xor,
    prims.shift_left,
    prims.shift_right,
)
_UNCHANGED = (prims.clone, prims.stop_gradient, prims.broadcast_in_dim, prims.reshape)
#: Not 0-d, which would promote differently and hide an op that mixes elements.
_SHAPE = (2,)


@dataclass(frozen=True)
class Path:
    """What a function comes to where its `guards` on the parameters hold."""

    guards: tuple[Expr, ...]
    #: None if it raises `error`.
    graph: FlatGraph | None
    error: Exception | None = None


@dataclass(frozen=True)
class Claim:
    """That `candidate` is `op`, for all real values of the arguments that are not `fixed`."""

    op: Op
    candidate: Callable[..., object]
    dtype: DType
    roles: Mapping[str, Role]
    #: Static arguments, and those that are left at their defaults.
    fixed: Mapping[str, Any]

    @property
    def names(self) -> list[str]:
        """The arguments that vary."""
        return [name for name in self.roles if name not in self.fixed]

    def is_tensor(self, name: str) -> bool:
        """Whether the argument `name` is passed as a tensor."""
        return self.roles[name] in (Role.OPERAND, Role.MASK)

    def dtype_of(self, name: str) -> DType:
        """The dtype of the tensor `name`."""
        return dtypes.bool_ if self.roles[name] is Role.MASK else self.dtype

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

    @functools.cached_property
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

    def _trace(self, function: Callable[..., object], example: Mapping[str, float]) -> Path:
        trace = Trace("prims", data_dependent=False)
        with trace.recording():
            given = {
                name: wrap(trace.input(Spec(_SHAPE, self.dtype_of(name))))
                if self.is_tensor(name)
                else Symbolic(sympy.Symbol(name), float, example[name])
                for name in self.names
            }
            call = self.call(given)
            try:
                result = function(*call.args, **call.kwargs)
            except Exception as error:
                return Path(tuple(map(over_the_reals, trace.guards)), None, error)
            if not is_tensor(result) or result.shape != _SHAPE:
                raise UnsupportedError("it does not return a Tensor of its operands' shape")
            return Path(tuple(map(over_the_reals, trace.guards)), trace.graph(as_value(result)))

    def paths(self, function: Callable[..., object]) -> list[Path]:
        """The ways that were found for `function` to go, which need not be all."""
        numbers, found = [name for name in self.names if not self.is_tensor(name)], list[Path]()
        for values in itertools.product((*EXAMPLES, math.inf), repeat=len(numbers)):
            example = dict(zip(numbers, values, strict=True))
            exact = {sympy.Symbol(name): x for name, x in example.items()}
            if not any(all(guard.subs(exact) for guard in path.guards) for path in found):
                found.append(self._trace(function, example))
        return found

    def _graph_value(self, graph: FlatGraph, algebra: Algebra) -> Expr:
        producers = {node.result: node for node in graph.nodes}
        tensors = dict(zip(graph.inputs, filter(self.is_tensor, self.names), strict=True))
        if any(node.effectful for node in graph.nodes):
            raise UnsupportedError("it draws random numbers or checks its data")

        @functools.cache
        def of_variable(x: Variable) -> Expr:
            if x in tensors:
                value = algebra.region.values[tensors[x]]
                return sympy.S(abs(algebra.sign(value))) if x.dtype == dtypes.bool_ else value
            node = producers[x]
            if node.op is SCALAR:
                return algebra.formula(as_number(over_the_reals(node.kwargs["number"].expr)))
            first = node.args[0]
            if node.op in _UNCHANGED:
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

    def open_regions(self) -> Iterator[Region]:
        """The regions in which the claim is not shown to hold. With none, it is proved."""
        ours, theirs = self.paths(self.op.function), self.paths(self.candidate)
        if all(path.error for path in theirs):
            raise UnsupportedError(f"tracing it raised {theirs[0].error!r}")
        factors = {x for x in self.formula.atoms(sympy.Rational) if x.q > 10**12}
        known = frozenset(factors | {a / b for a in factors for b in factors})

        def holds(region: Region) -> bool:
            algebra = Algebra(region, known)

            def taken(paths: list[Path]) -> Path | None:
                return next((p for p in paths if all(map(algebra.formula, p.guards))), None)

            own, path = taken(ours), taken(theirs)
            if own and own.error:  # The op refuses these parameters.
                return True
            if not (path and path.graph):
                return False
            if own and own.graph and own.graph.outputs[0].dtype != path.graph.outputs[0].dtype:
                return False
            wanted = _real(algebra.formula, as_number(self.formula))
            got = _real(self._graph_value, path.graph, algebra)
            if wanted is None or got is None:
                return wanted is got
            return region.is_zero(wanted - got) or _simplifies_to_zero(wanted - got)

        return (region for region, held in explore(self.names, holds) if not held)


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


def _real(evaluate: Callable[..., Expr], *args: object) -> Expr | None:
    try:
        value = evaluate(*args)
    except UndefinedError:
        return None
    return None if value.is_infinite else value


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
                claim = Claim(op, candidate, dtype, roles, static | dict(omitted))
                if any(path.graph for path in claim.paths(op.function)):
                    found = True
                    yield claim
    if not found:
        raise UnsupportedError(f"{op} takes no real numbers")
