"""The operators of PT2E's quantised graphs, as in `torch.ops.quantized_decomposed`."""

from refs.core.namespaces import export
from refs.quantized_decomposed.calibration import *
from refs.quantized_decomposed.conversions import *

export(__name__)
