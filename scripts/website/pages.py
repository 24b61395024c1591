"""Writing a page of the site in Markdown, in which text from anywhere else stays text."""

import html
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import PythonLexer

#: Gives the path of the page that a piece of code should link to, if there is one.
Linker = Callable[[str], str | None]

_SPECIAL = re.compile(r"[^\w ,'?/]|_")
_CODE = re.compile(r"`([^`]+)`")
_PLACEHOLDER = re.compile(r'<div data-listing="(\d+)"></div>')
_PYTHON = PythonLexer()


def escaped(text: str) -> str:
    """`text` on one line, with a character reference for all that Markdown or HTML might read."""
    return _SPECIAL.sub(lambda match: f"&#{ord(match[0])};", re.sub(r"\s+", " ", text))


def highlighted(code: str, lexer: Lexer = _PYTHON, **options: object) -> str:
    """`code` as HTML."""
    return highlight(code, lexer, HtmlFormatter(cssclass="highlight", wrapcode=True, **options))


@dataclass
class Page:
    """A generated page. Its path, like every other, is from the root of the repository."""

    path: str
    title: str
    #: Its weight in the search, where a page of the manual has 1. At 0 it is left out.
    weight: float = 0.0
    #: Whether it has a place in the navigation.
    is_listed: bool = False
    _blocks: list[str] = field(default_factory=list)
    _listings: list[str] = field(default_factory=list)

    def add(self, markdown: str) -> None:
        """Add a block that is already Markdown."""
        self._blocks.append(markdown)

    def add_aside(self, markdown: str) -> None:
        """Add a paragraph in small print, which is not searched."""
        self.add(markdown + "\n{ .aside data-search-exclude }")

    def add_listing(self, finished: str) -> None:
        """Add HTML that goes in last, so that neither Markdown nor the search reads through it."""
        self.add(f'<div data-listing="{len(self._listings)}"></div>')
        self._listings.append(finished)

    def add_table(self, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Add a table whose cells are already Markdown."""
        lines = (headings, ["---"] * len(headings), *rows)
        self.add("\n".join(f"| {' | '.join(cells)} |" for cells in lines))

    def relative(self, path: str) -> str:
        """How this page refers to `path`."""
        return posixpath.relpath(path, posixpath.dirname(self.path) or ".")

    def link(self, label: str, path: str) -> str:
        """A link whose label is already Markdown."""
        return f"[{label}]({self.relative(path)})"

    def inline(self, text: str, linker: Linker = lambda _: None) -> str:
        """Plain text as Markdown, with code for what stands between backticks."""
        parts = _CODE.split(text)
        for index, part in enumerate(parts):
            parts[index] = f"<code>{escaped(part)}</code>" if index % 2 else escaped(part)
            if index % 2 and (path := linker(part)) not in (None, self.path):
                parts[index] = self.link(parts[index], path)
        return "".join(parts)

    def markdown(self) -> str:
        """The page, with a placeholder for each listing."""
        return "\n\n".join([f"# {escaped(self.title)}", *self._blocks]) + "\n"

    def metadata(self) -> dict[str, object]:
        """What the theme and its search read. They take the title as HTML."""
        return {
            "title": html.escape(self.title),
            "search": {"boost": self.weight, "exclude": not self.weight},
            "hide": [] if self.is_listed else ["navigation"],
        }

    def with_listings(self, rendered: str) -> str:
        """The rendered page, with each listing in its place."""
        return _PLACEHOLDER.sub(lambda match: self._listings[int(match[1])], rendered)
