"""The source of an op: the statement that declares it, without the text that documents it."""

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from prims.control.ops import ControlOp
from prims.core import Op
from prims.prim import Prim
from refs.core.ref import Ref

_PACKAGES = ("prims.", "refs.")
_Assignment = ast.Assign | ast.AnnAssign
_Alias = ast.Name | ast.Attribute
#: A string of at least this many characters among a declaration's arguments is its documentation.
_LONG_TEXT = 40


@dataclass(frozen=True)
class Excerpt:
    """Some code, and where it starts. The path of one of our files starts with its package."""

    file: str
    line: int
    code: str


def sources_of(op: Op) -> list[Excerpt]:
    """The op's declaration, and then its body or kernel, if that stands elsewhere."""
    if isinstance(op, ControlOp):
        return list(filter(None, [_source_of(op.run)]))
    is_ours = not isinstance(op, Ref) or op.is_built_in
    declaration = next(_declarations(op), None) if is_ours else None
    code = op.kernel if isinstance(op, Prim) else getattr(op, "each", getattr(op, "body", None))
    body = _source_of(code) if not is_ours or _is_ours(code) else None
    if declaration and body and body.code.split()[-3:] == declaration.code.split()[-3:]:
        body = None
    return list(filter(None, (declaration, body)))


def _is_ours(function: object) -> bool:
    module, name = (getattr(function, key, None) or "" for key in ("__module__", "__name__"))
    return inspect.isfunction(function) and module.startswith(_PACKAGES) and name != "<lambda>"


def _declarations(op: Op) -> Iterator[Excerpt]:
    """The top-level statements that bind a name to the op, and are no imports or aliases."""
    for path, module in list(sys.modules.items()):
        if path.startswith(_PACKAGES):
            names = {key for key, x in vars(module).items() if _is_function_of(x, op)}
            for statement in _parsed(module)[1].body if names else ():
                if not names.isdisjoint(_declared_by(statement)):
                    yield _excerpt(module, statement)


def _is_function_of(x: object, op: Op) -> bool:
    return x is op.function or (inspect.isfunction(x) and vars(x).get("op") is op)


def _declared_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    if not isinstance(statement, _Assignment) or isinstance(statement.value, _Alias):
        return set()
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _source_of(function: object) -> Excerpt | None:
    """None for a function that has no file, such as one that was typed at a prompt."""
    code = getattr(inspect.unwrap(function) if callable(function) else None, "__code__", None)
    module = inspect.getmodule(code) if code else None
    if not (code and module and Path(code.co_filename).is_file()):
        return None
    functions = (x for x in ast.walk(_parsed(module)[1]) if isinstance(x, ast.FunctionDef))
    found = next((x for x in functions if _first_line(x) == code.co_firstlineno), None)
    return _excerpt(module, found) if found else None


@functools.cache
def _parsed(module: ModuleType) -> tuple[list[bytes], ast.Module]:
    """The lines are bytes, since that is what the tree's columns count."""
    text = inspect.getsource(module)
    return text.encode().splitlines(keepends=True), ast.parse(text)


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _excerpt(module: ModuleType, statement: ast.stmt) -> Excerpt:
    """The statement with no docstring, and with `...` for a text that is handed to a factory."""
    first, lines = _first_line(statement), list(_parsed(module)[0])
    if isinstance(statement, ast.FunctionDef) and ast.get_docstring(statement):
        doc = statement.body[0]
        for number in range(doc.lineno, (doc.end_lineno or 0) + 1):
            lines[number - 1] = b"" if number > statement.lineno else lines[number - 1]
    elif isinstance(statement, _Assignment) and isinstance(statement.value, ast.Call):
        arguments = [*statement.value.args, *(x.value for x in statement.value.keywords)]
        for text in reversed([x for x in arguments if _is_long_text(x)]):
            start, end = text.lineno - 1, (text.end_lineno or 0) - 1
            joined = lines[start][: text.col_offset] + b'"..."' + lines[end][text.end_col_offset :]
            lines[start : end + 1] = [joined, *[b""] * (end - start)]
    code = textwrap.dedent(b"".join(lines[first - 1 : statement.end_lineno]).decode()).rstrip()
    file = Path(module.__file__ or "")
    if module.__name__.startswith(_PACKAGES):
        depth = module.__name__.count(".") + 1 + hasattr(module, "__path__")
        file = Path(*file.parts[-depth:])
    return Excerpt(file.as_posix(), first, code)


def _is_long_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant | ast.JoinedStr) and len(ast.unparse(node)) >= _LONG_TEXT
