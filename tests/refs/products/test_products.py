"""Matrix and tensor products, and those of `linalg`, against NumPy and SciPy."""

import tracemalloc

import numpy as np
import pytest
import sympy
from scipy.spatial.distance import cdist

import decomp
import refs
from tests.refs.reductions.agreement import assert_gives, gradient, normal

A, B, C, U, V = normal(3, 4), normal(4, 5), normal(3, 5), normal(3), normal(4)
AS, BS = normal(2, 3, 4), normal(2, 4, 5)
Z, W = normal(4, dtype=complex), normal(4, dtype=complex, seed=1)


@pytest.mark.parametrize("right", [(4,), (4, 5), (2, 4, 5), (6, 1, 4, 0)])
@pytest.mark.parametrize("left", [(4,), (3, 4), (2, 3, 4), (6, 1, 3, 4)])
def test_matmul_broadcasts_as_numpy_does(left, right):
    a, b = normal(*left), normal(*right)
    assert_gives(lambda: refs.tensor(a) @ b, a @ b)
    assert_gives(lambda: a @ refs.tensor(b), a @ b)


VALUES = {
    "mm": (lambda: refs.mm(A, B), A @ B),
    "mm over nothing": (lambda: refs.mm(A[:, :0], B[:0]), np.zeros((3, 5))),
    "bmm": (lambda: refs.bmm(AS, BS), AS @ BS),
    "bmm of repeats": (
        lambda: refs.bmm(np.broadcast_to(A, AS.shape), np.broadcast_to(B[0], BS.shape)),
        np.stack([np.outer(A.sum(1), B[0])] * 2),
    ),
    "mv": (lambda: refs.mv(A[::-1, ::2], V[::2]), A[::-1, ::2] @ V[::2]),
    "dot": (lambda: refs.dot(Z, W), np.dot(Z, W)),
    "vdot": (lambda: refs.vdot(Z, W), np.vdot(Z, W)),
    "inner": (lambda: refs.inner(AS, A), np.inner(AS, A)),
    "outer": (lambda: refs.outer(U, V), np.outer(U, V)),
    "addmm": (lambda: refs.addmm(C[0], A, B, beta=2, alpha=3), 2 * C[0] + 3 * A @ B),
    "addmm drops NaN": (lambda: refs.addmm(C * np.nan, A, B, beta=0), A @ B),
    "addmv": (lambda: refs.addmv(U, A, V, alpha=-1), U - A @ V),
    "addr": (lambda: refs.addr(A, U, V, beta=0.5), 0.5 * A + np.outer(U, V)),
    "addbmm": (lambda: refs.addbmm(C, AS, BS), C + (AS @ BS).sum(0)),
    "baddbmm": (lambda: refs.baddbmm(C, AS, BS), C + AS @ BS),
    "tensordot": (lambda: refs.tensordot(AS, A), np.tensordot(AS, A)),
    "tensordot by lists": (
        lambda: refs.tensordot(AS, BS, ([2, 0], [1, 0])),
        np.tensordot(AS, BS, ([2, 0], [1, 0])),
    ),
    "einsum by sublists": (
        lambda: refs.einsum(AS, [..., 0], B, [0, 1], [1, ...]),
        np.einsum("...i,ij->j...", AS, B),
    ),
    "einsum of a list": (lambda: refs.einsum("ij,jk", [A, B]), A @ B),
    "kron": (lambda: refs.kron(AS, B), np.kron(AS, B)),
    "cross": (lambda: refs.cross(A, A[:, ::-1]), np.cross(A, A[:, ::-1], axis=0)),
    "linalg.cross": (lambda: refs.linalg.cross(A.T, U[None]), np.cross(A.T, U)),
    "linalg.diagonal": (lambda: refs.linalg.diagonal(AS, offset=1), np.diagonal(AS, 1, 1, 2)),
    "linalg.vecdot": (lambda: refs.linalg.vecdot(Z, A + 1j), np.vecdot(Z, A + 1j)),
    "linalg.matmul": (lambda: refs.linalg.matmul(A, B), A @ B),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    assert_gives(*VALUES[name])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("bA", [(2, 3)]),
        ("i,j", [(2,), (3,)]),
        (",i->", [(), (3,)]),
        ("ij,ij->i", [(2, 1), (1, 3)]),
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...i,k...->...k", [(2, 3, 2), (4, 3)]),
        ("ij,kl,jk,m->li", [(2, 3), (4, 5), (3, 4), (2,)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    operands = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert_gives(lambda: refs.einsum(equation, *operands), np.einsum(equation, *operands))


@pytest.mark.parametrize(
    ("equation", "first", "second", "expected"),
    [
        ("i,i->", refs.bool, refs.bool, refs.bool),
        ("i,j->", refs.int8, refs.int8, refs.int8),
        ("i,i->", refs.float32, refs.float64, refs.float64),
    ],
)
def test_einsum_only_multiplies_along_a_dim_of_size_one(equation, first, second, expected):
    result = refs.einsum(equation, refs.ones(1, dtype=first), refs.ones(1, dtype=second))
    assert (result.dtype, result.shape, result.item()) == (expected, (), 1)


def test_a_symbolic_size_that_decides_the_dtype_of_einsum_is_guarded():
    one, spec = refs.ones(1, dtype=refs.int8), decomp.TensorSpec((sympy.Symbol("n"),), refs.int8)
    summing = decomp.lower(decomp.trace(refs.einsum, "i,i->", one, spec))
    assert summing("i,i->", one, one.repeat(2)).dtype == refs.int64
    with pytest.raises(RuntimeError, match="breaks the guard"):
        summing("i,i->", one, one)
    dot = decomp.lower(decomp.trace(refs.einsum, "i,i->", spec, spec))
    assert dot("i,i->", one, one).dtype == refs.int8


def test_einsum_of_one_operand_is_a_view():
    x = refs.zeros(2, 2)
    refs.einsum("ii->i", x).add_(1)
    assert x.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("call", "most_numbers"),
    [
        (lambda x: refs.einsum("i,j,j->i", *[x.ravel()[:3000]] * 3), 100_000),
        (lambda x: refs.einsum("ij,jk->ik", x, x), 500_000),
        (lambda x: refs.cdist(x, x), 6_000_000),
    ],
)
def test_no_intermediate_has_a_dim_too_many(call, most_numbers):
    x = normal(256, 256)
    tracemalloc.start()
    call(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * most_numbers


@pytest.mark.parametrize("p", [0, 1, 2, 3, np.inf])
def test_cdist_agrees_with_scipy(p):
    a, b = normal(150, 70).round(), normal(110, 70).round()
    expected = cdist(a, b, "minkowski", p=p) if p else cdist(a, b, "hamming") * 70
    assert_gives(lambda: refs.cdist(a[None], b, p), expected[None])


def test_cdist_keeps_the_distances_of_near_points():
    points = np.float32(1e4) + np.arange(30, dtype=np.float32)[:, None]
    assert_gives(lambda: refs.cdist(points, points), np.abs(points - points.T))
    assert gradient(lambda x: refs.cdist(x, x), [[1.0], [3.0]]).tolist() == [[-2], [2]]


@pytest.mark.parametrize(
    ("dtype", "high"), [("i1", 100), ("u1", 200), ("i4", 10**6), ("i8", 10**9)]
)
def test_integer_products_are_exact_or_wrap(dtype, high):
    a = np.random.default_rng(0).integers(0, high, (40, 40)).astype(dtype)
    np.testing.assert_array_equal(refs.matmul(a, a).numpy(), a @ a, strict=True)


def test_a_long_dot_does_not_drift():
    tenths = np.full(4 * 10**6, np.float32(0.1))
    assert_gives(lambda: refs.dot(tenths, np.ones_like(tenths)), np.float32(4e5), rtol=4e-6)


def test_the_half_gradient_of_a_broadcast_factor_rounds_once():
    batch = refs.tensor([[[256, 1]], [[-256, 0]]], dtype=refs.bfloat16)
    assert gradient(lambda x: x @ batch, [[1]], refs.bfloat16).tolist() == [[1]]


def test_half_addmm_rounds_once():
    big = np.float16([[256]])
    assert_gives(lambda: refs.addmm(np.float16([[-65504]]), big, big), np.float16([[32]]))


REFUSED = [
    (lambda: refs.matmul(A, A), "matmul: .* cannot be multiplied"),
    (lambda: refs.matmul(A, B.astype("f4")), "same dtype"),
    (lambda: refs.mm(AS, B), "2-d"),
    (lambda: refs.bmm(AS, BS[:1]), "cannot be multiplied"),
    (lambda: refs.addmm(C[None], A, B), "cannot be broadcast"),
    (lambda: refs.einsum("ij,jk", A), "operands"),
    (lambda: refs.einsum("i1", A), "letters"),
    (lambda: refs.einsum("ii", A), "sizes that differ"),
    (lambda: refs.einsum("ij->k", A), "must be an operand's"),
    (lambda: refs.einsum("ij,ij", A, B), "broadcast"),
    (lambda: refs.tensordot(A, A, 1), "must match"),
    (lambda: refs.cross(B, B), "size 3"),
    (lambda: refs.cdist(A, B), "cdist: expected shapes"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


@pytest.mark.parametrize("scale", [1, 1e-25, 1e19])
def test_a_large_cdist_keeps_near_points_and_extreme_ones(scale):
    a = (normal(600, 128) + 50).astype(np.float32)
    b = np.concatenate([a[:5], a[5:10] + np.float32(1e-3), normal(90, 128, seed=1) + 50])
    a, b = (np.float32(x * scale) for x in (a, b))
    got = refs.cdist(a[None], np.stack([b, b])).numpy()
    np.testing.assert_allclose(got, np.stack([cdist(a, b)] * 2), rtol=2e-6)


def test_a_nan_in_a_large_cdist_stays_in_its_row():
    a, b = normal(600, 128), normal(40, 128, seed=1)
    a[3, 7], b[5, 0] = np.nan, np.inf
    np.testing.assert_allclose(refs.cdist(a, b[6:]).numpy(), cdist(a, b[6:]), rtol=1e-13)
    np.testing.assert_allclose(refs.cdist(a, b).numpy(), cdist(a, b), rtol=1e-13)
