"""Random operators."""

from refs.core.namespaces import export
from refs.sampling import methods as _methods  # noqa: F401 (it declares methods)
from refs.sampling.distributions import *
from refs.sampling.factories import *
from refs.sampling.seeding import *

export(__name__)
