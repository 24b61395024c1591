"""Cutting the reals into regions in which every comparison has one outcome.

Code that runs in a Region asks it for the signs of expressions. Where the region does not decide
one, it is split in three, and the code runs again in each part. A part is dropped only when it is
shown to be empty, so what holds in all of them holds everywhere.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import sympy
from sympy import Expr

T = TypeVar("T")
#: A sum of multiples of terms, and whether it is above zero or only not below.
Inequality = tuple[dict[Expr, Expr], bool]


class Exp(sympy.Function):  # type: ignore[misc]
    """`exp`, which SymPy leaves alone, so that it is one more variable of a rational function."""

    is_positive = True

    def _eval_evalf(self, bits: int) -> Expr:
        return sympy.exp(self.args[0])._eval_evalf(bits) if self.is_number else None


class Floor(sympy.Function):  # type: ignore[misc]
    """`floor`, likewise."""

    is_integer = True


class SplitError(Exception):
    """The region does not decide a sign; its `args` are the parts that do."""


def _linear(e: Expr) -> dict[Expr, Expr]:
    return dict(sympy.expand(e).as_coefficients_dict())


def _combined(a: dict[Expr, Expr], b: dict[Expr, Expr], term: Expr) -> dict[Expr, Expr]:
    total = {x: a.get(x, 0) / a[term] - b.get(x, 0) / b[term] for x in a.keys() | b.keys()}
    return {x: k for x, k in total.items() if k}


def _is_contradictory(system: list[Inequality]) -> bool:
    """Fourier and Motzkin's elimination, with each product taken for a variable of its own."""
    for term in sorted({x for row, _ in system for x in row if x != 1}, key=str):
        above = [(row, strict) for row, strict in system if row.get(term, 0) > 0]
        below = [(row, strict) for row, strict in system if row.get(term, 0) < 0]
        system = [(row, strict) for row, strict in system if term not in row]
        system += [(_combined(a, b, term), s or t) for a, s in above for b, t in below]
    return any(row.get(1, 0) < 0 or (strict and not row.get(1, 0)) for row, strict in system)


def _rows(e: Expr, sign: int) -> list[Inequality]:
    return [(_linear(sign * e), True)] if sign else [(_linear(e), False), (_linear(-e), False)]


def _truths(term: Expr) -> Iterator[Inequality]:
    """What is known of a term wherever it is defined."""
    if term.is_nonnegative or term.is_nonpositive:
        yield {term: sympy.S(1 if term.is_nonnegative else -1)}, bool(term.is_nonzero)
    if term.is_number and term != 1 and (digits := term.evalf(40)).is_Float:
        near = sympy.Rational(str(digits))
        margin = abs(near) / 10**30
        yield _linear(term - near + margin), True
        yield _linear(near + margin - term), True
    if isinstance(term, Exp) and term.args[0].is_positive:
        yield _linear(term - 1 - term.args[0]), True
    for whole in term.atoms(Floor):
        top, bottom = sympy.fraction(sympy.together(whole.args[0]))
        if bottom.is_positive:
            yield _linear(top - bottom * whole), False
            yield _linear(bottom * (whole + 1) - top), True
        if whole.args[0].is_positive:
            yield _linear(whole), False


@functools.lru_cache(4096)
def factored(e: Expr) -> tuple[Expr, tuple[tuple[Expr, Expr], ...]]:
    """A rational number and powers of irreducible factors, whose product is `e`."""
    coefficient, product = sympy.factor(e).as_coeff_Mul()
    return coefficient, tuple(x.as_base_exp() for x in sympy.Mul.make_args(product) if x != 1)


