"""The dtypes under PyTorch's names, what can be asked of them, and the process-wide settings."""

import builtins

import numpy as np

from prims import dtypes, promotion
from prims.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    complex32,
    complex64,
    complex128,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
    uint16,
    uint32,
    uint64,
)
from prims.threads import get_num_threads, set_num_threads
from refs.core import Operand

__all__ = [
    "bfloat16", "bool", "can_cast", "cdouble", "cfloat", "chalf", "complex32", "complex64",
    "complex128", "double", "dtype", "finfo", "float", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float16", "float32", "float64",
    "get_default_dtype", "get_num_threads", "half", "iinfo", "int", "int8", "int16", "int32",
    "int64", "long", "promote_types", "result_type", "set_default_dtype", "set_num_threads",
    "short", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

dtype = np.dtype
bool, short, int, long = dtypes.bool_, int16, int32, int64
half, float, double = float16, float32, float64
chalf, cfloat, cdouble = complex32, complex64, complex128


def result_type(tensor1: Operand, tensor2: Operand) -> DType:
    """The dtype of an arithmetic op on two tensors or numbers."""
    return promotion.promoted_dtype(tensor1, tensor2)


def promote_types(type1: DType, type2: DType) -> DType:
    """The narrowest dtype that is not below either of two."""
    return promotion.join(as_dtype(type1), as_dtype(type2))


def can_cast(from_: DType, to: DType) -> builtins.bool:
    """Whether a result of dtype `from_` may be written into a tensor of dtype `to`."""
    return promotion.is_weakly_lesser_type(*map(promotion.dtype_to_type, (from_, to)))


class finfo:  # noqa: N801 (PyTorch's name)
    """The limits of a floating dtype, the default one if none is given, as Python numbers."""

    def __init__(self, type: DType | None = None) -> None:
        given = get_default_dtype() if type is None else as_dtype(type)
        if given not in dtypes.ANY_INEXACT:
            raise TypeError(f"finfo: {given} is not a floating dtype. Use iinfo.")
        facts = dtypes.finfo(given)
        self.dtype, self.bits = str(facts.dtype), builtins.int(facts.bits)
        self.min, self.max = dtypes.limits(given)
        digits = 0 if given in dtypes.FLOAT8 else facts.precision  # None is sure to be kept.
        self.eps, self.resolution = builtins.float(facts.eps), 10.0**-digits
        self.tiny = self.smallest_normal = builtins.float(facts.smallest_normal)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:  # noqa: N801 (PyTorch's name)
    """The limits of an integer dtype, as Python numbers."""

    def __init__(self, type: DType) -> None:
        if (given := as_dtype(type)) not in dtypes.ANY_INTEGER:
            raise TypeError(f"iinfo: {given} is not an integer dtype.")
        facts = np.iinfo(given)
        self.dtype, self.bits, self.min, self.max = given.name, facts.bits, facts.min, facts.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
