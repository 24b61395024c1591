"""Calls on which the obvious NumPy spelling is silently wrong, with PyTorch's results."""

import tracemalloc
from math import inf, nan

import numpy as np
import pytest

import refs

F = refs.nn.functional


def evaluated(code):
    """The last of some statements that are joined by semicolons."""
    names = {"refs": refs, "F": F, "t": refs.tensor, "np": np, "inf": inf, "nan": nan}
    *statements, last = code.split("; ")
    exec("\n".join(statements), names)
    return eval(last, names)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("t([0.0]).double().copy_(0.1)", [0.1]),
        ("t([0.0]).copy_(2**63)", [2.0**63]),
        ("x = t([1.0, 2]).half(); x[x > 1] = -1e9; x", [1.0, -inf]),
        ("x = t([1, 2]); x[x > 1] = t([7.5]); x", [1, 7]),
        ("refs.scalar_tensor(1e5, dtype=refs.float16)", inf),
        ("t([nan, 1]).half().nan_to_num(1e10)", [inf, 1.0]),
        ("t([1], dtype=refs.int8).nan_to_num(300)", [1]),
        ("refs.where(t([True]), 1e5, t([1.0]).half())", [inf]),
        ("t([np.float16(1), np.float16(2.5)], dtype=refs.int8)", [1, 2]),
        ("refs.arange(0, -2.0, -1, dtype=refs.float64)", [0.0, -1.0]),
        ("refs.linspace(0, 0, 2)", [0.0, 0.0]),
        ("t([-0.0, -0.0]).cumsum(0)", [0.0, 0.0]),
        ("t([complex(inf, 1), 1]).mean().real", inf),
        ("F.kl_div(refs.ones(0, 3), refs.ones(0, 3), reduction='batchmean')", nan),
        ("F.binary_cross_entropy(t([0.0, 1]), t([0.0, 1]), reduction='none')", [0.0, -0.0]),
        ("F.binary_cross_entropy_with_logits(t([200.0]), t([1.0]), reduction='none')", [0.0]),
    ],
)
def test_values_and_the_signs_of_zeros_are_pytorchs(code, expected):
    for _ in range(4):
        assert repr(evaluated(code).tolist()) == repr(expected)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("t([2049]) - t([2048.0]).half()", [1.0]),
        ("t([0], dtype=refs.int8).masked_fill(t([True]), t(300))", [44]),
        ("t([2, 3]).prod(dim=None)", 6),
        ("refs.any(t([2.0]), out=refs.empty(()))", 1.0),
        ("refs.max(t([2.0]), 0, out=(t(0.0).double(), t(1).int())).indices", 0),
        (
            "refs.native_group_norm(t([[1.0, 0, 3]])[:, ::2], None, None, 1, 2, 1, 1, 0)[0]",
            [[-1, 1]],
        ),
        ("t(F.max_pool2d(refs.ones(1, 2, 2, 2).permute(0, 3, 1, 2), 1).stride())", [8, 4, 2, 1]),
    ],
)
def test_deliberate_differences_from_pytorch(code, expected):
    assert evaluated(code).tolist() == expected


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("refs.linspace(0, 300, 3, dtype=refs.uint8)", RuntimeError),
        ("refs.linspace(0, nan, 3, dtype=refs.int64)", RuntimeError),
        ("refs.linspace(0, 1e40, 3)", RuntimeError),
        ("refs.arange(2**63, 2**63 + 3)", RuntimeError),
        ("refs.arange(0, 2e40, 1e40)", RuntimeError),
        ("refs.where(t([True]), 1e40, t([1.0]))", RuntimeError),
        ("t([1.0]).half().masked_fill(t([True]), 1e5)", RuntimeError),
        ("t([1]).lerp(t([2]), 0.5)", NotImplementedError),
        ("refs.ones(0, 2).index_select(1, t([2]))", IndexError),
        ("refs.ones(2, 2).prod((0, 1))", TypeError),
    ],
)
def test_what_would_wrap_or_has_no_meaning_is_refused(code, error):
    with pytest.raises(error):
        evaluated(code)


def test_a_storage_offset_under_vmap_counts_from_the_start_of_the_storage():
    rows = refs.arange(45)[5:].view(2, 20)
    assert refs.vmap(lambda x: x.as_strided((2,), (2,), 6))(rows).tolist() == [[6, 8], [26, 28]]
    firsts = refs.vmap(lambda x: x.as_strided((), (), x[1:].storage_offset()))
    assert firsts(rows).tolist() == [6, 26]


def test_an_index_out_of_range_names_its_op_once():
    with pytest.raises(IndexError, match=r"^take: an index"):
        refs.ones(2).take(refs.tensor([2]))


def test_overlapping_windows_are_added_without_drift():
    row = F.fold(refs.full((1, 2000, 2000), 0.1), (1, 3999), (1, 2000))
    assert row[0, 0, 0, 1999].item() == np.float32(2000 * float(np.float32(0.1)))


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_wide_max_pool_never_holds_whole_windows():
    image = refs.ones(1, 128, 128)
    assert peak_bytes(lambda: F.max_pool2d(image, 31, 1)) < 98**2 * 31**2


INDEX, ROWS = refs.tensor([7, 999, 7]), refs.arange(1.0, 1501).reshape(3, 500)
PLACES = INDEX[:, None].expand(3, 50)


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("index_add", (INDEX.int(), ROWS), {"alpha": 2}),
        ("index_copy", (INDEX, ROWS), {}),
        ("index_reduce", (INDEX, ROWS, "mean"), {"include_self": False}),
        ("scatter", (PLACES, 5.0), {}),
        ("scatter_add", (PLACES, ROWS), {}),
        ("scatter_reduce", (PLACES, ROWS, "prod"), {}),
    ],
)
def test_a_sparse_scatter_in_place_does_not_copy_its_target(name, args, kwargs):
    target = refs.arange(500_000.0).reshape(500, 1000).T
    expected = getattr(target, name)(0, *args, **kwargs)
    assert peak_bytes(lambda: getattr(target, f"{name}_")(-2, *args, **kwargs)) < target.nbytes / 4
    assert target.equal(expected)
    assert target._version == 1


@pytest.mark.parametrize(
    ("index", "source", "message"),
    [([0, 1, -1], ROWS, "index -1"), ([0, 1, 1000], ROWS, "1000"), ([0], ROWS, r"\(1000, 500\)")],
)
def test_a_bad_sparse_scatter_in_place_writes_nothing(index, source, message):
    target = refs.zeros(1000, 500)
    with pytest.raises(IndexError, match=message):
        target.index_add_(0, refs.tensor(index), source)
    assert not target.any()
