"""Random programs as source code, their inputs, and whether eager determines their results."""

import functools
import math
import random
from typing import NamedTuple

import numpy as np
import torch

from tests.conformance.programs.templates import OPERATORS, VIEWS, WRITES, Template

#: Greater values, or more of them, would make rounding errors and runs too large.
_GREATEST, _MOST_ELEMENTS = 64, 1000
_ONE_FLOAT = ({torch.float32}, {torch.float64})
LAYOUTS = ("plain", "permuted", "stepped", "offset", "narrowed", "expanded")


class Input(NamedTuple):
    """An argument: a view of a flat base. Each of `dims` is a size, or the name of one."""

    dims: tuple
    dtype: str
    layout: str
    #: It decides the values, and the details of the layout.
    seed: int
    #: Whether it is a view of the first argument's base, in place of its own.
    shares: bool = False

    def _stored(self, sizes):
        """The shape in which the base is viewed, and the code that takes that to the argument."""
        shape, rng = [sizes.get(n, n) for n in self.dims], random.Random(self.seed)
        if self.layout == "offset":
            return [2, *shape], "[1]"
        if self.layout == "plain" or not shape:
            return shape, ""
        if self.layout == "permuted":
            order = rng.sample(range(len(shape)), len(shape))
            order = order[::-1] if order == sorted(order) else order
            return [
                shape[d] for d in order
            ], f".permute{tuple(map(order.index, range(len(shape))))}"
        dim = rng.randrange(len(shape))
        size, code = {
            "stepped": (2 * shape[dim], f"[{':, ' * dim}::2]"),
            "narrowed": (shape[dim] + 1, f"[{':, ' * dim}1:]"),
            "expanded": (1, f".expand{tuple(shape)}"),
        }[self.layout]
        return [*shape[:dim], size, *shape[dim + 1 :]], code

    def count(self, sizes):
        """The number of elements of the base that it needs."""
        return math.prod(self._stored(sizes)[0])

    def base(self, count):
        """The code of a base, whose floats all differ."""
        reach = max(32, count)
        numbers = random.Random(self.seed).sample(range(-reach, reach), count)
        value = {"int64": lambda n: n % 7 - 3, "bool": lambda n: n > 0}.get(self.dtype)
        return f"T.tensor({[value(n) if value else n / 16 for n in numbers]}, dtype=T.{self.dtype})"

    def view(self, base, sizes):
        """The code of the argument, from that of its base."""
        shape, code = self._stored(sizes)
        return f"{base}.view({tuple(shape)}){code}"


class Step(NamedTuple):
    """One statement. Unless it writes, it assigns to `result`."""

    template: Template
    operands: tuple
    choices: dict
    result: str
    no_grad: bool = False

    def __str__(self):
        text = self.template.text.format(
            **dict(zip("abc", self.operands, strict=False)), **self.choices
        )
        if self.template.writes:
            return f"with T.no_grad(): {text}" if self.no_grad else text
        return f"{self.result} = {text}"


class Program(NamedTuple):
    """A function of `inputs`, which are called x0, x1 and so on, at the given `sizes`."""

    inputs: tuple
    sizes: dict
    steps: tuple = ()
    outputs: tuple = ()

    @property
    def parameters(self):
        return [f"x{i}" for i in range(len(self.inputs))]

    def function_source(self):
        """The code of `program`."""
        lines = [*map(str, self.steps), f"return ({', '.join(self.outputs)},)"]
        return f"def program({', '.join(self.parameters)}):\n    " + "\n    ".join(lines) + "\n"

    def inputs_source(self):
        """The code of `bases`, which makes flat tensors, and `views`, which makes the arguments."""
        counts = [x.count(self.sizes) for x in self.inputs]
        shared = max(n for i, n in enumerate(counts) if not i or self.inputs[i].shares)
        bases, views = [], []
        for i, (x, count) in enumerate(zip(self.inputs, counts, strict=True)):
            bases.append(x.base(0 if x.shares else count if i else shared))
            base = "b0" if x.shares else f"b{i}"
            views.append(
                x.view(f"{base}[:{count}]" if base == "b0" and count < shared else base, self.sizes)
            )
        return (
            "def bases():\n    return (\n        " + ",\n        ".join(bases) + ",\n    )\n"
            f"def views({', '.join(f'b{i}' for i in range(len(bases)))}):\n"
            f"    return ({', '.join(views)},)\n"
        )


@functools.lru_cache(256)
def _compiled(source):
    return compile(source, "<program>", "exec")


def defined(lib, source):
    """The names that `source` defines, with `lib` as the library."""
    names = {"T": lib, "F": lib.nn.functional}
    exec(_compiled(source), names)
    return names


class UndeterminedError(Exception):
    """Right implementations may differ on this program with these inputs."""


def _storage(x):
    return x.untyped_storage().data_ptr()


def _overlaps_itself(x):
    places = np.zeros((), int)
    for size, stride in zip(x.shape, x.stride(), strict=True):
        places = places[..., None] + stride * np.arange(size)
    return np.unique(places).size < places.size


