"""Where a list of row swaps leaves each row, found without a step for each swap."""

import prims
from refs.core import Tensor
from refs.creation import arange
from refs.elementwise import where
from refs.shapes.joining import cat, stack

#: Enough doublings for the swaps of any matrix that fits in memory.
_MOST_DOUBLINGS = 24


def _visited_rows(first: Tensor, second: Tensor, count: int) -> Tensor:
    """For each visit to a place, the row that is there afterwards.

    Swap `j` exchanges the places `first[j]` and `second[j]`. The visits are, in order: one to each
    of the `count` places at the start, two for each swap, and one to each place at the end. Every
    visit points to the earlier one that its row comes from, and pointer jumping follows those
    chains back to the start in a logarithmic number of steps.
    """
    swaps, last = first.shape[-1], first.ndim - 1
    every = arange(count).expand(*first.shape[:-1], count)
    places = cat([every, stack([first, second], -1).flatten(-2), every], -1)
    # Sorting brings each visit just behind the one before it to the same place.
    order = prims.argsort(places, last)
    previous = prims.scatter(order, order, order.roll(1, -1), last)
    # A swap takes each row from the previous visit to its other place.
    before = previous.narrow(-1, count, 2 * swaps).unflatten(-1, (swaps, 2))
    crossed = where((first == second).unsqueeze(-1), before[..., :1], before.flip(-1)).flatten(-2)
    source = cat([every, crossed, previous.narrow(-1, count + 2 * swaps, count)], -1)
    for _ in range(swaps.bit_length() if type(swaps) is int else _MOST_DOUBLINGS):
        source = prims.gather(source, source, last)
    return source


def final_order(first: Tensor, second: Tensor, count: int) -> Tensor:
    """The row that ends up in each of `count` places."""
    return _visited_rows(first, second, count).narrow(-1, count + 2 * first.shape[-1], count)


def running_orders(first: Tensor, second: Tensor, count: int) -> Tensor:
    """A matrix whose element `(i, j)` is the row that is in place `i` after swap `j`."""
    places, visits = arange(count).unsqueeze(-1), count + 2 * arange(first.shape[-1])
    latest = where(places == first.unsqueeze(-2), visits, places)
    latest = where(places == second.unsqueeze(-2), visits + 1, latest)
    latest = prims.scan(latest, first.ndim, "max")
    rows = prims.gather(_visited_rows(first, second, count), latest.flatten(-2), first.ndim - 1)
    return rows.reshape(latest.shape)
