"""`specify`: gather all that is known of one op, by reading its record and by running it."""

import functools
import inspect
from dataclasses import dataclass

import refs
from decomp.graphs.graph import Graph, trace
from decomp.lowering.lower import lower
from decomp.names import all_names, resolve
from decomp.oracle.entries import entry_of, has_formula, has_inputs
from decomp.oracle.inputs.pointwise import roles_of
from decomp.oracle.proving import prove
from decomp.oracle.truth import formula_of
from decomp.specification.differences import Difference, differences_of
from decomp.specification.dtype_rules import DtypeFacts, dtype_facts, names_of
from decomp.specification.examples import Sample, examples_of
from decomp.specification.other_names import aten_names, core_aten_names, python_names
from decomp.specification.sources import Excerpt, sources_of
from decomp.specification.special_values import SpecialValues, special_values
from decomp.specification.tolerances import AllowedError, allowed_errors, is_judged_by_residuals
from decomp.stock import STOCK
from prims import dtypes
from prims.control.ops import CONTROL, ControlOp
from prims.core import Op, Rule, Tracer
from prims.dtypes import DType
from prims.errors import TracingError
from prims.prim import Prim
from prims.values import SCALAR
from refs.core import wrap
from refs.core.roles import Role

#: The example is in the first of these that the op takes.
_USUAL = (dtypes.float32, dtypes.int64, dtypes.complex64, dtypes.bool_, *dtypes.INFO)
#: Likewise for the special values, since those of int64 are too long to read.
_SHORT = (dtypes.float32, dtypes.int8, *_USUAL)
#: How many seconds a proof may take.
_PROOF_TIME = 10.0


class NoExampleError(ValueError):
    """The op takes no ordinary call in the dtype that was asked for."""


@dataclass(frozen=True)
class ProofOutcome:
    """What `prove` answered."""

    status: str
    reason: str


@dataclass(frozen=True)
class RuleSummary:
    """A stock rule, which rewrites a prim for a back end that lacks it."""

    definition: str
    dtypes: list[str]
    ulps: float


@dataclass(frozen=True)
class Specification:
    """The facts about one op, as plain data. Its fields are the keys of `primref show --json`."""

    op: str
    #: "ref", "prim", "control flow" or "user".
    kind: str
    signature: str
    definition: str
    #: For control flow, the signature and the meaning of the node that a graph holds.
    node: str | None
    formula: str | None
    #: The parameter that each symbol of the formula stands for, where their names differ.
    symbols: dict[str, str]
    #: The parameters that the formula takes at one value: their default, if they have one.
    fixed: list[str]
    #: Only a ref with a formula has one. A prim has no decomposition to compare with its formula.
    proof: ProofOutcome | None
    dtypes: DtypeFacts
    special_values: SpecialValues | None
    #: How `check` judges it: by its "formula", its "prims" or its "residuals"; or None.
    judged_by: str | None
    #: Whether `check` makes calls of it by itself.
    checkable: bool
    elementwise: bool
    bounds: list[AllowedError]
    python_names: list[str]
    aten_names: list[str]
    core_aten: list[str]
    differences: list[Difference]
    sources: list[Excerpt]
    #: The example call, lowered to prims; None if there is no example, or its body reads data.
    graph: str | None
    op_counts: dict[str, int]
    rules: list[RuleSummary]


def every_op() -> list[Op]:
    """The refs, the prims, `prims.scalar` and the control flow."""
    return [*map(resolve, all_names()), SCALAR, *CONTROL.values()]


def public_function(op: Op) -> Rule:
    """What users call. For control flow that is a function in `refs`, if there is one."""
    return getattr(refs, op.name, op) if isinstance(op, ControlOp) else op.function


def specify(name: object, dtype: DType | None = None) -> Specification:
    """The specification of an op. Its example and its special values are in `dtype`."""
    op = resolve(name)
    examples = {} if isinstance(op, ControlOp) or op is SCALAR else examples_of(op)
    taken = {key: x for key, x in examples.items() if x.error is None}
    example, short = (
        next((taken[x] for x in ([dtype] if dtype else order) if x in taken), None)
        for order in (_USUAL, _SHORT if op.traits.elementwise else _USUAL)
    )
    if dtype and not example:
        others = f" There is one in: {', '.join(names_of(taken))}." * bool(taken)
        raise NoExampleError(f"there is no example of {op} in {dtype}.{others}")
    function, formula = public_function(op), formula_of(op)
    judged_by, graph = _judged_by(op, example), example and _lowered(op, example)
    proof = prove(op, timeout=_PROOF_TIME) if has_formula(op) and op.has_body else None
    return Specification(
        op=op.name,
        kind=_kind(op),
        signature=_signature(function),
        definition=inspect.getdoc(function) or "",
        node=_node(op) if isinstance(op, ControlOp) and not isinstance(function, Op) else None,
        formula=None if formula is None else str(formula),
        symbols=_symbols(op, {x.name for x in formula.free_symbols}) if formula is not None else {},
        fixed=[k for k, x in roles_of(op).items() if x is Role.STATIC] if has_formula(op) else [],
        proof=None if proof is None else ProofOutcome(proof.status, proof.reason),
        dtypes=dtype_facts(op, examples),
        special_values=short and special_values(op, short),
        judged_by=judged_by,
        checkable=has_inputs(op),
        elementwise=op.traits.elementwise,
        bounds=allowed_errors(op, taken) if judged_by in ("formula", "prims") else [],
        python_names=python_names(op),
        aten_names=aten_names(op),
        core_aten=core_aten_names(op),
        differences=differences_of(op),
        sources=sources_of(op),
        graph=None if graph is None else str(graph),
        op_counts={} if graph is None else dict(graph.op_counts().most_common()),
        rules=[
            RuleSummary(inspect.getdoc(x) or "", names_of(x.dtypes), x.ulps)
            for x in STOCK.get(op, ())
        ],
    )


def _kind(op: Op) -> str:
    if isinstance(op, ControlOp):
        return "control flow"
    if isinstance(op, Prim) or op is SCALAR:
        return "prim"
    return "ref" if getattr(op, "is_built_in", False) else "user"


def _signature(function: Op | Rule) -> str:
    """With no annotations."""
    signature = function.signature if isinstance(function, Op) else inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _node(op: Op) -> str:
    return f"In a graph it is one node, `{op}{_signature(op)}`. {inspect.getdoc(op)}"


def _symbols(op: Op, used: set[str]) -> dict[str, str]:
    formula = entry_of(op).formula
    symbols = inspect.signature(formula).parameters if inspect.isfunction(formula) else "xy"
    pairs = zip(symbols, roles_of(op), strict=False)
    return {symbol: name for symbol, name in pairs if symbol in used and symbol != name}


def _judged_by(op: Op, example: Sample | None) -> str | None:
    if example is None or not (has_inputs(op) or _kind(op) == "user"):
        return None
    if is_judged_by_residuals(op, example):
        return "residuals"
    return "formula" if has_formula(op) else "prims"


def _lowered(op: Op, example: Sample) -> Graph | None:
    @functools.wraps(op.function)
    def function(*args: object, **kwargs: object) -> object:
        result = op.function(*args, **kwargs)
        # A prim that is handed no Tensor returns none.
        return wrap(result) if isinstance(result, Tracer) else result

    function.__name__ = op.name.rpartition(".")[2]  # A body may be named otherwise.
    try:
        return lower(trace(function, *example.call.args, **example.call.kwargs))
    except TracingError:
        return None
