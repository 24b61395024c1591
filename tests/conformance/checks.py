"""The checks. Each yields the trials for an entry of the database and one call of it."""

import functools
import operator

import numpy as np
import torch
from torch.testing._internal.common_utils import noncontiguous_like
from torch.testing._internal.opinfo.core import gradcheck_wrapper_hermitian_input

import decomp
import refs
from prims.traits import Rounding
from refs.core.ref import REFS
from tests.conformance import catalogue, gauges
from tests.conformance.catalogue import function_named, method_named, program_of
from tests.conformance.comparison import Aspect, Call, Trial, lacks_kernel, run_eager
from tests.conformance.conversion import (
    OutOfScopeError,
    is_tensor,
    leaves,
    mapped,
    tensors,
    to_numpy,
    to_refs,
    to_torch,
    with_tensors,
)


def _with_ties_undone(program, dim):
    """`program`, with each index replaced by the rank of the value that it points at."""

    def untied(lib, x, *args, **kwargs):
        values = to_numpy(x).astype(np.float64)
        result = program(lib, x, *args, **kwargs)
        indices = to_numpy(tensors(result)[-1])
        places = indices if indices.ndim == x.ndim else np.expand_dims(indices, dim)
        assert (np.diff(np.sort(places, dim), axis=dim) > 0).all(), "an index repeats"
        assert (places >= 0).all(), "an index is negative"
        ranks = np.searchsorted(np.unique(values), np.take_along_axis(values, places, dim))
        indices[...] = ranks.reshape(indices.shape)
        return result

    return untied


def _represented(name, program):
    return lambda lib, *args, **kwargs: gauges.represent(name, lib, program(lib, *args, **kwargs))


def _dim_with_ties(op, call):
    """The dim along which a call may point at any of equal elements, or None."""
    try:
        named = op.arguments(call.args, {k: v for k, v in call.kwargs.items() if k != "out"})
    except TypeError:
        return None
    return named["dim"] if named["input"].ndim and not named.get("stable") else None


def _trial(info, call, program=None, route=None, aspects=Aspect.USUAL, **options):
    """A trial of the op's own results, with the freedoms that its declaration gives it."""
    program = program or program_of(info)
    route, op = route or program, REFS.get(info.name)
    if op and op.traits.rounding is Rounding.NEVER:
        aspects |= Aspect.EXACTNESS
    if op and op.traits.ties and (dim := _dim_with_ties(op, call)) is not None:
        program, route = (_with_ties_undone(x, dim) for x in (program, route))
    program, route = (_represented(info.name, x) for x in (program, route))
    if catalogue.is_uninitialised(info):
        aspects &= ~Aspect.VALUES
    formula = None if catalogue.is_respelled(info) else info.name
    return Trial(program, call, aspects, route=route, formula=formula, **options)


def _eager(info, call):
    """Eager's result for a call that it accepts."""
    try:
        return run_eager(program_of(info), call)[0]
    except Exception as error:
        raise OutOfScopeError from error


def _whatever(error):
    return True


def _of_tensors(program, lib, arguments):
    """The program as a function of the tensors among its arguments."""

    def function(*given):
        args, kwargs = with_tensors(arguments, given)
        return program(lib, *args, **kwargs)

    return function


def direct(info, call, rng):
    """The function gives eager's result or raises eager's class of error."""
    yield _trial(info, call)


def noncontiguous(info, call, rng):
    """So it does when each tensor has gaps in memory."""
    yield _trial(info, Call(*with_tensors(call, map(noncontiguous_like, tensors(call)))))


def _is_no_such_form(error):
    return isinstance(error, TypeError) or lacks_kernel(error)


