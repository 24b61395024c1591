"""Random subscripts and chains of views beside PyTorch's: values, strides, offsets and errors."""

import random

import numpy as np
import pytest
import torch

import refs


def _start(rng):
    shape = [rng.choice([1, 2, 3, 3, 4]) for _ in range(rng.randrange(5))]
    data = np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)
    order = rng.sample(range(len(shape)), len(shape))
    return [module.tensor(data).permute(order) for module in (refs, torch)]


def _item(rng, shape):
    """A function from a library to one item of an index."""
    draw = np.random.default_rng(rng.getrandbits(32))

    def bound():
        return rng.choice([None, None, *range(-5, 6)])

    at = rng.randrange(len(shape) + 1)
    plain = [rng.randint(-2, 2), slice(bound(), bound(), rng.choice([None, 1, 2, 3])), slice(None)]
    plain = rng.choice([*plain, *plain, None, ..., rng.random() < 0.7, [0, -1], []])
    array = rng.choice(
        [
            draw.integers(-2, 2, rng.choice([(), (1,), (2,), (2, 1)])),
            draw.random(shape[at : at + rng.randint(1, 2)]) < 0.6,
        ]
    )
    return (lambda module: module.tensor(array)) if rng.random() < 0.3 else lambda module: plain


def _outcome(function, *args):
    try:
        return function(*args)
    except (IndexError, RuntimeError, ValueError) as error:
        return error


def _assert_alike(ours, theirs, bases, note):
    if isinstance(theirs, Exception):
        assert isinstance(ours, type(theirs)), (note, ours, theirs)
        return
    assert not isinstance(ours, Exception), (note, ours)
    assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist()), note
    is_view = theirs._base is not None and theirs._base is bases[1]
    assert (ours._base is not None and ours._base is bases[0]) == is_view, note
    if is_view and theirs.numel():
        assert (ours.stride(), ours.storage_offset()) == (
            theirs.stride(),
            theirs.storage_offset(),
        ), note


def _indices(rng, shape):
    items = [_item(rng, shape) for _ in range(rng.randrange(4))]
    return [tuple(item(module) for item in items) for module in (refs, torch)]


@pytest.mark.parametrize("seed", range(4))
def test_reading_agrees(seed):
    rng = random.Random(seed)
    for _ in range(500):
        pair = _start(rng)
        indices = _indices(rng, pair[0].shape)
        ours, theirs = (_outcome(x.__getitem__, i) for x, i in zip(pair, indices, strict=True))
        # PyTorch checks no index if the result is empty.
        if not (isinstance(ours, IndexError) and torch.is_tensor(theirs) and not theirs.numel()):
            _assert_alike(ours, theirs, [x._base for x in pair], (pair[0].shape, indices[1]))


@pytest.mark.parametrize("seed", range(4))
def test_writing_agrees(seed):
    rng = random.Random(seed)
    for _ in range(400):
        pair = _start(rng)
        indices = _indices(rng, pair[0].shape)
        place = _outcome(pair[1].__getitem__, indices[1])
        if isinstance(place, Exception) or not place.numel():
            continue
        # Where an index repeats, the same number is then sent each time.
        values = rng.choice([(-place - 1).numpy(), (-place - 1).numpy()[None], np.array(-1.5, "f")])
        for x, index, module in zip(pair, indices, (refs, torch), strict=True):
            x[index] = module.tensor(values)
        assert pair[0].tolist() == pair[1].tolist(), (pair[0].shape, indices[1])


def _view_op(rng, x):
    def dim():
        return rng.randint(-x.ndim - 1, x.ndim)

    return rng.choice(
        [
            ("view", rng.choice([(-1,), (2, -1), (1, -1, 1), (-1, 3), x.shape])),
            ("reshape", rng.choice([(-1,), (2, -1), (1, -1, 1), (-1, 3), x.shape])),
            ("flatten", dim(), dim()),
            ("unflatten", dim(), (1, -1)),
            ("ravel",),
            ("transpose", dim(), dim()),
            ("movedim", dim(), dim()),
            ("squeeze", dim()),
            ("squeeze",),
            ("unsqueeze", dim()),
            (
                "expand",
                [rng.choice([1, 2]), *(rng.choice([n, 2]) if n == 1 else -1 for n in x.shape)],
            ),
            ("narrow", dim(), rng.randint(-2, 2), rng.randint(1, 2)),
            ("select", dim(), rng.randint(-2, 2)),
            ("diagonal", rng.randint(-1, 1), dim(), dim()),
            ("unfold", dim(), rng.randint(1, 2), rng.randint(1, 2)),
            ("as_strided", (2, 2), (rng.randrange(3), 1)),
            ("contiguous",),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_views_agree(seed):
    rng = random.Random(seed)
    for _ in range(200):
        pair = _start(rng)
        bases = [x._base for x in pair]
        for _ in range(6):
            name, *args = _view_op(rng, pair[0])
            ours, theirs = (_outcome(getattr(x, name), *args) for x in pair)
            _assert_alike(ours, theirs, bases, (pair[1].shape, pair[1].stride(), name, args))
            if not isinstance(theirs, Exception) and theirs.numel():
                assert (ours is pair[0]) == (theirs is pair[1]), (name, args)
                pair = ours, theirs
