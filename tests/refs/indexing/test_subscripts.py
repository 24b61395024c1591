"""`x[index]` and `x[index] = value` against NumPy, wherever NumPy and PyTorch agree."""

import tracemalloc

import numpy as np
import pytest

import decomp
import refs
from tests.refs.shapes.tables import CUBE, assert_in_every_mode, assert_same, evaluated

BASIC = ["1", "-1, -1, -1", "..., 1::2", ":, None, -9:9", "None, ..., None", "()", ":, 2:1"]
ADVANCED = [
    "[1, 0]",
    ":, [-1, 0], 1:",
    "[0, 1], :, [3, -4]",
    ":, np.array([[0], [2]]), np.int32([1, 3])",
    "..., np.uint16([3])",
    "None, [1], None, [2]",
    "[]",
]
MASKED = ["np.array([False, True])", ":, np.eye(3, 4, dtype=bool)", "[True, True], [0, 2]", "True"]


@pytest.mark.parametrize("index", BASIC + ADVANCED + MASKED)
def test_reading_gives_a_view_only_for_a_basic_index(index):
    code = f"x[{index}]"
    assert_in_every_mode(code, evaluated(code, CUBE), index in BASIC, batches=index not in MASKED)


@pytest.mark.parametrize("index", BASIC + ADVANCED + MASKED)
@pytest.mark.parametrize("by_number", [True, False])
def test_writing_changes_what_reading_shows(index, by_number):
    key = evaluated(f"np.s_[{index}]", None)
    expected = CUBE.copy()
    value = expected[key] = -1 if by_number else np.asarray(-CUBE[key])

    def write(x):
        x[key] = value

    for run in (write, decomp.trace(write, CUBE)):
        x = refs.tensor(CUBE)
        run(x)
        assert_same(x, expected)


def test_an_int_is_applied_before_the_tensors_around_it():
    assert_same(refs.tensor(CUBE)[0, :, [1, 2]], CUBE[0][:, [1, 2]])


def test_a_zero_dim_index_gives_a_view_and_can_be_batched():
    x = refs.tensor(CUBE)
    assert x[refs.tensor(1)]._base is x
    assert_same(refs.vmap(lambda i: x[i, 0])(refs.tensor([1, -2])), CUBE[[1, 0], 0])


def test_assignment_casts_broadcasts_and_survives_overlap():
    x = refs.arange(5)
    x[1:] = x[:-1]
    x[:2] = refs.tensor([[2.9]])
    x[[3, 3]] += 10
    assert x.tolist() == [2, 2, 1, 12, 3]


def _zero_large(x):
    y = x.clone()
    y[y > 10] = 0
    return y


def test_a_number_goes_through_a_mask_without_nonzero():
    expected = np.where(CUBE > 10, 0, CUBE)
    assert_same(refs.vmap(_zero_large)(refs.tensor(CUBE)), expected)
    graph = decomp.lower(decomp.trace(_zero_large, CUBE), supported="prims")
    assert "prims.nonzero" not in graph.op_counts()
    assert_same(graph(CUBE), expected)


def test_a_traced_write_through_a_mask_checks_the_count_when_it_runs():
    def write(x, values):
        x[x > 0] = values
        return x

    graph = decomp.lower(decomp.trace(write, refs.ones(3), refs.ones(2)), supported="prims")
    assert graph(refs.tensor([1.0, 0, 1]), refs.tensor([5.0, 6])).tolist() == [5, 0, 6]
    with pytest.raises(RuntimeError):
        graph(refs.ones(3), refs.ones(2))


def test_reading_through_a_batched_mask_is_refused():
    with pytest.raises(RuntimeError, match="dynamic shape"):
        refs.vmap(lambda x: x[x > 0])(refs.tensor(CUBE))


def test_writing_a_few_elements_does_not_copy_a_large_tensor():
    x = refs.zeros(300, 5, 400).mT
    tracemalloc.start()
    x[[1, -1], :, [2, 0]] = refs.arange(400.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = np.zeros((300, 400, 5), np.float32)
    expected[[1, -1], :, [2, 0]] = np.arange(400)
    assert_same(x, expected)
    assert peak < x.nbytes / 10 and x._version == 1


def test_gradients_add_up_over_repeats_and_stop_at_writes():
    x, v = refs.ones(3, requires_grad=True), refs.ones(1, requires_grad=True)
    y = x[[0, 0, 1, 2]]
    y[[2]] = 5 * v
    y.sum().backward()
    assert (x.grad.tolist(), v.grad.tolist()) == ([2, 0, 1], [5])


@pytest.mark.parametrize(
    ("index", "error", "match"),
    [
        ("2", IndexError, "index 2 is out of bounds for dim 0"),
        ("0, -4", IndexError, "index -4 is out of bounds for dim 1"),
        ("[-3]", IndexError, "out of bounds"),
        ("[0], [3]", IndexError, "out of bounds"),
        ("[5], :0", IndexError, "out of bounds"),
        ("0, 0, 0, 0", IndexError, "too many"),
        ("..., ..., 0", IndexError, "Use one"),
        ("::-1", ValueError, "Use flip"),
        ("::0", ValueError, "zero"),
        ("1.0", IndexError, "valid indices"),
        ("1.0:", TypeError, "expected ints"),
        ("refs.ones(1)", IndexError, "must be int64"),
        ("[True]", IndexError, "does not match"),
        ("[0, 1], [0, 1, 2]", IndexError, "do not broadcast"),
    ],
)
def test_a_bad_index_is_refused_and_writes_nothing(index, error, match):
    x, key = refs.tensor(CUBE), evaluated(f"np.s_[{index}]", None)
    for _ in range(4):
        with pytest.raises(error, match=match):
            x[key]
        with pytest.raises(error, match=match):
            x[key] = 1
    assert_same(x, CUBE)


@pytest.mark.parametrize(
    ("index", "value", "error"),
    [
        (0, refs.ones(3), RuntimeError),
        ([0], refs.ones(3), RuntimeError),
        ([0], refs.ones(4, dtype=refs.float64), RuntimeError),
        (CUBE > 20, refs.ones(2), RuntimeError),
        (0, 1e300, RuntimeError),
        (0, [1], TypeError),
    ],
)
def test_a_value_that_does_not_fit_is_refused(index, value, error):
    with pytest.raises(error):
        refs.tensor(CUBE)[index] = value
