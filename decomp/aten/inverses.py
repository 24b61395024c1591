"""From a call of one of our ops to the arguments of an ATen op, where names alone do not do it.

Each function takes the op's arguments by name. It gives them under ATen's names or the op's own,
or None if the ATen op cannot spell the call. Whatever else it gives must be at the op's default.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np

import prims
import refs
from decomp.names import resolve
from prims.core import Op
from prims.dtypes import COMPLEX, FLOATING, DType, as_dtype
from prims.graph import leaves
from prims.symbolic import definitely
from prims.values import SCALAR
from refs.core import Tensor

Named: TypeAlias = dict[str, object]
Sizes: TypeAlias = int | Sequence[int]

_ALL = slice(None)


class Inverse(NamedTuple):
    """How the calls of an op of ours are those of an ATen op."""

    arguments: Callable[..., Named | None]
    #: The op, if reading the ATen op does not make one call of it.
    op: Op | None = None


def is_array(x: object) -> TypeGuard[Tensor]:
    """Whether `x` is a tensor of any library, or a value of a graph."""
    return hasattr(x, "ndim") and hasattr(x, "dtype") and not isinstance(x, np.generic)


def _never(**_: object) -> None:
    return None


def _each(sizes: object, count: int) -> object:
    """One number, bare or in a list, for each of `count` dims."""
    listed = sizes if isinstance(sizes, Sequence) else [sizes]
    return None if sizes is None else [*listed] * count if len(listed) == 1 else listed


def _items(input: Tensor, index: object) -> list[object]:
    """The items of a subscript, with slices in place of a `...`."""
    items = list(index) if isinstance(index, tuple) else [index]
    for place in [i for i, item in enumerate(items) if item is ...][:1]:
        if not any(is_array(x) and "bool" in str(x.dtype) for x in items):
            items[place : place + 1] = [_ALL] * (input.ndim - len(items) + 1)
    return items


def _is_whole(item: object) -> bool:
    return isinstance(item, slice) and item.start is item.stop is item.step is None


def _alias(input: Tensor, index: object) -> Named | None:
    return {"input": input} if all(map(_is_whole, _items(input, index))) else None


def _slice(input: Tensor, index: object) -> Named | None:
    items = _items(input, index)
    cuts = [(dim, x) for dim, x in enumerate(items) if not _is_whole(x)]
    match cuts or [(0, _ALL)][: input.ndim]:
        case [(dim, slice(start=start, stop=stop, step=step))]:
            return {"input": input, "dim": dim, "start": start, "end": stop, "step": step}
    return None


def _index(input: Tensor, index: object) -> Named | None:
    items = _items(input, index)
    picks = [x for x in items if not _is_whole(x)]
    if not picks or not all(is_array(x) and x.ndim for x in picks):
        return None
    return {"input": input, "indices": [None if _is_whole(x) else x for x in items]}


def _to_copy(input: Tensor, dtype: DType, copy: bool, **rest: object) -> Named | None:
    return {"input": input, "dtype": dtype} | rest if copy or dtype != input.dtype else None


def _attention_on_cpu(**given: Tensor) -> Named | None:
    """The kernel adds its mask, even one of bools."""
    query, value, mask = given["query"], given["value"], given["attn_mask"]
    fits = query.ndim == value.ndim == 4 and definitely(query.shape[-1] == value.shape[-1])
    return dict(given) if fits and (mask is None or mask.dtype == query.dtype) else None


def _arange(start: object, end: object, **rest: object) -> Named:
    return ({"start": 0, "end": start} if end is None else {"start": start, "end": end}) | rest


def _convolution(**given: object) -> Named:
    rank = getattr(given["weight"], "ndim", 3) - 2
    names = "stride", "padding", "dilation", "output_padding"
    return given | {name: _each(given[name], rank) for name in names}


def _embedding(input: Tensor, weight: Tensor, padding_idx: int | None, **rest: object) -> Named:
    """ATen counts `padding_idx` only from the start, and takes -1 for none."""
    row = padding_idx if padding_idx is None or padding_idx >= 0 else padding_idx + weight.shape[0]
    return {"indices": input, "weight": weight, "padding_idx": row} | rest


def _embedding_bag(input: Tensor, **rest: Tensor) -> Named | None:
    return _embedding(input, **rest) if input.ndim == 1 else None  # type: ignore[arg-type]


def _cdist(compute_mode: str, **rest: object) -> Named:
    """The mode 2 takes differences, as we do, and not a product, which cancels."""
    return rest | {"compute_mode": 2}


def _grid_sampler(rank: int, input: Tensor, align_corners: object, **rest: object) -> Named | None:
    given = {"input": input, "align_corners": bool(align_corners)}
    return given | rest if input.ndim == rank + 2 else None


def _of_rank(ranks: Sequence[int], input: Tensor, **rest: object) -> Named | None:
    return {"input": input} | rest if input.ndim in ranks else None


def _pad(
    kind: str, rank: int, input: Tensor, pad: Sequence[int], mode: str, **_: object
) -> Named | None:
    return {"input": input, "padding": pad} if (mode, len(pad)) == (kind, 2 * rank) else None


def _upsample(
    form: tuple[str, int, bool],
    input: Tensor,
    size: Sizes | None,
    scale_factor: float | Sequence[float] | None,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> Named | None:
    if form != (mode, input.ndim - 2, antialias) or recompute_scale_factor:
        return None
    return {
        "input": input,
        "output_size": _each(size, input.ndim - 2),
        "scale_factors": _each(scale_factor, input.ndim - 2),
        "align_corners": align_corners if "nearest" in mode else bool(align_corners),
    }


def _signal(input: Tensor, dim: Sizes | None, norm: str | None, forward: bool) -> Named:
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    scaling = {"forward": 2, "ortho": 1}.get(norm or "", 0)
    normalization = scaling if forward else 2 - scaling
    return {"input": input, "dim": [d % input.ndim for d in dims], "normalization": normalization}


def _dtype(x: Tensor) -> DType:
    return as_dtype(str(x.dtype).removeprefix("torch."))


def _fft_r2c(input: Tensor, s: Sizes | None, dim: Sizes | None, norm: str | None) -> Named | None:
    fits = s is None and input.ndim and _dtype(input) in FLOATING
    return _signal(input, dim, norm, True) | {"onesided": True} if fits else None


def _fft_c2r(input: Tensor, s: Sizes | None, dim: Sizes | None, norm: str | None) -> Named | None:
    """The kernel neither pads nor crops."""
    if not input.ndim or _dtype(input) not in COMPLEX or (s is not None and dim is None):
        return None
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    *others, half = (input.shape[d] for d in dims)
    *sizes, last = (*others, 2 * half - 2) if s is None else s if isinstance(s, Sequence) else [s]
    pairs = zip((*sizes, last // 2 + 1), (*others, half), strict=False)
    fits = all(definitely(m == n) for m, n in pairs)
    return _signal(input, dim, norm, False) | {"last_dim_size": last} if fits else None


def _ctc_loss(reduction: str, **rest: object) -> Named | None:
    """The kernel neither reduces nor zeroes an infinite loss."""
    return rest if reduction == "none" and not rest["zero_infinity"] else None


def _einsum(args: Sequence[object]) -> Named:
    return {"equation": args[0], "tensors": leaves(args[1:])}


def _tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Sizes]) -> Named | None:
    match dims:
        case int():
            dims = range(-dims, 0), range(dims)
        case [_, _]:
            pass
        case _:
            return None
    return {"self": a, "other": b, "dims_self": dims[0], "dims_other": dims[1]}


def _assertion(condition: Tensor, message: str, error: object) -> Named | None:
    return None if condition.ndim else {"self": condition, "assert_msg": message}


_GETITEM, _TO = resolve("__getitem__"), resolve("to")
_POOL = Inverse(lambda return_indices, **rest: rest)

#: By an ATen op's name, or by its name and overload.
INVERSES: dict[str, Inverse] = {
    "alias": Inverse(_alias, _GETITEM),
    "slice": Inverse(_slice, _GETITEM),
    "index": Inverse(_index, _GETITEM),
    "_to_copy": Inverse(_to_copy, _TO),
    "to": Inverse(_never, _TO),
    "copy": Inverse(_never, _TO),
    "resize_": Inverse(_never, resolve("as_strided")),
    "view.dtype": Inverse(dict, resolve("view_dtype")),
    "view_copy.dtype": Inverse(_never),
    "detach": Inverse(dict, prims.stop_gradient),
    # It gives a view that is conjugated only when it is read, and which other views refuse.
    "conj": Inverse(_never),
    "arange": Inverse(_arange),
    "einsum": Inverse(_einsum),
    "tensordot": Inverse(_tensordot),
    "_cdist_forward": Inverse(_cdist),
    "cdist": Inverse(_cdist),
    "_fft_r2c": Inverse(_fft_r2c),
    "_fft_c2r": Inverse(_fft_c2r),
    "stft.default": Inverse(lambda center, **rest: None if center else rest),
    "convolution": Inverse(_convolution),
    "embedding": Inverse(_embedding),
    "native_dropout": Inverse(dict, resolve(refs.nn.functional.dropout)),
    "_pad_circular": Inverse(lambda mode, **rest: rest if mode == "circular" else None),
    **dict.fromkeys(("nll_loss", "nll_loss_forward"), Inverse(functools.partial(_of_rank, (1, 2)))),
    **dict.fromkeys(
        ("nll_loss2d", "nll_loss2d_forward"), Inverse(functools.partial(_of_rank, [4]))
    ),
    "_ctc_loss": Inverse(_ctc_loss),
    # It aligns a causal mask at the end.
    "_scaled_dot_product_flash_attention": Inverse(
        lambda is_causal, **rest: None if is_causal else rest
    ),
    "_scaled_dot_product_flash_attention_for_cpu": Inverse(_attention_on_cpu),
    # In training these return the statistics that the op writes.
    "_batch_norm_with_update_functional": Inverse(_never),
    "_native_batch_norm_legit_functional": Inverse(
        lambda **given: None if given["training"] else given
    ),
    "_assert_async": Inverse(_assertion, prims.check),
    **dict.fromkeys(
        ("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"), Inverse(_embedding_bag)
    ),
    # These return every result, where the op returns those that were asked for.
    **dict.fromkeys(
        ("_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"), Inverse(_never)
    ),
    # A graph has its sizes as symbols, and strides only as guards.
    **{
        f"sym_{query}": Inverse(_never, SCALAR)
        for query in ("size", "stride", "numel", "storage_offset", "is_contiguous")
    },
    **{f"grid_sampler_{n}d": Inverse(functools.partial(_grid_sampler, n)) for n in (2, 3)},
    **{
        f"_upsample_{mode}2d_aa": Inverse(functools.partial(_upsample, (mode, 2, True)))
        for mode in ("bilinear", "bicubic", "lanczos")
    },
}
for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _MODES = {f"upsample_{mode}": mode for mode in ("nearest", _linear, "bicubic")}
    INVERSES |= {
        f"reflection_pad{_rank}d": Inverse(functools.partial(_pad, "reflect", _rank)),
        f"replication_pad{_rank}d": Inverse(functools.partial(_pad, "replicate", _rank)),
        f"max_pool{_rank}d_with_indices": _POOL,
        f"adaptive_max_pool{_rank}d": _POOL,
        **{
            f"{name}{_rank}d": Inverse(functools.partial(_upsample, (mode, _rank, False)))
            for name, mode in (_MODES | {"_upsample_nearest_exact": "nearest-exact"}).items()
        },
    }
