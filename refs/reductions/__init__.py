"""Reductions, scans, sorting and searching."""

from refs.core.namespaces import export
from refs.reductions.distinct import *
from refs.reductions.exponentials import *
from refs.reductions.extrema import *
from refs.reductions.moments import *
from refs.reductions.norms import *
from refs.reductions.scans import *
from refs.reductions.searching import *
from refs.reductions.sorting import *
from refs.reductions.sums import *

export(__name__)
