"""What all random ops share: seeds, generators, vmap's three modes, gradients and errors."""

import math

import numpy as np
import pytest

import refs
from refs.core.ref import REFS
from refs.nn import functional as F

#: Each op by the name of its ref, as a function of 64 halves and of its options.
DRAWS = {
    "bernoulli": refs.bernoulli,
    "bernoulli of a number": lambda x, **kw: x.clone().bernoulli_(0.5, **kw),
    "bernoulli of a tensor": lambda x, **kw: x.clone().bernoulli_(x, **kw),
    "cauchy": lambda x, **kw: x.clone().cauchy_(**kw),
    "exponential": lambda x, **kw: x.clone().exponential_(**kw),
    "geometric": lambda x, **kw: x.clone().geometric_(0.5, **kw),
    "log_normal": lambda x, **kw: x.clone().log_normal_(**kw),
    "multinomial": lambda x, **kw: refs.multinomial(x, 32, **kw),
    "multinomial with replacement": lambda x, **kw: refs.multinomial(x, 32, True, **kw),
    "normal": lambda x, **kw: refs.normal(x, x, **kw),
    "normal of a mean": lambda x, **kw: refs.normal(x, 1.0, **kw),
    "normal of a std": lambda x, **kw: refs.normal(0.0, x, **kw),
    "normal of numbers": lambda x, **kw: refs.normal(0.0, 1.0, (64,), **kw),
    "normal_functional": lambda x, **kw: x.clone().normal_(**kw),
    "poisson": lambda x, **kw: refs.poisson(refs.ones(64), **kw),
    "rand": lambda x, **kw: refs.rand(64, **kw),
    "rand_like": refs.rand_like,
    "randint": lambda x, **kw: refs.randint(9, (64,), **kw),
    "randint_like": lambda x, **kw: refs.randint_like(x, 2, 9, **kw),
    "randn": lambda x, **kw: refs.randn(8, 8, **kw),
    "randn_like": refs.randn_like,
    "random": lambda x, **kw: x.clone().random_(**kw),
    "random to": lambda x, **kw: x.clone().random_(9, **kw),
    "random from and to": lambda x, **kw: x.clone().random_(2, 9, **kw),
    "randperm": lambda x, **kw: refs.randperm(64, **kw),
    "uniform": lambda x, **kw: x.clone().uniform_(**kw),
}
DROPOUTS = {
    f"nn.functional.{name}": lambda x, name=name, shape=shape: getattr(F, name)(
        x.view(shape), training=True
    )
    for name, shape in {
        "dropout": (64,),
        "dropout1d": (64, 1),
        "dropout2d": (8, 8, 1, 1),
        "dropout3d": (64, 1, 1, 1),
        "alpha_dropout": (64,),
        "feature_alpha_dropout": (8, 8),
    }.items()
}
EVERY = DRAWS | DROPOUTS


def halves(*batch):
    return refs.full((*batch, 64), 0.5)


def test_the_table_has_every_random_ref():
    modules = ("refs.sampling.", "refs.nn.functional.dropout")
    assert {n for n, op in REFS.items() if op.body.__module__.startswith(modules)} <= set(EVERY)


@pytest.mark.parametrize("name", EVERY)
def test_a_seed_repeats_the_stream_with_and_without_a_cached_plan(name):
    runs = []
    for _ in range(2):
        refs.manual_seed(3)
        runs.append([EVERY[name](halves()).numpy().tobytes() for _ in range(4)])
    assert runs[0] == runs[1] and len(set(runs[0])) == 4


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_is_a_stream_of_its_own(name):
    own = refs.Generator().manual_seed(3)
    refs.manual_seed(3)
    drawn = [DRAWS[name](halves(), generator=own).tolist() for _ in range(4)]
    assert drawn == [DRAWS[name](halves()).tolist() for _ in range(4)]


@pytest.mark.parametrize("name", EVERY)
def test_vmap_bans_a_draw_by_default_even_on_unbatched_inputs(name):
    for function in (EVERY[name], lambda _: EVERY[name](halves())):
        with pytest.raises(RuntimeError, match=r"random.*'same'.*'different'"):
            refs.vmap(function)(halves(3))


