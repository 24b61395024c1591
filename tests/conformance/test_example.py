"""The pages whose examples need PyTorch."""

import tempfile

import pytest
import torch

from tests.test_docs import PAGES, before_torch, blocks, run_examples

NEED_TORCH = [page for page in PAGES if before_torch(page) != blocks(page, "pycon")]


@pytest.mark.parametrize("page", NEED_TORCH, ids=lambda page: page.name)
def test_examples_give_the_output_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    torch.manual_seed(0)
    torch._dynamo.reset()
    run_examples(blocks(page, "pycon"), page.name)
