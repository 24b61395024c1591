"""Discrete Fourier transforms, as in `torch.fft`."""

from refs.core.namespaces import export

export(__name__)
