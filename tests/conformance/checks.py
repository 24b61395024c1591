"""The checks. Each takes an entry of the database, a call of it, and a source of random choices."""

import contextlib
import functools
import operator

import numpy as np
import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo

import decomp
import refs
from refs.core import as_tensor
from tests.conformance import catalogue
from tests.conformance.catalogue import function_named, method_named, program_of
from tests.conformance.comparison import (
    Call,
    MismatchError,
    by_formula,
    compare,
    described,
    in_double,
    lacks_kernel,
    require_same,
    run_eager,
)
from tests.conformance.conversion import (
    OutOfScopeError,
    is_tensor,
    leaves,
    tensors,
    to_numpy,
    to_refs,
    to_torch,
    with_tensors,
)


def _is_initialised(info):
    return "empty" not in info.name


def _with_ties_undone(program, position):
    """`program`, with each index replaced by the rank of the value that it points at."""

    def untied(lib, x, *args, **kwargs):
        result = program(lib, x, *args, **kwargs)
        indices = tensors(result)[-1]
        if not x.ndim or (is_tensor(result) and not indices.ndim) or kwargs.get("stable"):
            return result
        dim = args[position] if position < len(args) else kwargs.get("dim", -1)
        places = to_numpy(indices if indices.ndim == x.ndim else indices.unsqueeze(dim))
        assert (np.diff(np.sort(places, dim), axis=dim) > 0).all(), "an index repeats"
        elements = np.take_along_axis(to_numpy(x), places, dim)
        to_numpy(indices)[...] = np.searchsorted(np.unique(_real(x)), _real(elements)).reshape(
            indices.shape
        )
        return result

    return untied


def _real(x):
    return (to_numpy(x) if is_tensor(x) else x).astype(np.float64)


#: The ops that may point at any of equal elements, with the position of their dim after the input.
_FREE_AMONG_TIES = {"topk": 1, "kthvalue": 1, "median": 0, "sort": 0, "argsort": 0}


def _compare(info, program, call, **options):
    if info.name in _FREE_AMONG_TIES:
        program = _with_ties_undone(program, _FREE_AMONG_TIES[info.name])
    witnesses = [] if catalogue.is_respelled(info) else [by_formula(info.name, call)]
    compare(program, call, values=_is_initialised(info), witnesses=witnesses, **options)


def check_call(info, call, rng):
    """The function gives eager's result or raises eager's class of error."""
    _compare(info, program_of(info), call)


def check_error(info, call, rng):
    """So it does for a call that is meant to fail, unless only for a number in place of a tensor.

    Every op of ours takes numbers, so those calls are not judged.
    """
    numbers_for_tensors = isinstance(info, BinaryUfuncInfo) and len(tensors(call.args)) < 2
    _compare(
        info,
        program_of(info),
        call,
        excused=lambda error: numbers_for_tensors and isinstance(error, TypeError),
    )


def _eager(info, call):
    """Eager's result for a call that it accepts, and whether that is random."""
    try:
        result, _, random = run_eager(program_of(info), call)
    except Exception as error:
        raise OutOfScopeError from error
    return result, random


def _is_no_such_form(error):
    return isinstance(error, TypeError) or lacks_kernel(error)


def _forms(info, call):
    """The other ways to spell a call: each with its name, its program and its arguments."""
    name, (first, *rest) = info.name, call.args
    if info.supports_out and "out" not in call.kwargs:
        result, _ = _eager(info, call)
        for form, blank in (("out=", torch.zeros_like), ("empty out=", lambda x: x.new_empty(0))):
            if tensors(result):
                out = with_tensors(result, map(blank, tensors(result)))
                yield form, program_of(info), Call(call.args, call.kwargs | {"out": out})
    if catalogue.is_respelled(info):
        return
    for alias in info.aliases:
        if catalogue.is_function(alias.name):
            yield alias.name, function_named(alias.name), call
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


@contextlib.contextmanager
def _part(name):
    """One of several comparisons for a call. A failure is named after it."""
    try:
        yield
    except OutOfScopeError:
        pass
    except Exception as error:
        raise MismatchError(f"{name}: {described(error)}") from error


def check_forms(info, call, rng):
    """So do its aliases, methods, operators, and in-place and `out=` forms."""
    for form, program, arguments in _forms(info, call):
        with _part(form):
            _compare(info, program, arguments, excused=_is_no_such_form)


def _of_tensors(program, lib, arguments):
    """The program as a function of the tensors among its arguments."""

    def function(*given):
        args, kwargs = with_tensors(arguments, given)
        return program(lib, *args, **kwargs)

    return function


def _direction(x, rng):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    return torch.randn(x.shape, dtype=x.dtype, generator=generator)


def _differentiated(info, call):
    """The op as a function of the tensors that require grad, to its floating results."""
    chosen = [i for i, x in enumerate(tensors(call)) if x.requires_grad]

    def prepare(lib, arguments):
        given = tensors(arguments)

        def function(*primals):
            replaced = dict(enumerate(given)) | dict(zip(chosen, primals, strict=True))
            result = _of_tensors(program_of(info), lib, arguments)(*replaced.values())
            return tuple(x for x in tensors(result) if x.is_floating_point() or x.is_complex())

        return function, [given[i] for i in chosen]

    return prepare


