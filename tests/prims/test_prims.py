import warnings

import numpy as np
import pytest

import prims
import refs
from prims import dtypes
from prims.core import several
from prims.errors import DTypeError
from tests.prims.samples import PURE, SAMPLES

NAMED = pytest.mark.parametrize(("prim", "operands", "attrs"), PURE, ids=[str(c[0]) for c in PURE])


def test_there_are_at_most_ninety_six_and_each_is_an_attribute():
    assert len(prims.PRIMS) <= 96
    assert all(getattr(prims, name) is prim for name, prim in prims.PRIMS.items())


@NAMED
def test_the_kernel_gives_the_shape_and_dtype_of_the_rule_in_every_dtype(prim, operands, attrs):
    ran = 0
    for dtype in dtypes.ALL:
        with warnings.catch_warnings(action="ignore"):
            cast = [(x * 5).astype(dtype) if x.dtype == operands[0].dtype else x for x in operands]
        try:
            result = prim(*cast, **attrs)
        except (DTypeError, IndexError):
            continue
        except RuntimeError:
            assert prim is prims.bitcast
            continue
        spec = prim.infer(*prim._sort_arguments(tuple(cast), attrs))
        for x, wanted in zip(several(result), several(spec), strict=True):
            assert (type(x), x.shape, x.dtype) == (np.ndarray, *wanted)
        ran += 1
    assert ran


def takes(prim, operands, attrs, dtype):
    """Whether a sample runs once its data operands, or else its result, have `dtype`."""
    if not operands:
        attrs = attrs | {"dtype": dtype}
    elif prim is prims.bitcast:
        attrs = {"dtype": dtypes.uint8}
    is_data = [x.dtype == operands[prim.masks].dtype for x in operands]
    cast = [np.ones(x.shape, dtype) if y else x for x, y in zip(operands, is_data, strict=True)]
    try:
        prim(*cast, **attrs)
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("name", prims.PRIMS)
def test_a_prim_takes_the_dtypes_that_it_declares_and_no_other(name):
    prim = prims.PRIMS[name]
    taken = {d for d in dtypes.STORABLE if any(takes(prim, *x, d) for x in SAMPLES[name])}
    assert taken == prim.dtypes


@NAMED
def test_a_tensor_operand_gives_a_tensor(prim, operands, attrs):
    for index, x in enumerate(operands):
        result = prim(*operands[:index], refs.from_numpy(x), *operands[index + 1 :], **attrs)
        for got, wanted in zip(several(result), several(prim(*operands, **attrs)), strict=True):
            assert isinstance(got, refs.Tensor)
            np.testing.assert_array_equal(got.numpy(), wanted)


def test_mixed_dtypes_and_shapes_are_refused():
    with pytest.raises(RuntimeError, match="do not promote"):
        prims.add(np.ones(2, np.float32), np.ones(2))
    with pytest.raises(RuntimeError, match="do not broadcast"):
        prims.add(np.ones((2, 1)), np.ones((2, 2)))
    with pytest.raises(RuntimeError, match="cannot be safely cast"):
        prims.add(np.ones(2, np.int32), 0.5)


def test_no_warning_or_numpy_scalar_leaks():
    with np.errstate(all="raise"):
        result = prims.log(np.array(0.0))
    assert type(result) is np.ndarray and result == -np.inf


def test_copy_to_writes_and_returns_its_target():
    target = np.zeros((2, 2), np.float32)
    assert prims.copy_to(target, np.arange(4)) is target
    assert target.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("source", [np.full(2, 0.5), np.ones(3, int)])
def test_copy_to_refuses_a_higher_category_or_another_count(source):
    target = np.zeros(2, int)
    with pytest.raises(RuntimeError):
        prims.copy_to(target, source)
    assert not target.any()


@pytest.mark.parametrize("count", [1, 2**16])
def test_a_small_product_is_rounded_only_once(count):
    rows, ones = np.float32([[1e8, 1, -1e8]] * count), np.ones((3, 1), np.float32)
    assert (prims.matmul(rows, ones) == 1).all()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_number_times_its_conjugate_is_real(dtype):
    z = (np.arange(1, 40) * (0.1 + 0.7j)).astype(dtype)
    assert not prims.mul(z, z.conj()).imag.any()


def test_a_long_conversion_to_float16_has_the_bits_of_numpys():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    with np.errstate(all="ignore"):
        middles = halves[:-1] / 2 + halves[1:] / 2
        x = np.concatenate([halves, middles, np.float32([65519.99, 65520, 1e30, 1e-45, -1e-30])])
        x = np.stack([x, np.nextafter(x, np.float32(np.inf)), np.nextafter(x, np.float32(-np.inf))])
        expected = x.T.astype(np.float16)
    assert prims.convert_element_type(x.T, np.dtype(np.float16)).tobytes() == expected.tobytes()


@pytest.mark.parametrize("combiner", ["sum", "prod", "max", "min"])
def test_a_scatter_of_long_rows_combines_those_that_go_to_one_place(combiner):
    rng = np.random.default_rng(0)
    x, source, rows = rng.normal(size=(2, 4, 300)), rng.normal(size=(2, 5, 300)), [3, 0, 3, 1, 3]
    expected = x.copy()
    ufunc = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}[combiner]
    ufunc.at(expected, (slice(None), rows), source)
    index = np.broadcast_to(np.array(rows)[:, None], source.shape)
    np.testing.assert_array_equal(prims.scatter(x, index, source, 1, combiner), expected)
