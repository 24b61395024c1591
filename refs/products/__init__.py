"""Matrix and tensor products."""

from refs.core.namespaces import export

export(__name__)
