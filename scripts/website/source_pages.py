"""Pages for the files and folders of the repository that other pages link to."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from pygments.lexers import TextLexer, find_lexer_class_for_filename

from scripts.website.pages import Page, escaped, highlighted

_TARGET = re.compile(r"\]\(([\w./-]+)[#)]")


def linked_paths(path: str, markdown: str) -> set[str]:
    """What the page at `path` links to in the repository, other than pages of Markdown."""
    targets = (posixpath.join(posixpath.dirname(path), x) for x in _TARGET.findall(markdown))
    return {posixpath.normpath(target) for target in targets if not target.endswith(".md")}


def source_pages(root: Path, path: str) -> Iterator[Page]:
    """A file's text, or a folder's list and its files. For what does not exist there is none."""
    page = Page(path, path)
    if (root / path).is_file():
        lexer = (find_lexer_class_for_filename(path) or TextLexer)(stripnl=False)
        text = (root / path).read_text("utf-8")
        page.add_listing(highlighted(text, lexer, linespans="line", linenos="inline"))
        yield page
    elif (root / path).is_dir():
        names = sorted(
            x.name for x in (root / path).iterdir() if not x.name.startswith((".", "__"))
        )
        page.add("\n".join(f"- {page.link(escaped(x), f'{path}/{x}')}" for x in names))
        yield page
        for name in names:
            yield from source_pages(root, f"{path}/{name}")
