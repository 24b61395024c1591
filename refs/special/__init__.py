"""Special functions, as in `torch.special`."""

from typing import TYPE_CHECKING

from refs.core.namespaces import export
from refs.special.aliases import *
from refs.special.entropy import *
from refs.special.normal import *

if TYPE_CHECKING:
    from refs.special._deferred import *

export(__name__, deferred=True)
