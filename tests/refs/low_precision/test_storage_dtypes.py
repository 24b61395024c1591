import copy
import math
import pickle

import numpy as np
import pytest

import decomp
import prims
import refs
from prims import dtypes
from tests.refs.low_precision.formats import CODES, FORMATS, spelled

EACH_FORMAT = pytest.mark.parametrize("format", FORMATS, ids=lambda x: x.name)
EACH_DTYPE = pytest.mark.parametrize("dtype", sorted(dtypes.STORAGE, key=str), ids=str)
E4M3, MINIMAL = refs.float8_e4m3fn, decomp.TARGETS["minimal"]


def planned(function, x):
    return [function(refs.from_numpy(x)) for _ in range(5)][-1]


def without_float8(function, x):
    """An fp8 argument is passed as its bytes."""
    given, target = x.view(np.uint8) if x.itemsize == 1 else x, dict.fromkeys(MINIMAL, dtypes.ALL)
    return decomp.lower(decomp.trace(lambda y: function(y.view(x.dtype)), given), target)(given)


ROUTES = {
    "without float8": without_float8,
    "direct": lambda function, x: function(refs.from_numpy(x)),
    "planned": planned,
    "lowered": lambda function, x: decomp.lower(decomp.trace(function, x), "minimal")(x),
    "jitted": lambda function, x: decomp.jit(function)(refs.from_numpy(x)),
    "batched": lambda function, x: refs.vmap(function)(refs.from_numpy(x)),
}


@EACH_FORMAT
@pytest.mark.parametrize("route", ROUTES)
def test_every_code_and_every_rounding_boundary(format, route):
    decoded = ROUTES[route](lambda x: x.float(), CODES.view(format.dtype))
    assert spelled(decoded) == spelled(map(format.decoded, range(256)))
    x = format.boundaries()
    codes = ROUTES[route](lambda x: (x * 1).to(format.dtype).view(refs.uint8), x).tolist()
    assert spelled(map(format.decoded, codes)) == spelled(map(format.rounded, x.tolist()))


@EACH_FORMAT
def test_every_source_is_rounded_as_its_float32_is(format):
    halves = np.arange(0, 2**16, 61, dtype=np.uint16)
    sources = [halves.view(refs.float16), halves.view(refs.bfloat16), halves, halves.view(np.int16)]
    sources += [CODES.view(other.dtype) for other in FORMATS]
    sources += [np.array([1.0625 + 1e-12, 1.5 - 1e-12, 1e300]), np.array([-500 + 1j]), CODES > 9]
    for x in map(refs.from_numpy, sources):
        wanted = map(format.rounded, x.float().tolist())
        assert spelled(x.to(format.dtype).float()) == spelled(wanted)


@EACH_FORMAT
def test_numbers_and_writes_are_rounded_as_tensors_are(format):
    numbers = [0.3, -3.0, 0.0, 1e6, -1e39, math.nan]
    wanted = spelled(format.rounded(refs.tensor(x).item()) for x in numbers)
    assigned = refs.zeros(6, dtype=format.dtype)
    for index, number in enumerate(numbers):
        assigned[index] = number
    copied = refs.zeros_like(assigned).copy_(refs.tensor(numbers))
    out = refs.add(refs.tensor(numbers), 0, out=refs.zeros_like(assigned))
    for x in (refs.tensor(numbers, dtype=format.dtype), assigned, copied, out):
        assert spelled(x) == wanted


@EACH_FORMAT
def test_codes_compare_as_their_values_do(format):
    x, values = (
        refs.from_numpy(CODES.view(format.dtype)),
        np.array([*map(format.decoded, range(256))]),
    )
    for name in ("equal", "not_equal", "less", "less_equal", "greater"):
        ours = refs.eq if name == "equal" else getattr(refs, name)
        assert np.array_equal(ours(x[:, None], x), getattr(np, name)(values[:, None], values))
    for name in ("isnan", "isinf", "isfinite"):
        assert np.array_equal(getattr(refs, name)(x), getattr(np, name)(values))
    with pytest.raises(RuntimeError, match="without overflow"):
        refs.lt(x, 1e39)


@EACH_DTYPE
@pytest.mark.parametrize(
    "expression",
    [
        "x.T.reshape(-1)[1::2]", "refs.cat([x, x.flip(0)])", "x[[1, 0], 1:]", "x[x == 2]",
        "x.gather(0, i).scatter(1, i, x)", "refs.where(i > 0, x, 4)", "x.masked_fill(i > 0, 2)",
        "refs.nn.functional.pad(x, (1, 1), value=1)", "refs.nn.functional.embedding(i, x)",
        "pickle.loads(pickle.dumps(x))", "copy.deepcopy(x.T)", "refs.from_dlpack(x.__dlpack__())",
        "refs.from_numpy(x.numpy())", "x.float().type(x.type())", "refs.ones_like(x)", "x * x",
    ],
)  # fmt: skip
def test_values_are_moved_as_float32s_are(dtype, expression):
    x, names = refs.tensor([[1.0, 2], [4, 8]]), {"refs": refs, "pickle": pickle, "copy": copy}
    names["i"] = refs.tensor([[1, 0], [0, 1]])
    got, wanted = (eval(expression, names | {"x": y}) for y in (x.to(dtype), x))
    assert (got.dtype, got.tolist()) == (dtype, wanted.tolist())


