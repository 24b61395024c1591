"""The oracle has inputs for every deterministic op, and our refs pass them."""

import random

import pytest

import decomp
from decomp.names import all_names, resolve
from decomp.oracle.entries import entry_of, has_inputs
from decomp.oracle.entries.registry import Entry, register
from prims import PRIMS

BUILT_IN = [
    op
    for op in map(resolve, all_names())
    if op in PRIMS.values() or op.body.__module__.startswith("refs.")
]
CHECKABLE = sorted(op.name for op in BUILT_IN if has_inputs(op))


def is_deterministic(op):
    home = getattr(op, "body", op).__module__
    return not (op.traits.random or "empty" in op.name or "sampling" in home or "dropout" in home)


def test_every_deterministic_op_has_inputs():
    # An in-place foreach op is derived from the one that is checked.
    wanted = [op for op in BUILT_IN if is_deterministic(op)]
    wanted = [op for op in wanted if not (op.name.startswith("_foreach") and op.name[-1] == "_")]
    assert sorted(op.name for op in wanted) == CHECKABLE


def test_an_op_has_only_one_entry():
    with pytest.raises(ValueError, match="already has an entry for exp"):
        register(Entry(), "exp")
    assert entry_of(resolve("exp")).formula is not None


def test_a_ref_does_not_take_the_entry_of_another_op_with_its_name():
    own = decomp.define_op("entries.sum", replace=True)(lambda input: input)
    assert entry_of(resolve(own)) == Entry()


@pytest.mark.parametrize("op", random.Random(0).sample(CHECKABLE, 30))
def test_a_seeded_slice_of_our_refs_passes_with_every_call_judged(op):
    report = decomp.check(op)
    report.raise_if_failed()
    assert not report.notes
