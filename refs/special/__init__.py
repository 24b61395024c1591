"""Special functions, as in `torch.special`."""

from refs.core.namespaces import export
from refs.special.aliases import *
from refs.special.entropy import *
from refs.special.normal import *

export(__name__)
