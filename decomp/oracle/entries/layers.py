"""Entries of normalisation, gating and attention."""

import math

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.regimes import NORMALISED, regimes
from prims import dtypes
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs.nn import functional as F


def _affine(d: Draw, *shape: int) -> Arguments:
    scales = d.optional(weight=d.plain(*shape), bias=d.plain(*shape))
    return scales | d.options(eps=(2.0**-12, 0.125, 4.0))


# The mean that native_layer_norm returns for an infinity depends on the method.
@family(refs.native_layer_norm, regimes=NORMALISED)
@family(F.layer_norm, F.rms_norm, regimes=(*NORMALISED, *regimes("infinite")))
def _layer_norm(d: Draw) -> Calls:
    width = d.size("width", least=1, usual=8)
    inner = d.pick("normalized_shape", (width,), (3, width))
    rank = d.pick("rank", 1, 0, 2)
    outer = (*d.batch(rank - 1), d.size("rows")) if rank else ()
    x, options = d(*outer, *inner), _affine(d, *inner)
    for shape in (inner, (2,), (2, *x.shape)):
        if d.serves(refs.native_layer_norm):
            yield call(x, shape, *map(options.get, ("weight", "bias", "eps")))
        else:
            yield call(x, shape, **options)


def _space(d: Draw, *ranks: int) -> Shape:
    """The sizes after the channels. A statistic of one element is refused."""
    rank = d.pick("rank", *ranks)
    return (3, 2, d.size("positions", least=2, usual=5))[-rank:] if rank else ()


@family(F.group_norm, regimes=NORMALISED)
@family(refs.native_group_norm, regimes=NORMALISED, strided=False)
def _group_norm(d: Draw) -> Calls:
    space, width = _space(d, 1, 2, 3, 0), d.size("width", least=1, usual=3)
    batch, groups = d.count("batch", 1 if space else 2), d.count("groups", least=1)
    x, options = d(batch, groups * width, *space), _affine(d, groups * width)
    for count in (groups, 1, groups * width, 4):
        if d.serves(F.group_norm):
            yield call(x, count, **options)
        else:
            sizes = batch, groups * width, math.prod(space), count
            yield call(x, options.get("weight"), options.get("bias"), *sizes, options["eps"])


@family(F.batch_norm, F.instance_norm, regimes=NORMALISED)
def _batch_norm(d: Draw) -> Calls:
    flag = "training" if d.takes("training") else "use_input_stats"
    space, channels = _space(d, 1, 2, 3, *[0] * d.takes("training")), d.size("channels", least=1)
    x = d(d.count("batch", 1 if space else 2), channels, *space)
    measures, tracks = d.pick("statistics", (True, True), (False, True), (True, False))
    stats = (d.plain(channels), d.between(0.001, 2, channels)) if tracks else (None, None)
    yield call(x, *stats, **_affine(d, channels), **d.options(momentum=[0.25]), **{flag: measures})
    yield from (call(x, *stats), call(d(1, 3, 1), None, None, **{flag: True}))
    yield call(d(2, 3, 4), d.plain(2), d.between(1, 2, 2), **{flag: False})


@family(refs.native_batch_norm, "_batch_norm_with_update", regimes=NORMALISED)
def _native_batch_norm(d: Draw) -> Calls:
    space, channels = _space(d, 1, 2, 3, 0), d.size("channels", least=1)
    x, options = d(d.count("batch", 1 if space else 2), channels, *space), _affine(d, channels)
    kinds = (True, True), *[(False, True), (True, False)] * d.takes("training")
    measures, tracks = d.pick("statistics", *kinds)
    stats = (d.plain(channels), d.between(0.001, 2, channels)) if tracks else (None, None)
    rest = *[measures] * d.takes("training"), d.pick("momentum", 0.25, 1.0), options["eps"]
    yield call(x, options.get("weight"), options.get("bias"), *stats, *rest)


@family(F.local_response_norm, regimes=regimes("negative large small zero nan"), strided=False)
def _local_response_norm(d: Draw) -> Calls:
    x = d(d.count("batch", 1), d.size("channels", least=1), *_space(d, 1, 2, 3))
    options = d.options(alpha=(2.0, 0.25), beta=(0.5, 2.0), k=(2.0, 0.5))
    yield from (call(x, d.pick("size", 3, 2, 1, 6), **options), call(d(2, 3), 2))


@family(F.rrelu, regimes=regimes("ties nan infinite"))
def _rrelu(d: Draw) -> Calls:
    """In training it is random."""
    yield call(d(*d.shape()), **d.options(lower=(0.25, -1.0), upper=(0.5, 2.0), training=[False]))
    yield call(d(3), 0.5, 0.25)


@family(F.normalize, regimes=NORMALISED)
def _normalize(d: Draw) -> Calls:
    shape, dim = d.along(least=1)
    yield call(d(*shape), dim=dim, **d.options(p=(1.0, 3.0, math.inf), eps=(2.0**-10, 4.0)))
    yield from (call(d(2, 3, 4)), call(d(3)))


