"""Each row of docs/differences.md is an entry of known.py, or has an example here."""

import pickle
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed

import decomp
import refs
from tests.conformance.conversion import is_tensor, mapped
from tests.conformance.known import KNOWN

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

#: Words from a row's first cell; statements and an expression; what PyTorch gives, and what we do.
#: `t` makes a tensor, `leaf` one that requires grad, and `grad` the gradient of a sum.
EXAMPLES = [
    (
        "`linalg.eigh` and `linalg.pinv` of a matrix",
        "T.linalg.pinv(t([[inf, 1], [1, 3]])).isnan().all()",
        False,
        True,
    ),
    (
        "the phase of a complex eigenvector",
        "grad(lambda x: T.linalg.eigh(x)[1].imag, [[2, 1j], [-1j, 3]]).isfinite().all()",
        RuntimeError,
        True,
    ),
    (
        "A NaN in a key",
        "q = T.ones(1, 1, 2, 1); k = t([[[[1.0], [nan]]]]); "
        "F.scaled_dot_product_attention(q, k, q, is_causal=True).flatten()",
        [1.0, nan],
        [nan, nan],
    ),
    (
        "The index of a max-pooling window",
        "F.max_pool1d(T.ones(1, 1), 2, 1, 1, 2, return_indices=True)[1]",
        [[1]],
        [[-1]],
    ),
    ("Dtypes", "isinstance(t(1).dtype, np.dtype)", False, True),
    ("`Tensor.shape`", "type(t([1]).shape).__name__", "Size", "tuple"),
    ("polynomial that overflows", "T.special.legendre_polynomial_p(t(-1e9), 9)", nan, -inf),
    ("of degree above 10,000", "T.special.chebyshev_polynomial_t(t(1.0), 10_001)", 1.0, nan),
    (
        "`gradient` with three coordinates",
        "T.gradient(T.ones(4), spacing=[t([0.0, 1, 2])])[0]",
        [0.0] * 4,
        RuntimeError,
    ),
    ("A big-endian array", "T.from_numpy(np.ones(1, '>f4'))", ValueError, [1.0]),
    ("Python ints from 2⁶³", "t([True]) * 2**63", RuntimeError, [-(2**63)]),
    ("Moving or ordering float8", "t([1.0]).to(T.float8_e5m2) < 2", RuntimeError, [True]),
    (
        "an accumulating `index_put`",
        "x = T.ones(2, 2).to(T.float8_e5m2); (x @ x).float()",
        [[2.0] * 2] * 2,
        RuntimeError,
    ),
    (
        "`_scaled_mm` by block",
        "T._grouped_mm(T.ones(1, 1, 3), T.ones(1, 3, 1))",
        RuntimeError,
        [[[3.0]]],
    ),
    (
        "Offsets of `_grouped_mm`",
        "T._grouped_mm(T.ones(1, 4), T.ones(2, 4, 4), t([1, 0]).int())",
        [[4.0] * 4],
        RuntimeError,
    ),
    (
        "The `quantized_decomposed` ops",
        "getattr(T, 'ops', T).quantized_decomposed"
        ".quantize_per_tensor(t([1e20]), 1.0, 0, 0, 2**31 - 1, T.int32)",
        [-(2**31)],
        [2**31 - 1],
    ),
    ("`finfo(float8_e5m2fnuz).eps`", "T.finfo(T.float8_e5m2fnuz).eps", 0.125, 0.25),
    (
        "A tensor of one element",
        "t([0], dtype=T.int8).masked_fill(t([True]), t(300))",
        RuntimeError,
        [44],
    ),
    (
        "Operands with no elements",
        "T.einsum('ij,ij->i', T.ones(0, 4), T.ones(1, 4).double())",
        [],
        RuntimeError,
    ),
    (
        "`hinge_embedding_loss`",
        "F.hinge_embedding_loss(t([1, 2]), t([1, -1]), 2.5, reduction='none')",
        [1, 0],
        [1.0, 0.5],
    ),
    (
        "`pickle`",
        "x = leaf(1.0); x.backward(); pickle.loads(pickle.dumps(x)).grad",
        None,
        1.0,
    ),
    (
        "Random numbers",
        "T.manual_seed(0); round(T.rand(()).item(), 4) == 0.4963",
        True,
        False,
    ),
    ("`geometric_`", "(T.zeros(50, dtype=T.int8).geometric_(1e-9) == 127).all()", False, True),
    ("An integer tensor beside", "t([2049]) - t([2048.0]).half()", [0.0], [1.0]),
    ("zero parts of a complex", "t([complex(-1, -0.0)]).sigmoid().imag", [0.0], [-0.0]),
    ("`pow` of `-inf`", "t([-inf]).half() ** 0.5", [inf], [nan]),
    ("among equal elements", "T.zeros(50).topk(3).indices.tolist() == [0, 1, 2]", False, True),
    ("The mean from `var_mean`", "T.var_mean(t([inf, 1]))[1]", nan, inf),
    ("`baddbmm`", "x = T.ones(1, 1, 1); x.baddbmm(x * nan, x, alpha=0).item()", nan, 1.0),
    ("Distances from `cdist`", "T.cdist(t([[nan]]), t([[0.0]]), inf).item()", 0.0, nan),
    ("Indices of `take_along_dim`", "t([[7, 8]]).take_along_dim(t([[3]]), 1)", [[8]], IndexError),
    (
        "Convolution of no input channels",
        "F.conv1d(T.ones(1, 0, 1), T.ones(1, 0, 1), t([3.0]))",
        [[]],
        [[[3.0]]],
    ),
    (
        "The samples of `interpolate`",
        "F.interpolate(t([[[[1.0, 2], [inf, 4]]]]), (2, 1), mode='bilinear').flatten()",
        [1.5, nan],
        [1.5, inf],
    ),
    (
        "Circular `pad`",
        "F.pad(T.ones(1, 2, 4), (-3, 3), 'circular').shape[-1]",
        4,
        RuntimeError,
    ),
    (
        '`mode="max"`',
        "F.embedding_bag(t([[0, 1]]), t([[1.0], [nan]]), mode='max').item()",
        1.0,
        nan,
    ),
    (
        "`stft` with",
        "T.ones(7).stft(4, 4, 3, center=False, return_complex=True, align_to_window=True).size(1)",
        RuntimeError,
        2,
    ),
    ("`conj`", "t([1j]).conj().is_conj()", True, False),
    (
        "`slice_scatter` and its like",
        "T.ones(2, 4)[:, ::2].slice_scatter(T.ones(1, 2), 0, 1).stride()",
        (4, 2),
        (2, 1),
    ),
    (
        "The order of a resized `out=`",
        "x = T.ones(2, 2).t(); T.kron(x, x, out=T.empty(0)).stride()",
        (4, 1),
        (1, 4),
    ),
    (
        "expanded operand has to be converted",
        "(t([[1], [2]]).expand(3, 2, 1) + T.ones(2, 4, 3).permute(2, 0, 1)).is_contiguous()",
        True,
        False,
    ),
    (
        "DLPack export",
        "x = np.arange(2)[::-1]; np.shares_memory(np.from_dlpack(T.from_numpy(x)), x)",
        ValueError,
        False,
    ),
    ("partly overlaps", "x = t([1, 2, 3]); x[1:].add_(x[:-1])", RuntimeError, [3, 5]),
    (
        "foreach call that fails",
        "x = [t([1.0]), t([1])]; attempt(T._foreach_mul_, x, 0.5); x[0]",
        [0.5],
        [1.0],
    ),
    ("The dtype of `out=`", "T.any(t([2.0]), out=T.empty(()))", RuntimeError, 1.0),
    ("op with no derivative", "T.gt(leaf(1.0), 0, out=t(False))", True, RuntimeError),
    ("Gradients of `floor_divide`", "grad(lambda x: x // 2, [3.0])", RuntimeError, [0.0]),
    ("Gradients of `amax`", "grad(T.amax, [nan, 1])", [nan, nan], [1.0, 0.0]),
    (
        "Labels of `ctc_loss`",
        "F.ctc_loss(T.zeros(3, 2, 2)[:2], t([[2], [1]]), [2, 2], [1, 1]).isfinite()",
        True,
        RuntimeError,
    ),
    (
        "Gradient of `segment_reduce`",
        "grad(lambda x: -T.segment_reduce(x, 'max', lengths=t([2])), [1.0, 1])",
        [-1.0, -1.0],
        [-0.5, -0.5],
    ),
    (
        "Gradient of `ctc_loss`",
        "grad(lambda x: F.ctc_loss(x, t([1]), [1], [1]), [[-inf, 0.0]])",
        [[nan, 0.0]],
        [[0.0, 0.0]],
    ),
    ("`unsafe_chunk`", "T.ones(4).unsafe_chunk(2)[0]._base is None", True, False),
    (
        "Gradients of `cdist`",
        "grad(lambda x: T.cdist(x, T.zeros(1, 2), inf), [[1.0, 1]])",
        [[1.0, 1.0]],
        [[0.5, 0.5]],
    ),
    (
        "`binary_cross_entropy`",
        "grad(lambda y: F.binary_cross_entropy(t([0.0]), y), [0.5])",
        [inf],
        [100.0],
    ),
    (
        "`sparse=True`",
        "grad(lambda w: F.embedding(t([0]), w, sparse=True), [[1.0]]).layout == T.strided",
        False,
        True,
    ),
    (
        "One of several views",
        "x = leaf([1.0]) * 1; (y,) = x.unbind(); x.mul_(2); y + 1",
        RuntimeError,
        3.0,
    ),
    (
        "only PyTorch's formula reads",
        "grad(lambda x: x.softmax(0).mul_(t([4.0, 0])), [0.0, 0])",
        RuntimeError,
        [1.0, -1.0],
    ),
    (
        "an operand of `kron`",
        "w = t([3.0]); grad(lambda x: (x.kron(w), w.add_(1))[0], [1.0])",
        [4.0],
        [3.0],
    ),
    (
        "A second backward",
        "x = leaf([1.0]); y = T.fft.rfft(x).real; y.backward(); y.backward(); x.grad",
        RuntimeError,
        [2.0],
    ),
    ("A view made under `no_grad`", "T.no_grad()(T.ravel)(leaf([1.0])).requires_grad", True, False),
    ("A view that is made a leaf", "x = T.ones(2); x[1:].requires_grad_()._base is x", True, False),
    ("`Tensor.data`", "x = t([1.0]); x.data.add_(1); x._version", 0, 1),
    (
        "The tangent of `make_dual`",
        "d = t([1.0]); in_dual_level(lambda: A.make_dual(t([1.0]), d).mul_(2)); d",
        [2.0],
        [1.0],
    ),
    (
        "`autograd.grad` of a dual",
        "x = leaf(3.0); y = lambda: A.make_dual(x, t(1.0)) ** 2; "
        "in_dual_level(lambda: A.unpack_dual(T.autograd.grad(y(), x)[0]).tangent)",
        2.0,
        RuntimeError,
    ),
    (
        "inside `vmap`",
        "T.vmap(lambda x: (x + 1).requires_grad_() * 2)(t([1.0]))",
        RuntimeError,
        [4.0],
    ),
    ("returns unchanged", "Identity.apply(leaf([1.0]) * 1).add_(1)", RuntimeError, [2.0]),
]


