"""Discrete Fourier transforms, as in `torch.fft`."""

from refs.core.namespaces import export
from refs.fft.frequencies import *
from refs.fft.transforms import *

export(__name__)
