"""Connectionist temporal classification: the likelihood of a target under every alignment."""

import math
from collections.abc import Sequence

import prims
from prims.dtypes import int64
from prims.symbolic import definitely, expect
from refs.core import FLOATING, INTEGER, Tensor, cast, is_tensor, ref, require_dtype, sizes, widened
from refs.creation import arange, tensor
from refs.elementwise import where
from refs.nn.functional.loss_reduction import REDUCED, chosen_reduction, reduced
from refs.shapes import constant_pad_nd, stack

__all__ = ["ctc_loss"]


def _lengths(name: str, given: Tensor | Sequence[int], batch: int, most: int) -> Tensor:
    found = given if is_tensor(given) else tensor(sizes("ctc_loss", given), dtype=int64)
    require_dtype("ctc_loss", found.dtype, INTEGER, name)
    if not expect(found.numel() == batch):
        raise RuntimeError(f"ctc_loss: expected {batch} {name}, got shape {found.shape}.")
    found = cast(found, int64).reshape(batch)
    prims.check((found >= 0) & (found <= most), f"ctc_loss: {name} must be from 0 to {most}.")
    return found


def _padded_targets(targets: Tensor, lengths: Tensor, width: int, blank: int) -> Tensor:
    """The first `width` labels of each example, with `blank` after its last."""
    places, labels = arange(width), cast(targets, int64)
    is_label = places < lengths.unsqueeze(1)
    if targets.ndim == 2:
        return where(is_label, labels[:, :width], blank)
    prims.check(lengths.sum() == labels.shape[0], "ctc_loss: target_lengths must sum to targets'.")
    starts = (lengths.cumsum(0) - lengths).unsqueeze(1)
    return where(is_label, labels.take(where(is_label, starts + places, 0)), blank)


def _log_sum(terms: Tensor) -> Tensor:
    """`logsumexp` along dim 0, with a gradient of 0, and not NaN, where every term is -inf."""
    is_never = (terms == -math.inf).all(0)
    return where(is_never, -math.inf, where(is_never, 0, terms).logsumexp(0))


def _shifted(x: Tensor, by: int, fill: float) -> Tensor:
    return constant_pad_nd(x, (by, 0), fill)[:, : x.shape[1]]


def log_alphas(
    log_probs: Tensor, targets: Tensor, lengths: Tensor, width: int, blank: int
) -> Tensor:
    """At `[t, n, s]`, the log of the probability of being in state `s` after `t` steps.

    The states are the first `width` labels, with a blank before, between and after them.
    """
    steps, _, classes = log_probs.shape
    labels = _padded_targets(targets, lengths, width, blank)
    prims.check((labels >= 0) & (labels < classes), "ctc_loss: a target is not among the classes.")
    pairs = constant_pad_nd(labels.unsqueeze(2), (1, 0), blank).flatten(1)
    states = constant_pad_nd(pairs, (0, 1), blank)
    may_skip = states != _shifted(states, 2, blank)
    emitted = log_probs.gather(2, states.expand(steps, *states.shape))
    found = [_shifted(log_probs.new_full(states.shape, -math.inf), 1, 0)]
    for step in range(steps):
        last = found[-1]
        skipping = where(may_skip, _shifted(last, 2, -math.inf), -math.inf)
        ways = stack([last, _shifted(last, 1, -math.inf), skipping])
        found.append(_log_sum(ways) + emitted[step])
    return stack(found)


def _through_softmax(log_probs: Tensor, lengths: Tensor) -> Tensor:
    """Zero for each example, with a gradient of `exp(log_probs)` within its length."""
    fixed = prims.stop_gradient(log_probs)
    slope = fixed.exp()
    is_used = (arange(log_probs.shape[0]).unsqueeze(1) < lengths).unsqueeze(2)
    is_used = is_used & fixed.isfinite() & slope.isfinite()
    return (where(is_used, log_probs - fixed, 0) * where(is_used, slope, 0)).sum((0, 2))


@ref(notes=REDUCED)
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log of the total probability of the paths that spell each example's target.

    A path has one class for each of the first `input_lengths` steps of `log_probs`, which is
    `(T, [N,] C)`. It spells what is left once repeats are merged and then each `blank` is dropped.
    `targets` is `(N, S)`, of which each row's first `target_lengths` labels are read, or all the
    examples' labels in one row. A label outside `[0, C)` is an error.

    There is a term for each example. For the mean, each is first divided by its target's length, or
    by 1 if that is 0. A target that no path spells has a term of infinity and a gradient of NaN, or
    with `zero_infinity` zeros. As in PyTorch, the gradient is that of the logits behind a
    `log_softmax`: the derivative plus `exp(log_probs)`.

    >>> ctc_loss(full((2, 1, 2), 0.5).log(), tensor([[1]]), [2], [1]).neg().exp()
    tensor(0.7500)
    """
    reduction = chosen_reduction("ctc_loss", reduction)
    require_dtype("ctc_loss", log_probs.dtype, FLOATING)
    x = widened(log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs)
    if not (
        x.ndim == 3
        and expect(x.numel() > 0)
        and 0 <= blank < x.shape[2]
        and (targets.ndim == 1 or (targets.ndim == 2 and expect(targets.shape[0] == x.shape[1])))
    ):
        raise RuntimeError(
            "ctc_loss: expected log_probs of (T, N, C) or (T, C) that are not empty, targets of "
            f"(N, S) or (S,), and a blank below C; got {log_probs.shape}, {targets.shape}, {blank}."
        )
    steps, batch, _ = x.shape
    ends = _lengths("input_lengths", input_lengths, batch, steps)
    lengths = _lengths("target_lengths", target_lengths, batch, targets.shape[-1])
    # No path spells a target that has more labels than there are steps.
    width = steps if definitely(targets.shape[-1] > steps) else targets.shape[-1]
    alphas = log_alphas(x, targets, lengths, width, blank)
    final = alphas[ends, arange(batch)]
    from_end = 2 * lengths.unsqueeze(1) - arange(2 * width + 1)
    loss = -_log_sum(where((from_end == 0) | (from_end == 1), final, -math.inf).t())
    zero, is_infinite = _through_softmax(x, ends), loss == math.inf
    if zero_infinity:
        loss = where(is_infinite, 0, loss + zero)
    else:  # The product is 0 or infinite, and its gradient is 0 or NaN.
        loss = loss + zero + (1 + 0 * zero) * where(is_infinite, prims.stop_gradient(loss), 0)
    loss = loss / lengths.clamp(min=1) if reduction == "mean" else loss
    return reduced(loss.reshape(log_probs.shape[1:-1]), reduction, log_probs.dtype)
