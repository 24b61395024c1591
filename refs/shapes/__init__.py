"""Views, and operators that rearrange or join tensors."""

from refs.core.namespaces import export
from refs.shapes import methods as _methods  # noqa: F401 (it declares methods)
from refs.shapes.broadcasting import *
from refs.shapes.diagonals import *
from refs.shapes.functional import *
from refs.shapes.joining import *
from refs.shapes.moving import *
from refs.shapes.permuting import *
from refs.shapes.queries import *
from refs.shapes.reshaping import *
from refs.shapes.slicing import *
from refs.shapes.storage import *

export(__name__)
