"""The members of `refs.special` that load on first use. Every name here is public."""

from refs.special.bessel import *
from refs.special.hurwitz import *
from refs.special.polynomials import *
