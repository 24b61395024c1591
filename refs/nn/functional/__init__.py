"""The operators of neural networks, as in `torch.nn.functional`."""

from typing import TYPE_CHECKING

from refs.core.namespaces import export
from refs.nn.functional.activations import *
from refs.nn.functional.adaptive_pooling import *
from refs.nn.functional.attention import *
from refs.nn.functional.classification import *
from refs.nn.functional.convolutions import *
from refs.nn.functional.dense import *
from refs.nn.functional.distances import *
from refs.nn.functional.dropout import *
from refs.nn.functional.embeddings import *
from refs.nn.functional.grids import *
from refs.nn.functional.interpolation import *
from refs.nn.functional.losses import *
from refs.nn.functional.normalization import *
from refs.nn.functional.padding import *
from refs.nn.functional.pooling import *
from refs.nn.functional.probabilities import *
from refs.nn.functional.rectifiers import *
from refs.nn.functional.shuffles import *
from refs.nn.functional.windows import *

if TYPE_CHECKING:
    from refs.nn.functional._deferred import *

export(__name__, deferred=True)