def attempt(function, *args):
    with pytest.raises(RuntimeError):
        function(*args)


def names_for(lib):
    def leaf(values):
        return lib.tensor(values, requires_grad=True)

    def grad(function, values):
        function(x := leaf(values)).sum().backward()
        return x.grad

    def in_dual_level(function):
        with lib.autograd.forward_ad.dual_level():
            return function()

    class Identity(lib.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x)

    spaces = {"T": lib, "F": lib.nn.functional, "A": lib.autograd.forward_ad, "t": lib.tensor}
    return globals() | locals() | spaces | {"np": np, "pickle": pickle}


def evaluated(lib, code):
    *statements, last = code.split("; ")
    names = names_for(lib)
    exec("\n".join(statements), names)
    return mapped(lambda x: x.tolist() if is_tensor(x) else x, eval(last, names))


@pytest.mark.parametrize("lib", [torch, refs], ids=["theirs", "ours"])
@pytest.mark.parametrize("row, code, theirs, ours", EXAMPLES, ids=[x[0] for x in EXAMPLES])
def test_an_example_gives_what_its_row_says(row, code, theirs, ours, lib):
    expected = theirs if lib is torch else ours
    if isinstance(expected, type):
        with pytest.raises(expected):
            evaluated(lib, code)
    else:
        assert repr(evaluated(lib, code)) == repr(expected)


def test_a_reflected_operator_runs_the_plain_op():
    table = decomp.Table()
    decomp.register_decomposition("sub", table)(lambda input, other, alpha=1: refs.full((1,), 7.0))
    with decomp.use(table):
        assert (2 - refs.ones(1)).tolist() == [7]


def test_the_rows_are_the_known_differences_and_the_examples():
    page = (Path(__file__).parents[2] / "docs" / "differences.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line.startswith("| ") and "| **" not in line][1:]
    subjects = [row.split(" | ")[0] for row in rows]
    claimed = []
    for words in {*(x.row for x in KNOWN), *(x[0] for x in EXAMPLES), "A reflected operator"}:
        found = [subject for subject in subjects if words in subject]
        assert len(found) == 1, f"{words} names {len(found)} rows"
        claimed += found
    assert sorted(claimed) == sorted(subjects)