@family(F.glu, regimes=regimes("spread nan"))
def _glu(d: Draw) -> Calls:
    shape, dim = d.along()
    yield call(d(*resized(shape, dim, 2 * shape[dim])), dim=dim)
    yield from (call(d(*shape)) for shape in ((2, 6), (2, 3), ()))


@family(F.prelu, regimes=regimes("ties nan infinite"))
def _prelu(d: Draw) -> Calls:
    shape = d.shape(3, 2, 1, 4, 0)
    yield call(d(*shape), d.plain(*d.pick("weight", shape[1:2] or (1,), (1,))))
    yield call(d(2, 3), d.plain(2))


def _attention_mask(d: Draw, batch: Shape, queries: int, keys: int) -> Array:
    shape = d.pick("mask shape", (queries, keys), (*batch, queries, keys), (1, keys))
    kind, seen = d.pick("mask", "bool", "bias", "infinite", "left"), d.mask(*shape)
    if kind == "left":  # Whole blocks are masked before the first key that is not.
        seen[..., : keys - 2] = False
    if kind == "bias":
        return d.plain(*shape)
    return d.of(np.where(seen, 0, -np.inf)) if kind == "infinite" else seen


@family(
    F.scaled_dot_product_attention, regimes=regimes("negative constant small zero"), shifts=True
)
def _attention(d: Draw) -> Calls:
    keys, queries = d.size("keys", least=1, usual=5), d.size("queries", least=1, usual=3)
    width = d.size("width", least=1, usual=4)
    values = d.pick("values are", width, d.size("values", least=1, usual=6))
    rank, heads = d.pick("rank", 2, 1, 0), d.count("heads", least=1)
    batch = (d.count("batch", least=1), heads)[2 - rank :]
    options = d.options(scale=(1.0, -2.0, 64.0)) | (d.options("enable_gqa") if rank else {})
    asking = (*batch[:-1], 2 * heads) if "enable_gqa" in options else batch
    q, k = d(*asking, queries, width), d(*batch, keys, width)
    # Logits so far below zero that they underflow `exp`, and below any stand-in for a masked one.
    if (size := d.pick("logits", 0, 24, 600)) and d.dtype in dtypes.FLOATING:
        q[..., 0], k[..., 0] = size, -size
    if d.has("attn_mask"):
        options["attn_mask"] = _attention_mask(d, asking, queries, keys)
    elif options.get("scale", 1) > 0:  # Eager would scale its mask, and so give NaN.
        options |= d.options("is_causal")
    yield call(q, k, d(*batch, keys, values), **options)
    yield from (call(q, k, k, dropout_p=0.0), call(d(3, 4), d(5, 3), d(5, 2)))
    yield call(q, k, k, np.arange(queries)[:, None] * np.ones(keys) > 0)


@family(F.multi_head_attention_forward, regimes=regimes("negative constant zero"), shifts=True)
def _multi_head_attention(d: Draw) -> Calls:
    keys, queries = d.size("keys", least=1, usual=5), d.size("queries", least=1, usual=3)
    heads, width = d.count("heads", 1, 33), d.size("width", 1, 131, usual=3)
    batch, size = d.batch(d.pick("batched", 1, 0), least=1), heads * width
    rows = math.prod(batch) * heads

    def small(*shape: int) -> Array:
        return d.between(-1 / math.sqrt(size), 1 / math.sqrt(size), *shape)

    options = d.options("need_weights", "average_attn_weights", "training")
    if is_separate := d.pick("weights", False, True):
        own = {f"{x}_proj_weight": small(size, size) for x in "qkv"}
        options |= own | {"use_separate_proj_weight": True}
    added = d.pick("added", "nothing", "bias", "static")
    extra = [d.plain(1, 1, size) if added == "bias" else None for _ in "kv"]
    options |= {f"static_{x}": d.plain(rows, keys, width) for x in "kv" if added == "static"}
    # Every query sees the first key.
    if d.has("key_padding_mask"):
        options["key_padding_mask"] = d.mask(*batch, keys) & (np.arange(keys) > 0)
    mask, add_zero = d.pick("mask", None, "bool", "bias", "causal"), d.pick("zero", False, True)
    if mask == "causal":
        options["attn_mask"] = np.triu(np.ones(d.afforded((queries, keys)), bool), 1)
        options["is_causal"] = added != "bias" and not add_zero
    elif mask == "bool":
        options["attn_mask"] = d.mask(rows, queries, keys) & (np.arange(keys) > 0)
    elif mask == "bias" and "key_padding_mask" not in options:
        options["attn_mask"] = d.plain(queries, keys)
    biases = (d.plain(3 * size), d.plain(size)) if d.pick("biased", True, False) else (None, None)
    tensors = d(queries, *batch, size), d(keys, *batch, size), d.plain(keys, *batch, size)
    layers = None if is_separate else small(3 * size, size), biases[0], *extra, add_zero
    rest = *layers, 0.0, small(size, size), biases[1]
    yield call(*tensors, size, heads, *rest, **options)
    yield from (call(*tensors, *sizes, *rest) for sizes in ((size + 1, heads), (size, size + 1)))
    yield call(*tensors, size, heads, *rest, is_causal=True)
