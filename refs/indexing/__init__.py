"""Operators that read or write elements by their position."""

from refs.core.namespaces import export
from refs.indexing.advanced import *
from refs.indexing.finding import *

export(__name__)
