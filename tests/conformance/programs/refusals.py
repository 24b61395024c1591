"""The errors with which a route may refuse a program that eager runs."""

import re
from typing import NamedTuple


class Refusal(NamedTuple):
    """The errors of some routes that match `pattern`, and the words of the docs that allow them."""

    routes: str
    pattern: str
    page: str
    words: str


_GRAPHS = "traced|restrided|prims|minimal|symbolic.*|graph's gradient"
_TRACING = f"{_GRAPHS}|jitted"

REFUSALS = [
    Refusal("symbolic.*|restrided", "TracingError.*breaks the guard", "graphs", "leaves a guard"),
    Refusal("minimal", "LoweringError", "lowering", "which stay blocked"),
    Refusal(_TRACING, r"TracingError.*breaks the guard .*\?\d", "graphs", "A guard on the way"),
    Refusal(_TRACING, "TracingError.*depends on data", "graphs", "an error if `n` comes from data"),
    Refusal("graph's gradient", "wrote to under no_grad", "graphs", "overwrote under `no_grad`"),
    Refusal(_GRAPHS, "writes to x\\d, which shares memory", "graphs", "may not share memory"),
    Refusal("symbolic.*|restrided", "depends on the strides of", "graphs", "must have the strides"),
    Refusal(_GRAPHS, "program: the target is expanded", "autograd", "to an expanded target"),
    Refusal("graph's gradient", "modified by an in-place", "autograd", "was since written to"),
    Refusal("graph's gradient", "a traced detach", "graphs", "give a `detach()` a new history"),
    Refusal("vmapped", "cannot write a batched value", "autograd", "Writing a batched value into"),
    Refusal("vmapped", "dynamic shape", "autograd", "A result of dynamic shape"),
]


def is_documented(route, error):
    """Whether the docs say that a route refuses with this error."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return any(re.fullmatch(x.routes, route) and re.search(x.pattern, text) for x in REFUSALS)