def _spellings(info, call):
    """The other ways to spell a call: each with its name, its program and its arguments."""
    name, (first, *rest) = info.name, call.args
    if info.supports_out and "out" not in call.kwargs:
        result = _eager(info, call)
        for form, blank in (("out=", torch.zeros_like), ("empty out=", lambda x: x.new_empty(0))):
            if tensors(result):
                out = with_tensors(result, map(blank, tensors(result)))
                yield form, program_of(info), Call(call.args, call.kwargs | {"out": out})
    if catalogue.is_respelled(info):
        return
    for alias in info.aliases:
        if catalogue.is_function(alias.name):
            yield alias.name, function_named(alias.name.removeprefix("torch.")), call
    if catalogue.is_function(f"{name}_"):
        yield f"{name}_", function_named(f"{name}_"), call
    if name.startswith("nn.functional.") and info.inplace_variant and len(rest) < 3:
        yield "inplace=", program_of(info), Call(call.args, call.kwargs | {"inplace": True})
    if not is_tensor(first):
        return
    names = [name, *(alias.name for alias in info.aliases)]
    for method in (*names, *(f"{n}_" for n in names)):
        if hasattr(torch.Tensor, method) and catalogue.is_function(name):
            yield f".{method}", method_named(method), call
    for symbol in (info.operator_variant, info.inplace_operator_variant):
        if symbol and not call.kwargs and len(rest) == (symbol not in (operator.abs, operator.neg)):
            yield symbol.__name__, lambda lib, *args, symbol=symbol: symbol(*args), call


def forms(info, call, rng):
    """So do its aliases, methods, operators, and in-place and `out=` forms."""
    for form, program, arguments in _spellings(info, call):
        yield _trial(info, arguments, program, part=form, skips=_is_no_such_form)


def _inexact(result):
    return tuple(x for x in tensors(result) if x.is_floating_point() or x.is_complex())


def _direction(x, rng):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    return torch.randn(x.shape, dtype=x.dtype, generator=generator)


def _differentiated(info, chosen, lib, arguments):
    """The op as a function from the `chosen` tensors to its inexact results, and those tensors."""
    given = tensors(arguments)

    def function(*primals):
        replaced = dict(enumerate(given)) | dict(zip(chosen, primals, strict=True))
        result = _of_tensors(program_of(info), lib, arguments)(*replaced.values())
        return _inexact(gauges.invariants(info.name, result))

    return function, [given[i] for i in chosen]


def gradients(info, call, rng):
    """Reverse and forward mode give eager's derivatives, along random directions."""
    chosen = [i for i, x in enumerate(tensors(call)) if x.requires_grad]
    # Such an op is defined only at Hermitian matrices, and so only along them.
    if is_hermitian := info.gradcheck_wrapper is gradcheck_wrapper_hermitian_input:
        call = call._replace(args=(call.args[0] + call.args[0].mH, *call.args[1:]))

    def reverse(lib, arguments, cotangents):
        function, primals = _differentiated(info, chosen, lib, arguments)
        primals = [x.detach().requires_grad_() for x in primals]
        pairs = [p for p in zip(function(*primals), cotangents, strict=True) if p[0].requires_grad]
        found = [None] * len(primals)
        if pairs:
            results, directions = zip(*pairs, strict=True)
            found = lib.autograd.grad(results, primals, directions, allow_unused=True)
        return [lib.zeros_like(x) if g is None else g for x, g in zip(primals, found, strict=True)]

    def forward(lib, arguments, tangents):
        function, primals = _differentiated(info, chosen, lib, arguments)
        tangents = [t + t.mH for t in tangents] if is_hermitian else tangents
        return lib.func.jvp(function, tuple(x.clone() for x in primals), tuple(tangents))[1]

    results = _inexact(gauges.invariants(info.name, _eager(info, call)))
    primals = [tensors(call)[i] for i in chosen]
    modes = [(reverse, results), *([(forward, primals)] if info.supports_forward_ad else [])]
    for mode, like in modes if primals and results else ():
        arguments = Call((call, [_direction(x, rng) for x in like]), {})
        # Where eager has no derivative, there is none to compare with.
        yield Trial(mode, arguments, Aspect.VALUES, mode.__name__, skips=_whatever)


def planned(info, call, rng):
    """So does a third call, which replays a cached plan."""
    program = program_of(info)

    def third(lib, *args, **kwargs):
        for earlier, named in (to_refs(call), to_refs(call)):
            program(lib, *earlier, **named)
        return program(lib, *args, **kwargs)

    yield _trial(info, call, route=third)


