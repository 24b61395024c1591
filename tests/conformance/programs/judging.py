"""Running a program by every route, and holding each run against eager's."""

import collections
import functools
import random
import re
import warnings
from typing import NamedTuple

import numpy as np
import torch

import refs
from decomp.names import find
from tests.conformance.comparison import described
from tests.conformance.conversion import leaves, to_numpy
from tests.conformance.programs import routes
from tests.conformance.programs.generation import (
    LAYOUTS,
    Program,
    UndeterminedError,
    defined,
    eager_run,
    generated,
)
from tests.conformance.programs.refusals import is_documented

ROUTES = (
    "direct",
    "planned",
    "traced",
    "restrided",
    "prims",
    "minimal",
    "symbolic",
    "symbolic at 0",
    "symbolic at 1",
    "jitted",
    "vmapped",
    "backward",
    "forward",
    "graph's gradient",
)
AGREED, REFUSED, SKIPPED, FAILED = "agreed", "refused", "skipped", "failed"
_DIRECT = "routes.direct(program, views, given)"


class Outcome(NamedTuple):
    """What came of one run. A failure says what differs, and has code that shows it."""

    status: str
    problem: str = ""
    code: str = ""


class Run(NamedTuple):
    """A run of a program on some inputs: the code for refs, and that for eager."""

    program: Program
    ours: str
    theirs: str = _DIRECT
    #: Whether strides, aliasing and versions are compared. A graph's results are new tensors.
    in_memory: bool = False
    #: The program with the inputs that `graphs` is traced with, or the code of those.
    example: Program | str | None = None
    in_dims: tuple | None = None


def _tolerance(runs):
    return 5e-4 if any(run.has_float32 for run in runs) else 1e-9


def _differences(got, want, tolerance):
    """How two nested results differ. No gradient counts as one of zeros."""
    if len(leaves(got)) != len(leaves(want)):
        yield f"there are {len(leaves(got))} results, not {len(leaves(want))}"
        return
    for index, pair in enumerate(zip(leaves(got), leaves(want), strict=True)):
        x, y = (None if t is None else to_numpy(t) for t in pair)
        x, y = (np.zeros_like(y) if x is None else x), (np.zeros_like(x) if y is None else y)
        if x.dtype == object:
            continue
        if (x.dtype, x.shape) != (y.dtype, y.shape):
            yield f"leaf {index} is {x.dtype}{list(x.shape)}, not {y.dtype}{list(y.shape)}"
        elif x.tobytes() != y.tobytes():
            x, y = x.astype(np.float64), y.astype(np.float64)
            if not (abs(x - y) <= tolerance * abs(y).max(initial=1)).all():
                yield f"leaf {index} is {x.ravel()[:12].tolist()}, not {y.ravel()[:12].tolist()}"


def _memory(results, bases):
    """How some results lie in memory, and how often each base was written."""
    every = [*results, *bases]
    arrays = [to_numpy(x) for x in every]
    return {
        "strides": [
            [s for n, s in zip(x.shape, x.stride(), strict=True) if n > 1 and x.numel()]
            for x in results
        ],
        "sharing": [[np.shares_memory(x, y) for y in arrays] for x in arrays[: len(results)]],
        "_base": [[x._base is y for y in bases] for x in results if x.numel()],
        "requires_grad": [x.requires_grad for x in results],
        "_version": [x._version for x in bases],
    }


def _in_memory(ours, theirs):
    for (fact, got), want in zip(_memory(*ours).items(), _memory(*theirs).values(), strict=True):
        if got != want:
            yield f"{fact}: {got}, not {want}"


def _script(run):
    """Code that makes our side of a run."""
    lines = ["import refs as T", "from tests.conformance.programs import routes"]
    lines += ["F = T.nn.functional", run.program.function_source()]
    if isinstance(run.example, Program):
        lines += [run.example.inputs_source(), "graphs = routes.Graphs(program, views(*bases()))"]
    elif run.example:
        lines += [f"graphs = routes.Graphs(program, {run.example})"]
    if run.example != run.program:
        lines += [run.program.inputs_source()]
    return "\n".join([*(x.rstrip() for x in lines), "given = bases()", f"print({run.ours}, given)"])


def _evaluated(lib, program, code, **names):
    """The value of some code, and the bases that it was given."""
    names = defined(lib, program.function_source() + program.inputs_source()) | names
    given = names["bases"]()
    return eval(code, names | {"routes": routes, "given": given}), given


def _determined(run):
    """Eager's checked runs of the examples of a Run. Raises if one is refused or undetermined."""
    if run.in_dims is None:
        return [eager_run(run.program)]
    made, found = defined(torch, run.program.inputs_source()), []
    given = made["bases"]()
    routes.looped(
        lambda *x: found.append(eager_run(run.program, x)), made["views"], given, run.in_dims
    )
    batch = zip(made["views"](*given), run.in_dims, strict=True)
    if any(x._version and (d is None or not x.stride(d)) for x, d in batch):
        raise UndeterminedError("each example writes to an argument that they share")
    return found


