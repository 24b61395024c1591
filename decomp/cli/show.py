"""Show an op's specification, or the graph in a file."""

import argparse
import textwrap
from dataclasses import asdict
from pathlib import Path

from decomp.cli.console import UsageError, prints_to_stderr, say, say_json, say_table
from decomp.cli.importing import load_function
from decomp.cli.loading import dtype_named, load_graph
from decomp.names import find, resolve
from decomp.specification.facts import NoExampleError, specify
from decomp.specification.sections import Block, CodeBlock, Docstring, Grid, sections_of
from prims.core import Op

#: Paragraphs and tables are as wide as a docstring may be.
_WIDTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add(
        "op",
        metavar="OP",
        help="an op; SOURCE:FUNCTION for one from define_op; or a .pt2 or .safetensors file",
    )
    add("--dtype", help="the dtype of the special values and the lowered call; float32 by default")


def run(options: argparse.Namespace) -> int:
    """Print what there is to know about one op."""
    if options.op.endswith((".pt2", ".safetensors")):
        return _show_file(options)
    op, dtype = _op_named(options.op), dtype_named(options.dtype) if options.dtype else None
    try:
        with prints_to_stderr():
            spec = specify(op, dtype)
    except NoExampleError as error:
        raise UsageError(str(error)) from None
    if options.json:
        say_json(asdict(spec))
        return 0
    for title, blocks, _ in sections_of(spec):
        if title:
            say(f"\n{title}:")
        for index, block in enumerate(blocks):
            if index:
                say()
            _say_block(block, "    " if title else "")
    return 0


def _op_named(name: str) -> Op:
    """A name may hold two colons, as `aten::add` does."""
    if find(name) or ":" not in name.replace("::", ""):
        return resolve(name)
    try:
        return resolve(load_function(name))
    except TypeError as error:
        raise UsageError(str(error)) from None


def _say_block(block: Block, indent: str) -> None:
    match block:
        case Grid(headings, rows):
            plain = [[cell.replace("`", "") for cell in row] for row in (headings, *rows)]
            say_table(plain[0], plain[1:], width=_WIDTH, indent=indent)
            return
        case Docstring(text):
            pass
        case CodeBlock(code, place):
            text = f"# {place[0]}, line {place[1]}\n{code}" if place else code
        case str():
            width = _WIDTH - len(indent)
            text = textwrap.fill(block, width, break_long_words=False, break_on_hyphens=False)
    say(textwrap.indent(text, indent))


def _show_file(options: argparse.Namespace) -> int:
    if options.dtype:
        raise UsageError("--dtype is for an op's example; a file's graph has its own dtypes.")
    graph = load_graph(Path(options.op))
    if options.json:
        say_json({"graph": str(graph), "op_counts": dict(graph.op_counts())})
    else:
        say(str(graph))
    return 0
