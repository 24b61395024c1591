"""Jitted pointwise refs against the oracle: a seeded slice, or with PRIMREF_ALL=1 all of them."""

import os
import random

import pytest

import decomp
import refs
from prims.dtypes import REAL
from refs.core.ref import REFS

CASES = [
    (name, dtype.name)
    for name, op in sorted(REFS.items())
    if op.pointwise and op.body.__module__.startswith("refs.")
    for dtype in sorted(op.declared.dtypes & REAL, key=str)
]
CHECKING_VALUES = [(f"nn.functional.{n}", "float32") for n in ("celu", "hardtanh", "softshrink")]
SLICE = CHECKING_VALUES + random.Random(0).sample(CASES, 16)


@pytest.mark.parametrize(("name", "dtype"), CASES if os.environ.get("PRIMREF_ALL") else SLICE)
def test_a_jitted_ref_keeps_the_bounds_of_the_ref(name, dtype):
    jitted = decomp.jit(REFS[name].function)
    decomp.check(name, jitted, dtypes=[getattr(refs, dtype)], arrays="refs").raise_if_failed()
