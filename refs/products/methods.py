"""The methods of Tensor from this family."""

from refs.core import inplace
from refs.core.handle import TensorCore
from refs.products import contractions, matrices, vectors


class ProductMethods(TensorCore):
    """Matrix and tensor products."""

    matmul = __matmul__ = matrices.matmul
    __rmatmul__ = matrices.rmatmul
    mm = matrices.mm
    bmm = matrices.bmm
    mv = matrices.mv
    dot = matrices.dot
    vdot = matrices.vdot
    addmm = matrices.addmm
    addmm_ = inplace(matrices.addmm)
    addmv = matrices.addmv
    addmv_ = matrices.addmv_
    addbmm = matrices.addbmm
    addbmm_ = inplace(matrices.addbmm)
    baddbmm = matrices.baddbmm
    baddbmm_ = inplace(matrices.baddbmm)

    outer = ger = vectors.outer
    addr = vectors.addr
    addr_ = inplace(vectors.addr)
    kron = vectors.kron
    cross = vectors.cross
    inner = contractions.inner
