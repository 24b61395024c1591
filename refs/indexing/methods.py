"""The methods of Tensor from this family."""

from refs.core import inplace
from refs.core.handle import TensorCore
from refs.indexing import advanced, finding, subscripts


class IndexingMethods(TensorCore):
    """Operators that read or write elements by their position."""

    __getitem__ = subscripts.getitem
    __setitem__ = subscripts.setitem
    index_put = advanced.index_put
    index_put_ = inplace(advanced.index_put)

    argwhere = finding.argwhere
    item = finding.item
    masked_select = finding.masked_select
    nonzero = finding.nonzero
