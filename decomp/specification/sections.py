"""A specification in words: sections of paragraphs, code and tables, for any medium to lay out.

Text is plain, with code between backticks, as in a docstring.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from decomp.names import displayed
from decomp.specification.dtype_rules import VARIABLE
from decomp.specification.facts import Specification
from decomp.specification.special_values import EITHER_ZERO, UNJUDGED
from prims import dtypes
from prims.values import SCALAR


class Docstring(NamedTuple):
    """Text whose lines its author has already broken, and which may hold examples."""

    text: str


class CodeBlock(NamedTuple):
    """Python, or a graph that is printed like it."""

    code: str
    #: The file and the line that it comes from.
    place: tuple[str, int] | None = None


class Grid(NamedTuple):
    """A table."""

    headings: list[str]
    rows: list[list[str]]


#: A string is one paragraph.
Block: TypeAlias = str | Docstring | CodeBlock | Grid


class Section(NamedTuple):
    """A title, and what stands under it."""

    title: str
    blocks: list[Block]
    #: The place in docs/ that explains it.
    page: str = ""


def sections_of(spec: Specification) -> list[Section]:
    """Those that have anything to say. The first, which defines the op, has no title."""
    is_normwise = spec.judged_by == "residuals"
    bounds_page = "linalg.md" if is_normwise else "checking.md#the-worst-case-bound"
    makers = (
        ("", _definition, ""),
        ("Formula", _formula, "truth.md#proofs"),
        ("Dtypes", _dtypes, "prims.md" if spec.kind == "prim" else "promotion.md"),
        ("Special values", _special_values, ""),
        ("Allowed error", _allowed_error, bounds_page),
        ("Differences from PyTorch", _differences, "differences.md"),
        ("Other names", _names, ""),
        ("Source", _sources, ""),
        ("Lowering", _lowering, "lowering.md"),
    )
    sections = (Section(title, list(make(spec)), page) for title, make, page in makers)
    return [section for section in sections if section.blocks]


def summary_of(definition: str) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join(re.split(r"\n\s*\n", definition)[0].split())


def _joined(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def _quoted(names: Iterable[str]) -> str:
    return _joined(f"`{name}`" for name in names)


def _dtype_names(names: list[str]) -> str:
    """A long list is given by what it lacks."""
    others = [dtype.name for dtype in dtypes.INFO if dtype.name not in names]
    if len(others) > 5:
        return ", ".join(names)
    return f"every dtype but {_joined(others)}" if others else "every dtype"


def _definition(spec: Specification) -> Iterator[Block]:
    yield CodeBlock(f"{displayed(spec.op)}{spec.signature}")
    yield from (Docstring(text) for text in (spec.definition,) if text)
    yield from filter(None, [spec.node and summary_of(spec.node)])


def _formula(spec: Specification) -> Iterator[Block]:
    if spec.formula is None:
        return
    yield CodeBlock(spec.formula)
    sentences = [
        "This is the oracle's definition over the reals, written apart from the op's code."
    ]
    if spec.symbols:
        sentences.append(f"Here {_joined(f'`{x}` is `{y}`' for x, y in spec.symbols.items())}.")
    if spec.fixed:
        sentences.append(
            f"It is shown for one value of {_quoted(spec.fixed)}: the default, if there is one."
        )
    yield " ".join(sentences)
    if spec.proof and spec.proof.status == "proved":
        yield "Proved: `prove` shows that the ref's prims equal the formula, rounding aside."
    elif spec.proof:
        yield f"Not proved: `prove` answers {spec.proof.status!r}, since {spec.proof.reason}."


def _dtypes(spec: Specification) -> Iterator[Block]:
    facts = spec.dtypes
    if facts.declared:
        yield f"It is declared for {_dtype_names(facts.declared)}."
    if facts.promotion == "varies":
        yield "Its kind of type promotion depends on its arguments."
    elif facts.promotion:
        yield f"Its operands promote by the kind `{facts.promotion}`."
    if not facts.rules:
        return
    columns = {
        f"`{VARIABLE}`": [_dtype_names(x.dtypes) for x in facts.rules],
        "Arguments": [
            ", ".join(f"`{name}: {kind}`" for name, kind in x.arguments.items())
            for x in facts.rules
        ],
        "Computed in": [f"`{x.computation}`" if x.computation else "" for x in facts.rules],
        "Results": [", ".join(f"`{kind}`" for kind in x.results) or "none" for x in facts.rules],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    yield "An ordinary call gives these dtypes. Other arguments may give others."
    yield Grid(list(columns), list(map(list, zip(*columns.values(), strict=True))))
    if len(facts.refused) + sum(len(x.dtypes) for x in facts.rules) == len(dtypes.INFO):
        yield from ["That call is refused in every other dtype."] * bool(facts.refused)
    elif facts.refused:
        yield f"That call is refused in {_dtype_names(facts.refused)}."


def _special_values(spec: Specification) -> Iterator[Block]:
    if table := spec.special_values:
        cells = [cell for row in table.rows for cell in row]
        legend = {
            EITHER_ZERO: f"`check` accepts a zero of either sign for {EITHER_ZERO}.",
            UNJUDGED: f"`check` does not judge a result that is marked {UNJUDGED}.",
        }
        notes = (note for mark, note in legend.items() if any(mark in cell for cell in cells))
        yield " ".join([table.caption, *notes])
        yield Grid(table.headings, table.rows)


def _allowed_error(spec: Specification) -> Iterator[Block]:
    if spec.judged_by == "residuals":
        yield (
            "`check` does not compare a kernel's results element by element. It judges them by "
            "their residuals: how nearly they satisfy the equations that define them."
        )
    elif spec.judged_by and spec.bounds:
        code = "the prim" if spec.kind == "prim" else "the op's prims"
        is_formula = spec.judged_by == "formula"
        source = "from the formula" if is_formula else f"by running {code} without rounding"
        sentences = [f"`check` finds the exact result {source}."]
        if not spec.checkable:
            sentences.append("It makes no calls of this op by itself: pass `inputs=` or `like=`.")
        sentences.append(
            "These are the worst-case bounds for an ordinary call; other arguments may change them."
        )
        if any("κ" in x.bound for x in spec.bounds):
            sentences.append("κ is the condition number at the element.")
            sentences += ["Its factor grows with the length of a sum."] * (not spec.elementwise)
        yield " ".join(sentences)
        yield Grid(["Result", "Bound"], [[_dtype_names(x.dtypes), x.bound] for x in spec.bounds])
    elif spec.kind != "control flow" and not spec.checkable:
        yield "`check` makes no calls of this op by itself."


def _differences(spec: Specification) -> Iterator[Block]:
    if spec.differences:
        rows = [[x.where, x.pytorch, x.primref, x.why] for x in spec.differences]
        yield Grid(["Where", "PyTorch", "primref", "Why"], rows)
    elif spec.kind == "ref":
        yield "No row of the table of differences names it. The rows about all ops still apply."


def _names(spec: Specification) -> Iterator[Block]:
    kinds = {"Python": spec.python_names, "ATen": spec.aten_names, "core ATen": spec.core_aten}
    yield from (f"In {kind}: {_quoted(names)}." for kind, names in kinds.items() if names)


def _sources(spec: Specification) -> Iterator[Block]:
    return (CodeBlock(x.code, (x.file, x.line)) for x in spec.sources)


def _lowering(spec: Specification) -> Iterator[Block]:
    if spec.kind == "control flow":
        yield "Every target keeps the node, and the graphs that it holds are lowered."
    elif spec.op == SCALAR.name:
        yield "Every target keeps the node."
    elif spec.graph is None and spec.dtypes.rules:
        yield "An ordinary call has no graph: it cannot be traced without its data."
    elif spec.graph is None:
        yield "No example call is known. Trace one of your own, and pass it to `decomp.lower`."
    else:
        if spec.kind == "prim":
            yield "In a graph, an ordinary call looks like this."
        elif spec.op_counts:
            yield f"An ordinary call lowers to {_quoted(sorted(spec.op_counts))}."
        else:
            yield "An ordinary call needs no prim."
        yield CodeBlock(spec.graph)
    if spec.rules:
        yield "For a back end that lacks it, lowering tries these stock rules in turn."
        rows = [
            [summary_of(x.definition), _dtype_names(x.dtypes), f"{x.ulps:g} ULP" if x.ulps else "0"]
            for x in spec.rules
        ]
        yield Grid(["Rule", "Dtypes", "Error"], rows)
