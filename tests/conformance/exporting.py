"""Exporting a function or a module, reading it back both ways, and holding that against eager."""

import contextlib
import copy
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree

import decomp
from prims.graph import leaves
from tests.conformance.conversion import to_numpy


class Function(torch.nn.Module):
    """A function as a module."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def f(*shape, dtype=torch.float32):
    """Normal numbers, the same for each call with this shape."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def export(model, args, kwargs=None, decomposed=False, **options):
    """The ExportedProgram of a module or a function."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(module, tuple(args), kwargs, **options)
        return program.run_decompositions() if decomposed else program


@contextlib.contextmanager
def _without_pytorch():
    """Within it, importing PyTorch raises."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        yield


def loaded(program):
    """The graph of `program` by way of a file, which is read without PyTorch."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.export.save(program, Path(folder, "model.pt2"))
        with _without_pytorch():
            return decomp.load_pt2(Path(folder, "model.pt2"))


def minimal(graph):
    """`graph`, lowered without PyTorch to the minimal set and control flow."""
    with _without_pytorch():
        lowered = decomp.lower(graph, "minimal")
    assert set(lowered.op_counts()) <= decomp.TARGETS["minimal"] | {"cond", "while_loop", "scan"}
    return lowered


def arrays(arguments):
    """A copy of `arguments` with arrays for PyTorch's tensors."""
    return pytree.tree_map_only(torch.Tensor, lambda x: np.array(to_numpy(x)), arguments)


def assert_matches(got, wanted, tolerance=1e-4):
    """Each result has eager's dtype and shape, and is within `tolerance` of its largest value."""
    for ours, theirs in zip(leaves(got), pytree.tree_leaves(wanted), strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        a, b = to_numpy(ours), to_numpy(theirs)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if theirs.is_floating_point() or theirs.is_complex():
            a, b = a.astype(np.complex128), b.astype(np.complex128)
            largest = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(a, b)


def assert_runs_like(graph, model, args, kwargs=None, tolerance=1e-4):
    """`graph` gives what `model` does."""
    got = graph(*arrays(args), **arrays(kwargs or {}))
    with torch.no_grad():
        assert_matches(got, model(*copy.deepcopy(args), **(kwargs or {})), tolerance)


def ops_of(module):
    """The overloads that the nodes of an FX module call, apart from queries of sizes."""
    targets = {node.target for node in module.graph.nodes if node.op == "call_function"}
    return {x for x in targets if hasattr(x, "tags")} - {torch.ops.aten.sym_size.int}


def non_core(module):
    """Those of them that are neither core ATen nor assertions."""
    return {x for x in ops_of(module) if torch.Tag.core not in x.tags and "_assert" not in str(x)}