def lowered(info, call, rng):
    """So does its graph, lowered to prims."""

    def through_prims(lib, *args, **kwargs):
        function = _of_tensors(program_of(info), lib, (args, kwargs))
        graph = decomp.lower(decomp.trace(function, *tensors(to_refs(call))), "prims")
        left = [name for name in graph.op_counts() if not name.startswith("prims.")]
        assert not left, f"the lowered graph still has {left}"
        return graph(*tensors((args, kwargs)))

    is_plain = all(x.is_contiguous() and not x.storage_offset() for x in tensors(call))
    if "strided" in info.name and not is_plain:
        raise OutOfScopeError("A graph's inputs have no memory beyond their own elements.")
    aspects = Aspect.USUAL & ~Aspect.ALIASING
    yield _trial(info, call, route=through_prims, aspects=aspects, skips=_whatever)


def _rolled(x):
    array = to_numpy(x)
    return to_torch(np.roll(array, 1) if array.ndim else array)


def _shapes(result):
    return [x.shape for x in tensors(result)]


def _mapped_trials(info, call, dims, result):
    """A trial of each of two examples, against its place in the result of one vmap over both."""
    first = [x.clone(memory_format=torch.contiguous_format) for x in tensors(call)]
    second = [x if dim is None else _rolled(x) for x, dim in zip(first, dims, strict=True)]
    try:
        if _shapes(_eager(info, with_tensors(call, second))) != _shapes(result):
            second = first
    except OutOfScopeError:  # Moving the elements made the call invalid.
        second = first
    batch = [
        x if dim is None else torch.stack((x, y), dim)
        for x, y, dim in zip(first, second, dims, strict=True)
    ]

    def over_batch(lib, arguments, operands):
        function = _of_tensors(program_of(info), lib, arguments)
        return lib.vmap(function, tuple(dims), randomness="different")(*operands)

    @functools.cache
    def ours():
        try:
            return over_batch(refs, *to_refs((call, batch)))
        except RuntimeError:
            try:
                run_eager(over_batch, Call((call, batch), {}))
            except RuntimeError as error:
                raise OutOfScopeError("PyTorch's vmap refuses it too.") from error
            raise

    def plain(lib, *args, **kwargs):
        return mapped(lambda x: x, program_of(info)(lib, *args, **kwargs))

    for index, example in enumerate((first, second)):

        def route(lib, *args, index=index, **kwargs):
            return mapped(lambda x: refs.from_numpy(to_numpy(x)[index, ...].copy()), ours())

        aspects, part = Aspect.VALUES | Aspect.ZERO_SIGNS, f"example {index} of in_dims={dims}"
        yield _trial(
            info,
            Call(*with_tensors(call, example)),
            plain,
            route,
            aspects,
            part=part,
            skips=_whatever,
        )


def vmapped(info, call, rng):
    """vmap gives eager's result for each example: over all operands, and over one's last dim."""
    count, result = len(tensors(call)), _eager(info, call)
    if count and tensors(result) and all(map(is_tensor, leaves(result))):
        last = rng.randrange(count)
        for dims in ([0] * count, [-1 if i == last else None for i in range(count)]):
            yield from _mapped_trials(info, call, dims, result)


def _reordered(x, order):
    """A copy of `x` whose dims lie in memory in `order`, outermost first."""
    return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)


def layouts(info, call, rng):
    """The results have eager's strides, however the operands lie in memory, and under jvp too."""
    given = tensors(call)
    if not any(sum(n > 1 for n in x.shape) > 1 for x in (*given, *tensors(_eager(info, call)))):
        return
    orders = {
        "row-major": lambda n: range(n),
        "column-major": lambda n: range(n)[::-1],
        "channels-last": lambda n: [0, *range(2, n), 1] if n > 2 else range(n),
    }
    seen = []
    for part, order in orders.items():
        operands = [_reordered(x, list(order(x.ndim))) for x in given]
        if (strides := [x.stride() for x in operands]) not in seen:
            seen.append(strides)
            arguments = Call(*with_tensors(call, operands))
            yield Trial(program_of(info), arguments, Aspect.STRIDES, part, skips=_whatever)
            if part == "column-major" and info.supports_forward_ad and _inexact(given):
                under_jvp = functools.partial(_under_jvp, info)
                yield Trial(under_jvp, arguments, Aspect.STRIDES, f"{part} jvp", skips=_whatever)


def _under_jvp(info, lib, *args, **kwargs):
    first = next(i for i, x in enumerate(tensors((args, kwargs))) if _inexact(x))
    function, (primal,) = _differentiated(info, [first], lib, (args, kwargs))
    return lib.func.jvp(function, (primal,), (lib.ones_like(primal),))[0]