@EACH_DTYPE
@pytest.mark.parametrize(
    "expression",
    [
        "x + x", "x - 1", "-x", "x.add_(x)", "x**2", "x.relu()", "x.amax()", "x.softmax(0)",
        "x.clamp(0, 1)", "x.mean()", "x * x.int()", "refs.cat([x, x.long()])", "prims.add(x, x)",
        "prims.reduce(x, [0], 'sum')", "prims.scatter(x, x.long(), x, 0, 'sum')",
    ],
)  # fmt: skip
def test_arithmetic_and_promotion_are_refused(dtype, expression):
    with pytest.raises(RuntimeError, match=dtype.name):
        eval(expression, {"refs": refs, "prims": prims, "x": refs.ones(2, dtype=dtype)})


@pytest.mark.parametrize("expression", ["x * 2", "x * x.float()", "x.sum()", "x / x", "x.exp()"])
def test_float8_is_not_converted_unasked(expression):
    with pytest.raises(RuntimeError, match="float8_e4m3fn"):
        eval(expression, {"x": refs.ones(2, dtype=E4M3)})


def test_unsigned_integers_use_their_whole_range():
    x = refs.tensor([1, 2**63, 2**64 - 1], dtype=refs.uint64)
    assert x.double().tolist() == [1, 2.0**63, 2.0**64]
    assert (x > 2**62).tolist() == [False, True, True]
    assert x[[2, 0, 1, 0]].unique().tolist() == x.tolist()
    assert x.isclose(x.flip(0)).tolist() == [False, True, False]
    assert (x * x).tolist() == [1, 0, 1]
    assert (x & 2**63).tolist() == [0, 2**63, 2**63]
    assert x.to(refs.uint16).sum().tolist() == 65_536
    assert (x.to(refs.uint32) / 2).tolist() == [0.5, 0, 2.0**31]
    assert refs.tensor([4e9, -1.0]).to(refs.uint32).tolist() == [4 * 10**9, 2**32 - 1]
    assert refs.iinfo(refs.uint64).max == 2**64 - 1
    with pytest.raises(RuntimeError, match="without overflow"):
        refs.tensor([70_000], dtype=refs.uint16)


@EACH_FORMAT
def test_finfo_has_the_format_s_limits(format):
    info, finite = (
        refs.finfo(format.dtype),
        [x for x in map(format.decoded, range(256)) if math.isfinite(x)],
    )
    assert (info.min, info.max, info.eps) == (min(finite), max(finite), 2.0**-format.fraction_bits)
    x = refs.ones(1, dtype=format.dtype)
    assert (x.is_floating_point(), x.is_signed()) == (True, min(finite) < 0)


def test_a_gradient_is_rounded_on_its_way_through_float8():
    x = refs.ones(2, requires_grad=True)
    x.to(E4M3).float().backward(refs.tensor([1.03, 1000]))
    assert x.grad.tolist() == [1, 448]


def test_a_back_end_without_float8_gets_its_weights_as_bytes():
    weight = refs.linspace(-400, 400, 6400).view(100, 64).to(E4M3)

    def model(x):
        rows = refs.where(weight == 0, 1, weight)[refs.arange(3) + x.argmax()]
        return refs._scaled_mm(x.to(E4M3), weight.T, x[0, 0], x[0, 1]).float(), rows.float()

    x = refs.linspace(0.01, 0.02, 128).view(2, 64).flip(0).clone()
    low = decomp.lower(decomp.trace(model, x), dict.fromkeys(MINIMAL, dtypes.ALL))
    values = [v for node in low.flat.nodes for v in (*node.args, *node.writes())]
    assert dtypes.STORAGE.isdisjoint(v.dtype for v in values)
    assert {v.dtype for v in values if type(v) is np.ndarray and v.size == 6400} == {refs.uint8}
    assert [y.tolist() for y in low(x)] == [y.tolist() for y in model(x)]
    with pytest.raises(RuntimeError, match="no float8"):
        low(x.requires_grad_())


def test_a_float8_argument_needs_a_back_end_that_can_take_its_bits():
    x, target = refs.ones(2, dtype=E4M3), dict.fromkeys(MINIMAL, dtypes.ALL)
    graph = decomp.trace(lambda x: x.float(), x)
    with pytest.raises(decomp.LoweringError, match="bitcast"):
        decomp.lower(graph, target)
    assert decomp.lower(graph, target | {"prims.bitcast": None})(x).tolist() == [1, 1]
