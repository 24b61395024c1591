"""A Tensor prints readably, and survives pickle, deepcopy and DLPack."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import decomp
import refs
from prims import dtypes


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (
            refs.tensor([[1.0, -2.5], [0, 4]]),
            "tensor([[ 1.0000, -2.5000],\n        [ 0.0000,  4.0000]])",
        ),
        (refs.tensor([1, 20], dtype=refs.bfloat16), "tensor([ 1., 20.], dtype=bfloat16)"),
        (refs.tensor(1e-9, requires_grad=True), "tensor(1.0000e-09, requires_grad=True)"),
        (refs.ones(1, requires_grad=True) * 2, "tensor([2.], grad_fn=<backward of mul>)"),
        (refs.tensor([1 - 2j]).chalf(), "tensor([1.-2.j], dtype=complex32)"),
        (refs.zeros(0, 2).long(), "tensor([], size=(0, 2), dtype=int64)"),
        (refs.tensor(1).expand(10**12), "tensor([1, 1, 1,  ..., 1, 1, 1])"),
    ],
    ids=range(7),
)
def test_repr_shows_the_elements_and_what_they_do_not_tell(tensor, text):
    assert repr(tensor) == text


def test_a_tensor_prints_inside_transforms():
    seen = []
    decomp.trace(lambda x: seen.append(f"{x}"), refs.tensor(1))
    refs.vmap(lambda x: seen.append(f"{x}") or x)(refs.arange(2))
    assert seen == ["tensor(<traced>, size=(), dtype=int64)", "tensor([0, 1], batch_dims=1)"]


def test_a_zero_dim_tensor_formats_as_its_number():
    assert f"{refs.tensor(0.5, requires_grad=True):.2f} {refs.tensor(3)}" == "0.50 3"


COPIERS = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))]


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("dtype", sorted(dtypes.ALL, key=str), ids=str)
def test_a_copy_has_the_data_in_writable_memory_of_its_own(copier, dtype):
    x = refs.tensor([[0, 1], [1, 1]], dtype=dtype)
    y = copier(x[:, 0])
    assert (y.dtype, y.tolist()) == (dtype, [0, 1])
    y.zero_()
    assert x.tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_keeps_requires_grad_the_grad_and_attributes(copier):
    x = refs.ones(2, requires_grad=True)
    x.label = "weight"
    (3 * x).sum().backward()
    y = copier(x)
    y.sum().backward()
    assert (y.grad.tolist(), x.grad.tolist(), y.label) == ([4, 4], [3, 3], "weight")


def test_tensors_that_are_deep_copied_together_still_share_memory():
    x = refs.zeros(2, 2)
    whole, column = copy.deepcopy([x, x[:, 1]])
    column.fill_(1)
    assert (whole.tolist(), x.sum().item()) == ([[0, 1], [0, 1]], 0)


def test_a_history_is_neither_deep_copied_nor_exported():
    y = refs.ones(1, requires_grad=True) * 2
    with pytest.raises(RuntimeError, match="no leaf"):
        copy.deepcopy(y)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(y)


def test_numpy_takes_a_view_by_dlpack():
    x = refs.zeros(2, 2)
    np.from_dlpack(x[:, 1])[0] = 5
    assert x.tolist() == [[0, 5], [0, 0]]


@pytest.mark.parametrize("dtype", [refs.bfloat16, refs.complex32, refs.bool], ids=str)
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_keeps_the_dtype_and_the_memory(dtype, version):
    x = refs.tensor([0, 1], dtype=dtype)
    y = refs.from_dlpack(x.__dlpack__(max_version=version))
    assert (y.dtype, y.tolist(), y.data_ptr()) == (dtype, [0, 1], x.data_ptr())


def test_the_constructor_takes_sizes_or_a_tensor():
    assert refs.Tensor(2, 3).shape == refs.Tensor(refs.Size([2, 3])).shape == (2, 3)
    x = refs.zeros(1, dtype=refs.int8)
    refs.Tensor(x).add_(1)
    assert x.tolist() == [1]


def test_a_pickle_of_the_first_release_still_loads():
    x, kind = pickle.loads(bytes.fromhex(Path(__file__).with_name("tensor.hex").read_text()))
    assert (type(x), kind) == (refs.Tensor, refs.Tensor)
    assert (x.tolist(), x.requires_grad, x.label) == ([1, 2], True, "w")


class Unversioned:
    """A producer from before version 1 of DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("offer", [Unversioned, np.ndarray.__dlpack__])
def test_memory_that_comes_without_a_version_is_shared_and_writable(offer):
    array = np.zeros((2, 3))
    refs.from_dlpack(offer(array.T[1:])).add_(1)
    assert array.tolist() == [[0, 1, 1], [0, 1, 1]]


def test_memory_that_is_offered_read_only_stays_so():
    array = np.zeros(2)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        refs.from_dlpack(array.__dlpack__(max_version=(1, 0))).add_(1)


def test_negative_strides_leave_by_dlpack_as_a_copy_or_not_at_all():
    x = refs.from_numpy(np.arange(3.0)[::-1])
    copied = np.from_dlpack(x)
    assert (copied.tolist(), copied.strides, copied.flags.writeable) == ([2, 1, 0], (8,), False)
    assert np.from_dlpack(x, copy=True).flags.writeable
    with pytest.raises(BufferError, match="negative stride"):
        np.from_dlpack(x, copy=False)


@pytest.mark.parametrize(
    "call", [refs.exp, refs.sum, refs.exp_, refs.func.grad(refs.sum), refs.ones(1).__getitem__]
)
def test_an_error_tells_another_librarys_tensor_from_ours(call):
    foreign = type("Tensor", (), {"__module__": "other.tensors"})()
    with pytest.raises((TypeError, RuntimeError), match=r"other\.Tensor"):
        call(foreign)
