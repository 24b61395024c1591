"""How every loss turns its terms into a result: the `reduction` argument and its older spelling."""

from refs.core import FLOATING, DType, Shape, Tensor, cast
from refs.core.orders import pointwise_order

#: In the order in which ATen numbers them.
REDUCTIONS = ("none", "mean", "sum")

REDUCED = """
A `reduction` of 'none' returns the terms, and 'sum' and 'mean' reduce them all to a 0-d tensor.
Half precision is computed in float32 and rounded once. The mean of no terms is NaN.
"""

#: For the losses that also take `size_average` and `reduce`.
REDUCED_WITH_FLAGS = f"""{REDUCED}
The deprecated flags replace `reduction` if either is given: `reduce=False` means 'none', otherwise
`size_average=False` means 'sum', and anything else 'mean'.
"""


def chosen_reduction(
    op: str, reduction: str, size_average: bool | None = None, reduce: bool | None = None
) -> str:
    """'none', 'sum' or 'mean'. The legacy flags win if either is given, and default to true."""
    if size_average is not None or reduce is not None:
        if reduce is not None and not reduce:
            return "none"
        return "mean" if size_average is None or size_average else "sum"
    if reduction not in REDUCTIONS:
        raise ValueError(f"{op}: reduction must be 'none', 'sum' or 'mean', got {reduction!r}.")
    return reduction


def reduced(terms: Tensor, reduction: str, dtype: DType, weights: Tensor | None = None) -> Tensor:
    """`terms`, their sum or their mean, rounded to `dtype` if that is floating.

    With `weights`, the mean divides by their sum.
    """
    if reduction == "mean":
        terms = terms.mean() if weights is None else terms.sum() / weights.sum()
    elif reduction == "sum":
        terms = terms.sum()
    return cast(terms, dtype) if dtype in FLOATING else terms


def input_first(out: Tensor, input: Tensor, target: Tensor) -> Shape:
    """The order in memory of unreduced terms whose formula in PyTorch starts from the input."""
    return pointwise_order(out, input, target)


def target_first(out: Tensor, input: Tensor, target: Tensor) -> Shape:
    """That of terms whose formula starts from the target."""
    return pointwise_order(out, target, input)
