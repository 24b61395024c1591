"""Calling a function that is written with PyTorch's ops on our Tensors.

PyTorch traces it on fake tensors, and its ATen calls are then read as an exported program's are.
"""

from __future__ import annotations

import contextvars
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from decomp.aten import expressions
from decomp.aten.conversion import as_torch, traced_types
from decomp.aten.exported import read_module
from decomp.aten.interpreter import require_known, run_block
from decomp.aten.program import AtenBlock, refusing
from decomp.overriding import label_of
from prims.core import Array
from prims.graph import leaves, substitute
from prims.layout import dense_strides
from prims.symbolic import Symbolic, expect
from refs.core import Tensor, is_tensor, layout_of

if TYPE_CHECKING:
    import torch

#: When set, it collects the name of each property (`dtype`, `size`) that a traced function reads.
ASKED: contextvars.ContextVar[set[str] | None] = contextvars.ContextVar("asked", default=None)

#: Reads from these modules are PyTorch's own promotion and tracing, and are not collected.
_INTERNAL_MODULES = (
    "torch._prims",
    "torch._subclasses",
    "torch._tensor",
    "torch.fx",
    "torch.overrides",
)


class _Captured(NamedTuple):
    block: AtenBlock
    constants: Mapping[str, Array]
    #: What the function returned, with an ellipsis for each output of the block.
    result: object
    #: In Python's notation, with `L[name]` for each of `numbers`.
    guards: list[str]
    numbers: Mapping[str, Symbolic]


def call_with_torch(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """`function(*args, **kwargs)`, where it takes and returns PyTorch's tensors in place of ours.

    Like `torch.export`, PyTorch takes a symbolic size to be 2 or more. Its other assumptions about
    sizes become guards.
    """
    call = [*args], dict(kwargs)
    # PyTorch's modes belong to a thread, and this may be called from within one of its traces.
    with ThreadPoolExecutor(1) as pool:
        captured = pool.submit(contextvars.copy_context().run, _capture, function, call).result()
    with refusing(label_of(function)):
        require_known(captured.block)
    for guard in captured.guards:
        expect(expressions.guard(guard, captured.numbers.__getitem__))
    inputs = [x for x in leaves(call) if is_tensor(x) or isinstance(x, Symbolic)]
    outputs = iter(run_block(captured.block, inputs, captured.constants))
    return substitute(captured.result, lambda x: next(outputs) if x is ... else x)


class _Fakes:
    """PyTorch's stand-ins for our tensors and symbolic numbers."""

    def __init__(self) -> None:
        from torch._subclasses import FakeTensorMode
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        self.env = ShapeEnv(duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self.env, allow_non_fake_inputs=True)
        #: By the name of each of PyTorch's symbols, the number that it stands for.
        self.numbers: dict[str, Symbolic] = {}
        #: The conditions under which PyTorch took one of them for a constant.
        self.fixed: list[str] = []
        self._made: dict[object, object] = {}

    def number(self, x: object, is_size: bool = False) -> object:
        """A SymInt or a SymFloat for a symbolic number."""
        from torch._dynamo.source import ConstantSource
        from torch.fx.experimental.symbolic_shapes import DimDynamic

        if not isinstance(x, Symbolic):
            return x
        if x.expr not in self._made:
            env, source = self.env, ConstantSource(f"n{len(self._made)}")
            create = env.create_symbol if is_size else env.create_unspecified_symbol
            example = x.specialised() if x.example is None else x.example
            symbol = create(example, source, DimDynamic.DYNAMIC)
            self.numbers[name := str(symbol) if symbol.is_Symbol else source.name] = x
            self.fixed += [] if symbol.is_Symbol else [f"L[{name!r}] == {example}"]
            wrap = env.create_symfloatnode if x.kind is float else env.create_symintnode
            self._made[x.expr] = wrap(symbol, hint=example, source=source)
        return self._made[x.expr]

    def tensor(self, x: Tensor) -> torch.Tensor:
        """A fake tensor, with the strides of `x` if its sizes are fixed."""
        import torch

        shape = [self.number(size, is_size=True) for size in x.shape]
        strides = layout_of(x).strides
        with self.mode:
            if Symbolic in map(type, (*x.shape, *strides)):
                return torch.empty(shape, dtype=as_torch(x.dtype))
            strides = strides if min(strides, default=0) >= 0 else dense_strides(x.shape)
            return torch.empty_strided(shape, strides, dtype=as_torch(x.dtype))

    def guards(self) -> list[str]:
        """All that PyTorch assumed of the numbers."""
        import sympy
        from torch.utils._sympy.printers import PythonPrinter

        asserted = (x for group in self.env.deferred_runtime_asserts.values() for x in group)
        conditions = [x.expr for x in (*self.env.guards, *asserted)]
        given = (x for x in conditions if {*map(str, x.free_symbols)} <= self.numbers.keys())
        named = (
            x.xreplace({s: sympy.Symbol(f"L[{s.name!r}]") for s in x.free_symbols}) for x in given
        )
        return [*self.fixed, *map(PythonPrinter().doprint, named)]


def _capture(function: Callable[..., object], call: object) -> _Captured:
    from torch.fx.experimental.proxy_tensor import make_fx

    fakes, returned = _Fakes(), list[object]()
    tensors = iter([fakes.tensor(x) for x in leaves(call) if is_tensor(x)])
    inputs = [
        next(tensors) if is_tensor(x) else fakes.number(x)
        for x in leaves(call)
        if is_tensor(x) or isinstance(x, Symbolic)
    ]
    traced = traced_types()

    def flat(*given: object) -> list[object]:
        pending = iter(given)
        args, kwargs = substitute(
            call, lambda x: next(pending) if is_tensor(x) or type(x) is Symbolic else as_torch(x)
        )
        with _recording_reads():
            result = function(*args, **kwargs)
        result = tuple(result) if isinstance(result, tuple) else result
        returned.append(substitute(result, lambda x: ... if isinstance(x, traced) else x))
        return [x for x in leaves(result) if isinstance(x, traced)]

    module = make_fx(flat, _prims_in_aten(), "symbolic", pre_dispatch=True)(*inputs)
    return _Captured(*read_module(module), returned[0], fakes.guards(), fakes.numbers)


@functools.cache
def _prims_in_aten() -> dict[object, Callable[..., object]]:
    """PyTorch's own decompositions call its prims, each of which has a form in ATen."""
    import torch._prims

    overloads = (x for x in vars(torch._prims).values() if hasattr(x, "impl_aten"))
    return {overload: overload.impl_aten for overload in overloads}


def _recording_reads() -> torch.overrides.TorchFunctionMode:
    import torch

    def run(
        _: object,
        function: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        result = function(*args, **kwargs or {})
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_answer = not any(isinstance(x, torch.Tensor) for x in leaves(result))
        if (
            (asked := ASKED.get()) is not None
            and is_answer
            and not caller.startswith(_INTERNAL_MODULES)
        ):
            asked.add(getattr(function, "__self__", function).__name__)
        return result

    return type(
        "RecordingReads", (torch.overrides.TorchFunctionMode,), {"__torch_function__": run}
    )()
