"""check finds each kind of fault, and accuses no kernel that only rounds."""

import pytest

import decomp
from decomp.oracle.comparing import Kind
from tests.decomp.oracle.faulty_kernels import FAULTS
from tests.decomp.oracle.honest_kernels import HONEST


@pytest.mark.parametrize("fault", FAULTS, ids=lambda x: f"{x.op}: {x.name}")
def test_a_fault_is_found_and_named(fault):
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
