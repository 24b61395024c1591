"""The harness notices each kind of fault that it is there for."""

import pytest
import torch

import refs
from tests.conformance import harness
from tests.conformance.conversion import DTYPES, to_numpy, to_refs, to_torch

exp, narrow, topk = refs.exp, refs.narrow, refs.topk


def accepts_anything(*args, **kwargs):
    return refs.ones(())


def raises_another_class(*args, **kwargs):
    raise KeyError


def spoils_its_input(x):
    result = exp(x)
    x.zero_()
    return result


def wrong_on(tracer):
    return lambda x: exp(x) + (type(x._current()).__name__ == tracer)


@pytest.mark.parametrize(
    "name, fault, check, words",
    [
        ("exp", lambda x: exp(x) * 1.0001, "samples", "differ"),
        ("exp", lambda x: exp(x).double(), "samples", "is float64"),
        ("exp", lambda x: exp(x)[None], "samples", "expected float32"),
        ("exp", lambda x: exp(x).nan_to_num(), "references", "differ"),
        ("exp", lambda x: exp(x) + (not x.is_contiguous()), "noncontiguous", "differ"),
        ("exp", spoils_its_input, "samples", "afterwards"),
        ("exp", lambda x, out=None: exp(x), "forms", "out="),
        ("exp", lambda x: exp(x.detach()) + x * 0, "gradients", "reverse"),
        ("exp", wrong_on("Batched"), "vmap", "differ"),
        ("exp", wrong_on("Variable"), "lowered", "differ"),
        ("narrow", lambda *args: narrow(*args).clone(), "samples", "alias"),
        ("narrow", accepts_anything, "errors", "raised nothing"),
        ("narrow", raises_another_class, "errors", "raised KeyError"),
        ("topk", lambda *args: tuple(topk(*args)), "samples", "'values', 'indices'"),
        ("topk", lambda *a: topk(*a)._replace(indices=topk(*a)[1] * 0), "samples", "repeats"),
    ],
)
def test_a_faulty_op_fails(name, fault, check, words, monkeypatch):
    dtypes = [torch.float64 if check == "gradients" else torch.float32]
    assert not any(harness.outcomes(name, check, dtypes))
    monkeypatch.setattr(refs, name, fault)
    assert any(x and words in x.problem for x in harness.outcomes(name, check, dtypes))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_conversion_keeps_values_strides_and_overlaps(dtype):
    whole = (torch.arange(12) % 3).to(dtype).view(3, 4)
    base, part = to_refs((whole, whole.t()[1:]))
    assert part.dtype == DTYPES[dtype] and part.stride() == (1, 4)
    assert to_torch(part).tolist() == whole.t()[1:].tolist()
    to_numpy(base)[0, 1] = 0
    assert not to_numpy(part)[0, 0] and whole.tolist()[0][1]
