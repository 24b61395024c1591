"""The methods of Tensor from this family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prims.generator import Generator
from refs.core import inplace
from refs.core.handle import TensorCore
from refs.core.variants import run_in_place
from refs.sampling import distributions, fills

if TYPE_CHECKING:
    from refs import Tensor


class SamplingMethods(TensorCore):
    """Random operators."""

    bernoulli = distributions.bernoulli
    multinomial = distributions.multinomial
    cauchy_ = inplace(fills.cauchy)
    exponential_ = inplace(fills.exponential)
    geometric_ = inplace(fills.geometric)
    log_normal_ = inplace(fills.log_normal)
    uniform_ = inplace(fills.uniform)

    def bernoulli_(self, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
        """Fill with 1 at probability `p`, and else with 0."""
        options = {"generator": generator}
        return run_in_place("bernoulli_", distributions.bernoulli, (self, p), options)

    def normal_(
        self, mean: float = 0, std: float = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with normal draws."""
        options = {"generator": generator}
        return run_in_place("normal_", fills.normal_functional, (self, mean, std), options)

    def random_(self, *bounds: int | None, **options: Any) -> Tensor:
        """Fill with integers in [from, to), called as `random_([[from,] to])`."""
        bounds += tuple(options.pop(name) for name in ("from", "to") if name in options)
        bounds = (0, None) if not bounds else (0, *bounds) if len(bounds) == 1 else bounds
        return run_in_place("random_", fills.random, (self, *bounds), options)
