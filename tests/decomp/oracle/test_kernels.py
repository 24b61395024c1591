"""check finds each kind of fault, and accuses no kernel that only rounds."""

import pytest

import decomp
from decomp.oracle.comparing import Kind
from decomp.oracle.findings import Verdict
from decomp.oracle.survey import Survey
from tests.decomp.oracle.faulty_kernels import FAULTS
from tests.decomp.oracle.honest_kernels import HONEST


@pytest.mark.parametrize("fault", FAULTS, ids=lambda x: f"{x.op}: {x.name}")
def test_a_fault_is_found_and_named(fault, monkeypatch):
    take, found = Survey.take, set()

    def take_until_found(survey, *args):
        """The calls after the first that shows the fault would only cost time."""
        verdict = Verdict() if fault.kind in found else take(survey, *args)
        found.update(finding.kind for finding in verdict.findings)
        return verdict

    monkeypatch.setattr(Survey, "take", take_until_found)
    report = decomp.check(fault.op, fault.kernel, dtypes=[fault.dtype])
    kinds = {failure.kind for failure in report.failures}
    assert fault.kind in kinds, report
    assert fault.kind == "raised" or "raised" not in kinds, report
    assert not report.ok


@pytest.mark.parametrize(("op", "dtype", "kernel"), HONEST, ids=[f"{x[0]}-{x[1]}" for x in HONEST])
def test_honest_rounding_passes(op, dtype, kernel):
    decomp.check(op, kernel, dtypes=[dtype]).raise_if_failed()


def test_every_kind_but_the_gradient_has_a_faulty_kernel():
    assert {fault.kind for fault in FAULTS} == set(Kind) - {Kind.GRADIENT}
