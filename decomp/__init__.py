"""Decompositions of operators: a table of them, lowering by it, an oracle, and a compiler."""

from decomp.aten.exported import from_exported
from decomp.aten.pt2 import load_pt2
from decomp.compiler.approximations import approximation_table
from decomp.compiler.function import jit
from decomp.fx.backend import torch_backend
from decomp.fx.decompositions import torch_table
from decomp.graphs.graph import Graph, load, trace
from decomp.graphs.nodes import GraphNode as Node
from decomp.graphs.nodes import GraphValue as Value
from decomp.graphs.tracing import TensorSpec
from decomp.lowering.blocked import LoweringError
from decomp.lowering.lower import lower
from decomp.lowering.targets import TARGETS
from decomp.oracle.checking import check
from decomp.oracle.divergence import Divergence, first_divergence
from decomp.oracle.oracles import Unsupported
from decomp.oracle.proving import Proof, prove
from decomp.oracle.report import Failure, Report
from decomp.oracle.truth import exact
from decomp.table import (
    Table,
    decomposition_table,
    define_op,
    get_decompositions,
    register_decomposition,
    use,
)

__all__ = [
    "TARGETS",
    "Divergence",
    "Failure",
    "Graph",
    "LoweringError",
    "Node",
    "Proof",
    "Report",
    "Table",
    "TensorSpec",
    "Unsupported",
    "Value",
    "approximation_table",
    "check",
    "decomposition_table",
    "define_op",
    "exact",
    "first_divergence",
    "from_exported",
    "get_decompositions",
    "jit",
    "load",
    "load_pt2",
    "lower",
    "prove",
    "register_decomposition",
    "torch_backend",
    "torch_table",
    "trace",
    "use",
]
