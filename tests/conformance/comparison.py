"""Running one program on PyTorch and on refs, and deciding whether the two agree."""

import builtins
import functools
import textwrap
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import decomp
import refs
from decomp.oracle.truth import formula_of
from prims import dtypes
from refs.core.ref import REFS
from tests.conformance.conversion import (
    OutOfScopeError,
    copied,
    is_tensor,
    leaves,
    mapped,
    tensors,
    to_numpy,
    to_refs,
    with_tensors,
)

#: The relative and absolute tolerances of `torch.testing.assert_close`.
_TOLERANCES = {
    refs.float16: (1e-3, 1e-5),
    refs.bfloat16: (1.6e-2, 1e-5),
    refs.float32: (1.3e-6, 1e-5),
    refs.float64: (1e-7, 1e-7),
}
#: A failure is called narrow within this multiple of the tolerances. It fails all the same.
_NARROW = 16


class MismatchError(Exception):
    """refs and its witness disagree."""


class Call(NamedTuple):
    """Arguments, with PyTorch's tensors."""

    args: tuple
    kwargs: dict

    def __str__(self):
        shown = mapped(lambda x: _Shown(x) if is_tensor(x) else x, self)
        parts = [*map(repr, shown[0]), *(f"{k}={v!r}" for k, v in shown[1].items())]
        return f"({', '.join(textwrap.shorten(part, 80, placeholder='...') for part in parts)})"


class _Shown(NamedTuple):
    tensor: torch.Tensor

    def __repr__(self):
        x = self.tensor
        text = f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}"
        if not x.is_contiguous():
            text += f"/{x.stride()}"
        return f"{text}={to_numpy(x.reshape(())).item():.6g}" if x.numel() == 1 else text


def described(error):
    """An exception on one line, with the place in our source that raised it."""
    if isinstance(error, MismatchError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]} [{place}:{frame.lineno}]"


def _wide(array):
    return array.astype(np.complex128 if array.dtype in dtypes.COMPLEX else np.float64)


def _close(got, want, dtype, slack=1):
    if dtype not in dtypes.INEXACT:
        return got == want
    relative, absolute = _TOLERANCES[dtypes.INFO[dtype].real]
    return np.isclose(_wide(got), _wide(want), relative * slack, absolute * slack, equal_nan=True)


@np.errstate(all="ignore")
def _require_same_values(got, want, witnesses, operands):
    if got.tobytes() == want.tobytes():
        return
    good, better = _close(got, want, got.dtype), None
    for witness in witnesses:
        if good.all():
            return
        if (other := witness(want, ~good)) is not None and other.shape == got.shape:
            better = other
            good = good | _close(got, other.astype(got.dtype), got.dtype)
            good |= abs(_wide(got) - _wide(other)) < abs(_wide(want) - _wide(other))
    if good.all():
        return
    at = tuple(np.argwhere(~good)[0].tolist())
    verb = "narrowly differ" if (good | _close(got, want, got.dtype, _NARROW)).all() else "differ"
    text = f"{np.sum(~good)} of {got.size} {verb}; at {at} got {got[at]}, expected {want[at]}"
    if better is not None:
        text += f" (more exactly {better[at]})"
    if operands and all(x.ndim <= got.ndim and _broadcasts(x, got) for x in operands):
        text += f" for {', '.join(str(np.broadcast_to(x, got.shape)[at]) for x in operands[:3])}"
    raise MismatchError(text)


def _broadcasts(x, to):
    return all(n in (1, m) for n, m in zip(x.shape[::-1], to.shape[::-1], strict=False))


def _structure(x):
    """The nesting of a result, with the fields of a named tuple."""
    if not isinstance(x, list | tuple):
        return "tensor" if is_tensor(x) else type(x).__name__
    return getattr(x, "__match_args__", ()), [_structure(item) for item in x]


def _array(x):
    return to_numpy(x) if is_tensor(x) else np.asarray(x)


def require_same(got, want, *, values=True, witnesses=(), operands=(), what="result"):
    """Raise unless two nested results agree.

    An element may also be close to that of a witness, or closer to it than `want` is. From the
    index of a leaf, its wanted array and a mask of the doubtful, a witness gives an array or None.
    """
    if _structure(got) != _structure(want):
        raise MismatchError(f"{what} is {_structure(got)}, expected {_structure(want)}"[:300])
    pairs = list(zip(leaves(got), leaves(want), strict=True))
    for index, (x, y) in enumerate(pairs):
        if x is None:
            continue
        x, y, name = _array(x), _array(y), f"{what} {index}" if len(pairs) > 1 else what
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            raise MismatchError(
                f"{name} is {x.dtype}{list(x.shape)}, expected {y.dtype}{list(y.shape)}"
            )
        try:
            if values:
                asked = [functools.partial(witness, index) for witness in witnesses]
                _require_same_values(x, y, asked, operands)
        except MismatchError as error:
            raise MismatchError(f"{name}: {error}") from None


