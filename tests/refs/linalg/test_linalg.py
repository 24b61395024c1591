"""Linear algebra against NumPy and SciPy, by every route, and where it must fail."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import sympy
from numpy.testing import assert_allclose

import decomp
import refs
from refs import linalg

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 2, 4, 4)) + 1j * RANDOM.normal(size=(2, 2, 4, 4))
P, TALL = A @ A.conj().mT + np.eye(4), A[..., :3]
HOLLOW = (A + A.conj().mT) * (1 - np.eye(4))  # Its LDL factorisation needs blocks of 2.
SINGULAR = np.array([[1.0, 2], [2, 4]])


def product(factors):
    u, s, vh = factors
    return u * s.unsqueeze(-2) @ vh


def rebuilt(pairs):
    return product((pairs.eigenvectors, pairs.eigenvalues, linalg.inv(pairs.eigenvectors)))


CASES = {
    "cholesky": (lambda a: linalg.cholesky(a, upper=True), P, np.linalg.cholesky(P, upper=True)),
    "cholesky_solve": (lambda a: refs.cholesky_solve(B, a.cholesky()), P, np.linalg.solve(P, B)),
    "cholesky_inverse": (lambda a: a.cholesky(True).cholesky_inverse(True), P, np.linalg.inv(P)),
    "lu": (lambda a: linalg.lu(a).P @ linalg.lu(a).L @ linalg.lu(a).U, TALL, TALL),
    "lu_unpack": (lambda a: refs.lu_unpack(*a.lu()).P, TALL, scipy.linalg.lu(TALL)[0]),
    "lu_solve": (
        lambda a: linalg.lu_solve(*linalg.lu_factor(a), B, left=False, adjoint=True),
        A,
        B @ np.linalg.inv(A.conj().mT),
    ),
    "ldl_solve": (
        lambda a: linalg.ldl_solve(*linalg.ldl_factor(a, hermitian=True), B, hermitian=True),
        HOLLOW,
        np.linalg.solve(HOLLOW, B),
    ),
    "solve": (lambda a: linalg.solve(a, B[0, 0]), A, np.linalg.solve(A, B[0, 0])),
    "solve_triangular": (
        lambda a: linalg.solve_triangular(a, B, upper=False, left=False),
        A,
        B @ np.linalg.inv(np.tril(A)),
    ),
    "inv": (lambda a: a.inverse(), A, np.linalg.inv(A)),
    "det": (refs.det, A, np.linalg.det(A)),
    "logdet": (refs.logdet, A, np.log(np.linalg.det(A))),
    "qr": (lambda a: refs.matmul(*linalg.qr(a, "complete")), TALL, TALL),
    "orgqr": (lambda a: refs.orgqr(*a.geqrf()), TALL, np.linalg.qr(TALL).Q),
    "ormqr": (
        lambda a: refs.ormqr(*a.geqrf(), B, transpose=True),
        TALL,
        np.linalg.qr(TALL, "complete").Q.conj().mT @ B,
    ),
    "eigh": (lambda a: rebuilt(linalg.eigh(a, "U")), np.triu(P), P),
    "eig": (lambda a: rebuilt(linalg.eig(a)), A.real, A.real),
    "svd": (lambda a: product(linalg.svd(a, False)), TALL, TALL),
    "pinv": (lambda a: linalg.pinv(a, rtol=0.4), TALL, np.linalg.pinv(TALL, rtol=0.4)),
    "lstsq": (lambda a: linalg.lstsq(a, B).solution, TALL, np.linalg.pinv(TALL) @ B),
    "matrix_rank": (linalg.matrix_rank, TALL @ TALL.mT, [3, 3]),
    "norm": (lambda a: a.norm("nuc", (1, 2)), TALL, np.linalg.norm(TALL, "nuc", (1, 2))),
    "cond": (lambda a: linalg.cond(a, 1), A, np.linalg.cond(A, 1)),
    "matrix_power": (lambda a: a.matrix_power(-5), A, np.linalg.matrix_power(A, -5)),
    "matrix_exp": (refs.matrix_exp, A, scipy.linalg.expm(A)),
    "multi_dot": (
        lambda a: linalg.multi_dot([a[0], a[1].T, B[0, 0]]),
        TALL,
        TALL[0] @ TALL[1].T @ B[0, 0],
    ),
    "vander": (lambda a: linalg.vander(a[0, 0], N=3), A, np.vander(A[0, 0], 3, increasing=True)),
    "tensorinv": (
        lambda a: linalg.tensorinv(a[0].reshape(2, 2, 4)),
        A,
        np.linalg.tensorinv(A[0].reshape(2, 2, 4)),
    ),
    "tensorsolve": (
        lambda a: linalg.tensorsolve(a[0].reshape(2, 4, 2), B[0, 0], (2, 0)),
        A,
        np.linalg.tensorsolve(A[0].reshape(2, 4, 2), B[0, 0], (2, 0)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values_directly_lowered_and_mapped(name):
    function, x, wanted = CASES[name]
    lowered = decomp.lower(decomp.trace(function, x), "prims")
    for got in (function(refs.tensor(x)), lowered(x), refs.vmap(function)(np.stack([x, x]))[1]):
        assert_allclose(got, wanted, atol=1e-12)


def test_a_graph_serves_every_size_and_every_pivot():
    def solved(a, b):
        return linalg.lu_solve(*linalg.lu_factor(a), b) * linalg.det(a)

    n = sympy.Symbol("n")
    graph = decomp.trace(solved, *(decomp.TensorSpec((n, k), refs.complex128) for k in (n, 2)))
    a, b = RANDOM.normal(size=(9, 9)) + 0j, np.ones((9, 2), complex)
    assert_allclose(decomp.lower(graph, "prims")(a, b), np.linalg.solve(a, b) * np.linalg.det(a))


def test_any_list_of_swaps_is_unpacked():
    pivots = np.array(list(itertools.product(range(1, 5), repeat=4)), np.int32)
    got = refs.lu_unpack(np.zeros((256, 4, 4)), pivots).P.numpy()
    for p, swaps in zip(got, pivots, strict=True):
        assert (scipy.linalg.lapack.dlaswp(np.eye(4), swaps - 1) == p.T).all()


@pytest.mark.parametrize("dtype", [refs.float16, refs.bfloat16, refs.int32, refs.bool])
def test_factors_of_any_dtype_are_unpacked(dtype):
    found = refs.lu_unpack(refs.ones(2, 2, dtype=dtype), np.array([2, 2], np.int32))
    assert [x.dtype for x in found] == [dtype] * 3
    assert [x.tolist() for x in found] == [[[0, 1], [1, 0]], [[1, 0], [1, 1]], [[1, 1], [0, 1]]]


def test_a_large_matrix_stays_in_single_precision_and_a_batch_in_order():
    a = RANDOM.normal(size=(2, 1, 70, 66)).astype(np.float32)
    for got in (product(linalg.svd(a, False)), refs.matmul(*linalg.qr(a))):
        assert got.dtype == refs.float32
        assert_allclose(got, a, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_many_tiny_matrices_give_what_each_does_by_lapack(shape):
    a = RANDOM.normal(size=(2, 64, *shape)) + 1j * RANDOM.normal(size=(2, 64, *shape))
    a[1, 0, :, 1] = 0
    p = a.conj().mT @ a + np.diag([0.1, 0, 0.1, 0.1][: shape[1]]) * (shape[0] < shape[1])
    for function, x in ((linalg.lu_factor_ex, a), (linalg.lu, a), (linalg.cholesky_ex, p)):
        for whole, half in zip(function(x), function(x[1]), strict=True):
            first = int(function is linalg.cholesky_ex and whole.ndim > 2)
            assert_allclose(whole[1, first:], half[first:], atol=1e-10)
            assert whole[1].stride() == half.stride()
    assert_allclose(
        linalg.solve(p + np.eye(shape[1]), a.mT),
        np.linalg.solve(p + np.eye(shape[1]), a.mT),
        atol=1e-12,
    )


FAILING = [
    linalg.inv,
    linalg.cholesky,
    linalg.lu_factor,
    linalg.ldl_factor,
    lambda a: linalg.solve(a, a),
    lambda a: linalg.inv_ex(a, check_errors=True),
    lambda a: linalg.matrix_power(a, -1),
    lambda a: linalg.svdvals(a / a.det() * 0),
]


@pytest.mark.parametrize("function", FAILING)
def test_a_singular_matrix_raises_by_every_route(function):
    graph = decomp.trace(function, np.eye(2))
    for route in (function, graph, decomp.lower(graph, "prims"), decomp.jit(function)):
        route(refs.eye(2, dtype=refs.float64))
        with pytest.raises(linalg.LinAlgError):
            route(refs.tensor(SINGULAR))
    with pytest.raises(linalg.LinAlgError):
        refs.vmap(function)(np.stack([np.eye(2), SINGULAR]))


def test_a_saved_graph_raises_the_same_class(tmp_path):
    decomp.lower(decomp.trace(linalg.inv, np.eye(2)), "prims").save(tmp_path / "inv.safetensors")
    with pytest.raises(linalg.LinAlgError, match="singular"):
        decomp.load(tmp_path / "inv.safetensors")(SINGULAR)


def test_the_ex_forms_report_each_matrix():
    batch = np.stack([np.eye(2), SINGULAR, np.zeros((2, 2))])
    forms = linalg.inv_ex, linalg.cholesky_ex, linalg.lu_factor_ex, linalg.ldl_factor_ex
    for form in (*forms, lambda a: linalg.solve_ex(a, a)):
        assert (form(batch).info.tolist(), form(batch).info.dtype) == ([0, 2, 1], refs.int32)
    assert linalg.cholesky_ex(np.array([[1, 0], [np.nan, 1]])).info == 2


def test_a_matrix_that_is_not_finite_spoils_only_its_own_results():
    batch = np.stack([np.diag([2.0, 1]), np.diag([np.inf, 1])])
    assert_allclose(linalg.svdvals(batch), [[2, 1], [np.nan] * 2])
    assert_allclose(linalg.eigvalsh(batch), [[1, 2], [np.nan] * 2])
    assert_allclose(linalg.matrix_exp(batch)[:, 1, 1], [np.e, np.nan])
    assert_allclose(linalg.eigvalsh(np.array([[2, np.nan], [0, 1]])), [1, 2])
    with pytest.raises(RuntimeError, match="infinity or a NaN"):
        linalg.eigvals(batch)


def test_pivots_that_no_factorisation_gives_are_refused():
    for pivots in ([0, 2], [1, 3]):
        with pytest.raises(RuntimeError, match="not between 1 and"):
            linalg.lu_solve(np.eye(2), np.int32(pivots), np.eye(2))
    for pivots in ([1, 1], [1, -2], [-2, 2], [3, 2]):
        with pytest.raises(RuntimeError, match="earlier row or none"):
            linalg.ldl_solve(np.eye(2), np.int32(pivots), np.eye(2))


@pytest.mark.parametrize("a", [SINGULAR, np.array([[0.0, 1], [0, 3]]), np.zeros((2, 2))])
def test_the_gradient_of_a_singular_determinant_is_the_cofactors(a):
    assert_allclose(refs.func.grad(refs.det)(a), a[::-1, ::-1] * [[1, -1], [-1, 1]], atol=1e-14)


def test_a_determinant_does_not_overflow_on_the_way():
    assert linalg.det(np.diag(np.float32([1e30, 1e30, 1e-30, 1e-30]))).item() == pytest.approx(1)


def test_values_and_pseudoinverses_have_derivatives_where_singular_values_repeat():
    eye, weights = np.eye(3), RANDOM.normal(size=(3, 3))
    for values in (linalg.svdvals, linalg.eigvalsh):
        assert_allclose(refs.func.grad(lambda a, f=values: f(a).sum())(eye), eye)

    def second(inverse):
        return refs.func.hessian(lambda a: (inverse(a) * weights).sum())(eye)

    assert_allclose(
        refs.func.grad(lambda a: (a.pinverse() * weights).sum())(eye), -weights, atol=1e-14
    )
    wanted = np.einsum("il,jk->ijkl", weights, eye) + np.einsum("kj,li->ijkl", weights, eye)
    assert_allclose(second(linalg.pinv), wanted, atol=1e-14)


@pytest.mark.parametrize(
    "function", [refs.geqrf, linalg.ldl_factor, lambda a: linalg.qr(a, "r")[1:]]
)
def test_what_has_no_derivative_raises_only_in_backward(function):
    result = function(refs.eye(2, requires_grad=True))[0]
    with pytest.raises(NotImplementedError, match="no derivative"):
        result.sum().backward()


def test_the_residuals_of_lstsq_need_full_rank_which_a_graph_demands():
    def residuals(a):
        return linalg.lstsq(a, np.array([1.0, 2, 6]), driver="gelsd").residuals

    full, deficient = np.ones((3, 1)), np.zeros((3, 1))
    graph = decomp.lower(decomp.trace(residuals, full), "prims")
    assert_allclose([residuals(full), graph(full)], [[14], [14]])
    assert residuals(deficient).shape == (0,)
    with pytest.raises(RuntimeError, match="full rank"):
        graph(deficient)


def test_a_low_rank_matrix_is_recovered_from_random_vectors():
    a = RANDOM.normal(size=(2, 9, 3)) @ RANDOM.normal(size=(2, 3, 20))
    u, s, v = refs.svd_lowrank(a + 1, q=3, M=np.ones(1))
    assert_allclose(product((u, s, v.mH)), a, atol=1e-12)
    centred = np.linalg.svdvals(a - a.mean(1, keepdims=True))
    assert_allclose(refs.pca_lowrank(a, 3)[1], centred[:, :3])


def test_lowering_names_the_prims_that_no_rule_gives():
    with pytest.raises(decomp.LoweringError, match=r"prims.svd: linalg.svdvals > ") as caught:
        decomp.lower(decomp.trace(linalg.svdvals, A.real), "minimal")
    assert caught.value.missing == {"prims.svd"}
    target = decomp.TARGETS["minimal"] | {"prims.lu", "prims.triangular_solve"}
    graph = decomp.lower(decomp.trace(linalg.inv, A.real), target)
    assert_allclose(graph(A.real), np.linalg.inv(A.real))
