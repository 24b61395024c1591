"""Checking a solution to a problem in KernelBench's format."""

import argparse
import ast
import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from decomp.cli.console import UsageError, prints_to_stderr
from decomp.cli.importing import load_file, split_name
from decomp.oracle import pytorch
from decomp.oracle.calls import described
from decomp.oracle.checking import Check
from decomp.oracle.noise.simulation import require_memory
from decomp.oracle.options import CheckOptions
from decomp.oracle.references import RandomError
from prims.graph import leaves, substitute


def problem_check(path: Path, arguments: argparse.Namespace, options: CheckOptions) -> Check:
    """The check of the `ModelNew` in the candidate's file against the `Model` in the problem's.

    If the kernel runs elsewhere, the Model stands in for it.
    """
    source, name = split_name(arguments.candidate or "")
    if not (source.endswith(".py") or arguments.export or arguments.calls):
        raise UsageError(f"pass the file that has ModelNew for {path}: --candidate solution.py.")
    torch, settings = pytorch.library(), dict(map(_setting, arguments.set))
    problem = load_file(path, settings)
    _require_set(path, problem, settings)
    model, inputs, init_inputs = (
        _defined(path, problem, name) for name in ("Model", "get_inputs", "get_init_inputs")
    )
    _require_fits(lambda: [inputs(), pytorch.state_of(model(*init_inputs()))])
    solution = model
    if source:
        module = load_file(Path(source), settings)
        solution = _defined(Path(source), module, name or "ModelNew")
        options = replace(
            options, prepare=partial(load_file, Path(source), settings, module.__name__)
        )
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    with _building(f"the inputs of {path}", options.seed):
        like = substitute(tuple(inputs()), lambda x: x.to(device) if pytorch.is_tensor(x) else x)
    with _building(f"the Model of {path}", options.seed):
        reference = model(*init_inputs()).to(device)
    with _building(f"the {name or 'ModelNew'} of {source}", options.seed):
        kernel = solution(*init_inputs()).to(device)
    options = replace(options, like=(like, {}))
    try:
        return Check.of(reference, kernel, options, path.stem)
    except RandomError:
        check = Check.of(reference.eval(), kernel.eval(), options, path.stem)
        return replace(
            check, notes=["both modules were put in eval mode, since training is random."]
        )


def _setting(text: str) -> tuple[str, object]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        raise UsageError(
            f"--set takes a name and a Python literal, as in batch_size=4 or 'shape=(8, 8)'; got "
            f"{text!r}."
        ) from None


def _require_set(path: Path, problem: ModuleType, settings: dict[str, object]) -> None:
    if unknown := settings.keys() - vars(problem).keys():
        sizes = [k for k, x in vars(problem).items() if isinstance(x, int | tuple | list)]
        raise UsageError(
            f"--set: {path} assigns no {', '.join(map(repr, sorted(unknown)))} at its top level. "
            f"It has: {', '.join(sizes) or 'no sizes'}."
        )


def _defined(path: Path, module: ModuleType, name: str) -> Callable[..., Any]:
    found: object = getattr(module, name, None)
    if not callable(found):
        raise UsageError(
            f"{path} defines no {name}. A problem has Model, get_inputs and get_init_inputs, and "
            "its solution has ModelNew."
        )
    return found


def _require_fits(build: Callable[[], object]) -> None:
    """Refuse a problem that is too large before it allocates, if it can be built without data."""
    tensors = []
    with (
        contextlib.suppress(Exception),
        contextlib.redirect_stdout(None),
        pytorch.library().device("meta"),
    ):
        tensors = list(filter(pytorch.is_tensor, leaves(build())))
    require_memory(inputs=sum(math.prod(x.shape) for x in tensors))


@contextlib.contextmanager
def _building(what: str, seed: int) -> Iterator[None]:
    """Each part is built under the same seed, so that both modules get the same parameters."""
    try:
        with pytorch.seeded(seed), prints_to_stderr():
            yield
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot build {what}: {described(error)}") from None
