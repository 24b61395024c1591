import tempfile
from collections import namedtuple

import numpy as np
import torch

import decomp
from tests.test_docs import ROOT, blocks, run_examples

Scores = namedtuple("Scores", "logits")
torch.utils._pytree._register_namedtuple(Scores, serialized_type_name="tests.Scores")


class Model(torch.nn.Embedding):
    def forward(self, ids, mask):
        return Scores(super().forward(ids).tanh() * mask)


def test_the_example_of_an_exported_program_gives_eager_s_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, ids, mask = Model(5, 3), torch.tensor([4, 1]), torch.tensor([1.0, 0.0, 1.0])
    names = {"torch": torch, "decomp": decomp, "model": model, "ids": ids, "mask": mask}
    (example,) = blocks(ROOT / "docs/exported-programs.md", "python")
    *steps, last = example.splitlines()
    exec("\n".join(steps), names)
    np.testing.assert_allclose(eval(last, names), model(ids, mask).logits.detach(), atol=1e-6)


def test_the_examples_of_checking_a_kernel_give_the_output_shown(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    torch.manual_seed(0)
    run_examples(ROOT / "docs/kernels.md")


def test_the_examples_of_going_back_into_pytorch_give_the_output_shown():
    torch._dynamo.reset()
    run_examples(ROOT / "docs/pytorch.md")
