"""`gradcheck`: derivatives held against finite differences."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import prims
from prims import dtypes
from refs.autograd.forward_ad import dual_level, make_dual, unpack_dual
from refs.autograd.reverse import grad
from refs.core import Tensor
from refs.core.arguments import is_tensor

Matrix: TypeAlias = Sequence[Sequence[float]]


class GradcheckError(RuntimeError):
    """A derivative differs from its finite difference."""


def _inexact(results: object) -> list[Tensor]:
    results = results if isinstance(results, tuple | list) else [results]
    return [x for x in results if is_tensor(x) and x.dtype in dtypes.ANY_INEXACT]


def _directions(x: Tensor) -> list[Tensor]:
    """A unit step in each real coordinate of `x`, in the order of `_coordinates`."""
    count = math.prod(x.shape)
    steps = []
    for position in range(count):
        for unit in (1, 1j) if x.dtype in dtypes.COMPLEX else (1,):
            step = x.new_zeros(count)
            step[position] = unit
            steps.append(step.reshape(x.shape))
    return steps


def _coordinates(tensors: Sequence[Tensor | None], like: Sequence[Tensor]) -> list[float]:
    """The real numbers in `tensors`, of which None stands for zeros."""
    numbers: list[float] = []
    for x, model in zip(tensors, like, strict=True):
        for z in (model.new_zeros(model.shape) if x is None else x).reshape(-1).tolist():
            numbers += (z.real, z.imag) if model.dtype in dtypes.COMPLEX else (z,)
    return numbers


def gradcheck(
    func: Callable[..., object],
    inputs: object,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
) -> bool:
    """Whether the Jacobian of `func` in each input that requires grad matches central differences.

    The default tolerances are meant for float64. A mismatch raises RuntimeError, or with
    `raise_exception=False` gives False.
    """
    args: list[Any] = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    places = [i for i, x in enumerate(args) if is_tensor(x) and x.requires_grad]
    if not places:
        raise ValueError("gradcheck: at least one input must be a Tensor that requires grad.")
    if not (check_forward_ad or check_backward_ad):
        raise ValueError("gradcheck: both modes are switched off, so there is nothing to check.")
    for place in places:
        x = args[place].detach()

        def at(point: Tensor, place: int = place) -> list[Tensor]:
            return _inexact(func(*args[:place], point, *args[place + 1 :]))

        leaf = prims.clone(x).requires_grad_()
        outputs, steps = at(leaf), _directions(x)
        if not outputs:
            raise ValueError("gradcheck: the function returns no floating point or complex Tensor.")
        expected = [_difference(at(x + eps * step), at(x - eps * step), eps) for step in steps]
        jacobians: dict[str, Matrix] = {}
        if check_backward_ad:
            jacobians["reverse"] = _reverse_columns(outputs, leaf)
        if check_forward_ad:
            with dual_level():
                duals = (at(make_dual(prims.clone(x), step)) for step in steps)
                tangents = [[unpack_dual(y).tangent for y in ys] for ys in duals]
            jacobians["forward"] = [_coordinates(column, outputs) for column in tangents]
        for mode, columns in jacobians.items():
            if mismatch := _mismatch(columns, expected, atol, rtol):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"gradcheck: Jacobian mismatch in {mode} mode for input {place}: {mismatch}."
                )
    return True


def _difference(above: list[Tensor], below: list[Tensor], eps: float) -> list[float]:
    pairs = zip(_coordinates(above, above), _coordinates(below, below), strict=True)
    return [(a - b) / (2 * eps) for a, b in pairs]


def _reverse_columns(outputs: list[Tensor], leaf: Tensor) -> Matrix:
    rows = []
    for y in outputs:
        for step in _directions(y):
            found = grad(y, leaf, step, True, allow_unused=True) if y.requires_grad else [None]
            rows.append(_coordinates(found, [leaf]))
    return list(zip(*rows, strict=True))


def _mismatch(found: Matrix, expected: Matrix, atol: float, rtol: float) -> str | None:
    for column, pair in enumerate(zip(found, expected, strict=False)):
        for row, (slope, difference) in enumerate(zip(*pair, strict=True)):
            if not abs(slope - difference) <= atol + rtol * abs(difference):
                return (
                    f"the derivative of output element {row} in element {column} is {slope}, "
                    f"and the finite difference is {difference}"
                )
    return None