class Judge:
    """The judge of one program, which keeps the graphs and eager's results that routes share."""

    def __init__(self, program, seed):
        self.program, self.seed = program, seed
        self._graphs, self._eager, self._checked = {}, {}, {}

    def _graphs_of(self, example):
        if (key := repr(example)) not in self._graphs:
            names = defined(refs, self.program.function_source())
            code = example if isinstance(example, str) else "views(*bases())"
            inputs = self.program if isinstance(example, str) else example
            arguments, _ = _evaluated(refs, inputs, code)
            self._graphs[key] = routes.Graphs(names["program"], arguments)
        return self._graphs[key]

    def _reference(self, run):
        """Eager's result or error, its bases, and the tolerance."""
        inputs = repr((run.program.inputs, run.program.sizes))
        if (inputs, run.theirs) not in self._eager:
            try:
                if inputs not in self._checked:
                    self._checked[inputs] = _tolerance(_determined(run))
                found = *_evaluated(torch, run.program, run.theirs), self._checked[inputs]
            except Exception as error:
                found = error, None, None
            self._eager[inputs, run.theirs] = found
        return self._eager[inputs, run.theirs]

    def _problems(self, route, run):
        """The differences of a run, or the status of one that has nothing to compare."""
        want, theirs, tolerance = self._reference(run)
        must_raise = isinstance(want, Exception)
        if must_raise and not _binds_us(route, run, want):
            return SKIPPED
        try:
            graphs = run.example and self._graphs_of(run.example)
            got, ours = _evaluated(refs, run.program, run.ours, graphs=graphs)
        except Exception as error:
            if must_raise or is_documented(route, error):
                return SKIPPED if must_raise else REFUSED
            return [f"raised {described(error)}"]
        if must_raise:
            return [f"raised nothing, but eager raised {described(want)}"]
        found = list(_differences((got, ours), (want, theirs), tolerance))
        if run.in_memory and not found:
            results = (got, want) if "backward" not in run.ours else (got[0], want[0])
            found += _in_memory((results[0], ours), (results[1], theirs))
        return found or AGREED

    def outcome(self, route):
        """The Outcome of one of ROUTES."""
        run = _run(route, self.program, random.Random(f"{self.seed} {route}"), self.seed)
        found = SKIPPED if run is None else self._problems(route, run)
        return Outcome(found) if isinstance(found, str) else Outcome(FAILED, found[0], _script(run))


def _raises(lib, program):
    try:
        _evaluated(lib, program, _DIRECT)
    except Exception:
        return True
    return False


def _row_major(program):
    return program._replace(inputs=tuple(x._replace(layout="plain") for x in program.inputs))


def _binds_us(route, run, error):
    """Whether refs must raise where eager does: at other sizes, and on a write to a leaf."""
    if isinstance(error, UndeterminedError):
        return False
    if route.startswith("symbolic"):
        # A graph takes strides that `view` would refuse, if it takes those it was traced with.
        is_about_strides = "view size is not compatible" in str(error)
        return _raises(refs, _row_major(run.program) if is_about_strides else run.program)
    return route == "backward" and bool(re.search("leaf Variable.*in-place", str(error)))


def _through(graph, route="direct"):
    return f"routes.{route}(graphs.{graph}, views, given)"


def _symbolic(route, program, rng, seed):
    if any(step.template.fixes_size for step in program.steps):
        return None
    if _raises(torch, _row_major(program)._replace(sizes={"n": 11, "m": 13})):
        return None  # It suits only some sizes or strides.
    small = {"symbolic at 0": 0, "symbolic at 1": 1}.get(route)
    sizes = {"n": rng.choice([2, 3, 4, 6]), "m": rng.choice([2, 3, 5])}
    if small is not None:
        used = sorted({n for n in program.inputs[0].dims if n in sizes})
        sizes |= dict.fromkeys(rng.sample(used, rng.randint(1, len(used))), small)
    inputs = [x if rng.random() < 0.3 else x._replace(layout="plain") for x in program.inputs]
    example = f"routes.specs({[(x.dims, x.dtype) for x in inputs]})"
    graph = "prims" if seed % 2 else "traced"
    return Run(
        program._replace(sizes=sizes, inputs=tuple(inputs)), _through(graph), example=example
    )


