"""`primref lower`, and the list of ops that it reads."""

import json

import numpy as np
import pytest

import decomp
import refs
from decomp.cli import main
from decomp.cli.console import UsageError
from decomp.cli.model_inputs import inputs_for
from decomp.cli.op_list import read_ops

F = refs.nn.functional
TABLE = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
IDS = np.zeros((2, 3), np.int64)


@pytest.fixture
def lower(monkeypatch, tmp_path, capsys):
    """Runs the command in a scratch folder, on a small graph in place of a file's."""

    def model(x, ids):
        return refs.nn.functional.silu(x).tanh()[ids]

    graph = decomp.trace(model, np.ones((4, 3), np.float32), np.ones(2, np.int64))
    monkeypatch.chdir(tmp_path)

    def lower(*arguments, graph=graph):
        monkeypatch.setattr(decomp, "load_pt2", lambda path: graph)
        status = main(["lower", "model.pt2", *arguments])
        return status, "".join(capsys.readouterr())

    return lower


@pytest.mark.parametrize(
    "text",
    [
        "prims.add\nsoftmax\ngelu\n",
        "\ufeff# ours\r\n\r\nprims.add,  softmax ,\r\n\tgelu # the tanh form, too",
        "PRIMS.ADD;Softmax;GELU",
        '"prims.add","torch.softmax","torch.nn.functional.gelu"\r',
        "torch.ops.prims.add.default aten._softmax.default aten::gelu",
        "prims::add Torch.Ops.Aten.Softmax.int F.gelu",
    ],
)
def test_an_op_list_is_read_as_people_type_it(tmp_path, text):
    (tmp_path / "ops.txt").write_bytes(text.encode())
    names = {getattr(x, "op", x).name for x in read_ops(tmp_path / "ops.txt")}
    assert names == {"prims.add", "softmax", "nn.functional.gelu"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"add\n\nsofmax, mull", r"line 3: unknown op 'sofmax'. Did you mean 'softmax'.*'mull'"),
        (b"# nothing\n", "names no op"),
        ("add".encode("utf-16"), "UTF-8"),
        (b"add " * 2**19, "1 MiB"),
    ],
    ids=["unknown", "empty", "utf-16", "large"],
)
def test_a_bad_op_list_is_refused(tmp_path, data, message):
    (tmp_path / "ops.txt").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_ops(tmp_path / "ops.txt")


def test_the_counts_are_printed_for_people_and_for_programs(lower, tmp_path):
    status, text = lower("--verify", "--dot", "graph.dot")
    assert status == 0 and "Verified" in text
    assert ["prims.tanh", "1"] in map(str.split, text.splitlines())
    assert "prims.tanh" in (tmp_path / "graph.dot").read_text()
    status, text = lower("--supported", "minimal", "--verify", "--json")
    result = json.loads(text)
    assert status == 0 and result["ok"] and result["verify"]["error"] < 1e-6
    assert set(result["op_counts"]) <= decomp.TARGETS["minimal"]


def test_a_blocked_lowering_exits_with_1(lower, tmp_path):
    (tmp_path / "ops.txt").write_text("\n".join(decomp.TARGETS["minimal"] - {"prims.exp"}))
    status, text = lower("--supported", "ops.txt")
    assert status == 1 and "tanh > prims.tanh" in text
    status, text = lower("--supported", "ops.txt", "--json")
    assert status == 1 and json.loads(text)["unblocking"] == ["prims.exp"]


@pytest.mark.parametrize(
    ("body", "expected", "word"),
    [
        ("x * x.sigmoid()", 0, "Verified"),
        ("x * (1.01 * x).sigmoid()", 1, "Mismatch"),
        ("x * float('nan')", 1, "Mismatch"),
        ("x.sum()", 1, "returned the shape"),
        ("x.sigmod()", 1, "AttributeError"),
    ],
)
def test_a_users_decompositions_are_used_and_verified(lower, tmp_path, body, expected, word):
    (tmp_path / "rules.py").write_text(
        "import decomp\ntable = decomp.Table()\n"
        f"decomp.register_decomposition('silu', table)(lambda x: {body})"
    )
    status, text = lower("--decompositions", str(tmp_path / "rules.py"), "--verify")
    assert status == expected and word in text


@pytest.mark.parametrize(
    "arguments",
    [
        ["--supported", "minimum"],
        ["--decompositions", "absent"],
        ["--dot", "no/such/graph.dot"],
        ["--output", "no/such/graph.safetensors"],
        ["--inputs", "absent.npz"],
        ["--index-dtype", "float32"],
    ],
)
def test_a_wrong_call_exits_with_2_and_one_line(lower, arguments):
    status, text = lower(*arguments)
    assert status == 2 and len(text.splitlines()) == 1


def rules(folder, op, body):
    """The arguments that register one rule, called `mine`."""
    (folder / "rules.py").write_text(
        "import decomp, refs\ntable = decomp.Table()\n"
        f"@decomp.register_decomposition({op!r}, table)\ndef mine{body}"
    )
    return "--decompositions", str(folder / "rules.py")


def test_an_error_that_the_output_hides_is_traced_to_its_rule(lower, tmp_path):
    wrong = rules(tmp_path, "silu", "(x): return x * x.sigmoid() * 1.00002")
    status, text = lower(*wrong, "--verify", "--json", "--output", "low.safetensors")
    found = json.loads(text)["verify"]
    assert (status, found["rule"], found["op"], found["node"]) == (1, "mine", F.silu.op.name, 0)
    assert found["error"] < 1e-4 and not (tmp_path / "low.safetensors").exists()


