"""Factorisations and solves pass with any signs and by any stable method, and fail otherwise."""

import contextlib
from functools import partial

import numpy as np
import pytest
import scipy.linalg

import decomp
import refs
from decomp.oracle.candidates import Candidate
from decomp.oracle.entries import calls_for
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import exact_answer
from decomp.oracle.references import Reference
from refs import linalg


def signs(count, dtype):
    return ((-1j if dtype.kind == "c" else -1) ** np.arange(1, count + 1)).astype(dtype)


def qr(a, mode="reduced"):
    if mode == "r":
        return np.zeros(0, a.dtype), -np.linalg.qr(a, mode)
    q, r = np.linalg.qr(a, mode)
    turn = signs(q.shape[-1], a.dtype)
    return q * turn, turn.conj()[:, None] * r


def svd(a, full_matrices=True, driver=None):
    """That of the transpose, which has other signs and other bases."""
    u, s, vh = np.linalg.svd(a.mT, full_matrices)
    return -vh.mT, s, -u.mT


def eigh(a, UPLO="L"):
    w, v = np.linalg.eigh(a[..., ::-1, ::-1], {"L": "U", "U": "L"}[UPLO])
    return w, v[..., ::-1, :] * signs(a.shape[-1], a.dtype)


def eig(a):
    w, v = (x[..., ::-1].astype(np.result_type(a, 1j)) for x in np.linalg.eig(a))
    return w, v * signs(a.shape[-1], v.dtype)


def lu(a, pivot=True):
    if not a.size:
        raise decomp.Unsupported("empty")
    return tuple(x.astype(a.dtype) for x in scipy.linalg.lu(a))


def solve(a, b):
    vectors = b.ndim > 1 and b.shape == a.shape[:-1]
    return np.linalg.solve(a, b[..., None])[..., 0] if vectors else np.linalg.solve(a, b)


HONEST = {
    "linalg.qr": qr,
    "linalg.svd": svd,
    "linalg.eigh": eigh,
    "linalg.eig": eig,
    "linalg.lu": lu,
    "linalg.solve": solve,
    "linalg.inv": np.linalg.inv,
    "linalg.cholesky": lambda a, upper=False: np.linalg.cholesky(a, upper=upper),
    "linalg.slogdet": np.linalg.slogdet,
}


@pytest.mark.parametrize("op", HONEST)
def test_another_librarys_answer_passes(op):
    report = decomp.check(op, HONEST[op], dtypes=["complex64"])
    assert report.ok and report.sensitivity < 1e-4, str(report)


def changed(function, position, change):
    def kernel(*args, **kwargs):
        results = list(function(*args, **kwargs))
        results[position] = change(results[position])
        return tuple(results)

    return kernel


def gram_schmidt(a):
    q = a.copy()
    for j in range(a.shape[1]):
        q[:, j] -= q[:, :j] @ (q[:, :j].T @ a[:, j])
        q[:, j] /= np.linalg.norm(q[:, j])
    return q, np.triu(q.T @ a)


def without_pivoting(a):
    lower, upper = np.eye(len(a), dtype=a.dtype), a.copy()
    for j in range(len(a)):
        lower[j + 1 :, j] = upper[j + 1 :, j] / upper[j, j]
        upper[j + 1 :] -= lower[j + 1 :, j, None] * upper[j]
    return np.eye(len(a), dtype=a.dtype), lower, np.triu(upper)


def taylor(a):
    terms = [np.eye(len(a), dtype=a.dtype)]
    for k in range(1, 80):
        terms.append(terms[-1] @ a / k)
    return sum(terms)


def plainly(kernel):
    def on_one_matrix(a, *args):
        if a.ndim != 2 or not 0 < a.size < 2000:
            raise decomp.Unsupported("one small matrix")
        with np.errstate(all="ignore"):
            return kernel(a, *args)

    return on_one_matrix


def ours(op):
    return lambda *args: tuple(x.numpy() for x in op(*args))


