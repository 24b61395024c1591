"""The operators of neural networks, as in `torch.nn.functional`."""

from refs.core.namespaces import export
from refs.nn.functional.activations import *
from refs.nn.functional.probabilities import *

export(__name__)
