"""Which function stands for a node, and which of its parameters takes each argument.

Most of ATen's ops are refs of the same name, whose parameters have the same names. So the rule is
by name, the overload does not matter, and tables hold the exceptions.
"""

import functools
import inspect
import operator
from collections.abc import Mapping, Sequence

import refs
from decomp.aten import (
    layers,
    linalg,
    observers,
    quantized,
    recurrent,
    saved_results,
    scalars,
    signals,
    tensors,
)
from decomp.aten.declaration import Function, Overload
from decomp.aten.program import AtenNode, ProgramError
from decomp.names import displayed, named_exactly
from prims.core import Op
from prims.symbolic import example_of
from refs.core import as_tensor, is_tensor
from refs.core.ref import REFS
from refs.nn.functional.loss_reduction import REDUCTIONS

OVERLOADS = {
    name: entry if isinstance(entry, Overload) else Overload(entry, getattr(entry, "op", None))
    for family in (observers, quantized, tensors, signals, linalg, layers, recurrent, saved_results)
    for name, entry in family.TABLE.items()
}
#: Arguments that say how or where to compute, and never what.
HINTS = frozenset(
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
    "interpolation_mode": "mode",
    "sections": "indices_or_sections",
    "self": "input",
    "split_size": "split_size_or_sections",
    "src": "other",
    "tensor_indices_or_sections": "indices_or_sections",
    "test_element": "test_elements",
    "train": "training",
}
#: ATen's names for a tensor to write the result to, which a `**options` must not swallow.
_OUTPUTS = ("out", "out0", "grad_input")
_MOST_STEPS = 1000


def same_name(name: str) -> Overload | None:
    """The ref that ATen calls `name`. A file can name nothing but an op this way."""
    prefix, _, rest = name.partition("_")
    if prefix in ("linalg", "special", "fft"):
        paths = [f"{prefix}.{rest}"]
    else:
        paths = [name, f"nn.functional.{name}"]
    for path in paths:
        if op := named_exactly(path):
            try:
                found = operator.attrgetter(path)(refs)
            except AttributeError:
                found = None
            # It may be only a method, whose name at the top level is free or that of a dtype.
            function = found if callable(found) else op.function
            return Overload(function, op, getattr(refs.Tensor, f"{name}_", None))
    return None


def find(name: str, overload: str = "default") -> Overload | None:
    """What stands for `torch.ops.aten.<name>.<overload>`, if we have it."""
    if found := OVERLOADS.get(f"{name}.{overload}") or OVERLOADS.get(name) or same_name(name):
        return found
    stem = name.removesuffix("_")
    if stem == name or stem.endswith("_") or not (pure := find(stem, overload)):
        return None

    @functools.wraps(pure.function)
    def copying(self: refs.Tensor, *args: object, **kwargs: object) -> refs.Tensor:
        return self.copy_(as_tensor(pure.function(self, *args, **kwargs)))

    return Overload(pure.in_place or copying, steps=pure.steps)


def parameter_for(given: str, parameters: Sequence[str]) -> str | None:
    """Which of a function's `parameters` takes the argument that ATen calls `given`."""
    spellings = [given, _SPELLINGS.get(given), *(parameters[:1] if given == "self" else ())]
    return next((x for x in spellings if x in parameters), None)


def modes_of(op: Op | None) -> Mapping[str, Sequence[object]]:
    """For each parameter whose modes ATen numbers, those modes in its order."""
    return {"reduction": REDUCTIONS, **(op.traits.modes if op else {})}


@functools.lru_cache(4096)
def _by_name(target: str, names: tuple[str, ...]) -> Overload:
    """One of PyTorch's own ops, with a function that takes the arguments `names` in that order."""
    namespace, name, overload = target.split(".")
    if namespace != "aten" or not (found := find(name, overload)):
        raise ProgramError(displayed(target[:200]))
    signature = inspect.signature(found.function)
    modes = modes_of(found.op)
    own = [p.name for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    takes_any = len(own) < len(signature.parameters)
    places: dict[str, int] = {}
    for index, given in enumerate(names):
        is_option = takes_any and given not in _OUTPUTS
        parameter = parameter_for(given, own) or (given if is_option else None)
        if given not in HINTS:
            if parameter is None or parameter in places:
                raise ProgramError(f"{displayed(target[:200])} with {displayed(given[:200])}")
            places[parameter] = index

    def call(*arguments: object) -> object:
        named = {parameter: arguments[index] for parameter, index in places.items()}
        for key in named.keys() & modes.keys():
            if type(code := named[key]) is int:  # ATen numbers the modes.
                named[key] = dict(enumerate(modes[key]))[code]
        if is_tensor(named.get("tensors")):
            named["tensors"] = [named["tensors"]]
        others = {key: named.pop(key) for key in places if key not in own}
        bound = inspect.BoundArguments(signature, named)
        return found.function(*bound.args, **bound.kwargs, **others)

    return found._replace(function=call)


def _by_position(function: Function, node: AtenNode) -> Overload:
    def call(*arguments: object) -> object:
        named = zip(node.names[node.positional :], arguments[node.positional :], strict=True)
        return function(*arguments[: node.positional], **dict(named))

    return Overload(call)


def custom_names(target: str) -> tuple[str, ...]:
    """What a `define_op` may be called that gives PyTorch's custom op `target` its body."""
    namespace, name, *_ = [*target.split("."), ""]
    return target, f"{namespace}.{name}", f"{namespace}::{name}"


def resolve(node: AtenNode) -> Overload:
    """What stands for `node`, with a function of the values of its arguments, in order.

    If there is none, the ProgramError is only the name of what is lacking.
    """
    if function := scalars.operation(node.target):
        return Overload(function)
    namespace, name, *overload = [*node.target.split("."), ""]
    if namespace == "aten" and name.startswith("_foreach_") and hasattr(refs, name):
        return _by_position(getattr(refs, name), node)
    if namespace in ("aten", "prims") and len(overload) == 2:
        return _by_name(node.target, node.names)
    for spelling in custom_names(node.target):
        if spelling in REFS:
            return _by_position(REFS[spelling].function, node)
    if found := OVERLOADS.get(f"{namespace}::{name}"):
        return _by_position(found.function, node)
    raise ProgramError(displayed(node.target[:200]))


def require_bounded(found: Overload, node: AtenNode, arguments: list[object]) -> None:
    """Refuse a call whose Python loop is far longer than the program that asks for it."""
    steps = found.steps(**dict(zip(node.names, arguments, strict=True))) if found.steps else 0
    if example_of(steps) > max(len(node.results), _MOST_STEPS):
        raise ProgramError(f"it takes {steps} steps, past the limit of {_MOST_STEPS}.")
