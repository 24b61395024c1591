import numpy as np
import pytest

import prims
import refs
from prims.dtypes import (
    bfloat16,
    bool_,
    complex32,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)

Kind = prims.ELEMENTWISE_TYPE_PROMOTION_KIND


def vector(dtype):
    return np.zeros(1, dtype)


def point(dtype):
    return np.zeros((), dtype)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ((vector(uint8), vector(int8)), int16),
        ((vector(float16), vector(bfloat16)), float32),
        ((vector(int32), point(int64)), int32),
        ((vector(int32), point(float64)), float64),
        ((vector(int64), 1.5), float32),
        ((vector(float32), point(complex128)), complex64),
        ((vector(float16), 1j), complex32),
        ((vector(bfloat16), 1j), complex64),
        ((point(float64), None, refs.from_numpy(vector(float16))), float16),
        ((True, 2), int64),
    ],
)
def test_the_highest_category_wins_and_dimensions_decide_within_it(args, expected):
    assert prims.elementwise_dtypes(*args, type_promotion=Kind.DEFAULT) == (expected, expected)


@pytest.mark.parametrize(
    ("kind", "dtype", "expected"),
    [
        (Kind.DEFAULT, float16, (float16, float16)),
        (Kind.OP_MATH, bfloat16, (float32, bfloat16)),
        (Kind.OP_MATH, complex32, (complex64, complex32)),
        (Kind.INT_TO_FLOAT, int8, (float32, float32)),
        (Kind.COMPLEX_TO_FLOAT, complex32, (complex64, float16)),
        (Kind.BOOL_TO_LONG, bool_, (int64, int64)),
        (Kind.BOOL_TO_LONG, float16, (float16, float16)),
        (Kind.ALWAYS_BOOL, float16, (float16, bool_)),
    ],
)
def test_each_kind_gives_its_computation_and_result_dtypes(kind, dtype, expected):
    assert prims.elementwise_dtypes(vector(dtype), type_promotion=kind) == expected


@pytest.mark.parametrize(("arg", "kind"), [("1", Kind.DEFAULT), ([1], Kind.DEFAULT), (1, "sin")])
def test_anything_else_is_a_value_error(arg, kind):
    with pytest.raises(ValueError, match=r"cannot promote|unknown"):
        prims.elementwise_dtypes(arg, type_promotion=kind)


def test_cached_plans_follow_the_default_dtype():
    found = []
    try:
        for dtype in (float32, float64, float32):
            refs.set_default_dtype(dtype)
            found += {refs.sub(vector(int8), 0.5).dtype for _ in range(4)}
    finally:
        refs.set_default_dtype(float32)
    assert found == [float32, float64, float32]


def test_the_questions_about_dtypes():
    assert prims.dtype_to_type(bfloat16) is float
    assert prims.get_higher_type(int, bool) is int
    assert prims.get_higher_dtype(float64, complex64) == complex128
    assert prims.is_weakly_lesser_type(int, int) and not prims.is_weakly_lesser_type(float, int)
    assert prims.get_computation_dtype(complex32) == complex64
    assert prims.corresponding_complex_dtype(bfloat16) == complex64
    assert prims.corresponding_real_dtype(complex32) == float16
    assert refs.promote_types(uint8, int8) == int16
    assert refs.can_cast(float64, float16) and not refs.can_cast(float16, int64)
