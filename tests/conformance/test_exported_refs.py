"""The refs that exported models brought in give eager's results, layouts and classes of error."""

import warnings

import pytest
import torch

import refs
from tests.conformance.exporting import arrays, assert_matches, f


def split(call):
    return (call[:-1], call[-1]) if type(call[-1]) is dict else (call, {})


def as_complex(call):
    args, kwargs = split(call)
    return *args, {"return_complex": True} | kwargs


x, z = f(20), torch.complex(f(20), f(20).flip(0))
whole, wide = {"dtype": torch.int64}, {"dtype": torch.float64}
ALIGNED = {"center": False, "align_to_window": True}

#: The arguments of each call. A dict at the end holds keywords.
STFT = [
    (x, 8), (f(2, 20), 8), (f(2, 2, 20), 8), (f(), 8), (x.long(), 8), (x.double(), 7, 3),
    (z, 8), (z, 8, {"onesided": True}), (x, 8, {"onesided": False, "normalized": True}),
    (x, 8, {"return_complex": False}), (x, 8, {"return_complex": None}),
    (z, 8, {"return_complex": None}), (x, 8, {"window": z[:8], "return_complex": None}),
    (x, 0), (x, 3), (x, 3, 1), (x, 21), (x, 21, {"center": False}), (x, 40), (x, 8, -1), (x, 8.0),
    (x, 8, 2, 0), (x, 8, 2, 9), (x, 8, 2, 5), (x, 8, 2, 5, f(8)), (x, 8, 2, None, f(1, 8)),
    (x, 8, 2, 5, f(5, **wide)), (x, 8, 2, 8, f(8, **whole)), (x.half(), 8, 2, 8, f(8)),
    (x, 8, 2, 5, f(5), ALIGNED), (x, 8, 1, 4, f(4), ALIGNED), (x[:6], 8, 1, 4, f(4), ALIGNED),
    (x, 8, {"align_to_window": False}), (x, 8, {"pad_mode": "circular"}), (x, 8, {"pad_mode": "?"}),
]  # fmt: skip
CALLS = {
    "stft": list(map(as_complex, STFT)),
    "hann_window": [(0,), (1,), (2, False), (9,), (-1,), (4.0,), (4, whole), (7, False, wide)],
    "hamming_window": [(1,), (9,), (5, True, 0.3), (5, False, 0.3, 2.0), (-1,)],
    "bilinear": [
        (f(2, 3), f(2, 4), f(5, 3, 4), f(5)), (f(3), f(4), f(5, 3, 4)), (f(), f(), f(5, 1, 1)),
        (f(0, 3), f(0, 4), f(5, 3, 4)), (f(1, 3), f(2, 4), f(5, 3, 4)), (f(3), f(2, 4), f(5, 3, 4)),
        (f(2, 1), f(2, 4), f(5, 3, 4)), (f(3), f(4), f(5, 3)), (f(3), f(4), f(5, 3, 4, 1)),
        (f(3), f(4), f(5, 3, 4), f(1)), (f(3), f(4), f(5, 3, 4), f()),
        (f(3, **wide), f(4), f(5, 3, 4)), (z[:2], z[:5], z.view(2, 2, 5)),
        (f(3, **whole), f(4, **whole), f(5, 3, 4, **whole)), (f(3) > 0, f(4) > 0, f(5, 3, 4) > 0),
    ],
    "_weight_norm": [
        (f(2, 3), f(2, 1)), (f(3, 3), f(3)), (f(2, 3), f(3), 1), (f(2, 3), f(), -1), (f(3), f(3)),
        (f(2, 3, 4), f(1, 3, 1), 1), (f(2, 3, 4), f(1, 3, 1, **wide), -2), (f(), f()),
        (f(2, 3, 4), f(1, 2, 1), 1), (f(2, 3), f(2, 1), 2), (f(2, 3) * 0, f(2, 1)),
        (f(2, 3), f(2, 1, **wide)), (f(2, 3, **whole), f(2, 1, **whole)),
    ],
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "call"), [(name, call) for name, calls in CALLS.items() for call in calls]
)
def test_a_call_gives_what_eager_does(name, call):
    args, kwargs = split(call)
    named = {k: getattr(refs, str(v)[6:]) if k == "dtype" else v for k, v in arrays(kwargs).items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            wanted = getattr(torch, name)(*args, **kwargs)
    except (RuntimeError, IndexError, TypeError) as error:
        # A missing kernel is a NotImplementedError, which is a RuntimeError.
        with pytest.raises(RuntimeError if isinstance(error, RuntimeError) else type(error)):
            getattr(refs, name)(*arrays(args), **named)
        return
    got = getattr(refs, name)(*arrays(args), **named)
    assert_matches(got, wanted, 1e-6)
    assert got.is_contiguous() == wanted.is_contiguous()