def check_gradients(info, call, rng):
    """Reverse and forward mode give eager's derivatives, along random directions."""
    prepare = _differentiated(info, call)

    def reverse(lib, arguments, cotangents):
        function, primals = prepare(lib, arguments)
        primals = [x.detach().requires_grad_() for x in primals]
        pairs = [p for p in zip(function(*primals), cotangents, strict=True) if p[0].requires_grad]
        found = [None] * len(primals)
        if pairs:
            results, directions = zip(*pairs, strict=True)
            found = lib.autograd.grad(results, primals, directions, allow_unused=True)
        return [lib.zeros_like(x) if g is None else g for x, g in zip(primals, found, strict=True)]

    def forward(lib, arguments, tangents):
        function, primals = prepare(lib, arguments)
        return lib.func.jvp(function, tuple(x.clone() for x in primals), tuple(tangents))[1]

    result, random = _eager(info, call)
    results = [x for x in tensors(result) if x.is_floating_point() or x.is_complex()]
    primals = prepare(torch, call)[1]
    modes = [(reverse, results), *([(forward, primals)] if info.supports_forward_ad else [])]
    for mode, like in modes if primals and results else ():
        arguments = Call((call, [_direction(x, rng) for x in like]), {})
        with _part(mode.__name__):  # Where eager has no derivative, there is none to compare with.
            compare(mode, arguments, aliasing=False, values=not random, excused=lambda error: True)


def _against_direct(info, call, runs):
    """Hold each result of `runs(function, fresh)` to that of a direct call on `fresh()` tensors."""
    program = program_of(info)
    values = _is_initialised(info) and not _eager(info, call)[1]
    function = _of_tensors(program, refs, to_refs(call))
    want = function(*tensors(to_refs(call)))
    for got in runs(function, lambda: tensors(to_refs(call))):
        require_same(got, want, values=values, witnesses=[in_double(program, call)])


def check_plan(info, call, rng):
    """Later calls, which replay a cached plan, give what the first gave and alias alike."""
    _against_direct(info, call, lambda function, fresh: [function(*fresh()) for _ in range(2)])
    check_call(info, call, rng)


def check_lowered(info, call, rng):
    """The graph, lowered to prims, gives what the direct call gives."""

    def runs(function, fresh):
        graph = decomp.lower(decomp.trace(function, *fresh()), "prims")
        if left := [name for name in graph.op_counts() if not name.startswith("prims.")]:
            raise MismatchError(f"the lowered graph still has {left}")
        yield graph(*fresh())

    if all(x.is_contiguous() and not x.storage_offset() for x in tensors(call)) or (
        "strided" not in info.name  # A graph's inputs have no memory beyond their own elements.
    ):
        _against_direct(info, call, runs)


def _rolled(x):
    array = to_numpy(x)
    return to_torch(np.roll(array, 1) if array.ndim else array)


def _stacked(arrays, axis=0):
    return as_tensor(np.stack([to_numpy(x) for x in arrays], axis))


def check_vmap(info, call, rng):
    """vmap gives what a loop gives: over all operands, and over the last dim of one."""
    program, given = program_of(info), tensors(call)
    result, random = _eager(info, call)
    if not given or not all(map(is_tensor, leaves(result))) or not tensors(result):
        raise OutOfScopeError
    last = rng.randrange(len(given))
    for dims in ([0] * len(given), [-1 if i == last else None for i in range(len(given))]):
        first = [x.clone(memory_format=torch.contiguous_format) for x in given]
        second = [x if dim is None else _rolled(x) for x, dim in zip(first, dims, strict=True)]
        try:
            other, _, _ = run_eager(program, with_tensors(call, second))
            require_same(other, result, values=False)
        except Exception:  # Moving the elements made the call invalid, or changed a shape.
            second = first
        batch = [
            x if dim is None else to_torch(_stacked((x, y), dim))
            for x, y, dim in zip(first, second, dims, strict=True)
        ]

        def mapped_over(lib, arguments, operands, dims=dims):
            function = _of_tensors(program, lib, arguments)
            return lib.vmap(function, tuple(dims), randomness="different")(*operands)

        try:
            got = mapped_over(refs, *to_refs((call, batch)))
        except RuntimeError:
            if _eager_refuses(mapped_over, Call((call, batch), {})):
                continue
            raise
        function = _of_tensors(program, refs, to_refs(call))
        loop = [function(*to_refs(example)) for example in (first, second)]
        want = [_stacked(pair) for pair in zip(*map(tensors, loop), strict=True)]
        exact = [in_double(program, with_tensors(call, example)) for example in (first, second)]
        require_same(
            tensors(got),
            want,
            values=_is_initialised(info) and not random,
            witnesses=[functools.partial(_stacked_witness, exact)],
            what=f"with in_dims={dims}, result",
        )


def _stacked_witness(witnesses, index, *_):
    found = [witness(index) for witness in witnesses]
    return None if any(x is None for x in found) else np.stack(found)


def _eager_refuses(program, call):
    try:
        run_eager(program, call)
    except RuntimeError:
        return True
    return False
