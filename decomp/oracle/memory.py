"""Judging where a kernel's results lie in memory.

Few calls need the run of the reference for that, so `written` makes it on demand.
"""

from collections.abc import Callable, Iterator

import numpy as np

import refs
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Kind
from decomp.oracle.findings import Finding
from prims.core import Op
from refs.core import Result
from refs.shapes.queries import MemoryFormat, lies_in


def wrong_layout(
    call: Call, actual: object, position: int, written: Callable[[], Run]
) -> Finding | None:
    """The layout of a result is the kernel's to choose, unless the call names one."""
    format = call.kwargs.get("memory_format")
    if not (isinstance(format, MemoryFormat) and isinstance(actual, np.ndarray)):
        return None
    got, want = (refs.from_numpy(x) for x in (actual, written().results[position]))
    if lies_in(got, format) or not lies_in(want, format):
        return None
    return Finding(Kind.SHAPE, f"a result that lies in {format}", "other strides")


def aliasing(
    op: Op | None, candidate: Candidate, run: Run, written: Callable[[], Run]
) -> Iterator[Finding]:
    """A kernel may copy where the reference gives a view, except for a view op on Tensors."""
    views = getattr(op, "result", None) in (Result.VIEW, Result.VIEWS)
    must_view = views and candidate.arrays != "numpy"
    wanted = written().aliases if must_view or any(run.aliases) else []
    for got, want in zip(run.aliases, wanted, strict=False):
        if got and not want:
            yield Finding(Kind.ALIASING, "new memory", "the memory of an argument")
        elif must_view and want and not got:
            yield Finding(Kind.ALIASING, "a view of an argument", "new memory")
