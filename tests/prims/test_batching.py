import itertools

import numpy as np
import pytest

import prims
import refs
from prims.core import several
from tests.prims.samples import PURE, SAMPLES


def examples(x):
    """Three different operands that are as valid as `x`."""
    scale = 1 if x.dtype.kind in "bi" else 0.9
    return [
        x,
        np.asarray(np.roll(x, 1) * scale, x.dtype),
        np.asarray(np.flip(x) * scale**2, x.dtype),
    ]


@pytest.mark.parametrize(("prim", "operands", "attrs"), PURE, ids=[str(case[0]) for case in PURE])
def test_vmap_equals_a_stacked_loop(prim, operands, attrs):
    for dims in itertools.product(*([None, *range(x.ndim + 1)] for x in operands)):
        each = [[x] * 3 if d is None else examples(x) for x, d in zip(operands, dims, strict=True)]
        loop = [several(prim(*(xs[i] for xs in each), **attrs)) for i in range(3)]
        stacked = [
            xs[0] if d is None else np.stack(xs, d) for xs, d in zip(each, dims, strict=True)
        ]
        mapped = refs.vmap(lambda _, *xs: prim(*xs, **attrs), (0, *dims))(np.zeros(3), *stacked)
        for got, *wanted in zip(several(mapped), *loop, strict=True):
            np.testing.assert_allclose(np.asarray(got), np.stack(wanted), rtol=1e-14, strict=True)


@pytest.mark.parametrize(
    ("name", "words"), [("random", "random"), ("nonzero", "dynamic shape"), ("item", r"\.item\(\)")]
)
def test_an_effect_that_has_no_batched_meaning_is_refused(name, words):
    operands, attrs = SAMPLES[name][0]
    batch = [np.stack([x, x]) for x in operands]
    with pytest.raises(RuntimeError, match=words):
        refs.vmap(lambda _, *xs: prims.PRIMS[name](*xs, **attrs))(np.zeros(2), *batch)


def test_check_looks_at_every_example():
    def positive(x):
        prims.check(x > 0, message="not positive")
        return x

    assert refs.vmap(positive)(np.array([1, 2])).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="not positive"):
        refs.vmap(positive)(np.array([1, -2]))
