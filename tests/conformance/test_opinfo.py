"""A seeded slice of the database: one sample of each variant and dtype, under every check."""

from pathlib import Path

import pytest

from tests.conformance import catalogue, harness
from tests.conformance.harness import Status
from tests.conformance.known import KNOWN


def test_no_operator_of_the_first_release_has_dropped_out():
    released = Path(__file__).with_name("released_operators.txt").read_text().split()
    assert len(released) == 436
    assert not set(released) - set(catalogue.OPERATORS)


@pytest.mark.parametrize("name", [*catalogue.OPERATORS, *catalogue.FOREACH])
def test_an_op_agrees_with_pytorch(name):
    outcomes = [(x, c) for c in harness.CHECKS for x in harness.outcomes(name, c, limit=1)]
    failures = [f"{check}: {x.text}" for x, check in outcomes if x.status is Status.FAILED]
    assert not failures, "\n".join(failures)
    assert {x.status for x, _ in outcomes} & {Status.COMPARED, Status.NO_VALUES}, "nothing compared"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("known", KNOWN, ids=lambda known: known.row)
def test_a_known_difference_is_still_one(known):
    is_found = any(
        known in outcome.excuses
        for check in known.checks.split()
        for name in known.ops.split()
        for outcome in harness.each_outcome(name, check, known.dtypes)
    )
    if not (is_found or known.is_certain):
        pytest.skip("this processor rounds alike in both libraries")
    assert is_found, "Take it off the list."
