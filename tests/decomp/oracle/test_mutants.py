"""The calls of check expose kernels that skip a tile, ignore a parameter or swap a tuple."""

import random

from decomp.oracle.inputs.families import Planner
from tests.decomp.oracle.mutants import OPS, hunted, share_caught


def test_nearly_all_mutants_of_a_seeded_slice_are_caught():
    assert share_caught([*random.Random(0).sample(OPS, 25), "conv2d", "mm"]) >= 0.98


def test_without_the_large_calls_the_mutants_of_tiles_survive(monkeypatch):
    monkeypatch.setattr(Planner, "large", lambda *_: iter(()))
    count, survivors = hunted("mm")
    assert len(survivors) == count == 12
