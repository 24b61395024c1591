"""All that a check asks of PyTorch, which is imported only when it is used."""

import contextlib
import functools
import importlib
import io
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from decomp.aten.conversion import DTYPES, as_torch
from decomp.aten.exported import from_exported
from decomp.aten.program import ProgramError
from decomp.graphs.graph import Graph
from decomp.oracle.arrays import GAP, span
from prims import dtypes
from prims.core import Array
from prims.graph import leaves, substitute


def library() -> Any:
    """The module `torch`."""
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError:
        raise ModuleNotFoundError("this needs PyTorch: pip install 'primref[torch]'.") from None


def cpu_kernel(name: str) -> Callable[..., object] | None:
    """The op of ATen's that has this name, if the CPU can run it."""
    torch = library()
    if not (name.isidentifier() and hasattr(getattr(torch.ops.aten, name, None), "default")):
        return None
    keys = "CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional"
    kernel = getattr(torch.ops.aten, name)
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, f"aten::{name}")  # noqa: SLF001
    return kernel if any(map(has, keys)) else None


def is_tensor(x: object) -> bool:
    """Whether `x` is a tensor of PyTorch's."""
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_plain(x: Any) -> bool:
    """Whether a tensor has data, and is neither sparse, nested nor quantised."""
    return x.layout == library().strided and not (x.is_meta or x.is_nested or x.is_quantized)


def is_module(x: object) -> bool:
    """Whether `x` is a `torch.nn.Module`."""
    return isinstance(x, getattr(sys.modules.get("torch.nn"), "Module", ()))


def has_gpu() -> bool:
    """Whether PyTorch is in use, and has a GPU."""
    return "torch" in sys.modules and bool(library().cuda.is_available())


def has_lost_its_gpu() -> bool:
    """Whether every further launch will fail, as it does after an illegal memory access."""
    try:
        if "torch" in sys.modules and library().cuda.is_initialized():
            library().cuda.synchronize()
    except RuntimeError:
        return True
    return False


def from_dtype(x: object) -> object:
    """Our dtype for one of PyTorch's; anything else as it is."""
    if not isinstance(x, getattr(sys.modules.get("torch"), "dtype", ())):
        return x
    if str(x) not in DTYPES:
        raise TypeError(f"check: we have no {x}, only {dtypes.listed(dtypes.STORABLE)}.")
    return DTYPES[str(x)]


