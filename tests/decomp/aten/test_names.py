"""ATen's names stand for our ops, and its op sets are targets, all without PyTorch."""

import subprocess
import sys

import numpy as np
import pytest

import decomp
import prims
import refs
from decomp.aten.schemas import CORE
from decomp.cli.op_list import read_ops
from decomp.names import resolve
from prims.graph import leaves
from refs.core import as_tensor
from refs.nn import functional as F
from tests.prims.samples import SAMPLES

CORE_NAMES = list(map(str, CORE))
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7 - 1


def counts(function, supported, *args, table=None):
    """The ops of the lowered function, which must still give what the function does."""
    args = [refs.tensor(x) for x in args or [X]]
    lowered = decomp.lower(decomp.trace(function, *args), supported, table)
    for got, wanted in zip(leaves(lowered(*args)), leaves(function(*args)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
    return set(lowered.op_counts())


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("aten.add.Tensor", refs.add),
        ("aten.add_.Tensor", refs.add),
        ("aten::mm", refs.mm),
        ("torch.ops.aten.silu", F.silu),
        ("aten._softmax.default", refs.softmax),
        ("aten.max_pool2d_with_indices.default", F.max_pool2d),
        ("aten.linalg_vector_norm.default", refs.linalg.vector_norm),
    ],
)
def test_an_aten_name_is_an_op(name, op):
    assert resolve(name) is op.op
    assert decomp.decomposition_table[name] is decomp.decomposition_table[op]


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"unknown op 'aten.sofmax.int'. Did you mean 'softmax'"):
        decomp.lower(decomp.trace(refs.exp, X), ["aten.sofmax.int"])


def test_every_core_name_is_an_op_and_a_list_of_them_is_a_target(tmp_path):
    assert len(CORE_NAMES) == 193
    assert all(map(resolve, CORE_NAMES))
    (tmp_path / "ops.txt").write_text("\n".join(CORE_NAMES))
    for supported in (CORE_NAMES, read_ops(tmp_path / "ops.txt"), "core_aten"):
        found = counts(lambda x: F.silu(x).logsumexp(0), supported)
        assert found <= decomp.TARGETS["core_aten"]


def test_a_check_still_raises_in_a_target_that_has_no_assertion():
    def function(x):
        prims.check(x > 0, "not positive")
        return x + 1

    lowered = decomp.lower(decomp.trace(function, X), CORE_NAMES)
    assert "prims.check" not in lowered.op_counts()
    assert lowered(X + 2).shape == X.shape
    with pytest.raises(IndexError):
        lowered(X)


def test_strings_do_not_import_pytorch():
    program = (
        "import sys, decomp, refs\n"
        "graph = decomp.trace(lambda x: refs.nn.functional.linear(x, x), refs.ones(2, 2))\n"
        "decomp.lower(graph, 'core_aten'), decomp.lower(graph, ['aten.mm.default', 'aten.t'])\n"
        "decomp.register_decomposition('aten.silu.default')(lambda x: x * refs.sigmoid(x))\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("supported", "x", "ops"),
    [
        (["aten.mm.default", "aten.permute.default"], X[0], {"mm", "permute"}),
        (["mm", "transpose"], X[0], {"mm", "transpose"}),
        (["aten.mm", "aten.t", "aten.view"], X, {"mm", "t", "view"}),
        (["bmm", "permute", "unsqueeze", "squeeze"], X[0], None),
    ],
)
def test_linear_lowers_to_the_products_that_a_target_has(supported, x, ops):
    assert counts(F.linear, supported, x, X[1]) == (ops or set(supported))


def test_a_blocked_op_is_blamed_on_its_prim_and_leads_in_no_circle():
    with pytest.raises(decomp.LoweringError) as caught:
        counts(F.linear, ["aten.permute.default", "aten.addmv.default"], X[0], X[1])
    assert caught.value.missing == {"prims.matmul"}


