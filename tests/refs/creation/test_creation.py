"""New tensors hold the values, and have the dtypes and strides, that PyTorch's would."""

import numpy as np
import pytest

import decomp
import refs
from tests.refs.shapes.tables import CUBE, assert_in_every_mode, assert_same, evaluated

MADE = [
    ("refs.zeros(2, 3), refs.ones((2,))", "np.zeros((2, 3), 'f'), np.ones(2, 'f')"),
    ("refs.empty(size=(0, 2), dtype=refs.int8)", "np.empty((0, 2), np.int8)"),
    ("refs.full((2,), 7), refs.full((), True)", "np.full(2, 7), np.array(True)"),
    ("refs.scalar_tensor(3)", "np.array(3, 'f')"),
    ("refs.arange(4), refs.arange(5, 0, -2)", "np.arange(4), np.arange(5, 0, -2)"),
    ("refs.arange(end=3.0), refs.arange(2, 2)", "np.float32([0, 1, 2]), np.arange(0)"),
    ("refs.arange(2**62, 2**62 + 2)", "np.arange(2**62, 2**62 + 2)"),
    ("refs.linspace(1, 2, 3), refs.linspace(4, 9, 1)", "np.float32([1, 1.5, 2]), np.float32([4])"),
    ("refs.linspace(0, 10, 4, dtype=refs.int32)", "np.int32([0, 3, 6, 10])"),
    ("refs.linspace(0, 2j, 3)", "np.complex64([0, 1j, 2j])"),
    ("refs.linspace(x[0, 0, 1], 3, 5)", "np.float32([1, 1.5, 2, 2.5, 3])"),
    ("refs.logspace(0, 3, 4, base=2)", "np.float32([1, 2, 4, 8])"),
    ("refs.eye(2, 3, dtype=refs.bool)", "np.eye(2, 3, dtype=bool)"),
    ("refs.zeros_like(x), refs.ones_like(x, dtype=int)", "0 * x, np.ones_like(x, int)"),
    ("refs.full_like(x.int(), 2.9)", "np.full_like(x, 2, np.int32)"),
    ("x.new_zeros(2), x.new_ones(1, 2)", "np.zeros(2, 'f'), np.ones((1, 2), 'f')"),
    ("x.half().new_full((2,), 3), x.new_tensor([1])", "np.float16([3, 3]), np.float32([1])"),
    ("refs.fill(x, x[1, 0, 0])", "np.full_like(x, 12)"),
    ("x.clone(), x.mT.contiguous()", "x, x.mT"),
    ("x.to('cpu', refs.int16), x.type(refs.uint8)", "x.astype('i2'), x.astype('u1')"),
    ("x.to(refs.arange(1)), x.type_as(np.ones(1))", "x.astype(int), x.astype(float)"),
    ("refs.tensor([[x[0, 0, 1], 2], [True, 4.5]])", "np.float32([[1, 2], [1, 4.5]])"),
    ("refs.tensor([np.int8([1, 2]), [3, 4]])", "np.array([[1, 2], [3, 4]])"),
    ("refs.tensor([x[0, 0, 1:2], x[1, :1, :1]])", "np.float32([1, 12])"),
    ("refs.asarray(bytearray([1, 1]), dtype=refs.int16)", "np.int16([257])"),
    ("refs.tensor([np.ones(2), np.ones(2)])", "np.ones((2, 2))"),
    ("refs.tensor(range(3)), refs.tensor([[]])", "np.arange(3), np.zeros((1, 0), 'f')"),
    ("refs.tensor([2**63 - 1, 0.5], dtype=refs.int64)", "np.array([2**63 - 1, 0])"),
    ("refs.tensor([1e39, 1j])", "np.complex64([np.inf, 1j])"),
    ("refs.Tensor([1, 2]), refs.Tensor()", "np.float32([1, 2]), np.zeros(0, 'f')"),
]


@pytest.mark.parametrize(("ours", "numpy"), MADE)
def test_a_new_tensor_holds_what_numpys_does(ours, numpy):
    assert_in_every_mode(ours, evaluated(numpy, CUBE))


