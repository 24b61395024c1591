"""The signatures of ATen's overloads. Those of core ATen are known without PyTorch."""

import ast
import functools
import inspect
import re
from dataclasses import dataclass, field
from typing import NamedTuple

#: The default of a parameter that has none.
REQUIRED = inspect.Parameter.empty

_PARAMETER = re.compile(r"\*|(\w+)(?:\([^)]*\))?(\S*) (\w+)(?:=(\[[^]]*\]|[^,]+))?")


class SchemaParameter(NamedTuple):
    """One parameter of an overload."""

    name: str
    #: In ATen's notation: "Tensor?", "int[2]", "Scalar".
    type: str
    default: object
    keyword_only: bool


@dataclass(frozen=True)
class Schema:
    """The signature of `torch.ops.aten.<packet>.<overload>`."""

    packet: str
    overload: str
    parameters: tuple[SchemaParameter, ...] = field(compare=False)
    #: Whether it writes to an argument, which no node of a graph does.
    mutates: bool

    def __str__(self) -> str:
        return f"aten.{self.packet}.{self.overload}"


def _schema(name: str, text: str) -> Schema:
    parameters, keyword_only = [], False
    for base, suffix, parameter, default in _PARAMETER.findall(text):
        if parameter:
            value = ast.literal_eval(default) if default else REQUIRED
            parameters.append(SchemaParameter(parameter, base + suffix, value, keyword_only))
        keyword_only |= not parameter
    packet, _, overload = name.partition(".")
    return Schema(packet, overload or "default", tuple(parameters), "!" in text)


@functools.cache
def schema_of(overload: object) -> Schema:
    """The schema of one of PyTorch's `OpOverload` objects."""
    name, _, rest = str(getattr(overload, "_schema")).removeprefix("aten::").partition("(")  # noqa: B009
    found = _schema(name, rest.rpartition(") -> ")[0])
    return KNOWN.get(str(found), found)


_DTYPE = "*, ScalarType? dtype=None"
_FORMAT = "MemoryFormat? memory_format=None"
_REDUCED = "bool keepdim=False"
_NORM = "Tensor input, Tensor? weight, Tensor? bias"
_GEOMETRY = (
    "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, "
    "SymInt[] output_padding, SymInt groups"
)
_GROUPS = "SymInt N, SymInt C, SymInt HxW, int group"
_RANGE = "int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1"
_PLACES = "Tensor self, int dim, Tensor index"
_BINARY = "bitwise_and bitwise_or bitwise_xor div eq fmod ge gt le lt mul ne remainder"


def _pool(rank: int, rest: str) -> str:
    sizes = f"int[{rank}] kernel_size, int[{rank}] stride=[], int[{rank}] padding=0"
    return f"Tensor self, {sizes}, {rest}"


_AVERAGE = "bool ceil_mode=False, bool count_include_pad=True"
_WINDOW = "Tensor grad_output, Tensor self, int[2] kernel_size, int[2] stride, int[2] padding"

