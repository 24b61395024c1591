"""The containers that a model's arguments and results come in, rebuilt without their classes."""

from collections.abc import Sequence
from typing import Any

from decomp.aten.program import ProgramError, quoted
from decomp.graphs.records import Record, record


def container(kind: str, context: Any, items: Sequence[object], is_result: bool) -> object:
    """`items` in what stands for the class `kind`, to which PyTorch's pytrees gave `context`.

    An argument is a Record only for a named tuple, and otherwise a dict of its fields.
    """
    name = kind.rpartition(".")[2]
    if name in ("list", "immutable_list", "deque"):
        return list(items)
    if name == "defaultdict":
        context = context["dict_context"] if isinstance(context, dict) else context[1]
    if name in ("dict", "immutable_dict", "OrderedDict", "defaultdict"):
        return dict(zip(context, items, strict=True))
    if isinstance(context, list | tuple) and context and isinstance(context[0], list):
        context = context[0]  # A dataclass lists its fields, and then those that are None.
    is_named = isinstance(context, list | tuple) and all(type(key) is str for key in context)
    if not is_named or len(set(context)) != len(items) or len(context) != len(items):
        return tuple(items)
    if is_result or name == "namedtuple":
        return record(context, items)
    return dict(zip(context, items, strict=True))


def as_passed(argument: object) -> object:
    """`argument` with a plain tuple for each Record, since a caller passes no Records."""
    if isinstance(argument, dict):
        return {key: as_passed(item) for key, item in argument.items()}
    if not isinstance(argument, tuple | list):
        return argument
    kind = tuple if isinstance(argument, Record) else type(argument)
    return getattr(kind, "_make", kind)(map(as_passed, argument))


def by_name(inputs: Any, names: Sequence[str] | None) -> dict[str, object]:
    """A program's `(args, kwargs)` under the names of the parameters of its `forward`."""
    args, kwargs = inputs
    positional = [name for name in names or () if name not in kwargs][: len(args)]
    positional += [f"arg{index}" for index in range(len(positional), len(args))]
    named: dict[str, object] = dict(zip(positional, args, strict=True)) | kwargs
    if len(named) != len(args) + len(kwargs) or not all(type(name) is str for name in named):
        raise ProgramError(f"the arguments have no distinct names: {quoted(names)}.")
    return named
