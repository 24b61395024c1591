"""The methods of Tensor from this family."""

from refs.core import inplace
from refs.core.handle import TensorCore
from refs.reductions import (
    distinct,
    exponentials,
    extrema,
    moments,
    norms,
    scans,
    searching,
    sorting,
    sums,
)


class ReductionMethods(TensorCore):
    """Reductions, scans, sorting and searching."""

    all = sums.all
    any = sums.any
    count_nonzero = sums.count_nonzero
    nansum = sums.nansum
    prod = sums.prod
    sum = sums.sum
    sum_to_size = sums.sum_to_size
    trace = sums.trace

    amax = extrema.amax
    amin = extrema.amin
    aminmax = extrema.aminmax
    argmax = extrema.argmax
    argmin = extrema.argmin
    max = extrema.max
    min = extrema.min

    mean = moments.mean
    nanmean = moments.nanmean
    std = moments.std
    var = moments.var
    dist = norms.dist
    norm = norms.norm
    renorm = norms.renorm
    renorm_ = inplace(norms.renorm)
    log_softmax = exponentials.log_softmax
    logsumexp = exponentials.logsumexp
    softmax = exponentials.softmax

    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = inplace(scans.cumprod)
    cumsum = scans.cumsum
    cumsum_ = inplace(scans.cumsum)
    diff = scans.diff
    logcumsumexp = scans.logcumsumexp

    argsort = sorting.argsort
    kthvalue = sorting.kthvalue
    median = sorting.median
    msort = sorting.msort
    sort = sorting.sort
    topk = sorting.topk
    bincount = searching.bincount
    unique = distinct.unique
    unique_consecutive = distinct.unique_consecutive
