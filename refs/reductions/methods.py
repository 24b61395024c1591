"""The methods of Tensor from this family."""

from refs.core.handle import TensorCore
from refs.reductions import sums


class ReductionMethods(TensorCore):
    """Reductions, scans, sorting and searching."""

    sum = sums.sum
