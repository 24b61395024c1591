"""The page of one op: the sections of its specification, with links."""

import re
import textwrap
from collections.abc import Mapping

from pygments.lexers import PythonConsoleLexer, TextLexer

from decomp.names import named_exactly
from decomp.specification.facts import Specification
from decomp.specification.sections import Block, CodeBlock, Docstring, Grid, sections_of
from scripts.website.pages import Linker, Page, escaped, highlighted

#: A longer graph is folded, and one that is longer still is cut short.
_LINES_SHOWN, _LINES_KEPT = 40, 400
_PRIM = re.compile(
    r'<span class="n">prims</span><span class="o">\.</span><span class="\w+">(\w+)</span>'
)
_ITEM = re.compile(r"^- ", re.MULTILINE)


def op_path(name: str) -> str:
    """`T` and `t` must differ on a file system that ignores case."""
    return "ops/" + re.sub("[A-Z]", r"\g<0>-", name) + ".md"


def op_page(spec: Specification, family: Page, manual: Mapping[str, str]) -> Page:
    """`manual` has the title of each of its pages. Only the definition and names are searched."""
    # The search matches prefixes, so a short name must outweigh the longer ones that start with it.
    page = Page(op_path(spec.op), spec.op, weight=20 / len(spec.op.rpartition(".")[2]))
    page.add_aside(f"Family: {page.link(escaped(family.title), family.path)}")
    for title, blocks, topic in sections_of(spec):
        if title:
            page.add(f"## {title}" + " { data-search-exclude }" * (title != "Other names"))
        for block in blocks:
            _add_block(page, block, _linker(spec))
        if topic:
            path = f"docs/{topic}"
            page.add_aside(f"See {page.link(manual[path.partition('#')[0]], path)}.")
    return page


def _linker(spec: Specification) -> Linker:
    """A name in backticks means an op, unless it is that of a parameter or of a variable."""
    parameters = set(re.findall(r"(?:\(|, )\**(\w+)", spec.signature))
    own = spec.op[: spec.op.rfind(".") + 1]
    namespaces = [own] if spec.kind == "prim" else [own, "nn.functional."]

    def path_of(name: str) -> str | None:
        # These are also the commands that the entries speak of.
        if name in parameters or len(name) < 3 or name in ("check", "prove"):
            return None
        names = [prefix + name for prefix in namespaces] + [name] * (spec.kind != "prim")
        op = next(filter(None, map(named_exactly, [name] if "." in name else names)), None)
        return op and op_path(op.name)

    return path_of


def _add_block(page: Page, block: Block, linker: Linker) -> None:
    match block:
        case Docstring(text):
            _add_docstring(page, text, linker)
        case CodeBlock(code, place):
            if place:
                file, line = place
                label = f"{escaped(file)}, line {line}"
                page.add_aside(page.link(label, f"{file}#line-{line}"))
            page.add_listing(_listing(page, code))
        case Grid(headings, rows):
            cells = ([page.inline(cell, linker) for cell in row] for row in rows)
            page.add_table([page.inline(cell) for cell in headings], cells)
        case str():
            page.add(page.inline(block, linker))


def _add_docstring(page: Page, text: str, linker: Linker) -> None:
    """Paragraphs, lists and examples. What is indented keeps its layout."""
    for paragraph in re.split(r"\n\s*\n", text):
        prose = re.split(r"(?m)^ *>>>", paragraph, maxsplit=1)[0]
        example = paragraph[len(prose) :]
        if prose.startswith(" "):
            page.add_listing(highlighted(textwrap.dedent(prose), TextLexer()))
        elif prose:
            lead, *items = (page.inline(part.strip(), linker) for part in _ITEM.split(prose))
            for block in filter(None, (lead, "\n".join(f"- {item}" for item in items))):
                page.add(block)
        if example:
            page.add_listing(highlighted(textwrap.dedent(example), PythonConsoleLexer()))


def _listing(page: Page, code: str) -> str:
    """Python, in which each prim links to its page."""

    def linked(match: re.Match[str]) -> str:
        op = named_exactly(f"prims.{match[1]}")
        url = op and page.relative(op_path(op.name)).removesuffix(".md") + ".html"
        return f'<a href="{url}">{match[0]}</a>' if url else match[0]

    lines = code.splitlines()
    rest = [f"    ...  # {len(lines) - _LINES_KEPT} more lines; `primref show` prints them all."]
    kept = lines[:_LINES_KEPT] + rest * (len(lines) > _LINES_KEPT)
    listing = _PRIM.sub(linked, highlighted("\n".join(kept)))
    if len(lines) <= _LINES_SHOWN:
        return listing
    return f"<details><summary>{len(lines)} lines</summary>{listing}</details>"
