"""Kernels whose known faults are tolerated, while a new one fails: pytest examples/baseline

To accept what they do today, write the baseline anew:

    primref check --candidate test_activations.py --dtype float32 --json > known.json
"""

from pathlib import Path

import numpy as np
import pytest

import decomp

KNOWN = Path(__file__).with_name("known.json")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))  # Where the result is subnormal, exp overflows and this gives 0.


def neg(x):
    return 0 - x  # This gives 0 for 0, in place of -0.


@pytest.mark.parametrize("kernel", [sigmoid, neg])
def test_no_new_fault(kernel):
    decomp.check(kernel.__name__, kernel, dtypes=["float32"], baseline=KNOWN).raise_if_failed()