class EagerRun:
    """Eager's run of a program, step by step, with which tensors hold exact values."""

    def __init__(self, parameters, arguments):
        self.names = defined(torch, "") | dict(zip(parameters, arguments, strict=True))
        #: The storages that hold values which may have been rounded.
        self.rounded = set()
        self.has_float32 = any(x.dtype == torch.float32 for x in arguments)

    def is_exact(self, x):
        """Whether every right implementation gives `x` these very values."""
        return not x.numel() or _storage(x) not in self.rounded

    def require_determined(self, step):
        """Raise if eager could give any of several results for a step."""
        template, operands = step.template, [self.names[x] for x in step.operands]
        first, *rest = operands
        if template.jumps and not all(map(self.is_exact, operands)):
            raise UndeterminedError("a rounding error could decide a branch")
        needs_elements = template.needs_elements or {x.dtype for x in operands} not in _ONE_FLOAT
        if needs_elements and not all(x.numel() for x in operands):
            raise UndeterminedError("eager treats empty operands apart")
        if len({x.dtype for x in operands}) > 1 and any(0 in x.stride() for x in operands):
            raise UndeterminedError("eager's converted copy of an expanded operand sets the order")
        if template.distinct and np.unique(first.numpy()).size < first.numel():
            raise UndeterminedError("it may pick any of equal elements")
        if template.writes and (
            _overlaps_itself(first) or any(np.shares_memory(first.numpy(), x.numpy()) for x in rest)
        ):
            raise UndeterminedError("it writes to memory that overlaps")

    def run(self, step):
        """Run a step. Raises UndeterminedError, or whatever eager does."""
        self.require_determined(step)
        rounds = step.template.rounds or not all(
            self.is_exact(self.names[x]) for x in step.operands
        )
        exec(_compiled(str(step)), self.names)
        result = self.names[step.operands[0] if step.template.writes else step.result]
        array = result.numpy().astype(np.float64)
        if array.size > _MOST_ELEMENTS or array.ndim > 5 or not (abs(array) <= _GREATEST).all():
            raise UndeterminedError("its result is too large")
        self.has_float32 |= result.dtype == torch.float32
        if rounds or (array * 64 % 1).any():  # The product of two such values may need rounding.
            self.rounded.add(_storage(result))


def eager_run(program, arguments=None):
    """The finished EagerRun of a program, by default on its own inputs."""
    if arguments is None:
        made = defined(torch, program.inputs_source())
        arguments = made["views"](*made["bases"]())
    run = EagerRun(program.parameters, arguments)
    for step in program.steps:
        run.run(step)
    return run


def _inputs(rng):
    dims = rng.choice([("n", "m"), ("n", "m"), ("n", "n"), (2, "n", "m"), ("n", 2, "m"), ("n",)])
    floating, inputs = rng.choice(["float64", "float64", "float32"]), []
    for index in range(rng.randint(1, 3)):
        own = rng.choice([dims, dims, dims, dims[1:], (*dims[:-1], 1)]) if index else dims
        dtype = rng.choice([floating, "int64", "bool"]) if index == 2 else floating
        shares = index == 1 and rng.random() < 0.1
        layout = rng.choices(LAYOUTS, [3, 4, 1, 1, 1, 1])[0]
        inputs.append(Input(own, dtype, layout, rng.randrange(1000), shares))
    return tuple(inputs)


def _step(rng, template, variables, names):
    operands = [rng.choice([variables[-1], rng.choice(variables)])]
    operands += [rng.choice(variables) for x in ("{b}", "{c}") if x in template.text]
    rank = max(names[operands[0]].ndim, 1)
    choices = {x: rng.randrange(-rank, rank) for x in "de"}
    choices |= {"i": rng.randrange(2), "k": rng.choice([2, -1, 0.5]), "keep": rng.random() < 0.5}
    no_grad = template.writes and rng.random() < 0.05
    return Step(template, tuple(operands), choices, f"x{len(variables)}", no_grad)


def generated(seed):
    """The program of a seed: three to seven steps that eager accepts and determines."""
    rng = random.Random(seed)
    sizes = {"n": rng.choices([0, 1, 3, 5], [1, 2, 10, 3])[0], "m": rng.choices([1, 4], [1, 7])[0]}
    program, length = Program(_inputs(rng), sizes), rng.randint(3, 7)
    run, variables = eager_run(program), program.parameters
    for _ in range(5 * length):
        template = rng.choice(rng.choices([VIEWS, OPERATORS, WRITES], [3, 5, 2])[0])
        for _ in range(3):
            step = _step(rng, template, variables, run.names)
            try:
                run.run(step)
            except Exception:
                run = eager_run(program) if template.writes else run
                continue
            program = program._replace(steps=(*program.steps, step))
            variables += [] if template.writes else [step.result]
            break
        if len(program.steps) == length:
            break
    used = {x for step in program.steps if not step.template.writes for x in step.operands}
    kept = [x for x in variables[len(program.inputs) :] if x not in used or rng.random() < 0.5]
    return program._replace(outputs=tuple(kept or variables[-1:]))
