"""Reductions and normalisations of the elements that a mask keeps, as in `torch.masked`."""

from refs.core.namespaces import export
from refs.masked.operators import *
from refs.masked.statistics import *

export(__name__)
