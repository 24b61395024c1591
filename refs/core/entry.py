"""The generated entry points of pointwise refs: a fast path from a call to its cached plan."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from prims import dtypes
from prims.cache import Cache
from prims.compile.emitter import Emitter
from prims.core import STATE, Rule
from prims.values import quiet
from refs.core.tensor import Tensor


def _key_lines(
    code: Emitter, parameter: inspect.Parameter, constants: Collection[object]
) -> list[str]:
    """Lines that set `v_x` to the array or number in `x`, and `k_x` to what its plan depends on."""
    x = parameter.name
    number, array = f"type({x})", f"v_{x}.dtype if v_{x}.ndim else (v_{x}.dtype,)"
    if constants:
        is_constant = f"{number} in _numbers and {x} in {code.constant(constants)}"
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
        f"if {x} is {code.constant(parameter.default)}: v_{x} = k_{x} = None",
        f"el{lines[0]}",
        *lines[1:],
    ]


def entry_point(
    signature: inspect.Signature,
    static: Collection[str],
    constants: Mapping[str, Collection[object]],
    takes_out: bool,
    plans: Cache[Rule],
    general: Rule,
) -> Rule:
    """A function of `signature` that runs `plans[key]` if it can, else `general(key, out, *args)`.

    The key is None where no plan may serve, whatever the arguments.
    """
    code = Emitter()
    code.globals |= {
        "_tensor": Tensor,
        "_array": np.ndarray,
        "_numbers": dtypes.TYPES,
        "_default": dtypes.DEFAULT,
        "_pinned": dtypes.PINNED.get,
        "_state": STATE.get,
        "_quiet": quiet,
        "_plan": plans.get,
        "_general": general,
        "_new": object.__new__,
    }
    keying, keys, values = [], ["_pinned() or _default[0]"], []
    for x, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in code.parameters:
            code.parameters.append("*")
        optional = parameter.default is not parameter.empty
        code.parameters.append(f"{x}={code.constant(parameter.default)}" if optional else x)
        if x not in static:
            keying += _key_lines(code, parameter, constants.get(x, ()))
        if x != "inplace":
            keys.append(f"type({x}), {x}" if x in static else f"k_{x}")
        if x not in static:
            values.append(f"v_{x}")
    conditions = ["_state().direct"]
    if takes_out:
        code.parameters += ["out=None"] if "*" in code.parameters else ["*", "out=None"]
        conditions.append("out is None")
    if "inplace" in signature.parameters:
        conditions.append("not inplace")
    code.lines += [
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
    return code.define("entry")


def plan_adapter(
    run: Rule,
    names: Sequence[str],
    casts: Mapping[str, Rule | None],
    check: Callable[..., None] | None,
    checked: Mapping[str, object],
) -> Rule:
    """`run` as a function of one value for each of `names`, of which it takes those in `casts`.

    It first calls `check` with the arguments `checked`, each the call's own if it is among `casts`.
    """
    if check is None and list(casts) == list(names) and not any(casts.values()):
        return run
    code = Emitter()
    code.parameters += names
    if check is not None:
        given = (x if x in casts else code.constant(fixed) for x, fixed in checked.items())
        code.lines.append(f"{code.constant(check)}({', '.join(given)})")
    operands = (f"{code.constant(cast)}({x})" if cast else x for x, cast in casts.items())
    code.lines.append(f"return {code.constant(run)}({', '.join(operands)})")
    return code.define()
