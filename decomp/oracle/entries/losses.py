"""Entries of losses, and of the distances that they are built on."""

import itertools
from collections.abc import Callable

import numpy as np

from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, Regime, regimes
from prims.core import Array, Attrs
from refs.nn import functional as F

_REDUCTIONS = ("none", "mean", "sum")
_LOSSES = regimes("ties spread offset large small zero nan")


def _reduced(tensors: Callable[..., tuple[Array, ...]], *options: Attrs) -> Calls:
    """Calls under each reduction, on `tensors(*shape)`."""
    for reduction, option in itertools.product(_REDUCTIONS, ({}, *options)):
        yield call(*tensors(4, 5), reduction=reduction, **option)
    yield from (call(*tensors(*shape)) for shape in ((300,), (), (0,), (2, 3, 2)))
    yield call(*tensors(0), reduction="sum")
    yield call(*tensors(3), reduction="average")


def _signs(d: Draw, *shape: int) -> Array:
    return d.of(d.rng.choice([-1, 1], shape))


def _probabilities(d: Draw, *shape: int) -> Array:
    """Numbers from 0 to 1, both ends and their neighbourhoods among them."""
    x = d.rng.random(shape)
    return d.of(np.choose(d.index(7, *shape), [x, x, x, x**20, 1 - x**12, 0, 1]))


@family(F.l1_loss, F.mse_loss, F.smooth_l1_loss, F.huber_loss, regimes=(*_LOSSES, Regime.INFINITE))
def _regression(d: Draw) -> Calls:
    options = [
        {key: x} for key in filter(d.takes, ("beta", "delta")) for x in (0.25, 2.0, 0.0, -1.0)
    ]
    yield from _reduced(lambda *shape: (d(*shape), d(*shape)), *options)
    yield call(d(3, 1), d(4), reduction="none")
    yield call(d(3), d(4))


@family(F.binary_cross_entropy, regimes=())
def _binary_cross_entropy(d: Draw) -> Calls:
    yield from _reduced(
        lambda *shape: (_probabilities(d, *shape), _probabilities(d, *shape)),
        {"weight": d.between(0, 2, 5)},
    )
    yield call(d.of([0, 1, 0, 1, 1e-30]), d.of([0, 0, 1, 1, 1]), reduction="none")
    yield from (call(d.of([x]), d.of([1])) for x in (1.5, -0.5))
    yield call(d.between(0, 1, 3), d.between(0, 1, 3, 1))


@family(F.binary_cross_entropy_with_logits, regimes=_LOSSES)
def _with_logits(d: Draw) -> Calls:
    weights = {"weight": d.between(0, 2, 4, 5), "pos_weight": d.between(0, 4, 5)}
    yield from _reduced(
        lambda *shape: (d(*shape), _probabilities(d, *shape)),
        *({key: x} for key, x in weights.items()),
        weights,
    )
    yield call(d(3), d.between(0, 1, 3, 1))


@family(F.kl_div, regimes=regimes("negative spread zero"))
def _kl_div(d: Draw) -> Calls:
    yield from _reduced(lambda *shape: (d(*shape), _probabilities(d, *shape)))
    for reduction in (*_REDUCTIONS, "batchmean"):
        yield call(d(3, 4), d.between(-9, 0, 3, 4), reduction=reduction, log_target=True)
    yield call(d(3, 4), _probabilities(d, 3, 4), reduction="batchmean")


@family(F.poisson_nll_loss, regimes=regimes("negative small zero nan"))
def _poisson(d: Draw) -> Calls:
    yield from _reduced(lambda *shape: (d(*shape), d.of(d.index(5, *shape))), {"full": True})
    for eps in (2.0**-12, 0.5):
        counts = d.of(d.index(5, 9))
        yield call(_probabilities(d, 9), counts, log_input=False, eps=eps, reduction="none")


_MARGINS = [{"margin": x} for x in (0.5, 2.0, 0.0, -1.0)]


@family(F.hinge_embedding_loss, regimes=_LOSSES)
def _hinge(d: Draw) -> Calls:
    yield from _reduced(lambda *shape: (d(*shape), _signs(d, *shape)), *_MARGINS)


@family(F.margin_ranking_loss, regimes=_LOSSES)
def _ranking(d: Draw) -> Calls:
    yield from _reduced(lambda *shape: (d(*shape), d(*shape), _signs(d, *shape)), *_MARGINS)
    yield call(d(3), d(3, 1), _signs(d, 3))


@family(F.triplet_margin_loss, regimes=regimes("ties offset small zero"))
def _triplet(d: Draw) -> Calls:
    options: list[Attrs] = [*_MARGINS, {"p": 1}, {"swap": True}, {"eps": 0.25}]
    yield from _reduced(lambda *shape: (d(*shape), d(*shape), d(*shape)), *options)


@family(F.nll_loss, F.cross_entropy, regimes=regimes("spread offset negative large constant nan"))
def _classification(d: Draw) -> Calls:
    options: list[dict[str, object]] = [{}, {"weight": d.between(0.25, 2, 5)}]
    if d.serves(F.cross_entropy):
        options += [option | {"label_smoothing": 0.25} for option in options]
    for reduction, option in itertools.product(_REDUCTIONS, options):
        yield call(d(6, 5), d.index(5, 6), reduction=reduction, **option)
        yield call(d(4, 5), np.array([1, -100, 4, 0]), reduction=reduction, **option)
        yield call(d(4, 5), np.array([1, 2, 4, 2]), ignore_index=2, reduction=reduction, **option)
        yield call(d(2, 5, 3), d.index(5, 2, 3), reduction=reduction, **option)
        if d.serves(F.cross_entropy):
            yield call(d(3, 5), _probabilities(d, 3, 5), reduction=reduction, **option)
    yield call(d(5), d.index(5))
    yield call(d(3, 300), d.index(300, 3))
    yield call(d(300, 2), d.index(2, 300))
    yield call(d(2, 3, 2, 2), d.index(3, 2, 2, 2))
    yield call(d(2, 3), np.full(2, -100))
    yield call(d(0, 3), d.index(3, 0))
    yield from (call(d(2, 3), np.array(target)) for target in ([0, 3], [0, -1], [0, 1, 2]))
    masked = d.of([[0.5, -np.inf, -1], [-np.inf, 2, 0]])
    yield call(masked, np.array([0, 2]), reduction="none")


_VECTORS = regimes("ties offset large small zero nan")


@family(F.cosine_similarity, regimes=_VECTORS)
def _cosine_similarity(d: Draw) -> Calls:
    yield from (call(d(3, 5), d(3, 5), dim, eps) for eps in (2.0**-12, 2.0) for dim in (1, 0))
    for a, b in (((2, 300), (2, 300)), ((3, 1, 4), (2, 4)), ((3, 1), (3, 4)), ((2, 3), (2, 4))):
        yield call(d(*a), d(*b), dim=-1, eps=2.0**-12)
    yield call(d.plain(3, 5), d.plain(3, 5))


@family(F.pairwise_distance, regimes=_VECTORS)
def _pairwise_distance(d: Draw) -> Calls:
    yield from (
        call(d(*a), d(*b)) for a, b in (((3, 5), (3, 5)), ((300,), (300,)), ((2, 1, 4), (3, 4)))
    )
    yield from (call(d(3, 5), d(3, 5), p, 0.25, keepdim=p == 1) for p in (1.0, 3.0, np.inf))