def _vmapped(program, rng):
    in_dims, inputs = [], []
    for index, x in enumerate(program.inputs):
        dim = rng.choice([0, 0, len(x.dims), None if index else 0])
        batched = x.dims if dim is None else (*x.dims[:dim], 2, *x.dims[dim:])
        inputs.append(x._replace(dims=batched, shares=False))
        in_dims.append(dim)
    codes = (f"routes.{x}(program, views, given, {tuple(in_dims)})" for x in ("vmapped", "looped"))
    return Run(program._replace(inputs=tuple(inputs)), *codes, in_dims=tuple(in_dims))


def _differentiated(route, program, rng):
    backward = "routes.backward(program, views, given)"
    if route == "backward":
        leaves = backward.replace("given", "given, as_leaves=True")
        planned = backward.replace("backward", "planned_backward")
        codes = rng.choices(
            [(backward, backward), (leaves, leaves), (planned, backward)], [2, 1, 1]
        )
        return Run(program, *codes[0], in_memory=True)
    if route == "forward":
        if any(step.no_grad for step in program.steps):  # It stops only reverse mode.
            return None
        ours = "routes.forward(program, views, given)"
        return Run(program, ours, f"routes.along_cosines(*{backward}, given)")
    if rng.random() < 0.5:
        return Run(program, "routes.lowered_gradient(program, views, given)", f"{backward}[1]")
    return Run(
        program, _through(rng.choice(["traced", "prims"]), "backward"), backward, example=program
    )


def _run(route, program, rng, seed):
    """The Run of a route, or None if the program does not suit it."""
    if route in ("direct", "planned"):
        return Run(program, f"routes.{route}(program, views, given)", in_memory=True)
    if route in ("traced", "prims", "minimal", "jitted"):
        return Run(program, _through(route), example=program)
    if route == "restrided":
        others = [[name for name in LAYOUTS if name != x.layout] for x in program.inputs]
        inputs = [
            x._replace(layout=rng.choice(y)) for x, y in zip(program.inputs, others, strict=True)
        ]
        graph = _through(rng.choice(["traced", "prims"]))
        return Run(program._replace(inputs=tuple(inputs)), graph, example=program)
    if route.startswith("symbolic"):
        return _symbolic(route, program, rng, seed)
    return _vmapped(program, rng) if route == "vmapped" else _differentiated(route, program, rng)


def _simpler(program):
    """Programs with one step, output or unusual layout less."""
    for index, step in reversed(list(enumerate(program.steps))):
        renamed = {} if step.template.writes else {step.result: step.operands[0]}
        rename = functools.partial(_renamed, renamed)
        steps = [x._replace(operands=rename(x.operands)) for x in program.steps]
        del steps[index]
        outputs = tuple(dict.fromkeys(rename(program.outputs)))
        yield program._replace(steps=tuple(steps), outputs=outputs)
    for output in program.outputs if len(program.outputs) > 1 else ():
        yield program._replace(outputs=tuple(x for x in program.outputs if x != output))
    for index, x in enumerate(program.inputs):
        if (plain := x._replace(layout="plain", shares=False)) != x:
            inputs = (*program.inputs[:index], plain, *program.inputs[index + 1 :])
            yield program._replace(inputs=inputs)


def _renamed(names, variables):
    return tuple(names.get(x, x) for x in variables)


def shrunk(program, seed, route, outcome):
    """The failing Outcome of the simplest program that still fails by a route."""
    for simpler in _simpler(program):
        if (found := Judge(simpler, seed).outcome(route)).status == FAILED:
            return shrunk(simpler, seed, route, found)
    return outcome


def ops_of(program):
    """The ops that a program calls by name."""
    return set(filter(None, map(find, re.findall(r"\.(\w+)\(", program.function_source()))))


class Tally:
    """The counts of some programs' runs by route and status, and the ops that the programs call."""

    def __init__(self):
        self.programs, self.ops = 0, set()
        self.routes = collections.defaultdict(collections.Counter)

    def add(self, seed, chosen=ROUTES):
        """Judge the program of a seed. If it fails, return its first failure, shrunk, as code."""
        with warnings.catch_warnings(action="ignore"):
            program = generated(seed)
            judge = Judge(program, seed)
            outcomes = {route: judge.outcome(route) for route in chosen}
            self.programs += 1
            self.ops |= ops_of(program)
            for route, outcome in outcomes.items():
                self.routes[route][outcome.status] += 1
            if failed := [route for route, x in outcomes.items() if x.status == FAILED]:
                least = shrunk(program, seed, failed[0], outcomes[failed[0]])
                return (
                    f"# Seed {seed} fails by {', '.join(failed)}.\n# {least.problem}\n{least.code}"
                )
        return None

    def table(self):
        """The counts, in Markdown."""
        statuses = AGREED, REFUSED, SKIPPED, FAILED
        rows = [["Route", *map(str.capitalize, statuses)], ["---", *["--:"] * len(statuses)]]
        rows += [[route, *(f"{n[x]:,}" for x in statuses)] for route, n in self.routes.items()]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
