"""The examples in the docstrings of refs, and the names that they may use."""

import doctest
import math

from refs.core.namespaces import load_deferred
from refs.core.ref import REFS

load_deferred()


def examples_of(op):
    return doctest.DocTestParser().get_examples(op.function.__doc__ or "")


WITH_EXAMPLES = [op for op in REFS.values() if op.is_built_in and examples_of(op)]


def names_in(library, op, function):
    """What an example sees: the names of `refs` or `torch`, `F`, and the op's own namespace."""
    *path, name = op.name.split(".")
    namespace = library
    for part in path:
        namespace = getattr(namespace, part, None)
    functional = library.nn.functional
    names = {"F": functional} | vars(functional) | vars(library)
    own = vars(namespace) if path and namespace else {}
    return names | own | {"inf": math.inf, "nan": math.nan} | ({name: function} if function else {})