def test_each_dtype_has_its_method():
    names = "bool byte char short int long half bfloat16 float double chalf cfloat cdouble"
    dtypes = (
        "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex32 complex64 "
        "complex128"
    )
    for name, dtype in zip(names.split(), dtypes.split(), strict=True):
        x = getattr(refs.tensor([0, 1]), name)()
        assert (x.dtype.name, x.tolist()) == (dtype, [0, 1])
        assert getattr(x, name)() is x and x.type(x.type()) is x


@pytest.mark.parametrize(
    ("start", "end", "step"), [(0, 1, 0.1), (-1, 1, 0.1), (1e3, -70, -0.37), (-3e-9, 1e-8, 1e-12)]
)
def test_float32_sequences_are_float64s_rounded_without_using_it(start, end, step):
    expected = start + step * np.arange(len(np.arange(start, end, step)))
    graph = decomp.lower(decomp.trace(lambda: refs.arange(start, end, step)), supported="prims")
    assert "f64" not in str(graph)
    np.testing.assert_array_max_ulp(graph().numpy(), expected.astype("f"), 1)
    assert np.mean(graph().numpy() == expected.astype("f")) > 0.9


def test_bfloat16_becomes_an_int_as_float32_does():
    x = refs.tensor([np.nan, -1e20, 3.5])
    assert x.bfloat16().int().tolist() == x.int().tolist()


def test_linspace_hits_both_ends():
    assert refs.linspace(1e10, 1e-10, 7)[[0, -1]].tolist() == np.float32([1e10, 1e-10]).tolist()
    assert refs.linspace(-3e38, 3e38, 3).tolist() == np.float32([-3e38, 0, 3e38]).tolist()
    assert refs.linspace(-3e38, 3e38, 2).tolist() == np.float32([-3e38, 3e38]).tolist()


@pytest.mark.parametrize(
    ("code", "strides"),
    [
        ("x.mT.clone()", (12, 1, 4)),
        ("x.mT.flip(0)", (12, 1, 4)),
        ("refs.cat([x.mT, x.mT])", (12, 3, 1)),
        ("refs.cat([x[None].to(memory_format=refs.channels_last)] * 2, 1)", (48, 1, 16, 4)),
        ("x.mT.double()", (12, 1, 4)),
        ("x.mT[:, ::2].clone()", (6, 1, 2)),
        ("refs.empty_like(x.mT)", (12, 1, 4)),
        ("refs.ones_like(x.mT, memory_format=refs.contiguous_format)", (12, 3, 1)),
        ("x[None].contiguous(memory_format=refs.channels_last)", (24, 1, 8, 2)),
        ("x[None].to(memory_format=refs.channels_last)", (24, 1, 8, 2)),
        ("refs.empty(2, 3, 1, 2, 2, memory_format=refs.channels_last_3d)", (12, 1, 12, 6, 3)),
        ("refs.empty_strided((2, 3), (1, 5))", (1, 5)),
        ("x.new_empty_strided((2, 3), (0, 2))", (0, 2)),
        ("x.mT.new_empty(2, 3)", (3, 1)),
    ],
)
def test_strides_follow_the_input_or_the_format(code, strides):
    def check(x):
        assert evaluated(code, x).stride() == strides
        return x

    for _ in range(4):
        check(refs.tensor(CUBE))
    decomp.trace(check, CUBE)


def test_what_changes_nothing_returns_the_tensor_itself():
    x = refs.ones(2, 3)
    same = x.contiguous(), x.to(x.device), x.to(refs.float32), x.cpu(), refs.as_tensor(x)
    assert all(y is x for y in (*same, refs.asarray(x)))
    assert x.to(refs.float32, copy=True).data_ptr() != x.data_ptr()
    assert (x.device, x.layout) == (refs.device("cpu"), refs.strided)


def test_arrays_are_shared_by_all_but_tensor():
    array = np.zeros(2)
    for make in (refs.from_numpy, refs.as_tensor, refs.asarray, refs.from_dlpack):
        make(array)[0] += 1
    refs.tensor(array)[0] = refs.asarray(array, copy=True)[0] = 9
    assert array.tolist() == [4, 0] and refs.is_tensor(refs.ones(1)) and not refs.is_tensor(array)


