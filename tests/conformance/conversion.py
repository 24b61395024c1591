"""Moving nested arguments between PyTorch, NumPy and refs."""

import numpy as np
import torch

import refs

_NAMES = (
    "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex32 complex64 "
    "complex128"
)
#: Our dtype for each of PyTorch's.
DTYPES = {getattr(torch, name): getattr(refs, name) for name in _NAMES.split()}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


class OutOfScopeError(Exception):
    """A call cannot be judged: eager cannot make it, or we lack its dtype, layout or device."""


def mapped(f, x):
    """`f` of each leaf of nested lists, tuples, dicts and slices."""
    if isinstance(x, dict):
        return {key: mapped(f, item) for key, item in x.items()}
    if isinstance(x, slice):
        return slice(*mapped(f, (x.start, x.stop, x.step)))
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(mapped(f, item) for item in x)
    return f(x)


def leaves(x):
    """The leaves of `x`, in the order in which `mapped` visits them."""
    found = []
    mapped(found.append, x)
    return found


def is_tensor(x):
    """Whether `x` is a tensor of either library."""
    return isinstance(x, torch.Tensor | refs.Tensor)


def tensors(x):
    """The tensors among the leaves of `x`."""
    return [leaf for leaf in leaves(x) if is_tensor(leaf)]


def with_tensors(x, replacements):
    """`x` with its tensors replaced, in order."""
    remaining = iter(replacements)
    return mapped(lambda leaf: next(remaining) if is_tensor(leaf) else leaf, x)


def _dtype(dtype):
    if dtype not in DTYPES:
        raise OutOfScopeError(dtype)
    return DTYPES[dtype]


def _memory(tensor):
    if tensor.layout != torch.strided or tensor.device.type != "cpu":
        raise OutOfScopeError(tensor.layout, tensor.device)
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()


def _laid_out(tensor, memory):
    dtype = _dtype(tensor.dtype)
    if tensor.ndim > 64:  # NumPy's limit.
        raise OutOfScopeError(tensor.ndim)
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    return np.ndarray(
        tensor.shape, dtype, memory, tensor.storage_offset() * dtype.itemsize, strides
    )


def to_numpy(tensor):
    """An array that shares the memory of a tensor of either library."""
    if isinstance(tensor, refs.Tensor):
        return tensor.numpy(force=True)
    if tensor._is_zerotensor():  # A gradient that is known to be zero has no memory.
        return np.zeros(tensor.shape, _dtype(tensor.dtype))
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return _laid_out(tensor, _memory(tensor))


def to_array(x):
    """A tensor or a number as an array."""
    return to_numpy(x) if is_tensor(x) else np.asarray(x)


def to_refs(arguments):
    """A copy of PyTorch's `arguments` for refs, with the same strides and the same overlaps."""
    memories, converted = {}, {}

    def tensor(x):
        x = x.detach().resolve_conj().resolve_neg()
        memory = _memory(x)
        # Holding the original keeps its address from being used again.
        _, copy = memories.setdefault(memory.ctypes.data, (memory, memory.copy()))
        if not (x.storage_offset() and x.numel()):
            return refs.from_numpy(_laid_out(x, copy))
        storage = refs.from_numpy(copy.view(_dtype(x.dtype)))
        return storage.as_strided(tuple(x.shape), x.stride(), x.storage_offset()).detach()

    def convert(x):
        if isinstance(x, torch.Tensor):
            if id(x) not in converted:
                converted[id(x)] = tensor(x)
            return converted[id(x)]
        if isinstance(x, torch.dtype):
            return _dtype(x)
        if isinstance(x, torch.layout) and x != torch.strided:
            raise OutOfScopeError(x)
        if isinstance(x, torch.memory_format | torch.layout):
            return getattr(refs, str(x).removeprefix("torch."))
        if isinstance(x, torch.Generator):
            return refs.Generator().manual_seed(x.initial_seed())
        return str(x) if isinstance(x, torch.device) else x

    return mapped(convert, arguments)


def to_torch(arguments):
    """A contiguous copy for PyTorch of the Tensors, arrays and dtypes in `arguments`."""

    def convert(x):
        if isinstance(x, refs.Tensor | np.ndarray):
            array = np.array(to_numpy(x) if is_tensor(x) else x, order="C")
            tensor = torch.empty(array.shape, dtype=TORCH_DTYPES[array.dtype])
            to_numpy(tensor)[...] = array
            return tensor
        return TORCH_DTYPES[x] if isinstance(x, np.dtype) else x

    return mapped(convert, arguments)


def copied(arguments):
    """A copy of PyTorch's `arguments` for PyTorch, with the same strides and the same overlaps."""
    storages, copies = {}, {}

    def copy(x):
        if not isinstance(x, torch.Tensor):
            return x
        if id(x) not in copies:
            plain = x.detach().resolve_conj().resolve_neg()
            storage = plain.untyped_storage()
            _, own = storages.setdefault(storage.data_ptr() or id(x), (storage, storage.clone()))
            layout = plain.storage_offset(), plain.shape, plain.stride()
            copies[id(x)] = torch.empty(0, dtype=x.dtype).set_(own, *layout)
        return copies[id(x)]

    return mapped(copy, arguments)
