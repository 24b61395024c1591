"""The entries of PyTorch's OpInfo database that we answer for, and how each is called."""

import functools
import operator

import torch
from torch.testing._internal import common_methods_invocations as database

import refs


def member(lib, name):
    """What a dotted name stands for in a library, or None."""
    return functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), lib)


def _is_ours(name):
    """Whether refs has a function, a method or an in-place method of this name."""
    methods = (name, f"{name}_")
    return callable(member(refs, name)) or any(hasattr(refs.Tensor, x) for x in methods)


#: Every name in the database that refs has.
OPERATORS = sorted({info.name for info in database.op_db if _is_ours(info.name)})

_FOREACH = [
    *database.foreach_unary_op_db,
    *database.foreach_binary_op_db,
    *database.foreach_pointwise_op_db,
    *database.foreach_reduce_op_db,
    *database.foreach_other_op_db,
]
FOREACH = [info.name for info in _FOREACH]


def _kernel(name):
    """A program that calls a function which PyTorch has only in `torch.ops.aten`."""
    return lambda lib, *a, **kw: getattr(torch.ops.aten if lib is torch else lib, name)(*a, **kw)


def _max_pool2d_backward(lib, x, kernel_size, stride, padding, dilation, ceil_mode, return_indices):
    window = kernel_size, stride or kernel_size, padding, dilation, ceil_mode
    out, indices = lib.nn.functional.max_pool2d(x, *window, return_indices=True)
    return _kernel("max_pool2d_with_indices_backward")(lib, out, x, *window, indices)


def _batch_norm_with_update(lib, *args, **kwargs):
    if lib is torch and "out" in kwargs:
        kwargs = dict(
            zip(("out", "save_mean", "save_invstd", "reserve"), kwargs["out"], strict=True)
        )
    return _kernel("_batch_norm_with_update")(lib, *args, **kwargs)


def _triplet_loss(lib, *args, **kwargs):
    """The samples' distance is a module of PyTorch's tensors alone, and is also the default."""
    if lib is refs and isinstance(kwargs.get("distance_function"), torch.nn.PairwiseDistance):
        del kwargs["distance_function"]
    return lib.nn.functional.triplet_margin_with_distance_loss(*args, **kwargs)


#: The entries whose samples are not the arguments of the function or method of that name.
_SPELLINGS = {
    "einsum": lambda lib, operands, equation: lib.einsum(equation, operands),
    "where": lambda lib, x, condition, y, **kw: lib.where(condition, x, y, **kw),
    "nn.functional.embedding": lambda lib, w, i, **kw: lib.nn.functional.embedding(i, w, **kw),
    "nn.functional.embedding_bag": lambda lib, w, i, **kw: lib.nn.functional.embedding_bag(
        i, w, **kw
    ),
    "normal@number_mean": lambda lib, std, mean, *a, **kw: lib.normal(mean, std, *a, **kw),
    "normal@in_place": lambda lib, x, *a, **kw: x.normal_(*a, **kw),
    "linalg.lstsq@grad_oriented": lambda lib, a, b, **kw: lib.linalg.lstsq(a, b, **kw)[:2],
    "linalg.pinv@singular": lambda lib, a, b: lib.linalg.pinv(a @ b.mT),
    "svd_lowrank": lambda lib, a, b, **kw: lib.svd_lowrank(a @ b.mT, **kw),
    "pca_lowrank": lambda lib, a, b, **kw: lib.pca_lowrank(a @ b.mT, **kw),
    "zero_": lambda lib, x: x.clone().zero_(),
    "resize_": lambda lib, x, *a, **kw: x.clone().resize_(*a, **kw),
    "resize_as_": lambda lib, x, other: lib.resize_as_(x.clone(), other),
    "max_pool2d_with_indices_backward": _max_pool2d_backward,
    "native_dropout_backward": _kernel("native_dropout_backward"),
    "_batch_norm_with_update": _batch_norm_with_update,
    "nn.functional.triplet_margin_with_distance_loss": _triplet_loss,
    "_upsample_bilinear2d_aa": _kernel("_upsample_bilinear2d_aa"),
    **{f"polygamma@polygamma_n_{k}": lambda lib, x, n: lib.polygamma(n, x) for k in range(5)},
    "special.polygamma@special_polygamma_n_0": lambda lib, x, n: lib.special.polygamma(n, x),
}


@functools.cache
def entries(name):
    """The variants of `name` in the database."""
    return [info for info in (*database.op_db, *_FOREACH) if info.name == name]


def label(info):
    """The name of an entry, with its variant."""
    return f"{info.name}@{info.variant_test_name}" if info.variant_test_name else info.name


def function_named(name):
    """A program that calls the function `name` of the library that it is handed."""
    return lambda lib, *args, **kwargs: operator.attrgetter(name)(lib)(*args, **kwargs)


def method_named(name):
    """A program that calls a method, or reads a property, of its first argument."""

    def program(lib, x, *args, **kwargs):
        member = getattr(x, name)
        return member(*args, **kwargs) if callable(member) else member

    return program


@functools.cache
def is_function(name):
    """Whether PyTorch has a function of this name."""
    return callable(member(torch, name))


def is_respelled(info):
    """Whether the samples of `info` suit only `program_of(info)`, and no other form."""
    return label(info) in _SPELLINGS


def program_of(info):
    """The entry as `program(lib, *args, **kwargs)`, where `lib` is torch or refs."""
    if is_respelled(info):
        return _SPELLINGS[label(info)]
    if is_function(info.name):
        return function_named(info.name)
    return method_named(info.name if hasattr(torch.Tensor, info.name) else f"{info.name}_")


def is_uninitialised(info):
    """Whether the results hold memory that nothing has written."""
    return "empty" in info.name or info.name in ("resize_", "resize_as_")
