"""The index of ops by family. A family is a package, and its ops are listed by module."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from decomp.specification.facts import Specification
from decomp.specification.sections import summary_of
from scripts.website.op_pages import op_path
from scripts.website.pages import Page, escaped

INDEX = "families/index.md"


@dataclass
class Family:
    """The ops that one package declares."""

    package: str
    modules: dict[str, list[Specification]] = field(default_factory=lambda: defaultdict(list))

    @property
    def title(self) -> str:
        """Its name within `refs`, or else 'prims' or 'control'."""
        return "prims" if self.package == "prims.ops" else self.package.partition(".")[2]

    @property
    def specs(self) -> list[Specification]:
        """Its ops, by name."""
        return sorted((x for specs in self.modules.values() for x in specs), key=lambda x: x.op)

    @property
    def path(self) -> str:
        """That of its page."""
        return f"families/{self.title}.md"


def families_of(specs: Iterable[Specification]) -> list[Family]:
    """The prims come first, and the rest by name."""
    found: dict[str, Family] = {}
    for spec in sorted(specs, key=lambda spec: (spec.sources[0].file, spec.sources[0].line)):
        parts = spec.sources[0].file.removesuffix(".py").split("/")
        package = ".".join(parts[: 3 if "functional" in parts[:-1] else 2])
        package = "prims.ops" if spec.kind == "prim" else package
        found.setdefault(package, Family(package)).modules[".".join(parts)].append(spec)
    return sorted(found.values(), key=lambda family: (family.title != "prims", family.title))


def _job_of(module: str) -> str:
    return summary_of(sys.modules[module].__doc__)


def family_page(family: Family) -> Page:
    """A table of ops for each module, with the first paragraph of each op's definition."""
    page = Page(family.path, family.title, is_listed=True)
    page.add(page.inline(_job_of(family.package)))
    for module, specs in family.modules.items():
        if module != family.package:
            page.add(f"## {escaped(module.removeprefix(family.package + '.'))}")
            page.add(page.inline(_job_of(module)))
        rows = ([_op_link(page, x), page.inline(summary_of(x.definition))] for x in specs)
        page.add_table(["Op", "Definition"], rows)
    return page


def index_page(families: Iterable[Family]) -> Page:
    """Every op, under its family."""
    page = Page(INDEX, "Ops by family", is_listed=True)
    page.add(
        "Each op has a page, which is computed from its declaration and from running it. "
        "`primref show OP` prints the same."
    )
    for family in families:
        page.add(f"## {page.link(escaped(family.title), family.path)}")
        page.add(page.inline(_job_of(family.package)))
        page.add(" ".join(_op_link(page, spec) for spec in family.specs))
    return page


def _op_link(page: Page, spec: Specification) -> str:
    return page.link(f"<code>{escaped(spec.op.rpartition('.')[2])}</code>", op_path(spec.op))
