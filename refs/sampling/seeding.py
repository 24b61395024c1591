"""The stream that random ops draw from unless they are given a Generator."""

from prims.generator import Generator, default_generator

__all__ = ["Generator", "default_generator", "initial_seed", "manual_seed", "seed"]


def manual_seed(seed: int) -> Generator:
    """Restart the default stream from `seed`, and return its generator."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Restart the default stream from an unpredictable seed, and return that seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default stream started from."""
    return default_generator.initial_seed()
