"""Results lie in memory as PyTorch's do. The strides are those that PyTorch 2.13 gives."""

import pytest

import decomp
import refs
from refs.func import jvp, vmap

F = refs.nn.functional
INDEX = refs.tensor([0, 2])
COLUMN_MAJOR = {
    "x.sort(0).values": (1, 3),
    "x.argsort()": (1, 3),
    "x.index_fill(0, INDEX, 1)": (1, 3),
    "x.index_put((INDEX,), refs.ones(4))": (1, 3),
    "x.put(INDEX, refs.ones(2))": (1, 3),
    "x.select_scatter(refs.ones(4), 0, 1)": (1, 3),
    "x.diff()": (1, 3),
    "x.diff(prepend=x)": (7, 1),
    "F.normalize(x)": (1, 3),
    "F.glu(x)": (1, 3),
    "F.mse_loss(x, refs.ones(3, 4), reduction='none')": (1, 3),
    "F.kl_div(x, refs.ones(3, 4), reduction='none')": (4, 1),
    "refs.max(x, refs.ones(3, 4))": (1, 3),
    "refs.polar(x, x)": (1, 3),
    "refs.rsub(x, refs.ones(3, 4))": (4, 1),
    "x.masked_fill(x > 0, 1)": (4, 1),
    "x.rot90(4)": (4, 1),
    "x[:, :, None].expand(3, 4, 2).clone().permute(2, 1, 0)[INDEX * 0]": (12, 3, 1),
    "x + refs.ones(3, 4)": (1, 3),
    "x.cfloat() * 2j": (1, 3),
    "x.cfloat().angle()": (4, 1),
    "x.long().isnan()": (1, 3),
    "x.cfloat().conj()": (1, 3),
    "F.huber_loss(x[0], x, reduction='none')": (4, 1),
    "2**x": (4, 1),
    "x[:1].expand(3, 4).double()": (4, 1),
    "x[:1].long().expand(3, 4).erf()": (4, 1),
    "refs.stack([x.expand(2, 3, 4).clone()] * 2, 2)": (24, 8, 4, 1),
}
CHANNELS_LAST = {
    "F.conv2d(x, refs.ones(5, 4, 3, 3))": (80, 1, 20, 5),
    "F.batch_norm(x, None, None, training=True)": (144, 1, 24, 4),
    "F.interpolate(x, size=2)": (16, 1, 8, 4),
    "F.pad(x, (1, 0))": (168, 1, 28, 4),
    "F.pad(x, (1, 0, 0, 0), 'circular')": (168, 42, 7, 1),
    "refs.stack([x, x])": (288, 144, 1, 24, 4),
    "x[INDEX * 0]": (144, 1, 24, 4),
}


def cases():
    for source, strides in COLUMN_MAJOR.items():
        yield pytest.param(source, refs.rand(4, 3).t(), strides, id=source)
    for source, strides in CHANNELS_LAST.items():
        yield pytest.param(source, refs.rand(2, 6, 6, 4).permute(0, 3, 1, 2), strides, id=source)


@pytest.mark.parametrize(("source", "x", "strides"), list(cases()))
def test_a_result_has_pytorchs_strides_by_every_route(source, x, strides):
    seen = []

    def function(x):
        result = eval(source)
        seen.append(result.stride())
        return result.float()

    results = [function(x) for _ in range(4)]  # The last ones replay a plan.
    results += [function(x.detach().requires_grad_()) for _ in range(4)]
    results += [jvp(function, (x,), (x,))[0], decomp.trace(function, x)(x)]
    assert seen == [strides] * 10
    assert all(refs.allclose(result, results[0]) for result in results)


def test_a_reordered_result_is_no_view():
    assert refs.ones(4, 3).t().sort().values._base is None


def test_each_example_of_a_batch_has_its_own_order():
    def is_contiguous(x):
        return refs.tensor(x.t().sort().values.t().is_contiguous(), dtype=refs.bool)

    assert vmap(is_contiguous, out_dims=None)(refs.ones(1, 3, 4))


def test_nonzero_is_column_major():
    found = refs.tensor([[1, 0, 1], [0, 1, 0]]).nonzero()
    assert (found.tolist(), found.stride()) == ([[0, 0], [0, 2], [1, 1]], (1, 3))


def test_an_array_has_an_order_too():
    assert refs.sort(refs.ones(4, 3).numpy().T).values.stride() == (1, 3)


def test_out_keeps_its_own_order():
    out = refs.empty(3, 3)
    assert refs.diff(refs.ones(4, 3).t(), out=out).stride() == (3, 1)


@pytest.mark.parametrize("op", [refs.exp, refs.msort, lambda x, out: refs.max(x, x, out=out)])
def test_an_out_that_is_resized_takes_the_order_of_the_result(op):
    def function(x):
        out = op(x, out=refs.empty(0))
        assert out.stride() == (1, 3) and out._base is None
        out.reshape(-1).zero_()  # A copy, so this changes nothing.
        return out

    x = refs.rand(4, 3).t()
    assert refs.equal(function(x), op(x, out=refs.empty(3, 4)))
    assert refs.equal(decomp.trace(function, x)(x), function(x))


def test_the_gradient_of_a_leaf_lies_as_the_leaf_does():
    x = refs.ones(4, 3).t().requires_grad_()
    (x @ refs.ones(4)).sum().backward()
    assert x.grad.stride() == (1, 3)
