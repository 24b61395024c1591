"""MkDocs' hooks, which give it the manual, the pages of the ops, and the navigation.

Every file keeps its path from the root of the repository, so the manual's links need no rewriting.
"""

import multiprocessing
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure import pages
from mkdocs.structure.files import File, Files, InclusionLevel

from decomp.specification.facts import Specification, every_op, specify
from scripts.website.families import families_of, family_page, index_page
from scripts.website.op_pages import op_page
from scripts.website.pages import Page
from scripts.website.source_pages import linked_paths, source_pages

ROOT = Path(__file__).parents[2]
_IMAGES = (".png", ".svg")
_ROW = re.compile(r"^\| \[(.*?)\]\((.*?)\)", re.MULTILINE)


class GeneratedFile(File):
    """A generated page, whose path need not end in .md."""

    def __init__(self, page: Page, config: MkDocsConfig) -> None:
        inclusion = InclusionLevel.INCLUDED if page.is_listed else InclusionLevel.NOT_IN_NAV
        address = page.path.removesuffix(".md") + ".html"
        super().__init__(
            page.path, None, config.site_dir, False, dest_uri=address, inclusion=inclusion
        )
        self.generated, self.content_string = page, page.markdown()

    def is_documentation_page(self) -> bool:
        return True


def manual_groups(readme: str) -> dict[str, dict[str, str]]:
    """For each group in the README's list of pages, the title of each page by its path."""
    listing = readme.partition("\n## Pages\n")[2].partition("\n## ")[0]
    groups = (group.partition("\n") for group in listing.split("\n### ")[1:])
    return {name: {path: title for title, path in _ROW.findall(rows)} for name, _, rows in groups}


def specifications() -> list[Specification]:
    """Those of all ops, computed on every core."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(specify, [op.name for op in every_op()], chunksize=4))


def _pages_of_ops(titles: Mapping[str, str]) -> Iterator[Page]:
    families = families_of(specifications())
    yield index_page(families)
    for family in families:
        yield (parent := family_page(family))
        yield from (op_page(spec, parent, titles) for spec in family.specs)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the manual, the pages of the ops and whatever those link to, and set the navigation."""
    manual = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
    texts = {path: (ROOT / path).read_text("utf-8") for path in manual}
    groups = manual_groups(texts["README.md"])
    generated = list(_pages_of_ops(ChainMap(*groups.values())))
    texts |= {page.path: page.markdown() for page in generated}
    linked = {target for path, text in texts.items() for target in linked_paths(path, text)}
    images = {path for path in linked if path.endswith(_IMAGES)}
    sources = {x.path: x for path in sorted(linked - images) for x in source_pages(ROOT, path)}
    for path in (*manual, *sorted(images)):
        files.append(File(path, str(ROOT), config.site_dir, use_directory_urls=False))
    for page in (*generated, *sources.values()):
        files.append(GeneratedFile(page, config))
    groups["Ops by family"] = {page.path: page.title for page in generated if page.is_listed}
    config.nav = [{"Home": "README.md"}] + [
        {name: [{title: path} for path, title in group.items()]} for name, group in groups.items()
    ]
    return files


def on_page_markdown(markdown: str, page: pages.Page, **_: object) -> str:
    """Give a generated page its metadata."""
    if isinstance(page.file, GeneratedFile):
        page.meta.update(page.file.generated.metadata())
    return markdown


def on_page_content(html: str, page: pages.Page, **_: object) -> str:
    """Tell the validation of links about the anchors in the listings, which it has not seen."""
    if isinstance(page.file, GeneratedFile):
        whole = page.file.generated.with_listings(html)
        page.present_anchor_ids.update(re.findall(r' id="([^"]+)"', whole))
    return html


def on_post_page(output: str, page: pages.Page, **_: object) -> str:
    """Put the listings in."""
    is_generated = isinstance(page.file, GeneratedFile)
    return page.file.generated.with_listings(output) if is_generated else output
