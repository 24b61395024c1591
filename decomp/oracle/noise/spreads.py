"""The spread of one result over the noisy runs, and the tests that a kernel's result must pass.

There are three: of the largest error, of the mean square, and of the bias. A spread from few runs
is a poor estimate, so a result passes only within the final limits, and fails only beyond those
of Student's t for the runs so far. In between, more runs are needed.
"""

import functools
import importlib
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decomp.oracle.arrays import widened
from decomp.oracle.expected import last_place
from decomp.oracle.noise.ensembles import RUNS, Ensemble, eps_of
from decomp.oracle.noise.formats import Format
from decomp.oracle.noise.sums import square_of
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType
from prims.kernels.pointwise import convert

_MOST_RUNS = 32
#: How often one test of one result would fail, if its errors were normal and as large as ours.
_FALSE_ALARMS = 1e-6
#: The mean square and the bias are taken over a random sample of this many elements.
_SAMPLE = 2**14


@functools.lru_cache(1024)
def _limit(runs: int, elements: int = 1) -> float:
    """The largest error that chance explains, in standard deviations estimated from `runs`."""
    quantile = importlib.import_module("scipy.special").stdtrit
    return -float(quantile(runs, _FALSE_ALARMS / 2 / max(elements, 1)))


@dataclass(frozen=True)
class Assessment:
    """The verdict on one result."""

    wrong: Array
    #: The largest error that each element may have; infinite where it is not judged.
    tolerance: Array
    #: The least relative error of the whole result that would have failed.
    sensitivity: float
    #: What is wrong with the errors as a whole, if no single one is too large.
    excess: str | None = None
    #: Whether the reference as written is outside the bound, which was widened to hold it.
    widened: bool = False


class _Test(NamedTuple):
    """A statistic of the errors, in standard deviations, and its limit."""

    name: str
    value: float
    limit: float

    @property
    def excess(self) -> float:
        return self.value / self.limit


class _Statistics:
    """The tests of the errors as a whole, on the elements `at` of a sample."""

    def __init__(
        self,
        at: Array,
        exact: Array,
        sigma: Array,
        runs: Array,
        ulp: Array,
        dtype: DType,
        bias: float,
    ) -> None:
        """All but `at` are of the sample; `runs` holds its deviations, a row for each run."""
        # In the dtype that is computed in, a kernel may also fold its constants another way.
        rounding = ulp / 3 if dtype in dtypes.HALF else ulp
        sigma = np.hypot(sigma, rounding)
        used = (sigma > 0) & (sigma < np.inf) & np.isfinite(exact)
        self._at, self._sigma, count = at[used], sigma[used], max(int(used.sum()), 1)
        self._most = _limit(len(runs), count)
        exact, rounding = exact[used] / self._sigma, rounding[used] / self._sigma
        runs = (runs if used.all() else runs[:, used]) / self._sigma
        # Errors that go together make the mean square vary from run to run.
        sizes = np.hypot([_rms(run) for run in runs], _rms(rounding))
        self._rms_limit = 2 + 7 * float(sizes.std()) + 4 / math.sqrt(count)
        # A bias is an offset, or a gain: the errors' part along a constant, or along the result.
        # Roundings can all err one way: by `bias` sigma, half an ULP, or two library errors.
        least_gain = max(eps_of(dtype) / 2, 4 * eps_of(dtypes.computation(dtype)))
        self._biases: list[tuple[Array, float]] = []
        for along in (self._sigma.min(initial=np.inf) / self._sigma, exact):
            unit = np.conj(along) / (count * (_rms(along) or 1))
            chance = math.hypot(_rms(runs @ unit), float(np.linalg.norm(rounding * unit)))
            one_way = max(bias, least_gain * float(np.abs(exact * unit).sum()))
            self._biases.append((unit, max(_limit(_MOST_RUNS) * chance, one_way)))
        # An estimate from few runs may be too small, and the claim must hold after more of them.
        margin = math.sqrt(_limit(len(runs)) / _limit(_MOST_RUNS))
        least = min(max(_limit(_MOST_RUNS) * chance * margin, one_way), self._rms_limit * margin)
        #: The least gain that fails.
        self.sensitivity = least / (_rms(exact) or 1e-300)

    def worst(self, error: Array) -> _Test:
        """The test that `error` comes nearest to failing, or fails by most."""
        z = error[self._at] / self._sigma
        # A few outliers are left to the test of the largest error.
        outliers = ~(np.abs(z) <= self._most)
        z[outliers] = np.nan_to_num(np.sign(z[outliers]), nan=1) * self._most
        tests = [_Test("the bias", float(abs(z @ unit)), limit) for unit, limit in self._biases]
        tests.append(_Test("the root mean square error", _rms(z), self._rms_limit))
        return max(tests, key=lambda test: test.excess)


