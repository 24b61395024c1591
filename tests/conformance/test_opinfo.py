"""A seeded slice of the database: one call of each variant and dtype, under every check."""

import pytest

from tests.conformance import catalogue, harness
from tests.conformance.known import KNOWN, LONG_SUMS


@pytest.mark.parametrize("name", [*catalogue.OPERATORS, *catalogue.FOREACH])
def test_an_op_agrees_with_pytorch(name):
    outcomes = {check: harness.outcomes(name, check, limit=1) for check in harness.CHECKS}
    assert any(outcomes.values()), "no call could be judged"
    unknown = [
        f"{check}: {failure}"
        for check, found in outcomes.items()
        for failure in filter(None, found)
        if not any(known.covers(name, check, failure) for known in KNOWN)
    ]
    assert not unknown, "\n".join(unknown)


def still_differs(known, name):
    return any(
        known.covers(name, check, failure)
        for check in known.checks.split()
        for failure in filter(None, harness.outcomes(name, check, known.dtypes))
    )


@pytest.mark.parametrize("known", KNOWN, ids=lambda known: known.ops.split()[0])
def test_a_known_difference_is_still_one(known):
    # Which op is unlucky in its rounding depends on the machine.
    enough = any if known.ops == LONG_SUMS else all
    assert enough(still_differs(known, name) for name in known.ops.split()), "Take it off the list."
