"""`Tensor.item`, which is more than its ref."""

from typing import Any

import numpy as np

from refs.core import Tensor, method, standing_for, value_of
from refs.core.access import as_read
from refs.indexing import finding


@method
@standing_for(finding.item)
def item(self: Tensor) -> Any:
    # The element of a constant is known even to a trace.
    value = value_of(self)
    if type(value) is np.ndarray and value.size == 1:
        return as_read(value).item()
    return finding.item(self)
