"""A check that did not look at a value or a gradient does not call the kernel ok."""

import math

import numpy as np
import pytest

import decomp
import refs
from decomp.names import resolve
from decomp.oracle.calls import call
from decomp.oracle.candidates import Candidate
from decomp.oracle.gradients import gradient_findings
from refs.nn import functional as F

X = np.random.default_rng(0).standard_normal((4099, 3), np.float32)


def test_zeros_do_not_pass_under_a_parameter_that_is_not_judged():
    report = decomp.check("softplus", lambda x, *_: x * 0, like=(X[:9], 1.0, math.inf))
    assert report.status == "NOTHING CHECKED"


def test_nor_outside_the_domain_of_the_op():
    report = decomp.check("mvlgamma", lambda x, p: x * 0, dtypes=[], inputs=(-abs(X[:9]), 2))
    assert report.status == "NOTHING CHECKED"


def test_a_precision_that_excuses_a_gross_error_is_inconclusive_on_the_ops_own_calls():
    def kernel(*args, **kwargs):
        return refs.linalg.inv(*args, **kwargs) * 1.05

    report = decomp.check("linalg.inv", kernel, dtypes=["float32"], precision="fp8")
    assert report.status == "INCONCLUSIVE"


def with_gradient_up_to(length):
    def mean(input, *args, **kwargs):
        kept = (refs.arange(input.numel()) < length).view(input.shape)
        return refs.where(kept, input, input.detach()).mean(*args, **kwargs)

    return mean


@pytest.mark.parametrize("dtype", [refs.float32, refs.bfloat16])
@pytest.mark.parametrize(("length", "kinds"), [(65_599, []), (65_536, ["gradient"])])
def test_a_small_gradient_that_stops_after_a_tile_fails(dtype, length, kinds):
    x = np.resize(X, 65_599).astype(dtype)
    x[7] = 1e-6
    kernel = Candidate(with_gradient_up_to(length), "refs")
    assert [x.kind for x in gradient_findings(resolve("mean"), kernel, call(x))] == kinds


def test_a_gradient_that_was_asked_for_and_never_judged_is_inconclusive():
    options = {"dtypes": ["complex64"], "arrays": "refs", "backward": True}
    report = decomp.check("neg", lambda x: -x.detach(), **options)
    assert report.status == "INCONCLUSIVE" and "no gradient was judged" in report.doubt


def test_a_kernel_for_the_prim_check_must_raise():
    report = decomp.check("prims.check", lambda condition, **_: None, dtypes=["bool"])
    assert [failure.kind for failure in report.failures] == ["missing error"]


def test_a_sweep_refuses_to_go_backward():
    with pytest.raises(ValueError, match="judges no gradients"):
        decomp.check("exp", refs.exp, arrays="refs", exhaustive=True, backward=True)


@pytest.mark.parametrize(("correction", "kinds"), [(1, []), (0, ["mutation"])])
def test_what_an_op_writes_on_a_users_call_is_held_to_the_tight_bound(correction, kinds):
    def kernel(x, mean, var, training):
        mean[...] = 0.9 * mean + 0.1 * x.mean(0, np.float64)
        var[...] = 0.9 * var + 0.1 * x.var(0, np.float64, ddof=correction)
        return F.batch_norm(x, None, None, training=training)

    given = (X, np.zeros(3, np.float32), np.ones(3, np.float32)), {"training": True}
    report = decomp.check("batch_norm", kernel, dtypes=[], inputs=given)
    assert [failure.kind for failure in report.failures] == kinds and report.ok == (not kinds)
