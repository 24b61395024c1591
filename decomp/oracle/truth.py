"""What a call of an op must give: by its formula if it has one, and else through its prims."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Expr

from decomp.names import resolve
from decomp.oracle.entries import has_formula
from decomp.oracle.expected import Accuracy, Expected
from prims.core import STATE, Array, Attrs, Op, State
from prims.graph import substitute
from prims.values import array_under, as_value, quiet
from refs.core import is_tensor


def _data(x: object) -> object:
    if not is_tensor(x):
        return x
    if (array := array_under(as_value(x))) is None or array.shape != x.shape:
        raise RuntimeError("exact: it needs data, so it cannot be called under a trace or vmap.")
    return array


def _results(op: Op, accuracy: Accuracy, args: Sequence[object], kwargs: Attrs) -> object:
    # These load SciPy, which takes a second.
    from decomp.oracle.composite.running import through_prims
    from decomp.oracle.formulas import applying

    STATE.set(State())  # The caller's modes and table have no say, and this context is a copy.
    if not has_formula(op):
        return through_prims(op.function, args, kwargs, accuracy)
    copies = substitute((args, kwargs), lambda x: x.copy() if isinstance(x, np.ndarray) else x)
    # The op says which calls it refuses, and the dtype of its result. Its values are not used.
    dtype = as_value(op.function(*copies[0], **copies[1])).dtype
    return applying.expected(applying.application(op, args, kwargs), dtype, accuracy)


def truth(
    op: Op, args: Sequence[object], kwargs: Attrs, accuracy: Accuracy = Accuracy.JUDGING
) -> Any:
    """What `op(*args, **kwargs)` must give, with an Expected for each tensor; or the op's error."""
    return quiet().run(_results, op, accuracy, *substitute((args, dict(kwargs)), _data))


def exact(op: object, /, *args: object, **kwargs: object) -> Any:
    """The correctly rounded result of `op(*args, **kwargs)`, with an ndarray for each tensor.

    `op` is a ref, a prim or the name of one. Its arguments are promoted as in a call of it, and
    none is changed. From there on nothing rounds or overflows until the end. A call that the op
    refuses raises the same error.
    """
    op = resolve(op)
    if kwargs.get("out") is not None:
        raise TypeError("exact: it takes no out=. Use the array that it returns.")
    results = truth(op, args, kwargs, Accuracy.STRICT)
    return substitute(results, lambda x: x.value if isinstance(x, Expected) else x)


def screen(op: Op, x: Array, actual: Array, ulps: float) -> tuple[Array, Array]:
    """The errors of `actual` in ULPs, and the indices where it may be over `ulps` off `op(x)`."""
    from decomp.oracle.formulas import screening  # It loads SciPy.

    if not has_formula(op):
        return np.zeros(x.size), np.arange(x.size)
    return quiet().run(screening.screen, op, x, actual, ulps)


def formula_of(op: Op) -> Expr | None:
    """The SymPy expression that defines a pointwise op over the reals; None for any other op."""
    from decomp.oracle.formulas import applying  # It loads SciPy.

    return applying.definition_of(op) if has_formula(op) else None
