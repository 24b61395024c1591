"""The calls that are drawn from a description cover what the manual says that they do."""

import functools
import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest

import decomp
import refs
from decomp.names import resolve
from decomp.oracle.calls import call
from decomp.oracle.entries import calls_for, entry_of
from decomp.oracle.inputs.draws import Draw
from decomp.oracle.inputs.families import Family, Planner
from decomp.oracle.inputs.regimes import Regime
from prims import dtypes
from tests.decomp.oracle.mutants import OPS

#: For each tile, the lengths that are just past it.
PAST = [range(tile + 1, tile + 64) for tile in (32, 128, 512, 1024, 4096, 65536)]
NEVER_PASSED = {"inplace", "_stacklevel"}


@functools.lru_cache(2)
def arguments_of(name, dtype=dtypes.float32):
    op = resolve(name)
    return [op.arguments(x.args, x.kwargs) for x in calls_for(op, dtype, 0)]


@pytest.fixture(scope="module")
def asked():
    """What a description with nested choices is answered, call by call."""

    def description(d):
        answer = {"a": d.pick("a", 0, 1, 2), "b": d.pick("b", 0, 1, 2, 3), "bias": d.has("bias")}
        answer |= {"c": d.pick("c", 0, 1, 2)} if answer["a"] == 2 else {}
        answer |= {"m": d.size("m"), "n": d.size("n", least=1), "k": d.count("k", 2, 521)}
        yield call(d(answer["m"], answer["n"]), **answer, regime=d.plan.regime)

    draw = Draw(resolve("linear"), dtypes.float32, np.random.default_rng(0))
    return [x.kwargs for x in Family(description, (Regime.TIES, Regime.NAN)).calls(draw, 1, False)]


OPTIONS = {"a": range(3), "b": range(4), "bias": (False, True), "c": range(3)}


def has_every_option(answers):
    return all({x.get(name) for x in answers} >= {*OPTIONS[name]} for name in OPTIONS)


def test_every_pair_of_options_meets_on_ordinary_data(asked):
    ordinary = [x for x in asked if x["regime"] is Regime.ORDINARY and x["m"] > 1 < x["n"]]
    for p, q in itertools.combinations(OPTIONS, 2):
        wanted = itertools.product([2] if (p, q) == ("a", "c") else OPTIONS[p], OPTIONS[q])
        assert {(x.get(p), x.get(q)) for x in ordinary} >= set(wanted)


def test_every_option_meets_every_regime_every_long_axis_and_multiples_of_16(asked):
    for regime in (Regime.TIES, Regime.NAN):
        assert has_every_option([x for x in asked if x["regime"] is regime])
    for axis, tile in (("m", 4096), ("n", 4096), ("k", 512)):
        assert has_every_option([x for x in asked if x[axis] > tile])
    assert has_every_option([x for x in asked if x["m"] and x["m"] % 16 == x["n"] % 16 == 0])


def test_an_axis_takes_its_least_and_its_greatest_length(asked):
    ends = {axis: (min(x[axis] for x in asked), max(x[axis] for x in asked)) for axis in "mnk"}
    assert ends == {"m": (0, 65_599), "n": (1, 65_599), "k": (2, 521)}
    assert all(x["bias"] for x in asked if max(x["m"], x["n"]) > 65_536)


def test_every_parameter_of_every_op_is_passed():
    missing = {}
    for op in map(resolve, OPS):
        names = op.binder.named - NEVER_PASSED
        for made in itertools.takewhile(lambda _: names, calls_for(op, dtypes.float32, 0)):  # noqa: B023
            names -= {*op.binder.positional[: len(made.args)], *made.kwargs}
        missing |= {op.name: names} if names else {}
    assert not missing


#: For some ops, the lengths that a kernel cuts into tiles.
AXES = {
    "exp": lambda input: (1, 1, *input.shape)[-2:],
    "mm": lambda input, mat2: (*input.shape[-2:], mat2.shape[-1]),
    "topk": lambda input, k, **_: (input.size and max((1, *input.shape)), k),
    "conv2d": lambda input, weight, **_: (*input.shape[-3:], len(weight)),
    "scaled_dot_product_attention": lambda query, value, **_: query.shape[-2:] + value.shape[-2:],
}


@pytest.mark.parametrize("op", AXES)
def test_each_axis_is_just_past_each_tile_and_all_are_past_one_at_once(op):
    sizes = np.array([AXES[op](**x) for x in arguments_of(op)])
    for lengths, past in itertools.product(sizes.T, PAST):
        assert np.isin(lengths, past).any()
    assert (sizes > 32).all(1).any()
    assert op == "topk" or ((sizes > 0) & (sizes % 16 == 0)).all(1).any()


#: By their greatest length, the axes that stop short, as the descriptions name them.
SHORT = {
    12: {"N"},
    33: {"tensors", "heads", "steps", "labels"},
    35: {"n"},
    65: {"n"},
    70: {"m", "n", "k"},
    131: {"m", "n", "k", "tensors", "length", "rows", "classes", "width"},
    521: {"diagonal", "length", "bins", "variables", "groups", "height", "width"},
    1031: {"amount", "output", "batch"},
    4099: {"kernel", "output", "times", "n_fft", "frames", "batch"},
}