def test_tensor_drops_history_and_as_tensor_keeps_it():
    x = refs.tensor([1.0], requires_grad=True)
    assert not refs.tensor(x).requires_grad and not refs.zeros_like(x).requires_grad
    assert refs.as_tensor(x, refs.float64).grad_fn is not None


def test_writes_cast_and_broadcast():
    x = refs.ones(2, 2, dtype=refs.int32)
    assert x.copy_(refs.tensor([2.9, -2.9])).tolist() == [[2, -2], [2, -2]]
    assert x[0].zero_().tolist() == [0, 0]
    x[1, :1].expand(3).fill_(refs.tensor(7))
    assert x.tolist() == [[0, 0], [7, -2]]


def test_a_tensor_made_from_a_batched_one_takes_batched_writes():
    def rows(x):
        y = x.new_zeros(2)
        y[1] = x
        return y + refs.zeros_like(x).copy_(x)

    assert refs.vmap(refs.vmap(rows))(refs.tensor([[1, 2]])).tolist() == [[[1, 2], [2, 4]]]


def test_out_gives_its_dtype():
    out = refs.empty(0, dtype=refs.int16)
    assert refs.arange(3, out=out) is out
    assert_same(out, np.int16([0, 1, 2]))


@pytest.mark.parametrize(
    ("code", "error", "match"),
    [
        ("refs.zeros(10**6, 10**6)", RuntimeError, "zeros: the result is too large"),
        ("refs.ones(10**6, 10**6)", MemoryError, "ones: the result is too large"),
        ("refs.empty(10**10, 10**10)", RuntimeError, "too large"),
        ("refs.arange(10**13)", RuntimeError, "arange: the result is too large"),
        ("refs.arange(0, 1, 1e-300)", RuntimeError, "too many"),
        ("refs.eye(10**7)", RuntimeError, "too large"),
        ("refs.zeros(-1)", RuntimeError, "negative"),
        ("refs.zeros(2.0)", TypeError, "expected ints"),
        ("refs.ones(1, device='cuda')", RuntimeError, "only device"),
        ("refs.full((1,), 200, dtype=refs.int8)", RuntimeError, "overflow"),
        ("refs.arange(0, 1, 0)", RuntimeError, "does not lead"),
        ("refs.arange(1, 0)", RuntimeError, "does not lead"),
        ("refs.arange(np.inf)", RuntimeError, "finite"),
        ("refs.tensor([[1], [1, 2]])", ValueError, "differ in length"),
        ("refs.tensor([1, [2]])", ValueError, "differ in length"),
        ("refs.tensor([x, x])", ValueError, "Use stack"),
        ("refs.zeros(np.array([2, 3]))", TypeError, "one element"),
        ("refs.tensor(['1'])", TypeError, "string"),
        ("refs.tensor([None])", TypeError, "NoneType"),
        ("refs.tensor([300], dtype=refs.uint8)", RuntimeError, "overflow"),
        ("refs.tensor([1, np.nan], dtype=refs.int64)", RuntimeError, "nan"),
        ("refs.tensor(2**63)", RuntimeError, "overflow"),
        ("refs.from_numpy([1])", TypeError, "ndarray"),
        ("refs.asarray([1], copy=False)", ValueError, "cannot be shared"),
        ("x.to('cuda')", RuntimeError, "only device"),
        ("x.clone(memory_format=refs.channels_last)", RuntimeError, "cannot lay out 3"),
        ("x.fill_(x[0, 0])", RuntimeError, "0-d"),
        ("x[0].copy_(x)", RuntimeError, "cannot be broadcast"),
        ("x[:1].expand(2, 3, 4).copy_(x)", RuntimeError, "expanded"),
    ],
)
def test_bad_arguments_are_refused_each_time(code, error, match):
    for _ in range(4):
        with pytest.raises(error, match=match):
            evaluated(code, refs.tensor(CUBE))
