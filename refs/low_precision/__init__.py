"""Scaled, integer and grouped matrix products, and fake quantisation."""

from refs.core.namespaces import export
from refs.low_precision.fake_quantize import *
from refs.low_precision.grouped import *
from refs.low_precision.products import *

export(__name__)
