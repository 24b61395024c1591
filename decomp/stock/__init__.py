"""The stock rules, which rewrite prims in terms of fewer prims, down to the minimal target.

Beside them are the alternatives: other bodies for some ops, which suit some lowerings better.
"""

from decomp.stock import (
    arithmetic,
    complex_numbers,
    elementary,
    factorisations,
    float8,
    gaussian,
    inference,
    integers,
    power,
    products,
    sorting,
    structure,
)
from decomp.stock.rules import STOCK

__all__ = [
    "STOCK", "arithmetic", "complex_numbers", "elementary", "factorisations", "float8", "gaussian",
    "inference", "integers", "power", "products", "sorting", "structure",
]  # fmt: skip
