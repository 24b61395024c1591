"""Random operators."""

from refs.core.namespaces import export
from refs.sampling.distributions import *
from refs.sampling.factories import *
from refs.sampling.seeding import *

export(__name__)
