"""ATen's backward ops, which a training graph holds. They have ATen's names and parameters."""

from refs.backward.activations import *
from refs.backward.attention import *
from refs.backward.images import *
from refs.backward.losses import *
from refs.backward.normalization import *
from refs.backward.selections import *
from refs.backward.windows import *
from refs.core.namespaces import export

export(__name__)
