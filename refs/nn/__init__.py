"""The namespace of `functional`. Modules and optimisers are out of scope."""

from refs.nn import functional

__all__ = ["functional"]
