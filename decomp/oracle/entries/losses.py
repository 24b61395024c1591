"""Entries of losses, and of the distances that they are built on."""

import math
from functools import partial

import numpy as np

from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import Regime, regimes
from prims.core import Array
from refs.nn import functional as F

_DEPRECATED = ("size_average", "reduce")
_LOSSES = regimes("ties spread offset large small zero nan")
_MARGINS = (0.5, 2.0, 0.0, -1.0)
_loss = partial(family, seldom=_DEPRECATED)


def _reduced(d: Draw, *tensors: object, **options: object) -> Calls:
    reductions = ["none", "sum", *["batchmean"] * d.serves(F.kl_div)]
    options |= d.options(reduction=reductions, size_average=[False], reduce=[False])
    yield call(*tensors, **options)
    yield from (call(*tensors, reduction=reduction) for reduction in ("mean", "average"))


def _signs(d: Draw, *shape: int) -> Array:
    return d.of(d.rng.choice([-1, 1], shape))


def _probabilities(d: Draw, *shape: int) -> Array:
    """Numbers from 0 to 1, both ends and their neighbourhoods among them."""
    kinds, x = d.index(7, *shape), d.rng.random(shape)
    return d.of(np.choose(kinds, [x, x, x, x**20, 1 - x**12, 0, 1]))


