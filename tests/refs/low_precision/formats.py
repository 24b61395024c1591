"""The float8 formats from their definitions, in Python floats and with no help from ml_dtypes."""

import bisect
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import refs


@dataclass(frozen=True)
class Format:
    name: str
    fraction_bits: int
    bias: int
    nans: tuple[int, ...]

    @property
    def dtype(self):
        return getattr(refs, self.name)

    def number(self, code):
        """The value of a code without its sign, as if none were special."""
        if not self.fraction_bits:
            return 2.0 ** (code - self.bias)
        exponent, fraction = divmod(code, 2**self.fraction_bits)
        significand = bool(exponent) + fraction / 2**self.fraction_bits
        return significand * 2.0 ** (max(exponent, 1) - self.bias)

    def decoded(self, code):
        if code in self.nans:
            return math.nan
        if not self.fraction_bits:
            return self.number(code)
        is_infinite = self.name == "float8_e5m2" and code % 128 == 0x7C
        return (-1) ** (code // 128) * (math.inf if is_infinite else self.number(code % 128))

    @cached_property
    def grid(self):
        """The finite values from the least that is not negative, and the first that overflows."""
        codes = range(128 if self.fraction_bits else 256)
        return [
            self.number(c) for c in range(sum(math.isfinite(self.decoded(c)) for c in codes) + 1)
        ]

    def rounded(self, x):
        if math.isnan(x):
            return x
        grid = self.grid
        above = min(max(bisect.bisect_left(grid, abs(x)), 1), len(grid) - 1)
        tie = (grid[above - 1] + grid[above]) / 2
        if not self.fraction_bits:  # Whatever is above the least value leaves it.
            code = above - (abs(x) <= grid[0] if above == 1 else abs(x) < tie)
            return self.decoded(code)
        code = above - (abs(x) < tie or (abs(x) == tie and above % 2))
        beyond = {"float8_e4m3fn": 448.0, "float8_e5m2": math.inf}.get(self.name, math.nan)
        result = math.copysign(grid[code] if code < len(grid) - 1 else beyond, x)
        return result + 0.0 if self.name.endswith("uz") else result

    def boundaries(self):
        """The float32s on and beside every value and every tie, and at the ends of float32."""
        grid = np.array(self.grid)
        with np.errstate(over="ignore"):
            on = np.concatenate(
                [grid, (grid[1:] + grid[:-1]) / 2, [0, 3e38, np.inf, np.nan]], dtype="f"
            )
        near = np.concatenate([on, np.nextafter(on, 0), np.nextafter(on, np.inf)])
        return np.concatenate([near, -near])


FORMATS = [
    Format("float8_e4m3fn", 3, 7, (0x7F, 0xFF)),
    Format("float8_e5m2", 2, 15, (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF)),
    Format("float8_e4m3fnuz", 3, 8, (0x80,)),
    Format("float8_e5m2fnuz", 2, 16, (0x80,)),
    Format("float8_e8m0fnu", 0, 127, (0xFF,)),
]
CODES = np.arange(256, dtype=np.uint8)


def spelled(numbers):
    """Floats as text, in which NaN equals NaN and the two zeros differ."""
    return [repr(x) for x in (numbers.tolist() if hasattr(numbers, "tolist") else numbers)]