@pytest.mark.parametrize("randomness, distinct", [("same", 1), ("different", 3)])
@pytest.mark.parametrize("name", EVERY)
def test_vmap_shares_one_draw_or_draws_for_each_example(name, randomness, distinct):
    refs.manual_seed(0)
    batch = refs.vmap(EVERY[name], randomness=randomness)(halves(3)).numpy()
    assert batch.shape == (3, *EVERY[name](halves()).shape)
    assert len({example.tobytes() for example in batch}) == distinct


@pytest.mark.parametrize(
    "draw", [refs.bernoulli, refs.poisson, lambda x: refs.normal(x, x), lambda x: x.uniform_()]
)
def test_a_draw_has_a_gradient_of_zero(draw):
    x = halves().requires_grad_()
    draw(x * 1).sum().backward()
    assert x.grad.tolist() == [0] * 64


def test_the_gradient_of_dropout_is_its_mask():
    x = refs.ones(64, requires_grad=True)
    y = F.dropout(x, 0.5)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()


def test_dropout_outside_training_is_its_input_and_writes_nothing():
    x = refs.ones(2, requires_grad=True)
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, training=False, inplace=True) is x and x._version == 0


def test_dropout_of_everything_is_a_product_with_zero():
    np.testing.assert_array_equal(F.dropout(refs.tensor([2, math.inf]), 1), [0, math.nan])


def test_a_draw_like_a_tensor_has_its_strides():
    assert refs.rand_like(refs.ones(2, 3).t()).stride() == (1, 3)


def test_bounds_are_taken_by_pytorchs_names():
    assert refs.randint(low=4, high=5, size=(1,)).tolist() == [4]
    assert refs.randint(high=1, size=(1,)).tolist() == [0]
    assert refs.ones(1).random_(**{"from": 4, "to": 5}).tolist() == [4]
    assert refs.ones(1).uniform_(**{"from": 4, "to": 4}).tolist() == [4]


def test_out_gives_a_draw_its_dtype():
    out = refs.zeros(0, dtype=refs.float64)
    assert refs.rand(3, out=out) is out and out.shape == (3,)
    assert (out != out.float()).all()


def ones(*shape, dtype=None):
    return refs.ones(shape, dtype=dtype)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: ones(2).uniform_(2, 1), RuntimeError, "from <= to"),
        (lambda: ones(2).uniform_(-3e38, 3e38), RuntimeError, "out of bounds"),
        (lambda: ones(2).normal_(0, -1), RuntimeError, "std must be >= 0"),
        (lambda: ones(2).cauchy_(0, 0), RuntimeError, "sigma must be > 0"),
        (lambda: ones(2).exponential_(math.nan), RuntimeError, "lambd must be > 0"),
        (lambda: ones(2).geometric_(1), RuntimeError, r"in \(0, 1\)"),
        (lambda: ones(2).bernoulli_(ones(3, 2)), RuntimeError, "does not fit"),
        (lambda: ones(1).expand(2).normal_(), RuntimeError, "expanded"),
        (lambda: ones(2, dtype=refs.int8).random_(129), RuntimeError, "out of bounds"),
        (lambda: refs.randint(3, 3, (1,)), RuntimeError, "less than"),
        (lambda: refs.randint(3, 2), TypeError, "size"),
        (lambda: refs.randint(1.5, (2,)), TypeError, "ints"),
        (lambda: refs.rand(2, dtype=refs.int64), NotImplementedError, "int64"),
        (lambda: refs.randn(-1), RuntimeError, "negative"),
        (lambda: refs.randperm(257, dtype=refs.uint8), RuntimeError, "cannot count"),
        (lambda: refs.bernoulli(ones(2) * 2), RuntimeError, r"in \[0, 1\]"),
        (lambda: refs.poisson(-ones(2)), RuntimeError, "rate"),
        (lambda: refs.poisson(ones(2) * math.inf), RuntimeError, "rate"),
        (lambda: refs.normal(0.0, -ones(2)), RuntimeError, "std"),
        (lambda: refs.normal(0.0, 1.0), TypeError, "size"),
        (lambda: refs.multinomial(ones(2), 3), RuntimeError, "cannot draw 3"),
        (lambda: refs.multinomial(ones(2) * 0, 1), RuntimeError, "positive weight"),
        (lambda: refs.multinomial(ones(2) * math.nan, 1), RuntimeError, "finite"),
        (lambda: F.dropout(ones(2), 1.5, False), ValueError, "between 0 and 1"),
    ],
)
def test_a_bad_argument_is_refused_on_every_call(call, error, words):
    for _ in range(4):
        with pytest.raises(error, match=words):
            call()