@family(
    *(F.l1_loss, F.mse_loss, F.smooth_l1_loss, F.huber_loss),
    regimes=(*_LOSSES, Regime.INFINITE),
    seldom=(*_DEPRECATED, "weight"),
)
def _regression(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    options = d.options(beta=(0.25, 2.0, 0.0), delta=(0.25, 2.0))
    options |= d.optional(weight=d.between(0.25, 2, *shape))
    yield from _reduced(d, d(*shape), d(*shape), **options)
    yield from (call(d(3, 1), d(4), reduction="none"), call(d(3), d(4)))
    for name in filter(d.takes, ("beta", "delta")):
        yield from (call(d(3), d(3), **{name: x}) for x in (0.0, -1.0))


@_loss(F.binary_cross_entropy, regimes=())
def _binary_cross_entropy(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    weight = d.optional(weight=d.between(0, 2, *shape[-1:]))
    yield from _reduced(d, _probabilities(d, *shape), _probabilities(d, *shape), **weight)
    yield call(d.of([0, 1, 0, 1, 1e-30]), d.of([0, 0, 1, 1, 1]), reduction="none")
    yield from (call(d.of([x]), d.of([1])) for x in (1.5, -0.5))
    yield call(d.between(0, 1, 3), d.between(0, 1, 3, 1))


@_loss(F.binary_cross_entropy_with_logits, regimes=_LOSSES)
def _with_logits(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    weights = d.optional(weight=d.between(0, 2, *shape), pos_weight=d.between(0, 4, *shape[-1:]))
    yield from _reduced(d, d(*shape), _probabilities(d, *shape), **weights)
    yield call(d(3), d.between(0, 1, 3, 1))


@_loss(F.kl_div, regimes=regimes("negative spread zero"))
def _kl_div(d: Draw) -> Calls:
    shape, in_logs = d.shape(2, 1, 3, 0), d.options("log_target")
    target = d.between(-9, 0, *shape) if in_logs else _probabilities(d, *shape)
    return _reduced(d, d(*shape), target, **in_logs)


@_loss(F.poisson_nll_loss, regimes=regimes("negative small zero nan"))
def _poisson(d: Draw) -> Calls:
    shape, options = d.shape(2, 1, 3, 0), d.options("log_input", "full")
    x = d.between(-2, 2, *shape) if d.plan.regime is Regime.LATE else d(*shape)
    if "log_input" in options:
        x, options["eps"] = _probabilities(d, *shape), d.pick("eps", 0.5, 2.0**-12)
    return _reduced(d, x, d.of(d.index(5, *shape)), **options)


@_loss(F.hinge_embedding_loss, regimes=_LOSSES)
def _hinge(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    return _reduced(d, d(*shape), _signs(d, *shape), **d.options(margin=_MARGINS))


@_loss(F.margin_ranking_loss, regimes=_LOSSES)
def _ranking(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    yield from _reduced(d, d(*shape), d(*shape), _signs(d, *shape), **d.options(margin=_MARGINS))
    yield call(d(3), d(3, 1), _signs(d, 3))


@_loss(F.triplet_margin_loss, regimes=regimes("ties offset small zero"))
@family(F.triplet_margin_with_distance_loss, regimes=regimes("ties offset small zero"))
def _triplet(d: Draw) -> Calls:
    shape, options = d.shape(2, 1, 3), d.options("swap", margin=(0.5, 2.0), p=(1, 3), eps=[0.25])
    yield from _reduced(d, d(*shape), d.plain(*shape), d(*shape), **options)
    yield from (call(d(3), d(3), d(3), margin=margin) for margin in (0.0, -1.0))


@_loss(F.nll_loss, F.cross_entropy, regimes=regimes("spread offset negative large constant nan"))
def _classification(d: Draw) -> Calls:
    classes, rank = d.size("classes", least=1), d.pick("rank", 2, 1, 3, 4)
    batch = [d.size("batch", usual=6)] if rank > 1 else []
    space = [d.count("positions", least=1, usual=3)] if rank > 2 else []
    space += [d.count("width", least=1)] if rank > 3 else []
    x = d(*batch, classes, *space)
    options = d.optional(weight=d.between(0.25, 2, classes)) | d.options(
        label_smoothing=(0.25, 1.0)
    )
    kinds = ["class", "ignored", "ignore_index", *["probabilities"] * d.serves(F.cross_entropy)]
    target, kind = d.index(classes, *batch, *space), d.pick("target", *kinds)
    target.flat[-1:] = classes - 1
    if kind == "ignored":
        target.flat[1::3] = -100
    elif kind == "ignore_index":
        target.flat[1::3] = options["ignore_index"] = classes // 2
    elif kind == "probabilities":
        target = _probabilities(d, *x.shape)
    yield from _reduced(d, x, target, **options)
    yield from (call(d(2, 3), np.array(x)) for x in ([0, 3], [0, -1], [0, 1, 2], [-100, -100]))
    yield call(d.of([[0.5, -np.inf, -1], [-np.inf, 2, 0]]), np.array([0, 2]), reduction="none")


@family(F.linear_cross_entropy, regimes=regimes("negative constant zero nan"), seldom=("options",))
def _linear_cross_entropy(d: Draw) -> Calls:
    classes, width = d.size("classes", least=1), d.size("width", least=1)
    rank = d.pick("rank", 2, 1, 3)
    batch, extra = [d.size("batch", least=1, usual=6)] * (rank > 1), [2] * (rank > 2)
    options = d.optional(linear_bias=d.plain(classes, *extra), weight=d.between(0.25, 2, classes))
    options |= d.options(label_smoothing=[0.25], options=[None])
    target = d.index(classes, *batch, *extra)
    if (kind := d.pick("target", "class", "ignore_index", "probabilities")) == "ignore_index":
        target.flat[1::3] = options["ignore_index"] = classes
    elif kind == "probabilities":
        target = _probabilities(d, *batch, classes, *extra)
    yield from _reduced(d, d(*batch, width), d.plain(classes, *extra, width), target, **options)
    yield from (call(d(2, 3), d(4, n), np.array([0, y])) for n, y in ((2, 0), (3, 4)))


@family(F.gaussian_nll_loss, regimes=regimes("ties offset small zero nan"))
def _gaussian(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3)
    var = d.between(0, 2, *d.pick("var", shape, shape[:-1], (*shape[:-1], 1)))
    yield from _reduced(d, d(*shape), d(*shape), var, **d.options("full", eps=[0.5]))
    yield from (call(d(3), d(3), var) for var in (2.0, d.of([1, -1, 1]), d.of([1, 1])))


@_loss(F.soft_margin_loss, regimes=regimes("ties offset small zero nan"))
def _soft_margin(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0)
    x = d.between(-40, 40, *shape) if d.plan.regime is Regime.OFFSET else d(*shape)
    return _reduced(d, x, _signs(d, *shape))


@_loss(F.multilabel_soft_margin_loss, regimes=_LOSSES)
def _multilabel_soft_margin(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, least=1)
    weight = d.optional(weight=d.between(0, 2, *shape[-1:]))
    return _reduced(d, d(*shape), d.of(d.mask(*shape)), **weight)


@_loss(F.multi_margin_loss, regimes=_LOSSES)
def _multi_margin(d: Draw) -> Calls:
    *batch, classes = d.shape(2, 1, least=1)
    options = d.options(p=[2], margin=_MARGINS) | d.optional(weight=d.between(0.25, 2, classes))
    yield from _reduced(d, d(*batch, classes), d.index(classes, *batch), **options)
    yield from (call(d(2, 3), np.array(y)) for y in ([0, 3], [0, -1], [0, 1, 2]))
    yield call(d(2, 3), np.array([0, 1]), p=3)


@_loss(F.multilabel_margin_loss, regimes=_LOSSES)
def _multilabel_margin(d: Draw) -> Calls:
    """Each pair of classes has a term, so there are few."""
    shape = *[d.size("rows", least=1)] * d.pick("batched", 1, 0), d.size("classes", 1, 131, 6)
    target = d.index(shape[-1], *shape)
    np.put_along_axis(target, d.index(shape[-1], *shape[:-1], 1), -1, -1)
    target.flat[0] = shape[-1] - 1
    yield from _reduced(d, d(*shape), target)
    yield from (call(d(3), np.array(y)) for y in ([2, 0, 1], [0, 3, -1], [0, -2, 0], [0, 1]))


@_loss(F.cosine_embedding_loss, regimes=regimes("ties offset zero nan"))
def _cosine_embedding(d: Draw) -> Calls:
    shape, options = d.shape(2, 1, least=1), d.options(margin=(0.25, -0.5))
    yield from _reduced(d, d(*shape), d.plain(*shape), _signs(d, *shape[:-1]), **options)
    yield call(d(2, 3), d(2, 3), _signs(d, 2, 3))


@family(F.ctc_loss, regimes=regimes("negative constant"))
def _ctc(d: Draw) -> Calls:
    steps, classes = d.count("steps", 1, 33, usual=6), d.size("classes", least=2)
    is_batched, most = d.pick("batched", True, False), d.count("labels", 1, 33, usual=3)
    batch = d.count("batch", 1, 1031, usual=3) if is_batched else 1
    logits = d(steps, batch, classes).astype(complex).real
    log_probs = d.of(logits - np.logaddexp.reduce(logits, -1, keepdims=True))
    options = d.options("zero_infinity", blank=[classes - 1])
    targets = d.index(classes - 1, batch, most) + ("blank" not in options)
    ends, lengths = d.index(steps + 1, batch, low=(steps + 1) // 2), d.index(most + 1, batch)
    ends[0], lengths[0] = steps, min(most, (steps + 1) // 2)
    if not is_batched or d.pick("targets", "padded", "joined") == "joined":
        targets = targets[np.arange(most) < lengths[:, None]]
    counts = ends, lengths
    as_ints = d.pick("lengths as ints", False, True)
    given = log_probs if is_batched else log_probs[:, 0], targets
    yield from _reduced(
        d, *given, *(tuple(x.tolist()) if as_ints else x for x in counts), **options
    )
    x, y = d.between(-2, 0, 2, 1, 3), np.array([[1, 1]])
    yield from (call(x, y, (t,), (s,)) for t, s in ((2, 2), (2, 0), (3, 1), (2, 3)))


_VECTORS = regimes("ties offset large small zero nan")


@family(F.cosine_similarity, regimes=_VECTORS)
def _cosine_similarity(d: Draw) -> Calls:
    shape, dim = d.along()
    yield call(d(*shape), d(*shape), dim=dim, eps=d.pick("eps", 2.0**-12, 2.0))
    for a, b in (((3, 1, 4), (2, 4)), ((3, 1), (3, 4)), ((2, 3), (2, 4))):
        yield call(d(*a), d(*b), dim=-1, eps=2.0**-12)
    yield call(d(3, 5), d(3, 5))


@family(F.pairwise_distance, regimes=_VECTORS)
def _pairwise_distance(d: Draw) -> Calls:
    shape, options = d.shape(2, 1, 3), d.options("keepdim", p=(1.0, 3.0, math.inf), eps=[0.25])
    yield call(d(*shape), d(*d.pick("other", shape, shape[-1:])), **options)
