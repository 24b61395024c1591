"""The example that implements the minimal target from the prims' docstrings."""

import numpy as np
import pytest

import decomp
import prims
import refs
from examples import minimal_prims


def test_it_has_a_kernel_for_the_whole_target():
    assert minimal_prims.KERNELS.keys() == {*map(str, decomp.TARGETS["minimal"]), "prims.scalar"}


@pytest.mark.parametrize("name", minimal_prims.CHECKED)
def test_a_kernel_passes_check(name):
    """In one dtype. The example's own command tries them all."""
    taken = prims.PRIMS[name.removeprefix("prims.")].dtypes
    dtype = next(x for x in (refs.float32, refs.int32, refs.bool) if x in taken)
    report = decomp.check(name, minimal_prims.KERNELS[name], dtypes=[dtype])
    assert report.ok, report


def test_a_lowered_model_runs_on_its_kernels():
    arguments = minimal_prims.example_arguments()
    wanted = minimal_prims.attention(*map(refs.tensor, arguments))
    got = minimal_prims.run(minimal_prims.attention, *arguments)
    np.testing.assert_allclose(np.asarray(got), wanted.numpy(), atol=1e-4)


def test_it_refuses_a_token_that_is_out_of_range():
    tokens, table, weight = minimal_prims.example_arguments()
    with pytest.raises(IndexError):
        minimal_prims.run(minimal_prims.attention, tokens + len(table), table, weight)


@pytest.mark.parametrize(
    ("draw", "mean", "variance"),
    [
        (refs.rand_like, 0.5, 1 / 12),
        (refs.randn_like, 0, 1),
        (refs.poisson, 3, 3),
        (lambda x: refs.randint_like(x, 4), 1.5, 1.25),
    ],
)
def test_its_draws_have_the_moments_of_their_distribution(draw, mean, variance):
    minimal_prims.python_random.seed(0)
    draws = np.asarray(minimal_prims.run(draw, np.full(2000, 3, np.float32)))
    assert draws.mean() == pytest.approx(mean, abs=0.1 * variance**0.5)
    assert draws.var() == pytest.approx(variance, rel=0.15)
