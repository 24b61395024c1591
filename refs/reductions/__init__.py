"""Reductions, scans, sorting and searching."""

from refs.core.namespaces import export
from refs.reductions.sums import *

export(__name__)
