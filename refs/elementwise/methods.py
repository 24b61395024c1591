"""The methods of Tensor from this family."""

from refs.core import inplace
from refs.core.handle import TensorCore
from refs.elementwise import arithmetic, selection


class ElementwiseMethods(TensorCore):
    """Pointwise operators."""

    add = __add__ = __radd__ = arithmetic.add
    add_ = __iadd__ = inplace(arithmetic.add)
    sub = __sub__ = arithmetic.sub
    sub_ = __isub__ = inplace(arithmetic.sub)
    mul = __mul__ = __rmul__ = arithmetic.mul
    mul_ = __imul__ = inplace(arithmetic.mul)
    div = __truediv__ = arithmetic.div
    neg = __neg__ = arithmetic.neg
    gt = __gt__ = selection.gt
    masked_fill = selection.masked_fill
    masked_fill_ = inplace(selection.masked_fill, fill=True)