def test_an_overload_stands_only_for_the_calls_that_it_can_spell():
    def padded(mode):
        return lambda x: F.pad(x, (1, 1), mode)

    for supported in (CORE_NAMES, decomp.TARGETS["core_aten"] - {"abs"}):
        assert counts(padded("reflect"), supported) == {"nn.functional.pad"}
        assert "nn.functional.pad" not in counts(padded("circular"), supported)
        assert counts(lambda x: x.max(), supported) == {"amax"}
    assert counts(padded("circular"), ["pad"]) == {"nn.functional.pad"}


def test_an_aten_op_that_is_read_as_others_may_stand_in_a_target():
    assert counts(refs.exp, ["aten.exp.default", "aten._safe_softmax.default"]) == {"exp"}


def test_each_overload_of_an_op_has_its_own_rule_with_atens_signature():
    table, seen = decomp.Table(), []

    @decomp.register_decomposition("aten.reflection_pad1d.default", table)
    def reflect(x, padding):
        seen.append(padding)
        return refs.cat([x[..., 1:2], x], -1)

    @decomp.register_decomposition("aten.replication_pad2d.default", table)
    def replicate(x, padding):
        seen.append(padding)
        return NotImplemented

    with pytest.raises(ValueError, match="already has"):
        decomp.register_decomposition("aten.reflection_pad1d.default", table)(reflect)
    assert table["aten.reflection_pad1d.default"] is reflect
    assert "prims.cat" in counts(lambda x: F.pad(x, (1, 0), "reflect"), "prims", table=table)
    counts(lambda x: F.pad(x, (1, 0, 0, 1), "replicate"), "prims", table=table)
    counts(lambda x: F.pad(x, (1, 0), "circular"), "prims", table=table)
    assert seen == [[1, 0], [1, 0, 0, 1]]


def test_a_kernel_for_an_overload_is_checked_with_atens_signature():
    def softmax(x, dim, half_to_float, shift=True):
        assert half_to_float is False
        powers = np.exp(x - x.max(dim, keepdims=True, initial=-np.inf) * shift)
        return np.asarray(powers / powers.sum(dim, keepdims=True))

    name, inputs = "aten._softmax.default", [(X * 100, 1)]
    assert decomp.check(name, softmax, dtypes=[], inputs=inputs).ok
    assert not decomp.check(
        name, lambda *args: softmax(*args, False, False), dtypes=[], inputs=inputs
    ).ok


def test_the_unstable_sort_of_core_aten_gives_a_stable_order():
    def last_first(x, dim, descending):
        """A sort that puts equal elements in the reverse of their order."""
        flipped = refs.sort(refs.tensor(x).flip(dim), dim=dim, descending=descending, stable=True)
        return flipped[0].numpy(), x.shape[dim] - 1 - flipped[1].numpy()

    x = np.array([2, np.nan, 0.0, 2, -0.0, np.nan, 1], np.float32)
    for descending, order in ((False, [2, 4, 6, 0, 3, 1, 5]), (True, [1, 5, 0, 3, 6, 2, 4])):
        graph = decomp.trace(lambda x, d=descending: prims.argsort(x, 0, d), x)
        lowered = decomp.lower(graph, "core_aten")
        assert lowered.run(x, kernels={"aten.sort.default": last_first}).tolist() == order


def test_the_page_lists_the_prims_that_core_aten_cannot_express(request):
    blocked = set()
    for name, calls in SAMPLES.items():
        for operands, attrs in calls:

            def call(*operands, prim=prims.PRIMS[name], attrs=attrs):
                return [
                    as_tensor(x) if hasattr(x, "dtype") else x
                    for x in leaves(prim(*operands, **attrs))
                ]

            graph = decomp.trace(call, *map(np.asarray, operands))
            try:
                assert (
                    set(decomp.lower(graph, "core_aten").op_counts()) <= decomp.TARGETS["core_aten"]
                )
            except decomp.LoweringError:
                blocked.add(name)
    page = (request.config.rootpath / "docs/pytorch.md").read_text("utf-8")
    sentence = page.partition("Core ATen cannot express")[2].partition(".\n")[0]
    assert set(sentence.split("`")[1::2]) == blocked
