"""A few elements of a large tensor are read and written without a copy of the rest."""

import tracemalloc

import numpy as np
import pytest

import refs

ROWS, FLAT = np.array([7, -1, 7]), np.array([[5, -2], [5, 70_001]])
LAYOUTS = {
    "row-major": lambda: np.arange(2.0**19).reshape(1024, 512),
    "transposed": lambda: np.arange(2.0**19).reshape(512, 1024).T,
    "with gaps": lambda: np.arange(2.0**20).reshape(1024, 1024)[:, ::2],
}
MASK = np.arange(1024) == 3


def at_flat(array):
    return np.unravel_index(FLAT % array.size, array.shape)


#: Each call on a Tensor, and the same on an array.
WRITES = {
    "index_fill_": (
        lambda x: x.index_fill_(1, refs.tensor(ROWS), -1),
        lambda a: a.__setitem__((slice(None), ROWS), -1),
    ),
    "put_": (
        lambda x: x.put_(refs.tensor(FLAT), refs.arange(4.0).double()),
        lambda a: a.__setitem__(at_flat(a), [[0, 1], [2, 3]]),
    ),
    "put_ that accumulates": (
        lambda x: x.put_(refs.tensor(FLAT), refs.arange(4.0).double(), accumulate=True),
        lambda a: np.add.at(a, at_flat(a), [[0, 1], [2, 3]]),
    ),
    "index_put_ that accumulates": (
        lambda x: x.index_put_((refs.tensor(ROWS),), x[0], accumulate=True),
        lambda a: np.add.at(a, ROWS, a[0].copy()),
    ),
    "a mask of rows": (
        lambda x: x.__setitem__(refs.tensor(MASK), 0),
        lambda a: a.__setitem__(MASK, 0),
    ),
}
READS = {
    "take": (lambda x: x.take(refs.tensor(FLAT)), lambda a: a[at_flat(a)]),
    "pairs": (lambda x: x[refs.tensor(ROWS), refs.tensor(ROWS)], lambda a: a[ROWS, ROWS]),
}


def with_peak(function, x):
    tracemalloc.start()
    try:
        return function(x), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", WRITES)
def test_a_write_touches_only_what_it_names(name, layout):
    x, expected = refs.from_numpy(LAYOUTS[layout]()), LAYOUTS[layout]()
    ours, numpys = WRITES[name]
    for count in range(1, 5):  # The last calls might replay a plan.
        _, peak = with_peak(ours, x)
        numpys(expected)
        assert x._version == count
    np.testing.assert_array_equal(x.numpy(), expected)
    assert peak < expected.nbytes / 8


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", READS)
def test_a_read_touches_only_what_it_names(name, layout):
    array = LAYOUTS[layout]()
    ours, numpys = READS[name]
    for _ in range(4):
        found, peak = with_peak(ours, refs.from_numpy(array))
        np.testing.assert_array_equal(found.numpy(), numpys(array))
    assert peak < array.nbytes / 8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.index_fill_(0, refs.tensor([1, 1024]), 0), "index_fill: .* out of bounds"),
        (lambda x: x.index_fill_(0, refs.tensor([1]).int(), 0), "index_fill: .* int32"),
        (lambda x: x.put_(refs.tensor([1, 2**19]), x[0, :2]), "put: .* out of bounds"),
        (lambda x: x.put_(refs.tensor([1, 2]), x[0, :3]), "put: for 2 indices"),
        (lambda x: x.put_(refs.tensor([1]), refs.ones(1)), "put: .* same dtype"),
        (lambda x: x.take(refs.tensor([2**19])), "take: .* out of bounds"),
    ],
)
def test_a_bad_call_is_refused_in_its_own_name_and_writes_nothing(call, message):
    x = refs.from_numpy(LAYOUTS["transposed"]())
    with pytest.raises((RuntimeError, IndexError), match=message):
        call(x)
    assert x._version == 0
