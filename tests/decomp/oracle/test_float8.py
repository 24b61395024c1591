import numpy as np
import pytest

import decomp
import refs
from tests.refs.low_precision.formats import FORMATS

E4M3 = refs.float8_e4m3fn
RNG = np.random.default_rng(0)


def by_definition(x, dtype):
    format = next((f for f in FORMATS if f.dtype == dtype), None)
    with np.errstate(all="ignore"):
        x = x.astype(np.float32) if format else x
        return np.asarray(np.vectorize(format.rounded, "f")(x) if format else x).astype(dtype)


def by_ml_dtypes(x, dtype):
    with np.errstate(all="ignore"):
        return x.astype(np.float32).astype(dtype) if dtype.itemsize == 1 else x.astype(dtype)


def truncated(x, dtype):
    return by_definition((x.astype(np.float32).view(np.int32) & -(2**20)).view(np.float32), dtype)


def for_floats(convert):
    def kernel(x, dtype, copy=False):
        if dtype.kind in "biuc" or dtype == refs.complex32:
            raise decomp.Unsupported("only floats")
        return convert(x, dtype)

    return kernel


@pytest.mark.parametrize("op", ["to", "prims.convert_element_type"])
@pytest.mark.parametrize("dtype", [E4M3, refs.float8_e8m0fnu], ids=str)
def test_a_conversion_kernel_must_give_pytorch_s_values(op, dtype):
    assert decomp.check(op, for_floats(by_definition), dtypes=[dtype]).status == "ok"
    assert decomp.check(op, for_floats(by_ml_dtypes), dtypes=[dtype]).status == "FAILED"


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (lambda x: by_definition(x * np.float32(3.3), E4M3), "ok"),
        (lambda x: by_definition(x / np.float32(1 / 3.3), E4M3), "ok"),
        (lambda x: by_definition(x * np.float32(3.31), E4M3), "FAILED"),
        (lambda x: by_ml_dtypes(x * np.float32(3.3), E4M3), "FAILED"),
        (lambda x: truncated(x * np.float32(3.3), E4M3), "FAILED"),
    ],
    ids=["honest", "divides", "0.3% off", "never saturates", "truncates"],
)
def test_a_float8_result_must_be_the_nearest(kernel, status):
    like = (RNG.standard_normal((8, 64), np.float32),)
    assert decomp.check(lambda x: (x * 3.3).to(E4M3), kernel, like=like).status == status


@pytest.mark.parametrize(("terms", "status"), [(64, "ok"), (63, "FAILED")])
def test_a_reference_takes_float8_operands(terms, status):
    like = [(40 * RNG.standard_normal(shape)).astype(E4M3) for shape in ((8, 64), (64, 8))]

    def kernel(a, b):
        return a[:, :terms].astype(np.float32) @ b[:terms].astype(np.float32)

    assert decomp.check(lambda a, b: a.float() @ b.float(), kernel, like=like).status == status


def test_a_scaled_product_is_judged_with_a_float8_result_too():
    report = decomp.check("_scaled_mm", dtypes=[E4M3])
    assert report.ok and not report.notes


@pytest.mark.parametrize(
    ("terms", "dtype", "status"),
    [(None, np.int32, "ok"), (4096, np.int32, "FAILED"), (None, np.float32, "FAILED")],
)
def test_an_integer_product_is_tried_in_full_without_being_asked(terms, dtype, status):
    def kernel(a, b):
        refs._int_mm(a[:0], b)  # It refuses what the op does.
        return (a[:, :terms].astype(dtype) @ b[:terms].astype(dtype)).astype(np.int32)

    assert decomp.check("_int_mm", kernel).status == status


def test_uint64_gets_inputs_from_its_whole_range():
    assert decomp.check("lt", dtypes=[refs.uint64]).ok
    assert not decomp.check("lt", lambda a, b: np.int64(a) < np.int64(b), dtypes=[refs.uint64]).ok


@pytest.mark.parametrize("dtype", [refs.float8_e5m2, refs.float8_e8m0fnu], ids=str)
def test_the_sensitivity_that_is_claimed_for_a_float8_result_holds(dtype):
    like = (RNG.standard_normal((8, 64), np.float32),)

    def report(gain):
        def kernel(x):
            return by_definition(x * np.float32(3.3 * gain), dtype)

        return decomp.check(lambda x: (x * 3.3).to(dtype), kernel, like=like)

    honest = report(1)
    assert honest.ok and honest.sensitivity < 0.02
    assert {report(1 + by * honest.sensitivity).status for by in (-1.01, 1.01)} == {"FAILED"}
