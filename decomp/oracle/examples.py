"""The calls that a kernel is tried on when its user gives an example, or a way to make one."""

import inspect
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from decomp.oracle import pytorch
from decomp.oracle.arrays import laid_out
from decomp.oracle.calls import Call
from decomp.oracle.candidates import tensors_among
from decomp.oracle.entries import entry_of
from decomp.oracle.inputs import variations
from decomp.oracle.inputs.families import Family
from decomp.oracle.inputs.given import as_pair, plain
from decomp.oracle.inputs.regimes import Regime
from decomp.oracle.inputs.sizes import Choice, Sizes
from decomp.oracle.inputs.variations import Variation
from decomp.oracle.noise.simulation import TooLargeToCheckError, require_memory
from decomp.oracle.references import Reference, Traced
from prims import dtypes
from prims.core import Op
from refs.core import is_tensor

#: Sizes whose product is more than this are not put to the user's function, which would allocate.
_MOST_PRODUCT = 2**27


@dataclass(frozen=True)
class Example:
    """A user's call, and what its tensors were like."""

    call: Call
    arrays: str
    devices: tuple[str, ...]
    requires_grad: tuple[bool, ...]

    @classmethod
    def of(cls, like: object) -> "Example":
        """Read a tensor, a tuple of arguments, a dict of them, or a pair `(args, kwargs)`."""
        given = as_pair(like)
        if isinstance(like, Mapping):
            given = Call((), dict(like))
        given = given or Call(tuple(like) if isinstance(like, tuple | list) else (like,), {})
        tensors = tensors_among(given)
        if not tensors:
            raise TypeError(
                "check: like must be a tuple of arguments with a tensor among them, or a function "
                f"that gives one; got {type(like).__name__}."
            )
        require_memory(inputs=sum(math.prod(x.shape) for x in tensors))
        theirs = list(filter(pytorch.is_tensor, tensors))
        if not all(map(pytorch.is_plain, theirs)):
            raise TypeError("check: the example's tensors must be strided, and hold data.")
        arrays = "torch" if theirs else "refs" if any(map(is_tensor, tensors)) else "numpy"
        return cls(
            replace(given.map(plain, object).map(lambda x: laid_out(x, x)), label="the example"),
            arrays,
            tuple(str(x.device) if pytorch.is_tensor(x) else "cpu" for x in tensors),
            tuple(getattr(x, "requires_grad", False) for x in tensors),
        )


class Trial(NamedTuple):
    """One call to make: its sizes, and its kind of values or None for the example's own."""

    sizes: Choice
    variation: Variation | None = None


class Examples:
    """What `like` and `sizes` stand for."""

    def __init__(self, like: object, sizes: Mapping[str, Sequence[int]] | None, seed: int) -> None:
        if sizes is not None and not callable(like):
            raise TypeError(
                "check: with sizes, like must be a function from those sizes to an example call, "
                "such as lambda n: (torch.randn(n),)."
            )
        self._make: Callable[..., object] = like if callable(like) else lambda: like
        self._sizes, self._seed = None if sizes is None else Sizes(sizes), seed
        self._ordinary = self._sizes.ordinary() if self._sizes else {}
        try:
            inspect.signature(self._make).bind(**self._ordinary)
        except TypeError as error:
            names = ", ".join(self._ordinary) or "that sizes= gives, and there are none"
            raise TypeError(
                f"check: the function like must take the sizes {names}: {error}."
            ) from None
        self.first = self._example(self._ordinary)
        self._latest = self._ordinary, self.first
        #: For the latest example, on how many elements the reference fails.
        self._failures: float | None = None

    def trials(self, reference: Reference, varies_state: bool, is_brief: bool) -> Iterator[Trial]:
        """The example and each variation at ordinary sizes; then the edges of the sizes."""
        yield Trial(self._ordinary)
        chosen = [x for x in variations.VARIATIONS if varies_state or not x.varies_state]
        operands = sum(x.dtype in dtypes.ANY_INEXACT for x in self.first.call.arrays())
        chosen = [x for x in chosen if x.operands <= operands]
        if is_brief:
            chosen = [x for x in chosen if x in variations.VARIATIONS[: variations.ESSENTIAL]]
        chosen += _specials(reference.op) if reference.op else []
        yield from (Trial(self._ordinary, variation) for variation in chosen)
        for choice in self._sizes.edges(np.random.default_rng(self._seed)) if self._sizes else ():
            yield from (Trial(choice), Trial(choice, variations.SPIKES))

    def traced(self, reference: Reference, backward: bool) -> Traced:
        """The reference's graph at the ordinary sizes."""
        return reference.traced(replace(self.first.call, state=reference.state), backward)

    def smaller(self, trial: Trial) -> Iterator[Trial]:
        """The trial at smaller sizes that are allowed."""
        choices = self._sizes.smaller(trial.sizes) if self._sizes else ()
        return (Trial(choice, trial.variation) for choice in choices)

    def call(self, trial: Trial, reference: Reference) -> Call | None:
        """The call of a trial; None if the reference itself fails on such values."""
        if trial.sizes != self._latest[0]:
            self._latest, self._failures = (trial.sizes, self._example(trial.sizes)), None
        example = replace(self._latest[1].call, state=reference.state)
        found: Call | None = example
        if variation := trial.variation:
            rng = np.random.default_rng([self._seed, zlib.crc32(variation.name.encode())])
            calls = variations.varied(example, variation, reference.buffers(), rng)
            if self._failures is None:
                self._failures = _failures(reference, example)
            most = math.inf if variation.is_special else self._failures
            found = next((call for call in calls if _failures(reference, call) <= most), None)
        sizes = ", ".join(f"{name}={size}" for name, size in trial.sizes.items())
        return found and replace(
            found, label=f"{found.label}, with {sizes}" if sizes else found.label
        )

    def _example(self, choice: Choice) -> Example:
        if math.prod(choice.values()) > _MOST_PRODUCT:
            raise TooLargeToCheckError(f"check: the sizes {choice} are too large to try together.")
        with pytorch.seeded(self._seed):
            return Example.of(self._make(**choice))


def _specials(op: Op) -> list[Variation]:
    """NaN and infinities are tried on an op of ours that meets them in its own calls too."""
    entry = entry_of(op)
    regimes = entry.inputs.regimes if isinstance(entry.inputs, Family) else ()
    found = {Regime.NAN: variations.WITH_NAN, Regime.INFINITE: variations.WITH_INFINITIES}
    return [variation for regime, variation in found.items() if entry.formula or regime in regimes]


def _failures(reference: Reference, call: Call) -> float:
    """How many elements of the reference's results are not finite; all, if it raises."""
    run = reference.written.run(call)
    if run.error:
        return math.inf
    arrays = (x for x in (*run.results, *run.handed) if isinstance(x, np.ndarray))
    with np.errstate(invalid="ignore"):
        return sum(int((~np.isfinite(x)).sum()) for x in arrays if x.dtype in dtypes.ANY_INEXACT)
