"""Special functions, as in `torch.special`."""

from refs import elementwise
from refs.core.namespaces import export
from refs.elementwise import digamma as digamma
from refs.elementwise import erf as erf
from refs.elementwise import erfc as erfc
from refs.elementwise import erfinv as erfinv
from refs.elementwise import exp2 as exp2
from refs.elementwise import expm1 as expm1
from refs.elementwise import log1p as log1p
from refs.elementwise import logit as logit
from refs.elementwise import round as round
from refs.elementwise import sinc as sinc
from refs.elementwise import xlogy as xlogy
from refs.reductions import log_softmax as log_softmax
from refs.reductions import logsumexp as logsumexp
from refs.reductions import softmax as softmax
from refs.special.entropy import *
from refs.special.normal import *

expit = elementwise.sigmoid
gammaln = elementwise.lgamma
psi = elementwise.digamma
multigammaln = elementwise.mvlgamma

export(__name__)
