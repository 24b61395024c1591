"""A traced function, compiled for one choice of shapes and strides, and its calling convention."""

import itertools
from collections.abc import Sequence
from typing import Any

from decomp.compiler.program import Program
from decomp.compiler.sizes import specialised
from decomp.compiler.tracing import FunctionTrace
from decomp.graphs.calling import Convention, Input, Output, own
from prims.core import Array
from prims.memory import owner_of
from prims.values import quiet
from prims.writing import require_writable
from refs import Tensor
from refs.core import value_of
from refs.core.access import is_alias, require_tensor_writable
from refs.core.arguments import as_tensor
from refs.core.tensor import wrap_new


def assembled(convention: Convention, given: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """The function's result, from the tensors that it was `given` and the graph's `outputs`."""
    return convention.structure.unflatten(
        as_tensor(given[x.position])
        if type(x) is Input
        else outputs[x.position]
        if type(x) is Output
        else x
        for x in convention.results
    )


class Executable:
    """A call that needs no gradient, on arguments like `arrays`."""

    def __init__(self, traced: FunctionTrace, arrays: Sequence[Array], has_numbers: bool) -> None:
        self._captured, self._convention = traced.captured, traced.convention
        flat = specialised(traced.lowered, [x.shape for x in arrays])
        written = list(traced.convention.written)
        self._program = program = Program(flat, [*arrays, *self._captured], written, has_numbers)
        updates = list(enumerate(written, len(flat.outputs) - len(written)))
        self._in_place = [i for position, i in updates if position in program.in_place]
        self._copied = [
            (position, i) for position, i in updates if position not in program.in_place
        ]
        self._is_single = (
            len(program.fresh) == len(flat.outputs)
            and not written
            and list(map(type, traced.convention.results)) == [Output]
            and traced.convention.structure.is_leaf()
        )

    def call(self, given: Sequence[Any], arrays: list[Array]) -> Any:
        """Run on `arrays`, the data of the Tensors and arrays that were `given`."""
        program = self._program
        storages = {}
        for index in self._convention.written:
            # With no gradient in play, only a view's ties can add to what its array forbids.
            if isinstance(x := given[index], Tensor) and is_alias(x):
                require_tensor_writable(x, "jit")
            storages[index] = require_writable(arrays[index], "jit")
        for index in self._in_place:
            storages[index].write(arrays[index], arrays[index])
        found = quiet().run(program.run, *arrays, *self._captured)
        if self._is_single:
            return wrap_new(found[0])
        outputs = list(found)
        for position in program.fresh:
            outputs[position] = wrap_new(outputs[position])
        if program.borrowed:
            taken = {id(owner_of(x)) for x in itertools.chain(arrays, self._captured)}
            for position in program.borrowed:
                outputs[position] = own(outputs[position], taken)
        for position, index in self._copied:
            storages[index].write(arrays[index], value_of(outputs[position]))
        return assembled(self._convention, given, outputs)

    def explain(self) -> str:
        """What runs, step by step."""
        return self._program.explain()
