"""The casts that `torch.autocast` makes, which an exported program leaves unsaid."""

from collections.abc import Sequence
from typing import Any

from decomp.aten.program import Call
from prims.dtypes import DType, bfloat16, float16, float32
from prims.graph import substitute
from refs.core.arguments import is_tensor

#: The ops that autocast runs in half precision.
_NARROWED = frozenset(
    """
    _convolution addbmm addmm addmv addr baddbmm bmm conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d convolution einsum inner linalg_matmul linalg_vecdot linear
    matmul mm mv prelu scaled_dot_product_attention tensordot
    """.split()  # noqa: SIM905
)


def autocast(
    call: Call, arguments: Sequence[Any], half: DType, recorded: DType | None
) -> list[Any]:
    """`arguments` as the op gets them. The dtype `recorded` for its result tells if it is cast."""
    name = call.target.removeprefix("aten.").partition(".")[0]
    is_narrowed = name in _NARROWED and recorded == half
    is_widened = recorded == float32 and all(key != "dtype" for key, _ in call.arguments)

    def cast(x: Any) -> Any:
        is_eligible = is_tensor(x) and x.dtype in (float16, bfloat16, float32)
        return x.to(recorded) if is_eligible and x.dtype != recorded else x

    return list(substitute(arguments, cast) if is_narrowed or is_widened else arguments)
