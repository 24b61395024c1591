import doctest
import re
from pathlib import Path

import pytest

import prims

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_examples(page):
    text = "\n".join(blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {"__name__": "page"}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed


# The examples of those pages need PyTorch, so tests/conformance/test_example.py runs them.
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "pycon") and p.name not in ("kernels.md", "pytorch.md")],
    ids=lambda p: p.name,
)
def test_examples_give_the_output_shown(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    run_examples(page)


def test_every_other_example_quotes_the_source():
    files = (path for name in ("prims", "refs", "decomp") for path in ROOT.glob(f"{name}/**/*.py"))
    source = {line.strip() for path in files for line in path.read_text("utf-8").splitlines()}
    # That page's example needs PyTorch, so tests/conformance/test_example.py runs it.
    pages = (page for page in PAGES if page.name != "exported-programs.md")
    quoted = [
        line for page in pages for text in blocks(page, "python") for line in text.split("\n")
    ]
    assert quoted and [line for line in quoted if line.strip() not in source] == []


@EACH_PAGE
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page_and_the_prims_page_every_prim():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])
    rows = re.findall(r"^\| \w+ \| (`.*)\|", (ROOT / "docs/prims.md").read_text("utf-8"), re.M)
    assert sorted(re.findall(r"\w+", " ".join(rows))) == sorted(prims.PRIMS)