def test_an_embedding_that_is_wrong_only_for_large_indices_is_caught(lower, tmp_path):
    graph = decomp.trace(lambda ids: F.embedding(ids, TABLE).tanh(), IDS)
    wrong = rules(tmp_path, "embedding", "(ids, weight): return weight[ids.clamp(max=998)]")
    status, text = lower(*wrong, "--verify", graph=graph)
    assert status == 1 and "node 0 (nn.functional.embedding), by the rule mine" in text


@pytest.mark.parametrize(
    ("model", "ends"),
    [
        (lambda ids: F.embedding(ids.t() + 2, TABLE), (-2, 997)),
        (lambda ids: refs.tensor(TABLE)[ids, 0], (-1000, 999)),
        (lambda ids: F.one_hot(ids, 7) * F.embedding(ids, TABLE).sum(), (0, 6)),
        (lambda ids: F.embedding(ids.clamp(0, 9), TABLE), (0, 18)),
        (lambda mask: refs.where(mask.bool(), 0.0, -1e9), (0, 1)),
    ],
    ids=["offset", "from the end", "two uses", "clamped", "mask"],
)
def test_integers_are_drawn_over_the_range_that_the_model_takes(model, ends):
    (drawn,) = inputs_for(decomp.trace(model, IDS), None)[0].values
    assert (drawn.min(), drawn.max()) == ends


def test_a_model_that_refuses_its_indices_gets_smaller_ones(lower):
    graph = decomp.trace(lambda i: F.embedding(i, TABLE) + F.embedding(i * 3, TABLE), IDS)
    status, text = lower("--verify", graph=graph)
    assert status == 0 and "a quarter of the indices' range" in text


def test_inputs_from_a_file_show_what_random_ones_do_not(lower, tmp_path):
    wrong = rules(tmp_path, "silu", "(x): return x.clamp(max=50) * x.sigmoid()")
    assert lower(*wrong, "--verify")[0] == 0
    np.savez("named.npz", x=np.full((4, 3), 60.0))
    np.savez("ordered.npz", np.full((4, 3), 60), [3, -1])
    for name in ("named.npz", "ordered.npz"):
        status, text = lower(*wrong, "--inputs", name)
        assert status == 1 and "expected 60.0, got 50.0" in text


@pytest.mark.parametrize(
    ("arrays", "expected", "message"),
    [
        ({"y": np.ones(2)}, 2, "the model's inputs are ['x', 'ids']"),
        ({"x": np.ones((3, 3))}, 2, "shape (4, 3)"),
        ({"ids": np.array([0.5, 1])}, 2, "values that the model's int64 lacks"),
        ({"x": np.array(["a"])}, 2, "values that the model's float32 lacks"),
        ({"ids": np.array([0, 4])}, 1, "Not verified: the model refuses the inputs"),
    ],
)
def test_inputs_that_do_not_suit_the_model_are_refused(lower, arrays, expected, message):
    np.savez("inputs.npz", **arrays)
    status, text = lower("--inputs", "inputs.npz")
    assert status == expected and message in text


def test_a_difference_that_no_rule_made_is_a_mismatch_too(lower, tmp_path):
    graph = decomp.trace(lambda x: 1 / F.relu(x), TABLE[:3])
    status, text = lower(
        *rules(tmp_path, "relu", "(x): return x * (x > 0)"), "--verify", graph=graph
    )
    assert status == 1 and "no one rule is wrong" in text


def test_a_difference_that_the_models_own_rounding_explains_is_not(lower):
    graph = decomp.trace(lambda x: x.sinh() + x.cosh() - 0.9999 * x.exp(), TABLE[:50])
    status, text = lower("--supported", "minimal", "--verify", "--json", graph=graph)
    assert status == 0 and json.loads(text)["verify"]["error"] > 1e-4


@pytest.mark.parametrize(
    ("body", "supported", "reason"),
    [
        ("(x): return x.lgamma()", "", "it needs prims.lgamma, which the target lacks"),
        ("(x): return NotImplemented", "", "it declined the call"),
        (
            "(x): return refs.nn.functional.silu(x)",
            "",
            "it leads back to the same call of nn.functional.silu",
        ),
        ("(x): return x", "silu", "the op is supported, and so stays whole"),
    ],
)
def test_a_rule_that_was_passed_over_is_reported(lower, tmp_path, body, supported, reason):
    (tmp_path / "ops.txt").write_text("\n".join([*decomp.TARGETS["minimal"], supported]))
    arguments = *rules(tmp_path, "silu", body), "--supported", "ops.txt"
    assert f"mine of nn.functional.silu was passed over: {reason}." in lower(*arguments)[1]
    expected = {"op": "nn.functional.silu", "rule": "mine", "reason": reason}
    assert json.loads(lower(*arguments, "--json")[1])["passed_over"] == [expected]


def test_a_saved_graph_is_run_shown_and_lowered_further(lower, capsys):
    assert lower("--inference", "--index-dtype", "int32", "--output", "low.safetensors")[0] == 0
    x = TABLE[:4, :3]
    found = decomp.load("low.safetensors")(x, np.array([3, 1]))
    np.testing.assert_allclose(found, np.tanh(x / (1 + np.exp(-x)))[[3, 1]], 1e-6)
    assert main(["show", "low.safetensors"]) == 0 and "i32[2]" in capsys.readouterr().out
    assert main(["lower", "low.safetensors", "--supported", "minimal", "--verify"]) == 0
    assert main(["show", "absent.safetensors"]) == 2
