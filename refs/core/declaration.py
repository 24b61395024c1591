"""`ref`: the decorator that makes a body an op, and gives it `out=` and the other options."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from prims.core import Rule
from prims.traits import Declared
from refs.core.arguments import as_tensor
from refs.core.orders import in_declared_order
from refs.core.ref import Ref
from refs.core.results import Result
from refs.core.variants import (
    AsInPlace,
    AsMethod,
    declare_methods,
    refuse_out_with_grad,
    refuse_overlap,
    run_in_place,
    write_out,
)

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_NAMESPACES = (
    "nn.functional",
    "special",
    "linalg",
    "fft",
    "masked",
    "signal.windows",
    "quantized_decomposed",
)
_FACTORY_OPTIONS = {"layout": None, "device": None, "requires_grad": False, "pin_memory": False}


class RefFunction(Protocol[P, R_co]):
    """The type of a ref: its own signature, or any call, since numbers and arrays are taken too."""

    __name__: str
    op: Ref

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> R_co: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[..., R_co]: ...


def qualified_name(body: Rule) -> str:
    """The body's name, after the namespace of PyTorch's that its module lies in."""
    module = f"{body.__module__}."
    prefix = next((f"{n}." for n in _NAMESPACES if module.startswith(f"refs.{n}.")), "")
    return prefix + body.__name__


def ref(
    *,
    name: str | None = None,
    result: Result = Result.FRESH,
    out: bool | Literal["exact", "dtype"] = False,
    disjoint: bool = False,
    factory: bool = False,
    nondifferentiable: Sequence[str] = (),
    cached: bool = True,
    method: AsMethod = False,
    inplace: AsInPlace = False,
    **traits: Unpack[Declared],
) -> Callable[[Callable[P, R]], RefFunction[P, R]]:
    """Declare a ref that is not pointwise.

    The body gets a Tensor for each parameter annotated `Tensor`, `Tensor | None` or
    `Sequence[Tensor]`, and a dtype for `DType`. A parameter called `inplace` is handled for it.

    Args:
        name: PyTorch's name for the op, where the body's name and module do not give it.
        result: how the results lie in memory.
        out: whether it takes `out=`; 'exact' if that must have the result's dtype; 'dtype' if
            moreover its dtype is the default for the parameter `dtype`.
        disjoint: whether PyTorch refuses an `out=` that overlaps an argument.
        factory: whether it takes `device`, `layout`, `pin_memory` and `requires_grad`.
        nondifferentiable: the arguments that may not require grad.
        cached: whether the body depends only on its arguments, so that a plan may stand for it.
        method: whether it is a method of Tensor too, or what makes it one: `variadic`, `property`.
        inplace: whether Tensor has an in-place variant of it, or what makes that, as `inplace_view`
            does; 'function' if `refs` has the variant too.
        traits: how it rounds, what it mutates and the like; see `prims.traits.Traits`.
    """

    def decorate(body: Callable[P, R]) -> Any:
        op = Ref(body, name or qualified_name(body), result, cached, nondifferentiable, **traits)
        names = op.signature.parameters
        follows_out = out == "dtype" or (factory and "dtype" in names)

        def function(*args: object, **kwargs: Any) -> object:
            target = kwargs.pop("out", None) if out else None
            requires_grad = factory and _factory_options(op.name, kwargs)
            given = op.arguments(args, kwargs)
            if "inplace" in names and given["inplace"]:
                return run_in_place(
                    op.name, op.function, *op.binder.spell(given | {"inplace": False})
                )
            arguments = op.prepared(given)
            if target is None:
                tensor = op.call(arguments)
            else:
                refuse_out_with_grad(op.name, (arguments, target))
                if disjoint:
                    refuse_overlap(op.name, arguments, target)
                if follows_out and arguments["dtype"] is None:
                    arguments["dtype"] = as_tensor(target).dtype
                new = in_declared_order(op, op.call(arguments), arguments)
                tensor = write_out(op.name, new, target, given, out is not True)
            return tensor.requires_grad_() if requires_grad else tensor

        extra = ({"out": None} if out else {}) | (_FACTORY_OPTIONS if factory else {})
        return declare_methods(op.publish(function, extra), method, inplace)

    return decorate


def require_cpu(name: str, device: object) -> None:
    """Refuse every device but the CPU."""
    if device is not None and str(device) not in ("cpu", "cpu:0"):
        raise RuntimeError(f"{name}: the only device is 'cpu', got {device!r}.")


def _factory_options(name: str, kwargs: dict[str, object]) -> bool:
    """Take the options of a creation op out of `kwargs`, and return its `requires_grad`."""
    layout, device, requires_grad, _ = (kwargs.pop(*item) for item in _FACTORY_OPTIONS.items())
    require_cpu(name, device)
    if layout is not None and not str(layout).endswith("strided"):
        raise RuntimeError(f"{name}: the only layout is strided, got {layout!r}.")
    return bool(requires_grad)
