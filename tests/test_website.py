"""The site's own code. `make site` builds it whole, and checks every link."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("mkdocs")
import markdown

from decomp.specification.facts import specify
from scripts.website.hooks import manual_groups
from scripts.website.op_pages import op_page, op_path
from scripts.website.pages import Page
from scripts.website.source_pages import linked_paths, source_pages

ROOT = Path(__file__).parents[1]
GROUPS = manual_groups((ROOT / "README.md").read_text("utf-8"))
TITLES = {path: title for group in GROUPS.values() for path, title in group.items()}


def rendered(spec):
    page = op_page(spec, Page("families/all.md", "all"), TITLES)
    return page.with_listings(markdown.markdown(page.markdown(), extensions=["extra"]))


def test_the_navigation_has_every_page_of_the_manual():
    assert sorted(TITLES) == sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> a < b & c &amp; *a* __b__ {{ x }} {% y %} [a](b) \\* | {: .c }",
        "# 1. > ! ---",
        "`a | <b> * _c_ &lt;` and `[x](y)`",
        '>>> print("<b>*x*</b>")\n<b>*x*</b>',
        '    <div data-listing="0"></div> | x',
    ],
)
def test_a_docstring_stays_text(text):
    page = rendered(replace(specify("prims.neg"), definition=f"Before.\n\n{text}\n\nAfter."))
    shown = page.partition("Before&#46;")[2].partition("After&#46;")[0]
    assert set(re.findall(r"<(\w+)", shown)) <= {"p", "code", "div", "pre", "span"}
    assert html.unescape(re.sub("<[^>]*>", "", shown)).split() == text.replace("`", "").split()


def test_the_prims_of_a_graph_link_to_their_pages():
    page = rendered(specify("softmax"))
    assert 'href="prims.exp.html"' in page and 'href="prims.reduce.md"' in page


def test_pages_differ_on_a_file_system_that_ignores_case():
    assert op_path("T").lower() != op_path("t").lower()


def test_a_linked_folder_gets_a_page_and_so_does_each_of_its_files():
    text = "[a](../examples/c_kernel/) [b](ci.md#x) [c](#y) [d](https://example.com/z)"
    (folder,) = linked_paths("docs/ci.md", text)
    paths = [page.path for page in source_pages(ROOT, folder)]
    assert paths[0] == "examples/c_kernel" and "examples/c_kernel/sigmoid.c" in paths