def to_tensor(x: Array, device: str = "cpu") -> Any:
    """A copy of `x` on `device`, with its strides."""
    torch = library()
    strides = [abs(stride) // x.itemsize for stride in x.strides]
    memory = torch.empty(span(x.shape, strides), dtype=as_torch(x.dtype), device="cpu")
    if not x.flags.forc:
        to_array(memory)[...] = GAP
    to_array(memory.as_strided(x.shape, strides))[...] = x
    return memory.to(device).as_strided(x.shape, strides).detach()


def to_array(x: Any) -> Array:
    """The tensor `x` with its strides, in the same memory if that is the CPU's."""
    torch, dtype = library(), from_dtype(x.dtype)
    assert isinstance(dtype, np.dtype)
    x = x.detach().to_dense().resolve_conj().resolve_neg()
    if not x.numel():
        return np.zeros(x.shape, dtype)
    memory = x.as_strided([span(x.shape, x.stride())], [1]).cpu().view(torch.uint8).numpy()
    return np.ndarray(x.shape, dtype, memory, 0, [n * dtype.itemsize for n in x.stride()])


def share_memory(a: Any, b: Any) -> bool:
    """Whether two tensors that are not empty lie in one storage."""
    same = a.device == b.device and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    return bool(same and a.numel() and b.numel())


def state_of(module: Any) -> dict[str, Any]:
    """A module's parameters and buffers, by name."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def is_parameter(x: object) -> bool:
    """Whether a tensor of a module is a parameter, and not a buffer."""
    return isinstance(x, library().nn.Parameter)


def counterparts(reference: Any, kernel: Any) -> dict[str, Any]:
    """For each name in the reference's state, the kernel's tensor that equals it.

    They are paired by name, or else in order. Nothing is paired unless all are, or if the kernel
    holds further tensors, which it may have computed from its parameters.
    """
    torch, ours, theirs = library(), state_of(reference), state_of(kernel)
    if len(ours) != len(theirs) or len(_loose_tensors(kernel)) > len(_loose_tensors(reference)):
        return {}
    paired = (
        theirs if ours.keys() == theirs.keys() else dict(zip(ours, theirs.values(), strict=True))
    )
    for name, x in ours.items():
        if x.dtype != paired[name].dtype or not torch.equal(x.cpu(), paired[name].cpu()):
            return {}
    return paired


def _loose_tensors(module: Any) -> dict[str, Any]:
    """By name, the tensors that are plain attributes of a module or of its parts."""
    return {
        f"{path}.{name}".lstrip("."): x
        for path, part in module.named_modules()
        for name, x in vars(part).items()
        if is_tensor(x)
    }


@contextlib.contextmanager
def _restoring(module: Any) -> Iterator[None]:
    """Undo the block's changes to a module's attributes, and to the dicts among them.

    A module that caches a tensor would otherwise be left with one of a trace, which has no data.
    """
    attributes = [vars(part) for part in module.modules()]
    tables = [*attributes, *(x for a in attributes for x in a.values() if isinstance(x, dict))]
    copies = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)


@contextlib.contextmanager
def holding(
    tensors: Mapping[str, Any], changes: Mapping[str, Array], tracked: bool
) -> Iterator[None]:
    """Within the block a module's `tensors` have `changes`, and its parameters may be `tracked`.

    Afterwards they are as they were, and so are buffers that the module updated.
    """
    kept = {
        k: x.detach().clone() for k, x in tensors.items() if k in changes or not is_parameter(x)
    }
    frozen = [x for x in tensors.values() if tracked and is_parameter(x) and not x.requires_grad]

    def load(values: Mapping[str, Any]) -> None:
        with library().no_grad():
            for name, x in values.items():
                if not tensors[name].equal(x):
                    tensors[name].copy_(x)

    try:
        load({name: to_tensor(x, tensors[name].device) for name, x in changes.items()})
        for x in frozen:
            x.requires_grad_(x.is_floating_point() or x.is_complex())
        yield
    finally:
        load(kept)
        for x in frozen:
            x.requires_grad_(False)


@contextlib.contextmanager
def poisoning() -> Iterator[None]:
    """Within the block `torch.empty` gives NaN, or the greatest integer, in C++ too."""
    torch = library()
    settings = importlib.import_module("torch.utils.deterministic")
    was_on = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    filled, settings.fill_uninitialized_memory = settings.fill_uninitialized_memory, True  # type: ignore[attr-defined]
    try:
        torch.use_deterministic_algorithms(True, warn_only=True)
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=warned)
        settings.fill_uninitialized_memory = filled  # type: ignore[attr-defined]


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within the block PyTorch, if it is in use, draws from `seed`. Then it goes on as before."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    in_use = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(in_use):
        torch.manual_seed(seed)
        yield


def exported(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Graph:
    """The graph of a call, from the tensors among its arguments and then a module's state.

    It gives the tensors among the results, in a list.
    """
    torch = library()
    state = state_of(function) if is_module(function) else {}

    def forward(_: object, *tensors: Any) -> list[Any]:
        given = iter(tensors)
        call = substitute((tuple(args), dict(kwargs)), lambda x: next(given) if is_tensor(x) else x)
        if is_module(function):
            # It may write to these, and a trace cannot write to a tensor from outside it.
            held = {name: x.clone() for name, x in _loose_tensors(function).items()}
            held |= zip(state, given, strict=True)
            with _restoring(function):
                result = torch.func.functional_call(function, held, *call)
        else:
            result = function(*call[0], **call[1])
        return list(filter(is_tensor, leaves(result)))

    flat = type("Reference", (torch.nn.Module,), {"forward": forward})()
    tensors = (
        *filter(is_tensor, leaves((args, dict(kwargs)))),
        *(x.detach() for x in state.values()),
    )
    # A failed export prints the graph that it had so far.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        with torch.enable_grad():
            program = torch.export.export(flat, tensors, strict=False)
        try:
            return from_exported(program)
        except ProgramError:
            return from_exported(program.run_decompositions())
