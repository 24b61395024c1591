"""Looking rows up by index: embeddings, bags of them, and one-hot vectors."""

import math

import prims
from prims.core import using
from prims.dtypes import int64
from prims.layout import equal_shapes
from prims.symbolic import definitely, expect
from refs.core import FLOATING, INEXACT, NEVER, Rounding, Tensor, cast, ref, require_dtype, widened
from refs.creation import arange
from refs.elementwise import where
from refs.indexing.gathering import as_index
from refs.reductions.norms import vector_norm
from refs.shapes import constant_pad_nd

__all__ = ["embedding", "embedding_bag", "one_hot"]

_LOOK_UP = """
The indices are int32 or int64, and one that is negative or past the last row is an error.
`padding_idx` may count from the end. With `max_norm`, each row that is used and whose
`norm_type`-norm exceeds it is first multiplied by `max_norm / (norm + 1e-7)`, in `weight` itself.
`scale_grad_by_freq` divides a row's gradient by the number of times that `input` names it. The
gradient is dense whatever `sparse` says.
"""


def _padding_row(op: str, padding_idx: int, weight: Tensor, error: type[Exception]) -> int:
    count = weight.shape[0]
    if not -count <= padding_idx < count:
        raise error(f"{op}: padding_idx {padding_idx} is not among the {count} rows of weight.")
    return padding_idx % count


def occurrences(indices: Tensor, size: int) -> Tensor:
    """How often each number below `size` is among `indices`. Unlike bincount, it reads no data."""
    return indices.new_zeros(size).index_add(0, indices, indices.new_ones(indices.shape))


