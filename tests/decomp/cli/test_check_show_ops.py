"""`primref check`, `show` and `ops`, as a user runs them."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from decomp.cli import main
from refs.core.ref import REFS

KERNELS = """
import numpy as np
from scipy.special import erf

print("loading")

def exp(x):
    print("called")
    return np.exp(x)

def expm1(x):
    return np.exp(x) - 1

def absolute(x):
    return np.abs(x)

def shouts(x):
    raise ValueError("[bold red]loud[/nonsense] \\x1b[2J")

def odd_one_out(x):
    return np.where(x == np.float32(0.123456), 0, np.exp(x))
"""


@pytest.fixture
def primref(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds kernels.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "kernels.py").write_text(KERNELS)

    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


def test_a_pass_prints_a_table_of_errors(primref):
    status, out, _ = primref("check elu sub --dtype float16 float32")
    lines = [line.split() for line in out.splitlines()]
    assert status == 0
    assert lines[0] == ["op", "result", "calls", "f16", "f32"]
    assert [line[:2] for line in lines[2:4]] == [["elu", "ok"], ["sub", "ok"]]
    assert 0.4 < float(lines[2][3]) <= 1


def test_a_failure_has_status_1_and_shows_a_call(primref):
    status, out, _ = primref("check expm1 --candidate kernels.py:expm1 --dtype float32")
    assert status == 1
    assert "FAILED" in out and "refs.expm1(np.array([" in out


@pytest.mark.parametrize("source", ["kernels.py", "kernels"])
def test_a_module_alone_has_each_of_its_own_functions_checked(primref, source):
    status, out, _ = primref(f"check --candidate {source} --dtype float32 --json")
    verdicts = {report["op"]: report["ok"] for report in json.loads(out)["reports"]}
    assert (status, verdicts) == (1, {"abs": True, "exp": True, "expm1": False})


def test_processes_give_the_same_reports_and_one_that_dies_fails_only_its_op(primref):
    Path("dies.py").write_text(f"{KERNELS}\nimport os\ndef neg(x): os._exit(3)\n")
    line = "--candidate dies.py --dtype float32 --no-isolate --json"
    status, out, _ = primref(f"check neg expm1 {line} --jobs 2")
    neg, expm1 = json.loads(out)["reports"]
    assert (status, neg["ok"], neg["notes"]) == (1, False, ["the process that checked it died."])
    assert expm1["failures"] and [expm1] == json.loads(primref(f"check expm1 {line}")[1])["reports"]


def test_the_options_reach_the_check(primref):
    line = "check exp --candidate numpy:exp --dtype float32"
    assert primref(line)[0] == 0
    assert primref(f"{line} --max-ulp 0.1")[0] == 1
    assert primref(f"{line} --oracle numpy:exp2")[0] == 1
    assert primref("check exp --candidate refs:exp --arrays refs --dtype float32")[0] == 0


def test_checking_nothing_has_status_1(primref):
    status, out, _ = primref("check elu --dtype int32")
    assert status == 1 and "NOTHING CHECKED" in out


def test_a_users_text_is_neither_markup_nor_a_control_sequence(primref):
    _, out, _ = primref("check exp --candidate kernels.py:shouts --dtype float32")
    assert "[bold red]loud[/nonsense] \\x1b[2J" in out


@pytest.mark.parametrize(
    "save",
    [
        lambda x: np.save("x.npy", x) or "x.npy",
        lambda x: np.savez("x.npz", first=x[:1], second=x) or "x.npz",
        lambda x: np.savez("x.npz", input=x) or "x.npz",
    ],
)
def test_inputs_are_read_from_a_file(primref, save):
    line = "check exp --candidate kernels.py:odd_one_out --dtype float32"
    assert primref(line)[0] == 0
    assert primref(f"{line} --inputs {save(np.float32([1, 0.123456]))}")[0] == 1


def test_a_0d_array_in_a_file_stands_for_a_number(primref):
    np.savez("x.npz", input=np.ones((2, 3), np.int8), dim=1)
    status, out, _ = primref("check cumsum --dtype int32 --inputs x.npz --json")
    assert (status, json.loads(out)["reports"][0]["dtypes"]["int8"]["values"]) == (0, 6)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_inputs_are_never_unpickled(primref):
    np.save("objects.npy", np.array([Touches()]))
    np.savez("objects.npz", x=np.array([Touches()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Touches()))
    for name in ("objects.npy", "objects.npz", "pickle.npy"):
        assert primref(f"check exp --dtype float32 --inputs {name}")[0] == 2
    assert not Path("unpickled").exists()


def test_a_plot_is_written(primref):
    pytest.importorskip("matplotlib")
    assert primref("check exp sum --dtype float16 --plot errors.png")[0] == 0
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        ("verify", "invalid choice"),
        ("check", "name the ops"),
        ("check eluu", "nn.functional.elu"),
        ("check elu --all", "not both"),
        ("check elu --dtype float8", "unknown dtype"),
        ("check elu --oracle numpy", "oracle must be"),
        ("check elu --max-ulp -1", "max_ulp"),
        ("check elu --jobs 0", "--jobs"),
        ("check elu --candidate absent.py:f", "no file"),
        ("check elu --candidate absent_module:f", "cannot import"),
        ("check elu --candidate broken.py:f", "SyntaxError"),
        ("check elu --candidate json:absent", "no function 'absent'"),
        ("check elu --candidate json", "named after"),
        ("check --candidate json", "named after"),
        ("check --candidate json:loads", "name the op"),
        ("check elu --inputs absent.npy", "cannot read"),
        ("check elu --inputs broken.npz", "cannot read"),
        ("check elu --inputs broken.py", ".npy or .npz"),
        ("check conv1d --inputs x.npy", "no call of"),
        ("check elu --plot absent/x.png", "plot"),
        ("check elu --plot x.txt", "plot"),
        ("show eluu", "unknown op"),
        ("show elu --dtype int8", "no example"),
        ("show json:loads", "decomp.define_op"),
        ("show aten::nope", "unknown op"),
        ("ops qqq", "no op's name"),
    ],
)
def test_a_wrong_call_has_status_2_and_one_line(primref, line, message):
    Path("broken.py").write_text("def f(:")
    Path("broken.npz").write_bytes(b"PK\x03\x04 and no more")
    np.save("x.npy", np.ones(3))
    status, out, err = primref(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_show_gives_the_formula_and_the_prims(primref):
    status, out, _ = primref("show elu")
    assert status == 0
    assert "Formula:" in out and "exp(x) - 1" in out and "prims.expm1(" in out


def test_show_keeps_the_keys_of_its_json(primref):
    shown = json.loads(primref("show softsign --json")[1])
    assert (shown["op"], shown["signature"]) == ("nn.functional.softsign", "(input)")
    assert shown["formula"] == "x/(Abs(x) + 1)" and "1 + |x|" in shown["definition"]
    assert shown["op_counts"] == {"prims.abs": 1, "prims.add": 1, "prims.div": 1}


def test_show_takes_an_op_that_a_file_defines(primref):
    Path("mine.py").write_text(
        "import decomp\n"
        "@decomp.define_op('mine.gate', replace=True)\n"
        "def gate(a, b):\n"
        "    '[bold]Gated \\x1b[2J'\n"
        "    print('called')\n"
        "    return a.exp() * b\n"
    )
    try:
        status, out, _ = primref("show mine.py:gate --dtype float16")
    finally:
        del REFS["mine.gate"]
    assert status == 0 and out.startswith("mine.gate(a, b, *, out=None)\n\n[bold]Gated \\x1b[2J\n")
    assert "return a.exp() * b" in out and "def gate(a: f16[2, 4], b: f16[2, 4])" in out
    assert "\ncalled" not in out


@pytest.mark.parametrize("op", ["conv2d", "cat", "einsum", "prims.cat", "nonzero", "gcd"])
def test_show_lowers_an_example_of_any_op(primref, op):
    assert "prims." in json.loads(primref(f"show {op} --json")[1])["graph"]


def test_ops_lists_refs_and_prims(primref):
    listed = {row["op"]: row for row in json.loads(primref("ops --json")[1])}
    assert listed["prims.add"]["pointwise"] and not listed["randn"]["checkable"]
    assert [line.split()[0] for line in primref("ops softp")[1].splitlines()] == [
        "nn.functional.softplus",
        "softplus_backward",
    ]


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "decomp", "check", "nope"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
