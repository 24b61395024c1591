"""Entries of matrix products and distances."""

import math

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.regimes import NORMALISED, regimes
from prims.core import Shape
from refs import Tensor
from refs.nn import functional as F

MULTIPLIED = regimes("negative offset large small constant ties nan infinite")


def _shapes(d: Draw, equation: str, least: int = 0) -> list[Shape]:
    """The shape of each term. A letter is an axis; `b` is a batch, and `k` comes first."""
    letters = sorted(set(filter(str.isalpha, equation)), key=lambda x: (x != "k", x))
    sizes = {x: (d.count if x in "bB" else d.size)(x, least) for x in letters} | {".": 2, "1": 1}
    return [tuple(sizes[letter] for letter in term) for term in equation.split(",")]


def _product(op: object, equation: str) -> None:
    """Enter an op whose tensors have the axes of `equation`. With three, the first is added."""

    @family(op, regimes=MULTIPLIED)
    def described(d: Draw) -> Calls:
        *added, a, b = _shapes(d, equation)
        bias = [d(*d.broadcasting("input", shape)) for shape in added]
        scales = d.options(beta=[*map(d.number, (0, 2, -0.5))], alpha=[*map(d.number, (3, -0.25))])
        factor = d.plain if scales.get("beta") == 0 else d  # Then no NaN may reach the result.
        yield call(*bias, factor(*a), factor(*b), **scales)
        yield call(*bias, d(2, *a), d(*b))
        yield from (call(*bias, d(*resized(a, -1, k)), d(*b)) for k in (7, 1))
        yield from (call(d(7), d(*a), d(*b)) for _ in added)


_product(refs.mm, "mk,kn")
_product(refs.bmm, "bmk,bkn")
_product(refs.mv, "mk,k")
_product(refs.dot, "k,k")
_product(refs.vdot, "k,k")
_product(refs.outer, "m,n")
_product(refs.addmm, "mn,mk,kn")
_product(refs.addmv, "m,mk,k")
_product(refs.addr, "mn,m,n")
_product(refs.addbmm, "mn,bmk,bkn")
_product(refs.baddbmm, "bmn,bmk,bkn")


@family(refs.matmul, Tensor.__rmatmul__, regimes=MULTIPLIED)
def _matmul(d: Draw) -> Calls:
    left, right = d.pick("left", "mk", "k", "bmk", ".1mk"), d.pick("right", "kn", "k", "bkn", "1kn")
    refused = [((2, 3), (4, 2)), ((2, 3), (1, 2)), ((2, 3, 4), (3, 4, 2)), ((), (3,))]
    for a, b in (_shapes(d, f"{left},{right}"), *refused):
        yield call(d(*a), d(*b)) if d.serves(refs.matmul) else call(d(*b), d(*a))


@family(F.linear, regimes=MULTIPLIED)
def _linear(d: Draw) -> Calls:
    x, weight, bias = _shapes(d, d.pick("rank", "mk", "k", "bmk", ".bmk") + ",nk,n")
    yield call(
        d(*x), d.pick("weight", d.plain(*weight), d(*weight)), **d.optional(bias=d.plain(*bias))
    )
    yield from (call(d(3, 5), d(4, 4)), call(d(3, 4), d(4)))


@family(refs.bilinear, regimes=MULTIPLIED)
def _bilinear(d: Draw) -> Calls:
    batch = d.pick("rank", "b", "", ".b")
    a, b, weight, bias = _shapes(d, f"{batch}k,{batch}j,Bkj,B", least=1)
    yield call(d(*a), d.plain(*b), d.plain(*weight), **d.optional(bias=d.plain(*bias)))
    yield from (call(d(*shape), d(2, 4), d(5, 3, 4)) for shape in ((1, 3), (2, 1)))


