"""Reading and writing by index."""

from refs.core.namespaces import export

export(__name__)
