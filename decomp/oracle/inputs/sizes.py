"""The sizes that a kernel takes: which of them to try, and the smaller ones to shrink to."""

import bisect
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

Choice: TypeAlias = dict[str, int]

#: Tiles are powers of two, so a kernel most often goes wrong at or just past one.
_TILES = (32, 64, 128, 256, 1024, 4096)
_RANDOM_CHOICES = 4


class Sizes:
    """For each name, the values that it may have."""

    def __init__(self, given: Mapping[str, Sequence[int]]) -> None:
        if not isinstance(given, Mapping) or not given:
            raise TypeError(f"check: sizes must map names to ranges or lists, got {given!r}.")
        self.allowed = {name: _ascending(name, values) for name, values in given.items()}

    def ordinary(self) -> Choice:
        """Sizes that take a few tiles and fill none, as far as they are allowed."""
        return {name: self._near(name, 131 + 66 * i) for i, name in enumerate(self.allowed)}

    def edges(self, rng: np.random.Generator) -> list[Choice]:
        """Each size at its ends and around tiles, all at their ends, and some at random."""
        ordinary, allowed = self.ordinary(), self.allowed
        least, most = ({name: xs[end] for name, xs in allowed.items()} for end in (0, -1))
        found = [least]
        for name, values in allowed.items():
            near_tiles = [self._from(name, tile + more) for tile in _TILES for more in (0, 1)]
            inner = [values[min(1, len(values) - 1)], values[max(len(values) - 2, 0)]]
            found += [ordinary | {name: n} for n in (values[0], values[-1], *inner, *near_tiles)]
        for _ in range(_RANDOM_CHOICES):
            # Even in the logarithm, since large sizes cost much and differ little.
            found.append({k: xs[int(len(xs) ** rng.random()) - 1] for k, xs in allowed.items()})
        distinct = {tuple(choice.values()): choice for choice in (*found, most)}
        return [choice for choice in distinct.values() if choice != ordinary]

    def smaller(self, choice: Choice) -> Iterator[Choice]:
        """Allowed choices with one size less, those that would gain most first."""
        for name, values in self.allowed.items():
            at = bisect.bisect_left(values, choice[name])
            tiles = [bisect.bisect_left(values, tile + 1) for tile in _TILES]
            for index in sorted({0, 1, *tiles, at // 2, 3 * at // 4, at - 1}):
                if 0 <= index < at:
                    yield choice | {name: values[index]}

    def _near(self, name: str, size: int) -> int:
        """The least allowed value from `size` on, unless that is far, and the one before near."""
        values = self.allowed[name]
        at = min(bisect.bisect_left(values, size), len(values) - 1)
        before = values[max(at - 1, 0)]
        return before if before * values[at] > 4 * size**2 else values[at]

    def _from(self, name: str, size: int) -> int:
        """The least allowed value from `size` on, or else the greatest."""
        values = self.allowed[name]
        return values[min(bisect.bisect_left(values, size), len(values) - 1)]


def _ascending(name: str, values: Sequence[int]) -> Sequence[int]:
    found: Sequence[int]
    try:
        is_ascending = isinstance(values, range) and values.step > 0
        found = values if is_ascending else sorted(set(map(operator.index, values)))
    except TypeError:
        raise TypeError(
            f"check: sizes[{name!r}] must be a range or a list of ints, got {values!r}."
        ) from None
    if not found or found[0] < 0:
        raise ValueError(f"check: sizes[{name!r}] must hold sizes of 0 or more, got {values!r}.")
    return found
