"""Operators that read or write elements by their position."""

from refs.core.namespaces import export
from refs.indexing.advanced import *
from refs.indexing.finding import *
from refs.indexing.gathering import *
from refs.indexing.runs import *
from refs.indexing.scattering import *

export(__name__)
