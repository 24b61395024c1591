"""What check makes of tables, of calls that are declined, and of results that it cannot compare."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import decomp
import refs

F32 = ["float32"]


def kinds(report):
    return [failure.kind for failure in report.failures]


def table_of(op, function):
    table = decomp.Table()
    decomp.register_decomposition(op, table)(function)
    return table


@pytest.mark.parametrize("options", [{}, {"candidate": lambda x: x.tanh(), "arrays": "refs"}])
def test_under_a_table_its_wrong_gradient_is_found(options):
    with decomp.use(table_of("tanh", lambda x: refs.tanh(x.detach()))):
        assert kinds(decomp.check("tanh", dtypes=F32, **options)) == ["gradient"]


def test_a_right_table_passes():
    with decomp.use(table_of("square", lambda x: x * x)):
        decomp.check("square", dtypes=F32).raise_if_failed()


def test_a_sweep_on_other_threads_follows_the_table():
    with decomp.use(table_of("neg", lambda x: x * 1)), ThreadPoolExecutor(1) as pool:
        report = decomp.check("neg", dtypes=["float16"], exhaustive=True, executor=pool)
    assert report.status == "FAILED"


@pytest.mark.parametrize(("factor", "status"), [(-1, "ok"), (1, "FAILED")])
def test_only_the_calls_that_a_decomposition_takes_are_judged(factor, status):
    def neg(x):
        return x * factor if x.ndim == 1 else NotImplemented

    table_of("neg", neg)
    report = decomp.check("neg", neg, dtypes=F32)
    assert report.status == status and "declines" in report.notes[0]


@pytest.mark.parametrize("options", [{"dtypes": F32}, {"exhaustive": True}])
def test_a_decomposition_that_declines_everything_is_not_ok(options):
    def neg(x):
        return NotImplemented

    table_of("neg", neg)
    assert decomp.check("neg", neg, **options).status == "NOTHING CHECKED"


def test_a_kernel_that_is_no_decomposition_may_not_decline():
    report = decomp.check("neg", lambda x: -x if x.ndim == 1 else NotImplemented, dtypes=F32)
    assert kinds(report) == ["structure"]


def of_vectors(x):
    assert x.ndim == 1
    return -x


def test_results_that_the_oracle_has_no_answer_for_leave_the_check_inconclusive():
    report = decomp.check("neg", np.negative, dtypes=F32, oracle=of_vectors)
    assert (report.status, report.ok, report.values > 0) == ("INCONCLUSIVE", False, True)
    assert "not compared: the oracle raised AssertionError" in str(report)


def test_a_call_that_both_the_oracle_and_the_kernel_refuse_leaves_no_result_uncompared():
    assert decomp.check("neg", of_vectors, dtypes=F32, oracle=of_vectors).ok


@pytest.mark.parametrize(
    ("factor", "samples", "right"),
    [
        (1.2, [0, 0, 1, 2], True),
        (1.2, [0, 1, 2, 3], True),
        (1.2, [0, 1, 3, 3], False),
        (2.2, [0, 0, 0, 1, 1, 2, 2, 3], True),
        (2.2, [0, 0, 1, 1, 2, 2, 3, 3], True),
        (1.7, [0, 0, 1, 1, 2, 2], True),
        (1.7, [0, 0, 1, 2, 2, 3], False),
    ],
)
def test_nearest_may_go_by_the_sizes_only_where_they_stay_or_double(factor, samples, right):
    given = {"input": np.float32([[[3, 5, 7, 11]]]), "scale_factor": factor}
    report = decomp.check("interpolate", lambda x, **_: x[..., samples], dtypes=[], inputs=given)
    assert report.ok == right
