"""The namespace of `windows`, as in `torch.signal`."""

from refs.signal import windows

__all__ = ["windows"]
