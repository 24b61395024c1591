"""The examples in the docstrings of refs, and the names that they may use."""

import doctest
import math

from refs.core.namespaces import load_deferred
from refs.core.ref import REFS

load_deferred()


def examples_in(function):
    return doctest.DocTestParser().get_examples(function.__doc__ or "")


def examples_of(op):
    return examples_in(op.function)


WITH_EXAMPLES = [op for op in REFS.values() if op.is_built_in and examples_of(op)]


def names_of(library):
    """What every example sees: the names of `refs` or `torch`, those of `F`, and `F` itself."""
    functional = library.nn.functional
    return {"F": functional} | vars(functional) | vars(library) | {"inf": math.inf, "nan": math.nan}


def names_in(library, op, function):
    """What an op's example sees: those names, the op's own namespace, and `function` as the op."""
    *path, name = op.name.split(".")
    namespace = library
    for part in path:
        namespace = getattr(namespace, part, None)
    own = vars(namespace) if path and namespace else {}
    return names_of(library) | own | ({name: function} if function else {})
