"""Special functions, as in `torch.special`."""

from refs.core.namespaces import export

export(__name__)