#: The overloads of core ATen and their parameters, less the keywords that say where to compute.
#: Of an op's overloads, a call is written as the first that can spell it.
_CORE = {
    "_local_scalar_dense abs acos acosh alias any asin asinh atan atanh bitwise_not ceil cos cosh "
    "erf exp expm1 floor isinf isnan log log10 log1p log2 logical_not neg nonzero reciprocal relu "
    "round rsqrt sigmoid sign sin sinh sqrt sym_numel sym_storage_offset tan tanh trunc": (
        "Tensor self"
    ),
    "atan2 logical_and logical_or logical_xor maximum minimum": "Tensor self, Tensor other",
    " ".join(f"{name}.Tensor" for name in _BINARY.split()): "Tensor self, Tensor other",
    " ".join(f"{name}.Scalar" for name in _BINARY.split()): "Tensor self, Scalar other",
    "add.Tensor sub.Tensor": "Tensor self, Tensor other, *, Scalar alpha=1",
    "add.Scalar sub.Scalar": "Tensor self, Scalar other, Scalar alpha=1",
    "div.Tensor_mode": "Tensor self, Tensor other, *, str? rounding_mode",
    "div.Scalar_mode": "Tensor self, Scalar other, *, str? rounding_mode",
    "atan2.out": "Tensor self, Tensor other, *, Tensor(a!) out",
    "pow.Tensor_Tensor": "Tensor self, Tensor exponent",
    "pow.Tensor_Scalar": "Tensor self, Scalar exponent",
    "pow.Scalar": "Scalar self, Tensor exponent",
    "clamp": "Tensor self, Scalar? min=None, Scalar? max=None",
    "clamp.Tensor": "Tensor self, Tensor? min=None, Tensor? max=None",
    "where.self": "Tensor condition, Tensor self, Tensor other",
    "elu": "Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1",
    "gelu": "Tensor self, *, str approximate='none'",
    "hardtanh": "Tensor self, Scalar min_val=-1, Scalar max_val=1",
    "leaky_relu": "Tensor self, Scalar negative_slope=0.01",
    # Creation and copies
    "arange.start_step": f"Scalar start, Scalar end, Scalar step=1, {_DTYPE}",
    "empty.memory_format": f"SymInt[] size, {_DTYPE}, {_FORMAT}",
    "empty_strided": f"SymInt[] size, SymInt[] stride, {_DTYPE}",
    "full": f"SymInt[] size, Scalar fill_value, {_DTYPE}",
    "full_like": f"Tensor self, Scalar fill_value, {_DTYPE}, {_FORMAT}",
    "scalar_tensor": f"Scalar s, {_DTYPE}",
    "rand randn": f"SymInt[] size, {_DTYPE}",
    "randperm": f"SymInt n, {_DTYPE}",
    "fill.Scalar": "Tensor self, Scalar value",
    "_to_copy": f"Tensor self, {_DTYPE}, {_FORMAT}",
    "clone": f"Tensor self, *, {_FORMAT}",
    "copy": "Tensor self, Tensor src, bool non_blocking=False",
    "resize_": f"Tensor(a!) self, SymInt[] size, *, {_FORMAT}",
    # Shapes
    "expand view": "Tensor self, SymInt[] size",
    "flip permute": "Tensor self, int[] dims",
    "squeeze.dim sym_size.int sym_stride.int unsqueeze": "Tensor self, int dim",
    "squeeze.dims": "Tensor self, int[] dim",
    "sym_is_contiguous": "Tensor self, MemoryFormat memory_format=0",
    "as_strided": "Tensor self, SymInt[] size, SymInt[] stride, SymInt? storage_offset=None",
    "cat": "Tensor[] tensors, int dim=0",
    "constant_pad_nd": "Tensor self, SymInt[] pad, Scalar value=0",
    "diagonal": "Tensor self, int offset=0, int dim1=0, int dim2=1",
    "repeat": "Tensor self, SymInt[] repeats",
    "select.int": "Tensor self, int dim, SymInt index",
    "select_scatter": "Tensor self, Tensor src, int dim, SymInt index",
    "slice.Tensor": f"Tensor self, {_RANGE}",
    "slice_scatter": f"Tensor self, Tensor src, {_RANGE}",
    "split_with_sizes": "Tensor self, SymInt[] split_sizes, int dim=0",
    # Indexing
    "gather": f"{_PLACES}, *, bool sparse_grad=False",
    "index_select": _PLACES,
    "index.Tensor": "Tensor self, Tensor?[] indices",
    "index_put": "Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False",
    "masked_scatter": "Tensor self, Tensor mask, Tensor source",
    "scatter.src scatter_add": f"{_PLACES}, Tensor src",
    "scatter.value": f"{_PLACES}, Scalar value",
    "scatter_reduce.two": f"{_PLACES}, Tensor src, str reduce, *, bool include_self=True",
    # Reductions
    "amax amin": f"Tensor self, int[1] dim=[], {_REDUCED}",
    "any.dim max.dim min.dim": f"Tensor self, int dim, {_REDUCED}",
    "any.dims": f"Tensor self, int[]? dim=None, {_REDUCED}",
    "argmax argmin": f"Tensor self, int? dim=None, {_REDUCED}",
    "mean prod": f"Tensor self, {_DTYPE}",
    "mean.dim sum.dim_IntList": f"Tensor self, int[1]? dim, {_REDUCED}, {_DTYPE}",
    "prod.dim_int": f"Tensor self, int dim, {_REDUCED}, {_DTYPE}",
    "var.correction": f"Tensor self, int[1]? dim=None, *, Scalar? correction=None, {_REDUCED}",
    "var.dim": f"Tensor self, int[1]? dim, bool unbiased=True, {_REDUCED}",
    "cumsum": f"Tensor self, int dim, {_DTYPE}",
    "_log_softmax _softmax": "Tensor self, int dim, bool half_to_float=False",
    "sort": "Tensor self, int dim=-1, bool descending=False",
    "topk": "Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True",
    # Products and transforms
    "bmm mm": "Tensor self, Tensor mat2",
    "addmm": "Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1",
    "_cdist_forward": "Tensor x1, Tensor x2, float p, int? compute_mode",
    "_pdist_forward": "Tensor self, float p=2.",
    "_fft_c2r": "Tensor self, int[] dim, int normalization, SymInt last_dim_size",
    "_fft_r2c": "Tensor self, int[] dim, int normalization, bool onesided",
    # Layers
    "convolution": f"Tensor input, Tensor weight, Tensor? bias, {_GEOMETRY}",
    "col2im": (
        "Tensor self, SymInt[2] output_size, int[2] kernel_size, int[2] dilation, int[2] padding, "
        "int[2] stride"
    ),
    "adaptive_avg_pool1d": "Tensor self, int[1] output_size",
    **{f"_adaptive_avg_pool{n}d": f"Tensor self, SymInt[{n}] output_size" for n in (2, 3)},
    "avg_pool1d": _pool(1, _AVERAGE),
    **{f"avg_pool{n}d": _pool(n, f"{_AVERAGE}, int? divisor_override=None") for n in (2, 3)},
    **{
        f"max_pool{n}d_with_indices": _pool(n, f"int[{n}] dilation=1, bool ceil_mode=False")
        for n in (2, 3)
    },
    **{f"reflection_pad{n}d": f"Tensor self, SymInt[{2 * n}] padding" for n in (1, 2, 3)},
    **{f"replication_pad{n}d": f"Tensor self, SymInt[{2 * n}] padding" for n in (2, 3)},
    "upsample_nearest2d.vec": "Tensor input, SymInt[]? output_size, float[]? scale_factors",
    "upsample_bilinear2d.vec": (
        "Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors"
    ),
    "grid_sampler_2d": (
        "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners"
    ),
    "embedding": (
        "Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
        "bool sparse=False"
    ),
    "_embedding_bag": (
        "Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0, "
        "bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False, "
        "int padding_idx=-1"
    ),
    "native_dropout": "Tensor input, float p, bool? train",
    "native_group_norm": f"{_NORM}, {_GROUPS}, float eps",
    "native_layer_norm": (
        "Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps"
    ),
    "_native_batch_norm_legit": (
        f"{_NORM}, Tensor(a!) running_mean, Tensor(b!) running_var, bool training, "
        "float momentum, float eps"
    ),
    "_native_batch_norm_legit.no_stats": f"{_NORM}, bool training, float momentum, float eps",
    "_native_batch_norm_legit_no_training": (
        f"{_NORM}, Tensor running_mean, Tensor running_var, float momentum, float eps"
    ),
    # Backward
    "_adaptive_avg_pool2d_backward": "Tensor grad_output, Tensor self",
    "avg_pool2d_backward": (
        f"{_WINDOW}, bool ceil_mode, bool count_include_pad, int? divisor_override"
    ),
    "max_pool2d_with_indices_backward": (
        f"{_WINDOW}, int[2] dilation, bool ceil_mode, Tensor indices"
    ),
    "convolution_backward": (
        f"Tensor grad_output, Tensor input, Tensor weight, SymInt[]? bias_sizes, {_GEOMETRY}, "
        "bool[3] output_mask"
    ),
    "embedding_dense_backward": (
        "Tensor grad_output, Tensor indices, SymInt num_weights, SymInt padding_idx, "
        "bool scale_grad_by_freq"
    ),
    "native_group_norm_backward": (
        f"Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, {_GROUPS}, "
        "bool[3] output_mask"
    ),
    "native_layer_norm_backward": (
        "Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, Tensor rstd, "
        "Tensor? weight, Tensor? bias, bool[3] output_mask"
    ),
}

CORE = [_schema(name, text) for names, text in _CORE.items() for name in names.split()]
#: It is not tagged as core, but PyTorch too leaves assertions in a program of core ATen.
_ASSERTION = _schema("_assert_async.msg", "Tensor self, str assert_msg")
KNOWN = {str(schema): schema for schema in (*CORE, _ASSERTION)}