def _in_double(x):
    dtype = x.dtype if is_tensor(x) else x
    if not isinstance(dtype, torch.dtype) or not (dtype.is_floating_point or dtype.is_complex):
        return x
    wide = torch.complex128 if dtype.is_complex else torch.float64
    return x.detach().to(wide, copy=True) if is_tensor(x) else wide


def in_double(program, call):
    """The witness that is eager in double precision."""

    @functools.cache
    def results():
        args, kwargs = mapped(_in_double, copied(call))
        try:
            torch.set_default_dtype(torch.float64)
            return leaves(program(torch, *args, **kwargs))
        except Exception:
            return []
        finally:
            torch.set_default_dtype(torch.float32)

    return lambda index, *_: _array(results()[index]) if index < len(results()) else None


def by_formula(name, call):
    """The witness that is `decomp.exact`, for finite operands of an op that has a formula."""

    def witness(index, want, doubtful):
        if name not in REFS or formula_of(REFS[name]) is None:
            return None
        args, kwargs = to_refs(
            Call(call.args, {k: v for k, v in call.kwargs.items() if k != "out"})
        )
        operands = [np.broadcast_to(to_numpy(x), want.shape) for x in tensors((args, kwargs))]
        asked = np.logical_and.reduce([doubtful, *(np.isfinite(_wide(x)) for x in operands)])
        if not np.any(asked):
            return None
        given = zip(tensors((args, kwargs)), operands, strict=True)
        args, kwargs = with_tensors((args, kwargs), (y[asked] if x.ndim else x for x, y in given))
        exact = want.copy()
        exact[asked] = decomp.exact(name, *args, **kwargs)
        return exact

    return witness


def run_eager(program, call):
    """Eager's result, the arguments as it left them, and whether it drew random numbers."""
    args, kwargs = copied(call)
    before = torch.get_rng_state()
    result = program(torch, *args, **kwargs)
    return result, (args, kwargs), not torch.equal(before, torch.get_rng_state())


def _aliases(result, arguments):
    """For each tensor in `result`, the positions of the arguments whose memory it shares."""
    given = [to_numpy(x) for x in tensors(arguments)]
    return [
        [i for i, other in enumerate(given) if np.may_share_memory(to_numpy(x), other)]
        for x in tensors(result)
        # PyTorch conjugates and negates lazily, in a view; we have no such views.
        if not isinstance(x, torch.Tensor) or not (x.is_conj() or x.is_neg())
    ]


def _require_refusal(program, ours, expected):
    kind = next(c for c in type(expected).__mro__ if hasattr(builtins, c.__name__))
    wanted = f"{kind.__name__}: {' '.join(str(expected).split())[:120]}"
    try:
        program(refs, *ours[0], **ours[1])
    except kind:
        return
    except Exception as error:
        raise MismatchError(f"raised {described(error)}, expected {wanted}") from None
    raise MismatchError(f"raised nothing, expected {wanted}")


def lacks_kernel(error):
    """Whether eager refuses only for want of a CPU kernel, which binds no one."""
    return "not implemented for '" in str(error)


def compare(program, call, *, values=True, aliasing=True, excused=lacks_kernel, witnesses=()):
    """Raise unless `program` has the same outcome on refs as on PyTorch, side effects included."""
    ours = to_refs(call)
    try:
        want, theirs, random = run_eager(program, call)
    except Exception as expected:
        if excused(expected):
            raise OutOfScopeError from expected
        _require_refusal(program, ours, expected)
        return
    got = program(refs, *ours[0], **ours[1])
    values = values and not random
    operands = [to_numpy(x) for x in tensors(call)]
    witnesses = [in_double(program, call), *witnesses]
    require_same(got, want, values=values, witnesses=witnesses, operands=operands)
    shared, expected = _aliases(got, ours), _aliases(want, theirs)
    if aliasing and len(shared) == len(expected) and shared != expected:
        raise MismatchError(f"the results alias the arguments {shared}, expected {expected}")
    returned = {id(x) for x in tensors(want)}
    pairs = zip(tensors(ours), tensors(theirs), strict=True)
    for index, (x, y) in enumerate(pairs):
        if id(y) in returned and not any(x is result for result in tensors(got)):
            if y._version > 1:
                raise MismatchError(f"argument {index} was written, but is not the result")
        elif not any(index in positions for positions in expected):
            require_same(x, y, values=values, what=f"argument {index} afterwards")
