"""`primref check` in CI, and for a kernel that runs elsewhere."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy

import refs
from decomp import files
from decomp.cli import main
from prims import dtypes

ROOT = Path(__file__).parents[3]
STORED = ROOT / "tests/decomp/oracle/stored"
JUDGE = "check softmax --calls calls.safetensors --results got.safetensors"
KERNELS = """
import os

def neg(x):
    return 0 - x

def abs(x):
    os.write(1, b"as printf would")
    return os.abort() if x.ndim > 1 else x * (1 - 2 * (x < 0)).astype(x.dtype)

def sign(x):
    raise ValueError("</failure>]]> &amp; \\x00\\x1b[2J \\udc80 é")
"""


@pytest.fixture
def primref(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path(f"{tmp_path}/kernels.py").write_text(KERNELS, "utf-8")
    shutil.copy(STORED / "calls-v1.safetensors", "calls.safetensors")
    shutil.copy(STORED / "results-v1.safetensors", "got.safetensors")
    return lambda line: (main(line.split()), *capfd.readouterr())


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def rewrite(path, change):
    metadata, tensors = metadata_of(path), safetensors.numpy.load_file(path)
    change(metadata, tensors)
    safetensors.numpy.save_file(tensors, path, metadata)


def test_a_crash_is_a_finding_by_default_and_a_baseline_accepts_it(primref, tmp_path):
    line = f"check abs neg --candidate {tmp_path}/kernels.py --dtype int8"
    status, out, _ = primref(f"{line} --json")
    assert (status, json.loads(out)["reports"][0]["failures"][0]["kind"]) == (1, "crash")
    Path("known.json").write_text(out)
    status, out, _ = primref(f"{line} --baseline known.json")
    assert status == 0 and "known crash" in out


def test_junit_has_a_case_for_each_op_and_a_users_text_stays_text(primref, tmp_path):
    line = f"check neg sign --candidate {tmp_path}/kernels.py --junit out.xml --dtype"
    assert primref(f"{line} float16 --ignore zero-sign,aliasing")[0] == 1
    (suite,) = ElementTree.parse("out.xml").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("neg", "system-out"),
        ("sign", "failure"),
    ]
    assert r"</failure>]]> &amp; \x00\x1b[2J \udc80 é" in suite[1][0].text
    primref("check elu --dtype int8 --junit out.xml")
    assert ElementTree.parse("out.xml").find(".//error").get("message") == "NOTHING CHECKED"


def test_files_of_version_1_are_judged(primref):
    status, out, _ = primref(f"{JUDGE} --json")
    assert (status, json.loads(out)["reports"][0]["skipped"]) == (0, 1)
    rewrite("got.safetensors", lambda _, x: x.update({"1.result.0": x["1.result.0"] * 1.01}))
    status, out, _ = primref(JUDGE)
    assert status == 1 and "call 1: softmax(" in out


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("mul", "complex32"), ("max", "bfloat16"), ("equal", "int8"), ("prims.cat", "bool")],
)
def test_the_expected_values_pass(primref, op, dtype):
    assert primref(f"check {op} --dtype {dtype} --export calls.safetensors")[0] == 0

    def answer(metadata, tensors):
        answers = {k.replace("expected", "result"): x for k, x in tensors.items() if "exp" in k}
        return answers, {"format": "primref.results", "version": "1", "calls_id": metadata["id"]}

    path = Path("calls.safetensors")
    tensors, metadata = answer(metadata_of(path), safetensors.numpy.load_file(path))
    safetensors.numpy.save_file(tensors, "got.safetensors", metadata)
    assert primref(JUDGE.replace("softmax", op))[0] == 0


def test_the_tolerances_are_those_that_are_judged_by(primref):
    np.save("x.npy", np.float32([[0.5, 1, 3]]))
    primref("check softmax --dtype int8 --inputs x.npy --export calls.safetensors")
    tensors = files.read_tensors(Path("calls.safetensors"))
    identity = metadata_of("calls.safetensors")["id"]
    e = np.exp([[0.5, 1, 3]])
    np.testing.assert_array_equal(tensors["0.expected.0"], np.float32(e / e.sum()))
    assert (tensors["0.tolerance.0"] < 1e-5).all()
    wrong = np.float32(tensors["0.expected.0"] + 2 * tensors["0.tolerance.0"])
    for result, status in ((np.float32(e / e.sum()), 0), (wrong, 1)):
        metadata = {"format": "primref.results", "version": "1", "calls_id": identity}
        safetensors.numpy.save_file({"0.result.0": result}, "got.safetensors", metadata)
        assert primref(JUDGE)[0] == status


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("calls", lambda m, _: m.update(version="2"), "version 2"),
        ("calls", lambda m, _: m.pop("format"), "does not hold calls"),
        ("calls", lambda m, _: m.update(op="exp"), "calls of exp, not softmax"),
        ("calls", lambda m, _: m.update(calls="[]"), "damaged or was edited"),
        ("calls", lambda _, x: x["0.input.0"].fill(1), "damaged or was edited"),
        ("got", lambda m, _: m.update(format="primref.calls"), "It has format='primref.calls'"),
        ("got", lambda m, _: m.update(calls_id="0"), "is not the id"),
        ("got", lambda m, _: m.pop("calls_id"), "lacks calls_id"),
        ("got", lambda m, _: m.update(skipped="99"), "numbers of calls"),
        ("got", lambda _, x: x.pop("0.result.0"), "no tensor 0.result.0"),
        ("got", lambda _, x: x.update({"9.result.0": np.ones(1)}), "9.result.0"),
    ],
)
def test_a_mismatched_file_is_refused(primref, name, change, message):
    rewrite(f"{name}.safetensors", change)
    status, out, err = primref(JUDGE)
    assert (status, out) == (2, "") and message in err and name in err


@pytest.mark.parametrize("name", ["calls", "got"])
@pytest.mark.parametrize("cut", [lambda x: b"", lambda x: x[:-1], lambda x: b"\xff" * 8 + x[8:]])
def test_a_damaged_file_is_refused(primref, name, cut):
    path = Path(f"{name}.safetensors")
    path.write_bytes(cut(path.read_bytes()))
    status, _, err = primref(JUDGE)
    assert status == 2 and f"cannot read {path}: it is damaged" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check softmax --calls calls.safetensors", "go together"),
        (f"{JUDGE} --dtype float32", "does not go with --dtype"),
        ("check exp neg --export x", "one op"),
        ("check exp --export absent/x", "no directory"),
        ("check exp --junit .", "is a directory"),
        ("check elu --dtype int8 --export x", "no calls to export"),
        ("check exp --baseline kernels.py", "not JSON"),
        (f"check exp --baseline {STORED}/report-v1.json", "not exp"),
        ("check exp --ignore zero sign", "'zero sign'"),
    ],
)
def test_a_wrong_call_is_refused(primref, line, message):
    status, out, err = primref(line)
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_a_failed_export_leaves_the_old_file_whole(primref, monkeypatch):
    def write_a_part(tensors, path, metadata):
        path.write_text("a part")
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(safetensors.numpy, "save_file", write_a_part)
    status, _, err = primref("check neg --dtype int8 --export calls.safetensors")
    assert status == 2 and "No space left" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_tensor_of_each_dtype_and_rank_survives_a_file(tmp_path):
    x = np.arange(6).reshape(2, 3).T
    shapes = {"matrix": x, "number": np.array(1), "empty": x[:0]}
    tensors = {f"{k} {dtype}": y.astype(dtype) for k, y in shapes.items() for dtype in dtypes.ALL}
    tensors["imaginary"] = np.array([1 + 2j]).astype(refs.complex32)
    files.write_tensors(tmp_path / "x", tensors, {})

    def forms(arrays):
        return {name: (y.dtype, y.shape, y.tobytes()) for name, y in arrays.items()}

    assert forms(files.read_tensors(tmp_path / "x")) == forms(tensors)


class TestExamples:
    needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

    @needs_cc
    def test_a_c_kernel_through_ctypes(self):
        report = runpy.run_path(ROOT / "examples/c_kernel/through_ctypes.py")["report"]
        assert report.ok and report.skipped

    @needs_cc
    def test_a_c_kernel_through_files(self):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        script = ROOT / "examples/c_kernel/through_files.sh"
        out = subprocess.check_output([script], env=os.environ | {"PATH": path}, text=True)
        assert "1 of 1 passed" in out

    def test_a_pytest_file_with_a_baseline(self):
        example = runpy.run_path(ROOT / "examples/baseline/test_activations.py")
        for name in ("sigmoid", "neg"):
            example["test_no_new_fault"](example[name])

        def sigmoid(x):
            return np.where(x > 3, np.float32(1), example["sigmoid"](x))

        with pytest.raises(AssertionError, match="sigmoid: FAILED"):
            example["test_no_new_fault"](sigmoid)
