"""The ways to run a program. Each takes it, `views`, and the bases that the arguments are views of.

The first few run on either library. What a route returns is compared, and so are the bases.
"""

import functools

import sympy

import decomp
import refs


def _copies(bases):
    return [x.clone() for x in bases]


def direct(program, views, bases):
    return program(*views(*bases))


def looped(program, views, bases, in_dims):
    """The results for each example of a batch of two."""
    batch = list(zip(views(*bases), in_dims, strict=True))
    return [program(*(x if d is None else x.select(d, i) for x, d in batch)) for i in range(2)]


def _loss(program, views, *bases):
    """A number that depends on every floating result, and on what was written to the arguments."""
    results = program(*views(*bases))
    return sum(x.sin().sum() for x in (*results, *bases) if x.is_floating_point()), results


def backward(program, views, bases, as_leaves=False):
    """The results, and the gradients of `_loss`. Unless `as_leaves`, arguments may be written."""
    leaves = [x.requires_grad_() for x in bases if x.is_floating_point()]
    loss, results = _loss(program, views, *(bases if as_leaves else _copies(bases)))
    loss.backward()
    return results, [x.grad for x in leaves]


def along_cosines(results, gradients, bases):
    """What `forward` must give, from what `backward` gave."""
    floats = [x.detach() for x in bases if x.is_floating_point()]
    slope = sum((g * x.cos()).sum() for g, x in zip(gradients, floats, strict=True))
    return _floats_only(slope.double(), results)[::-1]


def planned(program, views, bases):
    for _ in range(2):
        direct(program, views, _copies(bases))
    return direct(program, views, bases)


def planned_backward(program, views, bases):
    for _ in range(3):
        backward(program, views, _copies(bases))
    return backward(program, views, bases)


class Graphs:
    """The graphs of a program, each made once. `example` is the call that it is traced with."""

    def __init__(self, program, example):
        self.program, self.example = program, example

    @functools.cached_property
    def traced(self):
        return decomp.trace(self.program, *self.example)

    @functools.cached_property
    def prims(self):
        return decomp.lower(self.traced, "prims")

    @functools.cached_property
    def minimal(self):
        return decomp.lower(self.traced, "minimal")

    @functools.cached_property
    def jitted(self):
        function = decomp.jit(self.program)
        function(*self.example)
        return function


def specs(inputs):
    """TensorSpecs from pairs of dims and the name of a dtype. A string is a symbolic size."""
    return [
        decomp.TensorSpec(
            tuple(sympy.Symbol(n) if isinstance(n, str) else n for n in dims), getattr(refs, dtype)
        )
        for dims, dtype in inputs
    ]


def vmapped(program, views, bases, in_dims):
    results = refs.vmap(program, in_dims)(*views(*bases))
    return [tuple(x[i] for x in results) for i in range(2)]


def _of_floats(program, views, bases):
    """`_loss` as a function of the floating bases, and those."""

    def function(*given):
        remaining = iter(given)
        own = [next(remaining) if x.is_floating_point() else x for x in bases]
        return _loss(program, views, *_copies(own))

    return function, tuple(x for x in bases if x.is_floating_point())


def forward(program, views, bases):
    """The results, and the derivative of `_loss` along the cosines of the bases."""
    function, primals = _of_floats(program, views, bases)
    (_, results), (slope, _) = refs.func.jvp(
        lambda *given: _floats_only(*function(*given)), primals, tuple(x.cos() for x in primals)
    )
    return results, slope.double()


def _floats_only(loss, results):
    return loss, [x for x in results if x.is_floating_point()]


def lowered_gradient(program, views, bases):
    """The gradients of `_loss`, by the lowered graph of `func.grad`."""
    function, primals = _of_floats(program, views, bases)
    gradient = refs.func.grad(lambda *given: function(*given)[0], tuple(range(len(primals))))
    return list(decomp.lower(decomp.trace(gradient, *primals))(*primals))
