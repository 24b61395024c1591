"""The generated front doors of pointwise refs, which take a plain call straight to its plan."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from prims import dtypes
from prims.compile.emitter import Source
from prims.core import STATE
from prims.values import quiet
from refs.core.tensor import Tensor


def _key_lines(
    source: Source, parameter: inspect.Parameter, constants: Collection[Any]
) -> list[str]:
    """Lines that set `v_x` to the array or number in `x`, and `k_x` to what its plan depends on."""
    x = parameter.name
    number, array = f"type({x})", f"v_{x}.dtype if v_{x}.ndim else (v_{x}.dtype,)"
    if constants:
        is_constant = f"{number} in _numbers and {x} in {source.name(constants)}"
        number = f"({number}, {x}) if {is_constant} else {number}"
    lines = [
        f"if type({x}) is _tensor:",
        f"    v_{x} = {x}._value if {x}._source is None else {x}._current()",
        f"    k_{x} = ({array}) if type(v_{x}) is _array else 0",
        f"elif type({x}) is _array: v_{x} = {x}; k_{x} = {array}",
        f"else: v_{x} = {x}; k_{x} = {number}",
    ]
    if parameter.default is parameter.empty:
        return lines
    return [
        f"if {x} is {source.name(parameter.default)}: v_{x} = k_{x} = None",
        f"el{lines[0]}",
        *lines[1:],
    ]


def entry_point(
    signature: inspect.Signature,
    static: Collection[str],
    constants: Mapping[str, Collection[Any]],
    takes_out: bool,
    plans: dict[Any, Callable[..., Any]],
    general: Callable[..., Any],
) -> Any:
    """A function of `signature` that runs `plans[key]` if it can, else `general(key, out, *args)`.

    The key is None where no plan may serve, whatever the arguments.
    """
    source = Source()
    source.globals |= {
        "_tensor": Tensor,
        "_array": np.ndarray,
        "_numbers": dtypes.TYPES,
        "_default": dtypes.DEFAULT,
        "_state": STATE.get,
        "_quiet": quiet,
        "_plan": plans.get,
        "_general": general,
        "_new": object.__new__,
    }
    keying, keys, values = [], ["_default[0]"], []
    for x, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in source.parameters:
            source.parameters.append("*")
        optional = parameter.default is not parameter.empty
        source.parameters.append(f"{x}={source.name(parameter.default)}" if optional else x)
        if x not in static:
            keying += _key_lines(source, parameter, constants.get(x, ()))
        if x != "inplace":
            keys.append(f"type({x}), {x}" if x in static else f"k_{x}")
        if x not in static:
            values.append(f"v_{x}")
    conditions = ["_state().direct"]
    if takes_out:
        source.parameters += ["out=None"] if "*" in source.parameters else ["*", "out=None"]
        conditions.append("out is None")
    if "inplace" in signature.parameters:
        conditions.append("not inplace")
    source.lines += [
        "key = None",
        f"if {' and '.join(conditions)}:",
        *(f"    {line}" for line in keying),
        f"    key = ({', '.join(keys)})",
        "    try:",
        "        if plan := _plan(key):",
        "            result = _new(_tensor)",
        f"            result._value = _quiet().run(plan, {', '.join(values)})",
        "            return result",
        "    except Exception: pass  # The general path raises it with a better message.",
        f"return _general(key, {'out' if takes_out else None}, {', '.join(signature.parameters)})",
    ]
    return source.define("entry")


def plan_adapter(
    run: Callable[..., Any],
    names: Sequence[str],
    casts: Mapping[str, Callable[[Any], Any] | None],
    check: Callable[..., None] | None,
    checked: Mapping[str, Any],
) -> Any:
    """`run` as a function of one value for each of `names`, of which it takes those in `casts`.

    It first calls `check` with the arguments `checked`, each the call's own if it is among `casts`.
    """
    if check is None and list(casts) == list(names) and not any(casts.values()):
        return run
    source = Source()
    source.parameters += names
    if check is not None:
        given = (x if x in casts else source.name(fixed) for x, fixed in checked.items())
        source.lines.append(f"{source.name(check)}({', '.join(given)})")
    operands = (f"{source.name(cast)}({x})" if cast else x for x, cast in casts.items())
    source.lines.append(f"return {source.name(run)}({', '.join(operands)})")
    return source.define()