def _renormalize(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    """Scale down, in place, those rows at `indices` whose norm is above `max_norm`."""
    with using(grad=False):
        rows = widened(prims.stop_gradient(weight).index_select(0, indices))
        norms = vector_norm(rows, norm_type, 1, True)
        rows = where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
        weight.index_copy_(0, indices, cast(rows, weight.dtype))


def _look_up(
    op: str,
    input: Tensor,
    weight: Tensor,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
) -> Tensor:
    """The rows of `weight` at the flattened `input`."""
    indices = as_index(op, input).flatten()
    if max_norm is not None:
        _renormalize(weight, indices, max_norm, norm_type)
    rows = weight.index_select(0, indices)
    if not scale_grad_by_freq or rows.dtype not in INEXACT:
        return rows
    counts = occurrences(indices, weight.shape[0])
    fixed = prims.stop_gradient(rows)
    # The difference is 0, and carries the gradient.
    difference = where(fixed.isfinite(), fixed - rows, 0)
    return fixed - difference / counts.index_select(0, indices).unsqueeze(1)


@ref(
    rounding=lambda max_norm: Rounding.SEVERAL if max_norm else NEVER,
    mutates=["weight"],
    notes=_LOOK_UP,
)
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`weight[input]`: indices of any shape and a table of `(rows, D)` give `(..., D)`.

    The row `padding_idx` is returned like any other, but gets no gradient.

    >>> embedding(tensor([2, 0]), arange(6.0).view(3, 2))
    tensor([[4., 5.],
            [0., 1.]])
    """
    if weight.ndim != 2:
        raise RuntimeError(f"embedding: weight must be 2-d, got shape {weight.shape}.")
    if padding_idx is not None:
        padding_idx = _padding_row("embedding", padding_idx, weight, AssertionError)
    rows = _look_up("embedding", input, weight, max_norm, norm_type, scale_grad_by_freq)
    rows = rows.reshape(*input.shape, weight.shape[1])
    if padding_idx is None:
        return rows
    return where((input == padding_idx).unsqueeze(-1), prims.stop_gradient(rows), rows)


def bags_of(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags, which also marks an index that is in none."""
    if input.ndim == 2 and offsets is None:
        return arange(input.shape[0]).repeat_interleave(input.shape[1]), input.shape[0]
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError(
            "embedding_bag: expected a 2-d input and no offsets, or a 1-d input and 1-d offsets, "
            f"got shapes {input.shape} and {None if offsets is None else offsets.shape}."
        )
    starts = as_index("embedding_bag", offsets)
    length, count = input.shape[0], offsets.shape[0] - include_last_offset
    if not expect(count >= 0):
        raise RuntimeError("embedding_bag: include_last_offset needs at least one offset.")
    problem = f"embedding_bag: offsets must start at 0 and ascend to at most {length}."
    for condition in (starts[:1] == 0, starts[:-1] <= starts[1:], starts <= length):
        prims.check(condition, problem)
    return occurrences(starts[1:], length + 1)[:length].cumsum(0), count


def first_maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """The first row that is greatest in each column of each bag; for an empty bag, one past all."""
    length, width = rows.shape
    data, places = prims.stop_gradient(rows), bags.unsqueeze(1).expand(length, width)
    greatest = data.new_full((count, width), -math.inf).scatter_reduce(0, places, data, "amax")
    is_greatest = (data == greatest.index_select(0, bags)) | data.isnan()
    candidates = where(is_greatest, arange(length).unsqueeze(1), length)
    return bags.new_full((count, width), length).scatter_reduce(0, places, candidates, "amin")


def _check_bag_options(
    input: Tensor, weight: Tensor, mode: str, scaled_or_sparse: bool, factors: Tensor | None
) -> None:
    if weight.ndim != 2:
        raise ValueError(f"embedding_bag: weight must be 2-d, got shape {weight.shape}.")
    require_dtype("embedding_bag", weight.dtype, FLOATING, "weight")
    if mode == "max" and scaled_or_sparse:
        raise ValueError("embedding_bag: mode 'max' takes neither scale_grad_by_freq nor sparse.")
    if factors is None:
        return
    if not equal_shapes(factors.shape, input.shape):
        raise ValueError(
            f"embedding_bag: per_sample_weights must have shape {input.shape}, got {factors.shape}."
        )
    if mode != "sum":
        raise NotImplementedError(
            f"embedding_bag: per_sample_weights needs mode 'sum', not {mode!r}."
        )
    require_dtype("embedding_bag", factors.dtype, frozenset({weight.dtype}), "per_sample_weights")


@ref(mutates=["weight"], modes={"mode": ("sum", "mean", "max")}, notes=_LOOK_UP)
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The 'sum', 'mean' or 'max' of the rows of `weight` that each bag of indices names.

    A floating table of `(rows, D)` gives `(bags, D)`. The bags are the rows of a 2-d `input`, or
    the runs of a 1-d one that start at `offsets`, which begin with 0 and never decrease. The last
    run goes to the end of `input`, unless `include_last_offset` makes the last offset its end.

    An index equal to `padding_idx` is left out, and does not count toward a mean. An empty bag
    gives zeros. In the mode 'sum', each row may be multiplied by its element of
    `per_sample_weights`, which has the shape of `input`. In 'max', NaN propagates, and the first of
    equal elements gets the gradient; that mode refuses `scale_grad_by_freq` and `sparse`.

    >>> table = tensor([[1.0], [3.0], [8.0]])
    >>> embedding_bag(tensor([0, 1, 2]), table, offsets=tensor([0, 2, 2]))
    tensor([[2.],
            [0.],
            [8.]])
    """
    _check_bag_options(input, weight, mode, scale_grad_by_freq or sparse, per_sample_weights)
    bags, count = bags_of(input, offsets, include_last_offset)
    if padding_idx is not None:
        padding_idx = _padding_row("embedding_bag", padding_idx, weight, RuntimeError)
        bags = where(input.flatten() == padding_idx, count, bags)
    rows = widened(
        _look_up("embedding_bag", input, weight, max_norm, norm_type, scale_grad_by_freq)
    )
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.flatten().unsqueeze(1)
    # One bag more collects what is left out.
    if mode == "max":
        result = constant_pad_nd(rows, (0, 0, 0, 1)).gather(0, first_maxima(rows, bags, count + 1))
    else:
        result = rows.new_zeros(count + 1, weight.shape[1]).index_add(0, bags, rows)
    if mode == "mean":
        result = result / occurrences(bags, count + 1).clamp(min=1).unsqueeze(1)
    return cast(result[:count], weight.dtype)


@ref()
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Zeros of `(*input.shape, num_classes)`, with a 1 at each index along the last dim.

    The input and the result are int64. An index that is negative, or not below `num_classes`, is an
    error. A `num_classes` of -1 is one more than the greatest index, so the input cannot be empty.

    >>> one_hot(tensor([2, 0]))
    tensor([[0, 0, 1],
            [1, 0, 0]])
    """
    require_dtype("one_hot", input.dtype, frozenset({int64}))
    if definitely(num_classes <= 0) and definitely(math.prod(input.shape) == 0):
        raise RuntimeError("one_hot: an empty input needs a positive num_classes.")
    if definitely(num_classes == -1):
        num_classes = prims.item(input.amax()) + 1  # type: ignore[assignment]
    prims.check(
        (input >= 0) & (input < num_classes),
        "one_hot: each class must be from 0 to num_classes - 1.",
    )
    return cast(input.unsqueeze(-1) == arange(num_classes), int64)
