"""Pointwise operators."""

from refs.core.namespaces import export
from refs.elementwise.arithmetic import *
from refs.elementwise.selection import *

export(__name__)
