"""Random operators."""

from refs.core.namespaces import export

export(__name__)
