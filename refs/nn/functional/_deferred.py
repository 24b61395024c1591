"""The members of `nn.functional` that load on first use. Every name here is public."""

from refs.nn.functional.ctc import *
from refs.nn.functional.experts import *
from refs.nn.functional.indexed_pooling import *
from refs.nn.functional.likelihoods import *
from refs.nn.functional.margins import *
from refs.nn.functional.multi_head import *
from refs.nn.functional.vision import *
