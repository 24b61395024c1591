"""A kernel in a process of its own."""

import ctypes
import os
import sys
import time

import numpy as np
import pytest

import decomp
import refs
from decomp.oracle import isolation

X = np.arange(1, 25, dtype=np.float32)


def isolated(kernel, *inputs, op="neg", **options):
    return decomp.check(op, kernel, dtypes=[], inputs=list(inputs or [X]), isolate=True, **options)


@pytest.mark.parametrize(
    ("die", "said"),
    [
        (lambda: ctypes.string_at(0), "SIGSEGV"),
        (os.abort, "SIGABRT"),
        (lambda: os._exit(0), "status 0"),
    ],
)
def test_a_crash_is_shrunk_and_the_other_calls_are_judged(die, said):
    report = isolated(lambda x: die() if x.size >= 12 else x * 1, X, X[:2])
    crash, value = report.failures
    assert (crash.kind, crash.args[0].size, value.kind) == ("crash", 12, "value")
    assert said in crash.actual


def test_a_hang_is_shrunk():
    report = isolated(lambda x: time.sleep(99) if x.size >= 12 else -x, X[:2], X, timeout=1)
    (failure,) = report.failures
    assert failure.kind == "hang" and 12 <= failure.args[0].size < X.size


def test_a_crash_that_only_shrinking_meets_is_survived():
    (failure,) = isolated(lambda x: os.abort() if x.size < 3 else x * 1).failures
    assert (failure.kind, failure.args[0].size) == ("value", 3)


def test_a_crash_is_no_way_to_refuse():
    assert isolated(lambda x: os.abort(), np.array([True])).failures[0].kind == "crash"


def test_a_crash_is_seen_while_a_child_of_the_kernel_lives():
    def kernel(x):
        return os.abort() if os.fork() else time.sleep(99)

    assert isolated(kernel, X[:1], timeout=20).failures[0].kind == "crash"


def test_a_check_that_gave_up_is_not_ok(monkeypatch):
    monkeypatch.setattr(isolation, "_MOST_FORKS", 1)
    report = isolated(lambda x: os.abort() if x.size > 2 else -x, X[:2], X, X[:1], ignore="crash")
    assert report.status == "INCONCLUSIVE" and "too often" in str(report)


class StubbornError(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def raising(error):
    def kernel(x):
        raise error

    return kernel


BUFFER = np.zeros(24, np.float32)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: -x if x.flags.c_contiguous else x * 1,
        lambda x: np.negative(x, out=x),
        lambda x: (y for y in x),
        lambda x: np.negative(x, out=BUFFER[: x.size]),
        raising(StubbornError(1, 2)),
        raising(decomp.Unsupported("no")),
    ],
)
def test_the_report_is_the_same_as_without_isolation(kernel):
    calls = [X, 2 * X, X[::2]]
    plain = decomp.check("neg", kernel, dtypes=[], inputs=calls)
    assert not plain.ok and isolated(kernel, *calls).to_dict() == plain.to_dict()


def test_an_example_is_checked_with_its_gradients():
    def kernel(x):
        return os.abort() if bool(x.abs().max() > 24) else (x * x).detach()

    report = decomp.check(
        lambda x: x * x, kernel, like=(refs.tensor(X),), backward=True, isolate=True
    )
    assert report.failures[0].kind == "gradient"


def test_a_new_interpreter_serves_where_a_fork_would_not_be_safe(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", sys)

    def kernel(x):
        assert "cupy" not in sys.modules
        return -x

    assert isolated(kernel, X[::2]).ok


def test_no_process_is_left(tmp_path):
    assert isolated(lambda x: (tmp_path / str(os.getpid())).touch() or -x).ok
    (marker,) = tmp_path.iterdir()
    with pytest.raises(ProcessLookupError):
        os.kill(int(marker.name), 0)


@pytest.mark.parametrize("options", [{"timeout": 3}, {"timeout": 0, "isolate": True}])
def test_a_timeout_that_cannot_work_is_refused(options):
    with pytest.raises(ValueError, match="timeout"):
        decomp.check("neg", np.negative, **options)