class Spread:
    """What the runs have shown of one result. But for `exact`, its arrays are flat."""

    def __init__(self, exact: Array, dtype: DType, is_coarse: bool, is_gradient: bool) -> None:
        """It `is_coarse` if most of its error is from rounding operands, which has no bias."""
        self.exact, self.dtype = exact, dtype
        # Backward kernels follow their reference's steps less closely than forward ones do.
        self._margin = 1.5 if is_gradient else 1.0
        self._bias = (0.3 if is_coarse else 1.0) / self._margin
        self._is_double = eps_of(dtype) == eps_of(dtypes.float64)
        self._flat = self._clipped(exact)
        self._norms = np.zeros(exact.size)
        self._samples: list[Array] = []
        self._sample = _sample(exact.size)

    def add(self, y: Ensemble) -> None:
        """Take in more runs."""
        squares = np.zeros(self.exact.size)
        for run in range(RUNS):
            deviation = y.deviation(run).ravel()
            self._samples.append(deviation[self._sample])
            if self._is_double:  # The squares of its errors could underflow.
                np.hypot(self._norms, np.abs(deviation), out=self._norms)
            else:
                squares += square_of(deviation)
        np.hypot(self._norms, np.sqrt(squares), out=self._norms)

    def assess(self, actual: Array, written: Array, is_smooth: bool) -> Assessment | None:
        """The verdict on `actual`, or None if that takes more runs.

        It may err as much as `written` does, which is what the reference gives as it is written.
        Unless the reference `is_smooth` here, a lone error may be from a jump that no run saw yet.
        """
        runs, shape = len(self._samples), self.exact.shape
        own = self._norms * (self._margin / math.sqrt(runs))
        ulp = self._last_place(own)
        sigma, statistics = self._widened_for(self._error(written), own, ulp)
        error, tolerance = self._error(actual), _limit(_MOST_RUNS, own.size) * sigma + ulp
        tolerance[np.isnan(tolerance + self._flat)] = np.inf
        size, worst = np.abs(error), statistics.worst(error)
        wrong = ~(size <= tolerance) & (tolerance < np.inf)
        outliers = wrong & ~(size <= _limit(runs, own.size) * sigma + ulp)
        is_gross = (is_smooth and outliers.any()) or worst.excess > self._uncertainty
        is_sure = runs >= _MOST_RUNS or is_gross
        if (worst.excess > 1 or wrong.any()) and not is_sure:
            return None
        excess = None
        if worst.excess > 1 and not wrong.any():
            excess = f"{worst.name} is {worst.value:.3g} sigma; bound {worst.limit:.3g}"
        if worst.excess > 1 or wrong.any():
            # Name the elements that are surely wrong, unless the fault is in many that are off.
            off = wrong | (size > 2 * sigma + ulp / 2)
            is_spread = worst.excess > 1 and np.mean(off & ~outliers) > 0.25
            wrong = next(x for x in (off & is_spread, outliers, wrong, off, size > 0) if x.any())
        sensitivity = self._sensitivity(tolerance, ulp, statistics)
        return Assessment(
            wrong.reshape(shape), tolerance.reshape(shape), sensitivity, excess, sigma is not own
        )

    @property
    def _uncertainty(self) -> float:
        """By what factor a statistic must pass its limit, given the runs so far."""
        return _limit(len(self._samples)) / _limit(_MOST_RUNS)

    def _sensitivity(self, tolerance: Array, ulp: Array, statistics: _Statistics) -> float:
        """Infinite for a result that must be zero, and 1 for one that is mostly not judged."""
        if 2 * np.count_nonzero(tolerance == np.inf) > tolerance.size:
            return 1.0
        gains = tolerance / np.abs(self._inside(self._flat))
        alone = np.fmin.reduce(gains, initial=np.inf) * self._uncertainty**2
        least = max(min(float(alone), statistics.sensitivity), eps_of(self.dtype) / 2)
        if self.dtype in dtypes.FLOAT8:
            least = min(least, self._gain_past_a_tie(tolerance - ulp, ulp))
        # Of a result that must be zero, the exact run's own rounding error is left.
        return math.inf if least > (1 if self._is_double else 1e4) else least

    def _gain_past_a_tie(self, noise: Array, half_ulp: Array) -> float:
        """The least gain, up and down, at which some element must round to another float8."""
        size, noise = np.abs(self._flat), noise * self._uncertainty**2
        beyond = size - np.abs(widened(convert(self._flat, dtype=self.dtype)))
        gap = half_ulp - np.abs(beyond)
        gains = np.where(gap > noise, (gap + noise) / size, np.inf)
        return max(
            float(gains.min(initial=np.inf, where=side)) for side in (beyond > 0, beyond < 0)
        )

    def _clipped(self, x: Array) -> Array:
        """`x` as flat floats, brought into the dtype's range."""
        flat = widened(x).ravel()
        if self.dtype in dtypes.ANY_FLOATING:
            return np.asarray(np.clip(flat, *dtypes.limits(self.dtype)))
        return flat if self.dtype in dtypes.COMPLEX else flat.astype(np.float64)

    def _inside(self, x: Array) -> Array:
        """The clipped `x`, with NaN at the ends of the range, where no gain would show."""
        if self.dtype not in dtypes.ANY_FLOATING:
            return x
        return np.where(np.abs(x) < dtypes.limits(self.dtype)[1], x, np.nan)

    def _error(self, actual: Array) -> Array:
        """The error of each element. It is NaN where an infinity is missing or out of place."""
        error: Array = self._clipped(actual) - self._flat
        if self.dtype not in dtypes.ANY_INEXACT:  # float64 cannot tell all integers apart.
            return np.where((error == 0) & (actual != self.exact).ravel(), 1.0, error)
        infinite = np.isinf(actual)
        if infinite.any():
            error[infinite.ravel() & (np.abs(error) > np.abs(self._flat))] = np.nan
        error[(np.isinf(self.exact) & ~infinite).ravel()] = np.nan
        return error

    def _last_place(self, sigma: Array) -> Array:
        """The last rounding is in no run, and may go either way, as in Triton's interpreter.

        There is none where the dtype holds a value that nothing has disturbed.
        """
        if self.dtype not in dtypes.ANY_INEXACT:
            return np.zeros(sigma.size)
        ulp, undisturbed = last_place(self._flat, self.dtype), np.flatnonzero(sigma == 0)
        if self.dtype in dtypes.FLOAT8:
            ulp /= 2  # Rounding the other way would hide an error of several percent.
        else:  # Among subnormals, a rounding on the way is as coarse as the last.
            ulp[np.abs(self._flat) < Format.of(self.dtype).smallest_normal] *= 4
        values = self._flat[undisturbed]
        ulp[undisturbed[widened(values.astype(self.dtype)) == values]] = 0
        return ulp

    def _widened_for(self, error: Array, sigma: Array, ulp: Array) -> tuple[Array, _Statistics]:
        """`sigma` and its tests, widened if `error` would not pass them with room to spare."""
        size, at, runs = np.abs(error), self._sample, np.stack(self._samples)
        tolerance = _limit(len(runs), size.size) / 2 * sigma + ulp
        beyond = ~(size <= tolerance) & np.isfinite(tolerance + self._flat)
        if beyond.any():
            lost = beyond & (np.isnan(size) | (self.dtype not in dtypes.ANY_INEXACT))
            floor = float(size.max(initial=0, where=beyond & ~lost)) / 2
            sigma = np.where(lost, np.inf, np.hypot(sigma, floor))

        exact = self._inside(self._flat[at])

        def scaled(by: float) -> _Statistics:
            return _Statistics(
                at, exact, sigma[at] * by, runs * by, ulp[at], self.dtype, self._bias
            )

        statistics = scaled(1)
        if (excess := statistics.worst(error).excess) > 0.75 * self._uncertainty:
            return sigma * (2 * excess), scaled(2 * excess)
        return sigma, statistics


@functools.lru_cache(16)
def _sample(size: int) -> Array:
    if size <= _SAMPLE:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(size, _SAMPLE, replace=False))


def _rms(x: Array) -> float:
    return math.sqrt(np.vdot(x, x).real / max(x.size, 1))
