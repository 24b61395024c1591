"""The methods of Tensor from this family."""

from typing import Any

import numpy as np

from refs.core import inplace
from refs.core.handle import TensorCore, as_read
from refs.indexing import advanced, finding, gathering, in_place, runs, scattering, subscripts
from refs.indexing.in_place import inplace_along


class IndexingMethods(TensorCore):
    """Operators that read or write elements by their position."""

    def item(self) -> Any:
        """The only element, as a Python number. That of a constant is known even to a trace."""
        value = self._current()
        is_known = type(value) is np.ndarray and value.size == 1
        return as_read(value).item() if is_known else finding.item(self)  # type: ignore[arg-type]

    __getitem__ = subscripts.getitem
    __setitem__ = subscripts.setitem
    fill_diagonal_ = in_place.fill_diagonal_
    index_put = advanced.index_put
    index_put_ = advanced.index_put_
    fill_diagonal_ = scattering.fill_diagonal_

    argwhere = finding.argwhere
    masked_select = finding.masked_select
    nonzero = finding.nonzero

    gather = gathering.gather
    index_select = gathering.index_select
    take = gathering.take
    take_along_dim = gathering.take_along_dim
    repeat_interleave = runs.repeat_interleave

    index_add = scattering.index_add
    index_add_ = inplace_along(scattering.index_add)
    index_copy = scattering.index_copy
    index_copy_ = inplace_along(scattering.index_copy)
    index_fill = scattering.index_fill
    index_fill_ = inplace(scattering.index_fill, fill=True)
    index_reduce = scattering.index_reduce
    index_reduce_ = inplace_along(scattering.index_reduce)
    masked_scatter = scattering.masked_scatter
    masked_scatter_ = inplace(scattering.masked_scatter)
    put = scattering.put
    put_ = inplace(scattering.put)
    scatter = scattering.scatter
    scatter_ = inplace_along(scattering.scatter)
    scatter_add = scattering.scatter_add
    scatter_add_ = inplace_along(scattering.scatter_add)
    scatter_reduce = scattering.scatter_reduce
    scatter_reduce_ = inplace_along(scattering.scatter_reduce)
