"""Threads, long runs and interruptions. `PRIMREF_CALLS=1000000` makes the long run longer."""

import gc
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import decomp
import refs
from prims.core import CALLER, STATE
from refs.autograd.forward_ad import dual_level
from refs.func import grad, jvp, vmap
from refs.nn import functional as F

TABLE = {"elu": lambda input, alpha=1.0: input * 7}


def loss(x):
    return (F.elu(x).softmax(-1) * x).sum()


def with_table(x):
    with decomp.use(TABLE):
        return loss(x)


def backward(x):
    loss(x.requires_grad_()).backward()
    return x.grad


def test_eight_threads_give_the_serial_results():
    jobs = [loss, grad(loss), vmap(grad(loss)), with_table, refs.no_grad()(loss), backward]
    jobs += [decomp.jit(loss), lambda x: decomp.lower(decomp.trace(loss, x))(x)]
    tasks = list(itertools.product(range(5), (3, 4, 9000), jobs))

    def run(task):
        seed, length, job = task
        return job(refs.tensor(np.random.default_rng(seed).normal(size=(16, length)))).numpy()

    interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(run, tasks))
    finally:
        sys.setswitchinterval(interval)
    for found, task in zip(together, tasks, strict=True):
        np.testing.assert_array_equal(found, run(task))


def test_calls_with_changing_shapes_and_numbers_leave_memory_flat():
    def live_objects_after(start, stop):
        for n in range(start, stop, 6):
            x = refs.from_numpy(np.ones((n % 61 + 1, n % 59 + 1), np.float32))
            F.elu(x, n / 7).sub_(x, alpha=n).pow(n / 3)
            x.var(0, correction=n / 10**7).cumsum(0).roll(n)
        gc.collect()
        return sys.getallocatedblocks()

    warm = 15_000  # Enough to fill every cache.
    before = live_objects_after(0, warm)
    after = live_objects_after(warm, warm + int(os.environ.get("PRIMREF_CALLS", 15_000)))
    assert after - before < 2000


def within(block):
    def transform(function):
        def run(x):
            with block():
                return function(x)

        return run

    return transform


TRANSFORMS = {
    "grad": grad,
    "vmap": vmap,
    "jvp": lambda f: lambda x: jvp(f, (x,), (x,)),
    "trace": lambda f: lambda x: decomp.trace(f, x),
    "jit": decomp.jit,
    "define_op": decomp.define_op("stress.interrupted", replace=True),
    "use": within(lambda: decomp.use(TABLE)),
    "dual_level": within(dual_level),
    "no_grad": within(refs.no_grad),
    "inference_mode": within(refs.inference_mode),
}


@pytest.mark.parametrize("outer", TRANSFORMS)
def test_ctrl_c_inside_any_transforms_leaves_no_mode_on(outer):
    def interrupted(x):
        raise KeyboardInterrupt

    before = STATE.get()
    for inner in TRANSFORMS.keys() - {outer}:
        with pytest.raises(KeyboardInterrupt):
            TRANSFORMS[outer](TRANSFORMS[inner](interrupted))(refs.ones(2, 2))
        assert STATE.get() == before and CALLER.get() is None
        with dual_level():
            assert F.elu(refs.rand(1).requires_grad_() + 1).item() < 2