def test_only_the_axes_in_the_manual_stop_short():
    found = {}
    for op in map(resolve, OPS):
        if isinstance(inputs := (entry := entry_of(op)).inputs, Family):
            draw = Draw(op, entry.usual_dtype, np.random.default_rng(0))
            for name, axis in Planner(inputs.description, draw, 1).axes.items():
                if axis.most <= 65_536:
                    found.setdefault(axis.most, {}).setdefault(name, []).append(op.name)
    assert {most: set(axes) for most, axes in found.items()} == SHORT
    manual = (Path(__file__).parents[3] / "docs/checking.md").read_text("utf-8")
    rows = {int(n.replace(",", "")): x for n, x in re.findall(r"\n\| ([\d,]+) \|(.*)", manual)}
    assert rows.keys() == SHORT.keys()
    for most, row in rows.items():
        ops = " ".join(itertools.chain(*found[most].values()))
        assert all(name in ops for name in re.findall(r"`(\w+)`", row))


def test_the_parameters_of_a_convolution_meet_in_unequal_tuples():
    calls = arguments_of("conv2d")
    kinds = [
        {name for name, x in arguments.items() if isinstance(x, tuple) and x[0] != x[1]}
        | {name for name in ("padding", "groups") if arguments[name] in ("same", 2)}
        for arguments in calls
    ]
    for pair in itertools.combinations(("stride", "padding", "dilation", "groups"), 2):
        assert any({*pair} <= x for x in kinds)
    assert any(x["padding"] == "same" and x["dilation"] == (1, 3) for x in calls)


def test_every_rank_appears():
    assert {x["input"].ndim for x in arguments_of("sum")} == set(range(6))
    assert {x["input"].ndim for x in arguments_of("conv2d")} == {3, 4}


def test_attention_gets_logits_that_are_all_far_below_zero():
    calls = [x for x in arguments_of("scaled_dot_product_attention") if x["key"].size < 999]
    plain = [x for x in calls if x["query"].shape[:-2] == x["key"].shape[:-2] and not x["scale"]]
    pairs = [(x["query"], x["key"]) for x in plain if x["query"].shape[-1] == x["key"].shape[-1]]
    tops = [(q @ k.swapaxes(-1, -2)).max() / math.sqrt(q.shape[-1]) for q, k in pairs]
    assert min(tops) < -1e5 and any(-1e3 < top < -104 for top in tops)


def test_a_count_that_float16_cannot_hold_is_tried_even_in_brief():
    calls = calls_for(resolve("mean"), dtypes.float16, 0, effort=0.125)
    assert any(x.args[0].size > 65504 and x.args[0].shape[-1] > 65504 for x in calls)


@pytest.mark.parametrize("source", sorted(dtypes.ALL, key=str), ids=str)
def test_each_conversion_gets_values_that_the_target_cannot_hold(source):
    calls = [x for x in arguments_of("to", source) if x["input"].size < 999]
    assert {x["dtype"] for x in calls} == dtypes.ALL
    for target in {dtypes.int32, *dtypes.FLOATING} if source in dtypes.FLOATING else ():
        x = np.concatenate([x["input"].ravel() for x in calls if x["dtype"] == target])
        with np.errstate(all="ignore"):
            nearest = np.rint(x) if target == dtypes.int32 else x.astype(target)
            rounds_up = np.isfinite(nearest) & (abs(nearest.astype(float)) > abs(x.astype(float)))
        is_finer = target != dtypes.int32 and dtypes.finfo(target).eps <= dtypes.finfo(source).eps
        assert is_finer or rounds_up.any()


def test_a_kernel_may_lack_a_seldom_keyword_but_not_ignore_it():
    def lacking(input, target, reduction="mean"):
        return np.asarray(refs.nn.functional.l1_loss(input, target, reduction=reduction))

    def ignoring(*args, weight=None, **kwargs):
        return np.asarray(refs.nn.functional.l1_loss(*args, **kwargs))

    report = decomp.check("l1_loss", lacking, dtypes=["float32"])
    assert report.ok and "weight=" in str(report)
    assert decomp.check("l1_loss", ignoring, dtypes=["float32"]).status == "FAILED"


def test_a_kernel_may_lack_memory_format_but_not_ignore_it():
    def clone(x, memory_format=refs.preserve_format):
        if memory_format is refs.preserve_format:
            return x.copy("K")
        if memory_format is refs.contiguous_format:
            return x.copy("C")
        return np.moveaxis(np.moveaxis(x, 1, -1).copy("C"), -1, 1)

    decomp.check("clone", clone, dtypes=["float32"]).raise_if_failed()
    lacking = decomp.check("clone", lambda x: clone(x), dtypes=["float32"])
    assert lacking.ok and lacking.skipped == 3
    ignoring = decomp.check("clone", lambda x, **_: clone(x), dtypes=["float32"])
    assert sum(x.count for x in ignoring.failures if x.kind == "shape") == 3


def test_a_fault_in_a_path_for_channels_last_is_found_and_its_call_can_be_pasted():
    def is_channels_last(x):
        return x.ndim == 4 and not x.flags.forc and np.moveaxis(x, 1, -1).flags.c_contiguous

    def kernel(x, *args, **kwargs):
        y = np.asarray(refs.nn.functional.adaptive_avg_pool2d(x, *args, **kwargs))
        return y[:, ::-1] if is_channels_last(x) else y

    failure = decomp.check("adaptive_avg_pool2d", kernel, dtypes=["float32"]).failures[0]
    source = failure.call.replace("refs.nn.functional.adaptive_avg_pool2d", "call")
    x = eval(source, {"np": np, "call": call}).args[0]
    assert is_channels_last(x) and np.array_equal(x, failure.args[0], equal_nan=True)
