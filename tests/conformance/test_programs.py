"""Random programs of views, writes and arithmetic, run by PyTorch and by refs side by side.

`PRIMREF_PROGRAMS=5000 pytest tests/conformance/test_programs.py` runs more of them.
"""

import os
import random

import numpy as np
import pytest
import torch

import refs

COUNT = int(os.environ.get("PRIMREF_PROGRAMS", 400))

VIEWS = [
    "{a}.view(-1)",
    "{a}.reshape(-1, 2)",
    "{a}.flatten()",
    "{a}.transpose(0, -1)",
    "{a}.unsqueeze({i})",
    "{a}.squeeze()",
    "{a}[{i}]",
    "{a}[..., {i}:]",
    "{a}[::2]",
    "{a}.diagonal({i})",
    "{a}.unbind()[{i}]",
    "{a}.split(2)[0]",
    "{a}.expand(2, *{a}.shape)",
    "{a}.contiguous()",
    "{a}.detach()",
]
ARITHMETIC = [
    "{a} + {b}",
    "{a} * {b}",
    "{a} * 0.5",
    "{a}.sin()",
    "{a}.tanh()",
    "{a}.clone()",
    "{a}.sum(0)",
    "{a}.flip(0)",
    "T.relu({a})",
]
WRITES = [
    "{a}.add_({b})",
    "{a}.mul_({b})",
    "{a}.copy_({b})",
    "{a}.mul_(0.5)",
    "{a}.sin_()",
    "{a}.tanh_()",
    "{a}.relu_()",
    "{a}.fill_(0.25)",
]


def attempt(line, names):
    try:
        exec(line, names)
    except (RuntimeError, IndexError) as error:
        return error
    return None


def start(module, seed):
    names = {"T": module}
    data = np.random.default_rng(seed).uniform(-1, 1, (3, 4, 4))
    for index, values in enumerate(data):
        names[f"x{index}"] = module.tensor(values, requires_grad=index < 2)
    return names


def memory(tensor):
    return tensor.detach().numpy()


def overlap_partly(a, b):
    same = (a.shape, a.stride(), a.data_ptr()) == (b.shape, b.stride(), b.data_ptr())
    return not same and np.shares_memory(memory(a), memory(b))


def next_line(choose, theirs, variables):
    """A statement, or None for one whose result PyTorch leaves undefined."""
    a, b = (choose.choice([choose.choice(variables), variables[-1]]) for _ in range(2))
    family = choose.choice([VIEWS, VIEWS, ARITHMETIC, WRITES])
    template = choose.choice(family)
    line = template.format(a=a, b=b, i=choose.randrange(2))
    if family is not WRITES:
        return f"x{len(variables)} = {line}"
    if "{b}" in template and overlap_partly(theirs[a], theirs[b]):
        return None
    return f"with T.no_grad(): {line}" if choose.random() < 0.1 else line


def facts(names, variables):
    tensors = [names[name] for name in variables]
    return [
        (
            tuple(x.shape),
            x.requires_grad,
            x._version,
            x.is_contiguous(),
            [x._base is y for y in tensors],
            [np.shares_memory(memory(x), memory(y)) for y in tensors],
        )
        for x in tensors
    ]


def gradients(names, variables):
    """The gradients of a weighted sum of all variables, or the error of backward."""
    loss = " + ".join(f"({x} * {x}.detach().clone()).sum()" for x in variables)
    error = attempt(f"({loss}).backward()", names)
    return error or [names[x].grad.tolist() for x in ("x0", "x1")]


def run(seed):
    """Run one program, and return whether PyTorch had gradients to compare."""
    choose, theirs, ours = random.Random(seed), start(torch, seed), start(refs, seed)
    variables, program = ["x0", "x1", "x2"], ""
    for line in filter(None, (next_line(choose, theirs, variables) for _ in range(14))):
        program += f"{line}; "
        expected, found = attempt(line, theirs), attempt(line, ours)
        assert (expected is None) == (found is None), f"{program}{expected} / {found}"
        if f"x{len(variables)}" in theirs:
            variables.append(f"x{len(variables)}")
        if attempt("; ".join(f"{x}.grad_fn" for x in variables), theirs):
            return False  # PyTorch cannot rebase one of multiple views after a write; we can.
    for x, found, expected in zip(
        variables, *(facts(n, variables) for n in (ours, theirs)), strict=True
    ):
        assert found == expected, f"{program}{x}: {found[:4]} / {expected[:4]}"
        np.testing.assert_allclose(memory(ours[x]), memory(theirs[x]), 1e-9, err_msg=program)
    if isinstance(expected := gradients(theirs, variables), Exception):
        return False
    found = gradients(ours, variables)
    assert not isinstance(found, Exception), f"{program}{found}"
    np.testing.assert_allclose(found, expected, 1e-9, 1e-12, err_msg=program)
    return True


@pytest.mark.parametrize("first", range(0, COUNT, 100))
def test_values_aliasing_errors_and_gradients_are_pytorch_s(first):
    assert sum(map(run, range(first, first + 100))) > 50
