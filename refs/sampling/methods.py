"""The random methods of Tensor that are more than a ref's in-place variant."""

from prims.generator import Generator
from refs.core import Tensor, method
from refs.core.variants import run_in_place
from refs.sampling import distributions, fills


@method
def bernoulli_(
    self: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill with 1 at probability `p`, and else with 0."""
    return run_in_place("bernoulli_", distributions.bernoulli, (self, p), {"generator": generator})


@method
def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal draws."""
    options = {"generator": generator}
    return run_in_place("normal_", fills.normal_functional, (self, mean, std), options)


@method
def random_(self: Tensor, *bounds: object, **options: object) -> Tensor:
    """Fill with integers in [from, to), called as `random_([[from,] to])`."""
    bounds += tuple(options.pop(name) for name in ("from", "to") if name in options)
    bounds = (0, None) if not bounds else (0, *bounds) if len(bounds) == 1 else bounds
    return run_in_place("random_", fills.random, (self, *bounds), options)
