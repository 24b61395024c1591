"""The generated sources follow from the declarations, and Tensor finds what they list."""

import pytest

import refs
from scripts.lists import ROOT, SOURCES


@pytest.mark.parametrize("path", SOURCES)
def test_a_generated_source_is_current(path):
    assert (ROOT / path).read_text("utf-8") == SOURCES[path](), "Run: make lists"


def test_a_method_is_the_function_itself_once_it_has_been_used():
    assert refs.Tensor.add is refs.add
    assert refs.Tensor.arccos is refs.acos
    assert vars(refs.core.methods.Methods)["sum"] is refs.sum


def test_a_namespace_does_not_export_what_it_merely_imports():
    assert "vectors" in vars(refs.linalg)
    assert "vectors" not in refs.linalg.__all__
