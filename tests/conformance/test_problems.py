"""`primref check problem.py --candidate solution.py`, on files in KernelBench's format."""

import json
import tempfile

import pytest
import safetensors.torch
import torch

from decomp.cli import main

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.linear, self.norm = nn.Linear(features, features), nn.LayerNorm(features)
        self.dropout = nn.Dropout(rate)

    def forward(self, x):
        print("noise")
        return self.dropout(self.norm(self.linear(x)))

rate = 0.0
batch_size, features = 2**24, 96
shape = (batch_size, features)

def get_inputs():
    return [torch.rand(shape)]

def get_init_inputs():
    return [features]
"""
SOLUTION = PROBLEM.replace("class Model", "class ModelNew")
LAST_COLUMN = "self.norm(self.linear(x)).index_fill(1, torch.tensor(95), 0)"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(options="--set batch_size=4", solution=SOLUTION, problem=PROBLEM):
        (tmp_path / "problem.py").write_text(problem, "utf-8")
        (tmp_path / "solution.py").write_text(solution, "utf-8")
        status = main(["check", "problem.py", "--candidate", "solution.py", *options.split()])
        return status, *capsys.readouterr()

    return run


def test_both_are_built_under_one_seed_and_sizes_follow_what_is_set(command):
    status, out, _ = command("--set batch_size=4 features=8 --json")
    (report,) = json.loads(out)["reports"]
    tally = report["dtypes"]["float32"]
    assert (status, report["status"], tally["values"]) == (0, "ok", 32 * tally["calls"])


def test_a_fault_is_reported_and_drawn(command, tmp_path):
    wrong = SOLUTION.replace("self.norm(self.linear(x))", LAST_COLUMN)
    status, out, _ = command("--set batch_size=4 --plot map.svg", wrong)
    assert status == 1 and "in the last column, as zero" in out
    assert "in the last column" in (tmp_path / "map.svg").read_text("utf-8")


def test_a_solution_that_crashes_is_reported(command):
    status, out, _ = command(solution=SOLUTION.replace('print("noise")', "import os; os.abort()"))
    assert status == 1 and "crash: 1 call in float32, on the example" in out


def test_a_problem_is_checked_through_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "problem.py").write_text(PROBLEM, "utf-8")
    line = "check problem.py --set batch_size=4 features=8"
    assert main(f"{line} --export calls".split()) == 0
    with safetensors.safe_open("calls", "pt") as file:
        metadata, tensors = file.metadata(), safetensors.torch.load_file("calls")

    def kernel(call, eps):
        x = tensors[call["arguments"]["0"]["tensor"]]
        state = {name: tensors[x["tensor"]] for name, x in call["state"].items()}
        y = torch.nn.functional.linear(x, state["linear.weight"], state["linear.bias"])
        return torch.nn.functional.layer_norm(
            y, (8,), state["norm.weight"], state["norm.bias"], eps
        )

    answered = {"format": "primref.results", "version": "1", "calls_id": metadata["id"]}
    for eps, status in ((1e-5, 0), (1e-3, 1)):
        calls = enumerate(json.loads(metadata["calls"]))
        results = {f"{number}.result.0": kernel(call, eps) for number, call in calls}
        safetensors.torch.save_file(results, "got", answered)
        assert main(f"{line} --calls calls --results got".split()) == status


def test_a_lower_precision_is_named_and_can_be_declared(command):
    rounded = SOLUTION.replace("self.linear(x)", "self.linear(x.bfloat16().float())")
    status, out, _ = command(solution=rounded)
    assert status == 1 and "would pass with precision='bfloat16'" in out
    assert command("--set batch_size=4 --precision bfloat16", rounded)[0] == 0


def test_dropout_is_switched_off_with_a_note(command):
    status, out, _ = command("--set batch_size=4 --set rate=0.5 --backward")
    assert status == 0 and "put in eval mode" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": ""}, "the limit is 8 GiB. Use smaller sizes, as `--set batch_size=4`"),
        ({"options": "--set batch=4"}, "assigns no 'batch' at its top level. It has: batch_size,"),
        ({"options": "--set batch_size"}, "--set takes a name and a Python literal"),
        ({"options": "--set batch_size=4,100"}, "gives batch_size the value (4, 100)"),
        ({"options": "--set batch_size=-1"}, "cannot build the inputs of problem.py"),
        ({"options": "--dtype float16"}, "a problem is checked by itself"),
        ({"options": "--set batch_size=4 --device nowhere"}, "cannot build"),
        ({"solution": PROBLEM}, "solution.py defines no ModelNew"),
        ({"solution": "def ("}, "cannot import solution.py: SyntaxError"),
        ({"problem": PROBLEM.replace("get_inputs", "inputs")}, "defines no get_inputs"),
        ({"problem": PROBLEM.replace('print("noise")', "x = x.numpy()")}, "was not judged"),
    ],
)
def test_what_cannot_be_checked_is_refused_in_one_line(command, arguments, message):
    status, out, err = command(**arguments)
    assert (status, out) == (2, "") and message in err.splitlines()[-1]
