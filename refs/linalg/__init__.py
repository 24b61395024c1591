"""Linear algebra, as in `torch.linalg`. A matrix lies along the last two dims of a batch."""

from prims.errors import LinAlgError as LinAlgError
from refs.core.namespaces import export
from refs.linalg.determinants import *
from refs.linalg.elimination import *
from refs.linalg.indefinite import *
from refs.linalg.norms import *
from refs.linalg.operators import *
from refs.linalg.orthogonal import *
from refs.linalg.powers import *
from refs.linalg.ranks import *
from refs.linalg.spectra import *
from refs.linalg.triangular import *
from refs.products import matmul as matmul
from refs.products import vectors
from refs.reductions.norms import vector_norm as vector_norm

cross = vectors.cross_along

export(__name__, "LinAlgError", "cross", "matmul", "vector_norm")
