"""Which function stands for a call, and which of its parameters takes each argument.

Most of ATen's ops are refs of the same name, whose parameters have the same names. So the rule is
by name, the overload does not matter, and tables hold the exceptions.
"""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import refs
from decomp.aten import gradients, layers, recurrent, scalars, signals, tensors
from decomp.aten.program import Call, ProgramError
from decomp.names import displayed, named_exactly
from refs.core.arguments import is_tensor
from refs.core.ref import REFS

Function = Callable[..., Any]

#: By an op's name, or by its name and overload.
_TABLE: dict[str, Function] = (
    tensors.TABLE | signals.TABLE | layers.TABLE | recurrent.TABLE | gradients.TABLE
)
#: Arguments that say how or where to compute, and never what.
_HINTS = frozenset(
    """
    allow_tf32 benchmark compute_mode cudnn_enable cudnn_enabled deterministic device implicit
    layout non_blocking path pin_memory
    """.split()  # noqa: SIM905
)
#: What a ref may call an argument, if it has no parameter of ATen's name.
_SPELLINGS = {
    "element": "elements",
    "from": "from_",
    "indices": "indices_or_sections",
    "sections": "indices_or_sections",
    "self": "input",
    "split_size": "split_size_or_sections",
    "src": "other",
    "tensor_indices_or_sections": "indices_or_sections",
    "test_element": "test_elements",
    "train": "training",
}
_REDUCTIONS = {0: "none", 1: "mean", 2: "sum"}
#: The methods that fill a tensor in place, and have no functional ref.
_FILLS = "bernoulli cauchy copy exponential geometric log_normal normal uniform zero".split()  # noqa: SIM905
#: In the names of the ops whose refs loop in Python, as often as an argument says.
_LOOPS = ("chunk", "split", "unbind", "diff", "mvlgamma", "multigammaln")
_MOST_TURNS = 1000


def _ref(name: str) -> Function | None:
    """The function of refs that ATen calls `name`. A file can name nothing but an op this way."""
    prefix, _, rest = name.partition("_")
    if prefix in ("linalg", "special", "fft"):
        paths = [f"{prefix}.{rest}"]
    else:
        paths = [name, f"nn.functional.{name}"]
    for path in filter(named_exactly, paths):
        try:
            found = operator.attrgetter(path)(refs)
        except AttributeError:
            found = None
        # It may be only a method, whose name at the top level is free or that of a dtype.
        return found if callable(found) else REFS[path].function
    return None


def _like(function: Function, body: Function) -> Function:
    body.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return body


def _aten(name: str, overload: str) -> Function | None:
    if found := _TABLE.get(f"{name}.{overload}") or _TABLE.get(name) or _ref(name):
        return found
    stem = name.removesuffix("_functional").removesuffix("_")
    method: Any = getattr(refs.Tensor, f"{stem}_", None)
    if not name.endswith("_"):
        if stem in _FILLS:
            return _like(method, lambda x, *args, **kwargs: method(x.clone(), *args, **kwargs))
        return None
    if method and (stem in _FILLS or (_ref(stem) and stem not in _TABLE)):
        return method  # type: ignore[no-any-return]
    if not stem.endswith("_") and (pure := _aten(stem, overload)):
        return _like(pure, lambda x, *args, **kwargs: x.copy_(pure(x, *args, **kwargs)))
    return None


@functools.lru_cache(4096)
def _by_name(target: str, names: tuple[str, ...]) -> Function:
    """The function for one of PyTorch's own ops, taking the arguments `names` in that order."""
    namespace, name, overload = target.split(".")
    function = _aten(name, overload) if namespace == "aten" else _TABLE.get(f"prims.{name}")
    if function is None:
        raise ProgramError(displayed(target[:200]))
    signature = inspect.signature(function)
    places: dict[str, int] = {}
    for index, given in enumerate(names):
        spellings = [given, _SPELLINGS.get(given)]
        spellings += list(signature.parameters)[:1] if given == "self" else []
        parameter = next((x for x in spellings if x in signature.parameters), None)
        if given not in _HINTS:
            if parameter is None or parameter in places:
                raise ProgramError(f"{displayed(target[:200])} with {displayed(given[:200])}")
            places[parameter] = index

    def call(*arguments: Any) -> Any:
        named = {parameter: arguments[index] for parameter, index in places.items()}
        if "reduction" in named:
            named["reduction"] = _REDUCTIONS[named["reduction"]]
        if is_tensor(named.get("tensors")):
            named["tensors"] = [named["tensors"]]
        bound = inspect.BoundArguments(signature, named)
        return function(*bound.args, **bound.kwargs)

    return call


def _by_position(function: Function, call: Call) -> Function:
    keywords = [name for name, _ in call.arguments[call.positional :]]

    def passed(*arguments: Any) -> Any:
        named = dict(zip(keywords, arguments[call.positional :], strict=True))
        return function(*arguments[: call.positional], **named)

    return passed


def _bounded(function: Function, call: Call) -> Function:
    """`function`, unless it would loop more often than the size of the program accounts for."""

    def bounded(*arguments: Any) -> Any:
        named = dict(zip((name for name, _ in call.arguments), arguments, strict=True))
        count = next((named[key] for key in ("chunks", "sections", "n", "p") if key in named), 0)
        step = named.get("split_size", 1 if "unbind" in call.target else None)
        if step is not None and not isinstance(step, Sequence) and named["self"].ndim:
            length = named["self"].shape[named.get("dim", 0)]
            count = getattr(length, "example", length) // (getattr(step, "example", step) or 1)
        if getattr(count, "example", count) > max(len(call.results), _MOST_TURNS):
            raise ProgramError(f"it takes {count} steps, past the limit of {_MOST_TURNS}.")
        return function(*arguments)

    return bounded


def resolve(call: Call) -> Function:
    """A function of the values of the arguments of `call`, in order.

    If there is none, the ProgramError is only the name of what is lacking.
    """
    if function := scalars.operation(call.target):
        return function
    namespace, name, *overload = [*call.target.split("."), ""]
    if namespace == "aten" and name.startswith("_foreach_") and hasattr(refs, name):
        return _by_position(getattr(refs, name), call)
    if namespace in ("aten", "prims") and len(overload) == 2:
        function = _by_name(call.target, tuple(key for key, _ in call.arguments))
        return _bounded(function, call) if any(word in name for word in _LOOPS) else function
    for spelling in (call.target, f"{namespace}.{name}", f"{namespace}::{name}"):
        if spelling in REFS:
            return _by_position(REFS[spelling].function, call)
    raise ProgramError(displayed(call.target[:200]))
