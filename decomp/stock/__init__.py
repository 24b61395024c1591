"""The stock rules, which rewrite prims in terms of fewer prims."""

from collections.abc import Callable
from typing import Any

from prims.op import Op

STOCK: dict[Op, list[Callable[..., Any]]] = {}