@dataclass(frozen=True)
class Region:
    """The points that `values` reach while its symbols are real and all `facts` hold."""

    #: Each of the op's arguments, in terms of the region's symbols.
    values: Mapping[str, Expr]
    #: Expressions that do not factor, with their signs.
    facts: Mapping[Expr, int] = field(default_factory=dict)
    #: Signs from before a symbol was replaced, which are yet to become facts again.
    owed: Sequence[tuple[Expr, int]] = ()

    def __str__(self) -> str:
        given = (f"{name} = {x}" for name, x in self.values.items() if str(x) != name)
        said = [*given, *(f"{e} {'=><'[sign]} 0" for e, sign in self.facts.items())]
        return f"where {', '.join(said)}" if said else "anywhere"

    def sign(self, e: Expr) -> int:
        """-1, 0 or 1. `e` is real and defined throughout the region."""
        if e.is_zero or e.is_extended_positive or e.is_extended_negative:
            return 0 if e.is_zero else 1 if e.is_extended_positive else -1
        coefficient, factors = factored(e)
        sign = int(sympy.sign(coefficient))
        for base, exponent in factors:
            if sign and not base.is_positive:
                found = self._sign_of_factor(base)
                sign *= abs(found) if exponent.is_even else found
        return sign

    def _sign_of_factor(self, e: Expr) -> int:
        if e in self.facts:
            return self.facts[e]
        if isinstance(e, sympy.log):
            return self.sign(e.args[0] - 1)
        known = [row for fact in self.facts.items() for row in _rows(*fact)]
        terms = {x for row, _ in known for x in row} | _linear(e).keys()
        known += [row for term in terms for row in _truths(term)]
        signs = [s for s in (1, -1, 0) if not _is_contradictory(known + _rows(e, s))]
        if len(signs) == 1 and signs[0]:
            return signs[0]
        raise SplitError(*(self._where(e, sign) for sign in signs))

    def _where(self, e: Expr, sign: int) -> Region:
        if e.is_Symbol:
            return self._replacing(e, sign * sympy.Symbol(f"|{e.name}|", positive=True))
        if not sign and (solved := solution(e, e.free_symbols)):
            return self._replacing(*solved)
        return replace(self, facts={**self.facts, e: sign})

    def _replacing(self, symbol: Expr, value: Expr) -> Region:
        owed = [*self.facts.items(), *self.owed, *([(symbol, 1)] if symbol.is_positive else [])]
        return Region(
            {name: x.xreplace({symbol: value}) for name, x in self.values.items()},
            # Forgetting a fact only makes the region larger. Those with functions in them go, since
            # the functions' arguments would no longer be in normal form.
            owed=[(e.xreplace({symbol: value}), s) for e, s in owed if e.is_rational_function()],
        )

    def is_zero(self, e: Expr) -> bool:
        """Whether `e` is shown to vanish throughout the region."""
        for fact in [fact for fact, sign in self.facts.items() if not sign]:
            if solved := solution(fact, fact.atoms(sympy.Function)):
                e = e.xreplace(dict([solved]))
        return bool(e == 0 or sympy.cancel(e) == 0)


def solution(e: Expr, unknowns: set[Expr]) -> tuple[Expr, Expr] | None:
    """One of `unknowns` and its value, if `e = 0` is linear in it with a slope that is never 0."""
    for unknown in sorted(unknowns, key=str):
        stand_in = sympy.Dummy(real=True)
        rest, part = sympy.expand(e.xreplace({unknown: stand_in})).as_independent(
            stand_in, as_Add=True
        )
        slope = sympy.expand(part / stand_in)
        if slope.is_nonzero and not slope.has(stand_in):
            return unknown, -rest / slope
    return None


def explore(names: Sequence[str], run: Callable[[Region], T]) -> Iterator[tuple[Region, T]]:
    """Regions that cover all real values of `names`, each with what `run` gives in it."""
    pending: list[Region] = [Region({name: sympy.Symbol(name, real=True) for name in names})]
    while pending:
        region = pending.pop()
        try:
            if all(region.sign(e) == sign for e, sign in region.owed):
                yield region, run(region)
        except SplitError as split:
            pending += split.args[::-1]