@family(refs.inner, regimes=MULTIPLIED)
def _inner(d: Draw) -> Calls:
    left, right = d.pick("left", "mk", "k", "bmk", ""), d.pick("right", "nk", "k", ".nk")
    yield call(*(d(*shape) for shape in _shapes(d, f"{left},{right}")))
    yield call(d(2, 3), d(2, 2))


@family(refs.kron, regimes=MULTIPLIED, strided=False)
def _kron(d: Draw) -> Calls:
    left, right = d.pick("left", "mk", "k", ".mk", ""), d.pick("right", "bB", "B", ".bB")
    yield call(*(d(*shape) for shape in _shapes(d, f"{left},{right}")))


@family(refs.tensordot, regimes=MULTIPLIED)
def _tensordot(d: Draw) -> Calls:
    forms = [("mk,kn", 1), ("mbk,bkn", 2), ("mb,n", 0), ("kmb,bkn", ([2, 0], [0, 1]))]
    equation, dims = d.pick("dims", *forms, ("km,nk", ([0], [-1])))
    yield call(*(d(*shape) for shape in _shapes(d, equation)), dims=dims)
    yield from (call(d(3, 3, 3), d(3, 3, 3), dims) for dims in (3, ([0], [0, 1]), -1))
    yield from (call(d(2, 3, 4), d(3, 4, 2)), call(d(2, 3), d(4, 2), 1))


@family(refs.einsum, regimes=regimes("negative large constant nan"))
def _einsum(d: Draw) -> Calls:
    usual = ("ik,kj->ij", "bik,bkj->bji", "ik->", "i,k", "ik,ik->i", "...ik,...k->...i")
    others = ("ij->ji", "ii", "ii->i", "ji", "ij,jk,kb->ib", "iij,j->i", "kB", "ij->ii", "ij->k")
    for equation in (d.pick("equation", *usual), *others):
        terms = equation.replace("...", ".").partition("->")[0]
        yield call(equation, *(d(*shape) for shape in _shapes(d, terms)))
    yield call("ij,jk->ik", d(2, 3), d(4, 2))


@family(refs.linalg.vecdot, refs.cross, refs.linalg.cross, regimes=MULTIPLIED)
def _along_vectors(d: Draw) -> Calls:
    shape, dim = d.along(length=None if d.serves(refs.linalg.vecdot) else 3)
    other = d.pick("other", shape, resized((1,) * len(shape), dim, shape[dim]))
    yield call(d(*shape), d(*other), dim=dim)
    yield from (call(d(*shape), d(*shape)) for shape in ((3,), (3, 2, 3), (2, 4)))


_POWERS = (1.0, 3.0, 0.0, 0.5, math.inf)
_APART = regimes("offset large small ties constant")


@family(refs.cdist, regimes=_APART)
def _cdist(d: Draw) -> Calls:
    width, m, n = d.count("k", least=1, usual=4), d.size("m"), d.size("n")
    a, b = d.pick("batch", ((), ()), ((2, 1), (3,)))
    options = d.options(p=_POWERS, compute_mode=["donot_use_mm_for_euclid_dist"])
    yield call(d(*a, m, width), d(*b, n, width), **options)
    yield call(d(3, 8), d(5, 8), compute_mode="use_mm_for_euclid_dist")
    yield from (call(d(3, 4), d(5, 4), -1.0), call(d(2, 3), d(2, 4)))


@family(F.pdist, regimes=_APART)
def _pdist(d: Draw) -> Calls:
    yield call(d(d.count("rows", 1, 131, usual=5), d.size("k", least=1)), **d.options(p=_POWERS))
    yield from (call(d(5, 4), -1.0), call(d(3)))


@family(refs._weight_norm, regimes=NORMALISED)
def _weight_norm(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 4, least=1)
    dim = d.pick("dim", 0, len(shape) - 1, len(shape) // 2)
    yield call(d(*shape), d.plain(*resized((1,) * len(shape), dim, shape[dim])), dim)
    yield call(d(3, 4, 5), d.plain(), -1)
