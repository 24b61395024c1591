"""The stock rules, which rewrite prims in terms of fewer prims, down to the minimal target."""

from decomp.stock import arithmetic, elementary, gaussian, integers, power, structure
from decomp.stock.rules import STOCK

__all__ = ["STOCK", "arithmetic", "elementary", "gaussian", "integers", "power", "structure"]
