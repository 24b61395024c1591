"""Threads, long runs and interruptions. `PRIMREF_CALLS=1000000` makes the long run longer."""

import contextlib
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

    warm = 4500  # Enough to fill every cache.
    before = live_objects_after(0, warm)
    after = live_objects_after(warm, warm + int(os.environ.get("PRIMREF_CALLS", 4500)))
    assert after - before < 600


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


def interrupt_at(count):
    """A profiler that raises at one of the places where CPython handles a signal.

    They are the start of a function in Python, and the end of one in C.
    """
    events = itertools.count()

    def profile(frame, event, _):
        if event in ("call", "c_return") and next(events) == count:
            raise KeyboardInterrupt

    return profile


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", [*sorted(TRANSFORMS.keys() - {"jit", "define_op"}), "backward"])
def test_ctrl_c_at_any_moment_leaves_no_mode_on(name):
    transformed = TRANSFORMS[name](refs.sum) if name in TRANSFORMS else None
    job = transformed or (lambda x: x.requires_grad_().sum().backward())
    before, interruptions = STATE.get(), 0
    for count in range(-4, 500):  # The first few fill the caches.
        x = refs.ones(2)
        try:
            sys.setprofile(interrupt_at(count))
            job(x)
            sys.setprofile(None)
        except KeyboardInterrupt:
            interruptions += 1
        assert STATE.get() == before and CALLER.get() is None
    assert 10 < interruptions < 500  # So every moment was tried.


def test_a_mode_can_be_entered_twice_and_by_hand():
    mode = refs.no_grad()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mode)
        with refs.enable_grad():
            with mode:
                assert not refs.is_grad_enabled()
            assert refs.is_grad_enabled()
        assert not refs.is_grad_enabled()
    assert refs.is_grad_enabled()
    with refs.enable_grad():
        refs.no_grad().__enter__()
        gc.collect()
        assert not refs.is_grad_enabled()


def test_threads_that_share_a_leaf_lose_none_of_its_gradient():
    weight = refs.zeros(5000, requires_grad=True)
    interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(1e-6)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (weight * 1).sum().backward(), range(800)))
    finally:
        sys.setswitchinterval(interval)
    assert set(weight.grad.tolist()) == {800}
