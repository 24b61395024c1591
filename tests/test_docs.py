import doctest
import re
from itertools import takewhile
from pathlib import Path

import pytest

import prims
from tests import operator_table

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def before_torch(page):
    """A page's examples, up to the first that imports PyTorch."""
    examples = blocks(page, "pycon")
    return list(
        takewhile(lambda x: not re.search(r">>> import .*\btorch\b(?<!as torch)", x), examples)
    )


def run_examples(examples, name):
    test = doctest.DocTestParser().get_doctest(
        "\n".join(examples), {"__name__": "page"}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed


# tests/conformance/test_example.py runs the examples that need PyTorch.
@pytest.mark.parametrize("page", list(filter(before_torch, PAGES)), ids=lambda page: page.name)
def test_examples_give_the_output_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(before_torch(page), page.name)


def test_the_examples_of_the_first_release_still_run():
    page = ROOT / "tests/released_examples.md"
    run_examples(blocks(page, "pycon"), page.name)


def test_every_other_example_quotes_the_source():
    files = (path for name in ("prims", "refs", "decomp") for path in ROOT.glob(f"{name}/**/*.py"))
    source = {line.strip() for path in files for line in path.read_text("utf-8").splitlines()}
    quoted = [
        line for page in PAGES for text in blocks(page, "python") for line in text.split("\n")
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


def test_the_readme_counts_the_operators_and_the_prims():
    text = " ".join(PAGES[0].read_text("utf-8").split())
    operators, primitives = re.search(r"More than (\d+) operators.*? (\d+) prim", text).groups()
    listed = re.findall(r"`[\w.]+`", operator_table.table())
    assert int(operators) < len(listed) < int(operators) + 100
    assert int(primitives) == len(prims.PRIMS)
