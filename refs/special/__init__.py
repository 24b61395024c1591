"""Special functions, as in `torch.special`."""

from refs.core.namespaces import export
from refs.reductions import log_softmax as log_softmax
from refs.reductions import logsumexp as logsumexp
from refs.reductions import softmax as softmax

export(__name__)
