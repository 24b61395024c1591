"""Spelling a failing call as Python. A large one is saved to a file, which that Python loads."""

import hashlib
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import refs
from decomp.files import write_whole
from decomp.oracle import pytorch
from decomp.oracle.arrays import is_numpys
from decomp.oracle.calls import Call, shortest, spelled
from decomp.oracle.candidates import with_torch_constants
from decomp.oracle.judging import Judge
from prims import dtypes
from prims.core import Array, Op

#: A user's call with more elements than this goes to a file.
_MOST_SPELLED = 64


class Replay(NamedTuple):
    """A call as Python, and the check that repeats it if it was saved."""

    call: str
    check: str | None = None


def replay_of(call: Call, judge: Judge) -> Replay:
    """One of an op's calls is spelled with the op, and any other with `kernel`."""
    op, arrays = judge.reference.op, judge.candidate.arrays
    of_op = op is not None and not call.is_trial
    function, arrays = (_spelling(op), "numpy") if op and of_op else ("kernel", arrays)
    is_small = sum(x.size for x in call.arrays()) <= _MOST_SPELLED and not call.varies_state
    is_plain = arrays != "torch" or (
        set(judge.candidate.devices) == {"cpu"} and all(x.flags.c_contiguous for x in call.arrays())
    )
    if not call.label or (is_small and is_plain):
        return Replay(_as(arrays, call, [None] * len(call.arrays())).source(function))
    if arrays == "torch":
        given = judge.candidate.converted(call)
        like = _loading((given.args, given.kwargs) if given.kwargs else given.args)
        source = f"kernel(*{like}[0], **{like}[1])" if given.kwargs else f"kernel(*{like})"
    else:
        given = _as(arrays, call, _saved_arrays(call.arrays()))
        like = spelled((given.args, given.kwargs))
        source = given.source(function)
    options = {"precision": judge.precision, "backward": judge.backward, "seed": judge.seed}
    keywords = "".join(f", {name}={value!r}" for name, value in options.items() if value)
    lines = _loading_state(call, judge) if call.varies_state else []
    lines.append(
        f"decomp.check({repr(op.name) if op else 'reference'}, kernel, like={like}{keywords})"
    )
    return Replay(source, "; ".join(lines))


class Source(str):
    """Python that is spelled as it stands."""

    def __repr__(self) -> str:
        return str(self)


def _as(arrays: str, call: Call, sources: list[str] | list[None]) -> Call:
    """The call with Python for each array: its source, or else its elements."""
    remaining = iter(sources)

    def source(x: Array) -> Source:
        if arrays == "torch":
            elements = spelled(shortest(x)).replace("np.", "torch.")
            shaped = "" if x.size else f".reshape({x.shape})"
            return Source(f"torch.tensor({elements}, dtype=torch.{x.dtype.name}){shaped}")
        found = next(remaining) or spelled(x)
        return Source(f"refs.from_numpy({found})" if arrays == "refs" else found)

    typed = with_torch_constants(call) if arrays == "torch" else call
    return typed.map(source)


def _saved_arrays(arrays: list[Array]) -> list[str]:
    """A dtype that NumPy cannot name in a file is saved as its bits."""
    foreign = [not is_numpys(x.dtype) for x in arrays]
    stored = (
        x.view(dtypes.INFO[x.dtype].bits) if f else x for x, f in zip(arrays, foreign, strict=True)
    )
    np.savez(contents := io.BytesIO(), *stored)
    path = _saved(contents.getvalue(), ".npz")
    views = (f".view({spelled(x.dtype)})" * f for x, f in zip(arrays, foreign, strict=True))
    return [f"np.load({path!r})['arr_{i}']{view}" for i, view in enumerate(views)]


def _loading(contents: object) -> str:
    pytorch.library().save(contents, file := io.BytesIO())
    return f"torch.load({_saved(file.getvalue(), '.pt')!r})"


def _loading_state(call: Call, judge: Judge) -> list[str]:
    lines = []
    for name, each in (("reference", judge.reference.written), ("kernel", judge.candidate)):
        own = {id(x): key for key, x in pytorch.state_of(each.function).items()}
        state = {own[id(x)]: pytorch.to_tensor(call.state[key]) for key, x in each.state.items()}
        lines.append(f"{name}.load_state_dict({_loading(state)}, strict=False)")
    return lines


def _saved(contents: bytes, suffix: str) -> str:
    """The path of a temporary file that is named for its contents, so that a rerun adds none."""
    digest = hashlib.sha256(contents).hexdigest()[:12]
    path = Path(tempfile.gettempdir(), f"primref-{digest}{suffix}")
    write_whole(path, contents, private=True)
    return str(path)


def _spelling(op: Op) -> str:
    """How a pasted call names the op."""
    owner: object = refs
    for part in op.name.split("."):
        owner = getattr(owner, part, None)
    if getattr(owner, "op", None) is op:
        return f"refs.{op.name}"
    return f"refs.Tensor.{op.name}" if hasattr(refs.Tensor, op.name) else op.name
