"""`primref lower`, and the list of ops that it reads."""

import json

import numpy as np
import pytest

import decomp
import refs
from decomp.cli import main
from decomp.cli.console import UsageError
from decomp.cli.op_list import read_ops


@pytest.fixture
def lower(monkeypatch, tmp_path, capsys):
    """Runs the command in a scratch folder, on a small graph in place of a file's."""

    def model(x, ids):
        return refs.nn.functional.silu(x).tanh()[ids]

    graph = decomp.trace(model, np.ones((4, 3), np.float32), np.ones(2, np.int64))
    monkeypatch.setattr(decomp, "load_pt2", lambda path: graph, raising=False)
    monkeypatch.chdir(tmp_path)

    def lower(*arguments):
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
    names = {op.name for op in read_ops(tmp_path / "ops.txt")}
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
    [["--supported", "minimum"], ["--decompositions", "absent"], ["--dot", "no/such/graph.dot"]],
)
def test_a_wrong_call_exits_with_2_and_one_line(lower, arguments):
    status, text = lower(*arguments)
    assert status == 2 and len(text.splitlines()) == 1
