"""Exhaustive checks see every bit pattern, wherever their chunks run."""

import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster

import decomp
import refs
from decomp.oracle import sweeps
from decomp.oracle.candidates import Candidate

HALF = {"dtypes": [refs.float16], "exhaustive": True}


def exp(x):
    return np.exp(x.astype(np.float64)).astype(x.dtype)


def exp_but_for(bits, value):
    return lambda x: np.where(x.view(f"u{x.itemsize}") == bits, x.dtype.type(value), exp(x))


def exp_wrong_at_one(x):
    return exp_but_for(0x3C00, 2.5)(x)


def exp_that_dies(x):
    return os._exit(1) if (x == 1).any() else exp(x)


@pytest.mark.parametrize("op", ["elu", "celu", "softplus", "leaky_relu"])
def test_the_activations_are_within_one_ulp_on_every_half(op):
    report = decomp.check(op, exhaustive=True, max_ulp=1)
    assert report.ok and 0.49 < report.max_ulp <= 1
    assert {k: x.values for k, x in report.tallies.items()} == {"float16": 65536, "bfloat16": 65536}


def test_the_candidate_is_handed_each_pattern_once():
    seen = []
    decomp.check("exp", lambda x: seen.append(x.view(np.uint16).copy()) or exp(x), **HALF)
    assert np.array_equal(np.sort(np.concatenate(seen)), np.arange(65536))


@pytest.mark.parametrize(
    ("bits", "value", "kind"),
    [
        (0x3C01, 2.75, "value"),
        (0xFFFF, 1, "special value"),
        (0x7C00, 65504, "special value"),
        (0xFC00, -0.0, "zero sign"),
    ],
)
def test_one_wrong_pattern_is_found(bits, value, kind):
    (failure,) = decomp.check("exp", exp_but_for(bits, value), **HALF).failures
    assert (failure.kind, failure.args[0].view(np.uint16).tolist()) == (kind, [bits])


def test_an_op_that_rounds_once_must_round_correctly():
    def sqrt(x):
        return np.where(x == 2, np.nextafter(np.sqrt(x), x), np.sqrt(x))

    assert decomp.check("sqrt", np.sqrt, **HALF).ok
    assert not decomp.check("sqrt", sqrt, **HALF).ok


def test_a_wrong_dtype_or_an_error_is_a_finding():
    for kind, candidate in {"dtype": np.float32, "raised": lambda x: 1 / 0}.items():
        assert [x.kind for x in decomp.check("exp", candidate, **HALF).failures] == [kind]


def test_a_float32_chunk_finds_one_pattern_and_measures_the_rest():
    def chunk(candidate):
        sweep = sweeps.Sweep("exp", Candidate(candidate), "exact", "numpy", None, False)
        return sweep.chunk("float32", 0x3F800000, 0x3F800000 + 4 * sweeps.BLOCK)

    right, wrong = chunk(exp), chunk(exp_but_for(0x3F800000 + 40000, 2.7))
    assert not right.findings and 0.49 < max(error for _, error in right.worst) <= 0.5001
    assert wrong.wrong_block + wrong.findings[0].index[0] == 0x3F800000 + 40000


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("add", "float16"), ("sum", "float16"), ("exp", "float64"), ("bitwise_not", "float16")],
)
def test_what_cannot_be_swept_is_refused(op, dtype):
    with pytest.raises(ValueError, match="exhaustive"):
        decomp.check(op, dtypes=[dtype], exhaustive=True)


def test_a_process_pool_gives_the_same_report_and_a_dead_process_none():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = decomp.check("softplus", executor=pool, **HALF)
        assert there.ok and there.to_dict() == decomp.check("softplus", **HALF).to_dict()
        assert not decomp.check("exp", exp_wrong_at_one, executor=pool, **HALF).ok
        with pytest.raises(BrokenExecutor):
            decomp.check("exp", exp_that_dies, executor=pool, **HALF)


def test_a_dask_cluster_gives_the_same_report_and_a_dead_worker_none():
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1"}
    failures = {"allowed_failures": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(dashboard_address=None, scheduler_kwargs=failures, **options) as cluster,
        Client(cluster) as client,
    ):
        executor = client.get_executor(pure=False)
        there = decomp.check("softplus", executor=executor, **HALF)
        assert there.ok and there.to_dict() == decomp.check("softplus", **HALF).to_dict()
        assert not decomp.check("exp", lambda x: np.exp(x) + x, executor=executor, **HALF).ok
        with pytest.raises(KilledWorker):
            decomp.check("exp", lambda x: os._exit(1), executor=executor, **HALF)