#: The op, a kernel, and words of the test that it must fail.
FAULTY = [
    ("qr", changed(qr, 0, np.negative), "|A - Q R|"),
    ("qr", changed(qr, 1, lambda r: r + np.tril(r * 0 + 1e-30, -1)), "upper triangular"),
    ("qr", gram_schmidt, "|Q^H Q - I|"),
    ("svd", lambda a: (svd(a)[0][:, ::-1], svd(a)[1][::-1], svd(a)[2][::-1]), "descending"),
    ("svd", changed(svd, 2, np.transpose), "|A - U diag(S) V^H|"),
    ("svd", changed(svd, 1, lambda s: s * np.float32(1.0001)), "|A - U diag(S) V^H|"),
    ("svdvals", lambda a: np.sqrt(abs(np.linalg.eigvalsh(a.T @ a)))[::-1], "singular value"),
    ("eigh", lambda a: tuple(x[..., ::-1] for x in eigh(a)), "ascending"),
    ("eigh", lambda a: eigh(a, "U"), "|A - V diag(w) V^H|"),
    ("eigh", changed(eigh, 1, lambda v: v.astype(np.float16).astype(v.dtype)), "|V^H V - I|"),
    ("eig", lambda a: tuple(x[..., [0] * len(a)] for x in eig(a)), "eigenvectors"),
    ("eig", changed(eig, 1, lambda v: 2 * v), "||v| - 1|"),
    ("eigvals", lambda a: eig(a)[0].real + 0j, "an eigenvalue"),
    ("lu", without_pivoting, "partial pivoting"),
    ("lu", changed(lu, 0, np.transpose), "|A - P L U|"),
    ("lu_factor_ex", changed(ours(linalg.lu_factor_ex), 1, lambda p: p - 1), "count from 1"),
    ("lu_factor_ex", changed(ours(linalg.lu_factor_ex), 2, np.zeros_like), "info"),
    ("inv_ex", changed(ours(linalg.inv_ex), 1, np.ones_like), "info"),
    ("cholesky_ex", changed(ours(linalg.cholesky_ex), 1, np.sign), "info"),
    ("cholesky", lambda a: -np.linalg.cholesky(a), "positive diagonal"),
    ("solve", lambda a, b: np.linalg.solve(a.T, b), "|A X - B|"),
    ("solve", lambda a, b: np.zeros_like(solve(a, b)), "|A X - B|"),
    ("inv", np.linalg.pinv, "LinAlgError"),
    ("det", lambda a: np.diag(lu(a)[2]).prod(), "determinant"),
    ("matrix_rank", lambda a: np.int64(np.linalg.matrix_rank(a, rtol=0)), "above the tolerance"),
    ("pinv", lambda a: np.linalg.pinv(a, rtol=0), "pseudoinverse"),
    ("matrix_exp", taylor, "exponential"),
]


@pytest.mark.parametrize(("op", "kernel", "words"), FAULTY, ids=[f"{x[0]}: {x[2]}" for x in FAULTY])
def test_a_faulty_kernel_fails_the_test_that_it_breaks(op, kernel, words):
    op = getattr(linalg, op)
    calls = [x for x in calls_for(op.op, refs.float32, 0, effort=1) if not x.kwargs]
    judge = Judge(Reference.of_op(op.op), Candidate(plainly(kernel)), partial(exact_answer, op.op))
    assert any(words in x.expected for x in findings(judge, calls))


def findings(judge, calls):
    for call in calls:
        with contextlib.suppress(decomp.Unsupported):
            yield from judge(call).findings


A = np.random.default_rng(0).standard_normal((6, 6), np.float32)


def test_an_op_is_judged_on_calls_like_an_example():
    assert decomp.check("linalg.qr", qr, like=(A,)).ok
    report = decomp.check("linalg.qr", changed(qr, 0, np.negative), like=(A,))
    assert report.status == "FAILED" and "|A - Q R| <= " in str(report)


def test_a_nan_may_be_refused_but_not_lost():
    def hiding(a, driver=None):
        return np.linalg.svdvals(np.nan_to_num(a))

    (failure,) = decomp.check("linalg.svdvals", hiding, dtypes=["float32"]).failures
    assert failure.kind == "special value"


def test_a_function_that_contains_a_factorisation_is_refused_before_its_kernel_runs():
    with pytest.raises(ValueError, match=r"comes to prims\.lu.*Check that op by its name"):
        decomp.check(lambda a: linalg.inv(a) + 1, pytest.fail, like=(A,))
    with pytest.raises(ValueError, match=r"no exact value is computed for prims\.svd"):
        decomp.exact("linalg.svdvals", A)


def test_a_gradient_is_judged_whatever_the_signs():
    def flipped(a):
        u, s, vh = linalg.svd(a)
        return -u, s, -vh

    def detached(a):
        u, s, vh = flipped(a)
        return u.detach(), s, vh

    kinds = [
        {
            x.kind
            for x in decomp.check("linalg.svd", f, arrays="refs", dtypes=[], inputs=[A]).failures
        }
        for f in (flipped, detached)
    ]
    assert kinds == [set(), {"gradient"}]


def test_the_first_divergence_is_no_other_sign():
    graph = decomp.lower(decomp.trace(lambda a: linalg.qr(a).R.abs(), A), "prims")
    assert decomp.first_divergence(graph, A, kernels={"prims.qr": qr}) is None
    wrong = decomp.first_divergence(graph, A, kernels={"prims.qr": changed(qr, 0, np.negative)})
    assert "|A - Q R|" in wrong.reason
