"""Pointwise operators."""

from refs.core.namespaces import export
from refs.elementwise import methods as _methods  # noqa: F401 (it declares methods)
from refs.elementwise import operators as _operators  # noqa: F401 (it declares methods)
from refs.elementwise import reflected as reflected
from refs.elementwise.arithmetic import *
from refs.elementwise.bits import *
from refs.elementwise.closeness import *
from refs.elementwise.comparison import *
from refs.elementwise.complex_numbers import *
from refs.elementwise.division import *
from refs.elementwise.exponentials import *
from refs.elementwise.floats import *
from refs.elementwise.integrals import *
from refs.elementwise.powers import *
from refs.elementwise.rounding import *
from refs.elementwise.selection import *
from refs.elementwise.trigonometry import *

export(__name__)
