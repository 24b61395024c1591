"""Matrix and tensor products."""

from refs.core.namespaces import export
from refs.products.contractions import *
from refs.products.distances import *
from refs.products.matrices import *
from refs.products.vectors import *

export(__name__)
