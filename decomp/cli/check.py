"""Check your kernels against ops or a KernelBench problem, or check the ops themselves."""

import argparse
import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rich.console import Console
from rich.progress import track
from rich.text import Text

from decomp.cli.console import UsageError, say, say_json, say_table
from decomp.cli.junit import write_junit
from decomp.cli.loading import (
    dtype_named,
    load_arrays,
    load_file,
    load_function,
    load_module,
    split_name,
)
from decomp.cli.problems import problem_check
from decomp.files import require_writable
from decomp.names import all_names, find, resolve
from decomp.oracle.baselines import Baseline
from decomp.oracle.candidates import ARRAYS, function_in, torch_function
from decomp.oracle.checking import Check
from decomp.oracle.entries import has_inputs
from decomp.oracle.exported_calls import export_calls, judge_results
from decomp.oracle.isolation import TIMEOUT
from decomp.oracle.noise.formats import PRECISIONS
from decomp.oracle.options import CheckOptions
from decomp.oracle.plot import plot, require_plottable
from decomp.oracle.report import VERSION, Report
from decomp.oracle.triage import ignored_kinds
from prims.core import Op
from refs.core.ref import Ref

_COLUMNS = ("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128")
#: For fewer ops than this, starting processes costs more than it saves.
_OPS_FOR_PROCESSES = 16
#: The flags that mean nothing when calls are exported, and when their results are judged.
_NOT_WITH = {
    "export": (
        "candidate",
        "exhaustive",
        "backward",
        "calls",
        "baseline",
        "ignore",
        "junit",
        "plot",
    ),
    "calls": ("candidate", "exhaustive", "backward", "dtype", "inputs"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add("ops", nargs="*", metavar="OP", help="elu, special.ndtr, prims.add, ...; or one problem.py")
    add("--all", action="store_true", help="every prim and every deterministic op")
    add(
        "--candidate",
        metavar="SOURCE[:FUNCTION]",
        help="a function in a module or a .py file; without one, each that is named after an op. "
        "For a problem, the file that has ModelNew",
    )
    add("--dtype", nargs="+", action="extend", help="only these dtypes, each in full")
    add("--oracle", default="exact", help="exact (the default), torch, or SOURCE:FUNCTION")
    add("--arrays", choices=ARRAYS, default="numpy", help="what the candidate is handed")
    add("--inputs", type=Path, metavar="FILE", help="a .npy or .npz file of inputs to add")
    add("--max-ulp", type=float, metavar="N", help="one bound on the error, in place of ours")
    add("--flush-subnormals", action="store_true", help="accept zero for a subnormal")
    add("--exhaustive", action="store_true", help="try every bit pattern of a unary op")
    add("--precision", choices=PRECISIONS, help="what matrix products may round their operands to")
    add("--backward", action="store_true", help="judge the gradients too")
    add(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME=VALUE",
        help="override a size at the top level of a problem and its solution",
    )
    add("--device", help="where a problem's tensors lie; by default cuda, if there is one")
    add("--seed", type=int, default=0, help="picks the random inputs")
    add("--jobs", type=int, metavar="N", help="processes to use; by default all cores for many ops")
    add("--plot", type=Path, metavar="FILE", help="draw the errors")
    add = parser.add_argument_group("in CI").add_argument
    add(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="KIND",
        help="kinds to leave out",
    )
    add(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="an earlier --json report: only new findings fail",
    )
    add("--junit", type=Path, metavar="FILE", help="write the reports as JUnit XML too")
    add(
        "--isolate",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="run the candidate in a process of its own, so that a crash or a hang is a finding",
    )
    add("--timeout", type=float, metavar="SECONDS", help=f"for one call; by default {TIMEOUT:g}")
    add = parser.add_argument_group("for a kernel that runs elsewhere").add_argument
    add(
        "--export",
        type=Path,
        metavar="FILE",
        help="write the calls as safetensors, and check nothing",
    )
    add("--calls", type=Path, metavar="FILE", help="what --export wrote")
    add("--results", type=Path, metavar="FILE", help="what the kernel gave for those calls")


def run(options: argparse.Namespace) -> int:
    """Check each op, and print the reports."""
    options.dtype = options.dtype and [
        dtype_named(name) for names in options.dtype for name in names.split(",")
    ]
    if options.jobs is not None and options.jobs < 1:
        raise UsageError(f"--jobs must be 1 or more, got {options.jobs}.")
    try:
        problem = _problem(options)
        names = [str(problem)] if problem else [op.name for op in _chosen_ops(options)]
        _require_files(options, names)
        if options.export:
            return _export(options, names[0])
        console, pending = Console(stderr=True), _reports(names, options)
        if console.is_terminal:
            pending = iter(track(pending, "checking", len(names), console=console, transient=True))
        reports = list(pending)
        if options.plot:
            plot(reports, options.plot)
        if options.junit:
            write_junit(options.junit, reports)
    except (TypeError, ValueError, ModuleNotFoundError, OSError) as error:
        raise UsageError(str(error)) from None
    ok = all(report.ok for report in reports)
    if options.json:
        say_json({"version": VERSION, "ok": ok, "reports": [x.to_dict() for x in reports]})
    else:
        _say_reports(reports)
    return 0 if ok else 1


def _require_files(options: argparse.Namespace, names: list[str]) -> None:
    """Refuse files that cannot be read or written, before the work of checking is done."""
    if options.plot:
        require_plottable(options.plot, len(names))
    if options.baseline:
        options.baseline = Baseline.read(options.baseline)
        options.baseline.require_any([Path(x).stem if x.endswith(".py") else x for x in names])
    for path in filter(None, (options.export, options.junit)):
        require_writable(path)
    if bool(options.calls) != bool(options.results):
        raise UsageError(
            "--calls and --results go together: what was exported, and what came back."
        )
    if mode := "export" if options.export else "calls" if options.calls else None:
        if len(names) > 1:
            raise UsageError(f"--{mode} takes one op or one problem, got {len(names)}.")
        if given := [f"--{x}" for x in _NOT_WITH[mode] if getattr(options, x)]:
            raise UsageError(f"--{mode} does not go with {', '.join(given)}. Leave that out.")


def _export(options: argparse.Namespace, name: str) -> int:
    with contextlib.redirect_stdout(sys.stderr):
        check = _check(options, name)
        count = export_calls(check, options.export)
    if options.json:
        say_json({"op": check.name, "calls": count, "file": str(options.export)})
    else:
        say(f"Wrote {count} calls of {check.name} to {options.export}.")
    return 0


def _problem(options: argparse.Namespace) -> Path | None:
    """The KernelBench problem that is to be checked, if it is not ops."""
    if not any(name.endswith(".py") for name in options.ops):
        if options.set or options.device:
            raise UsageError(
                "--set and --device go with a problem: check problem.py --candidate ..."
            )
        return None
    for_ops = (options.all, options.dtype, options.inputs, options.exhaustive, options.jobs)
    if len(options.ops) > 1 or any(for_ops) or options.oracle != "exact":
        raise UsageError(
            "a problem is checked by itself, on its own inputs: leave out other names, --all, "
            "--dtype, --inputs, --exhaustive, --jobs and --oracle."
        )
    return Path(options.ops[0])


def _chosen_ops(options: argparse.Namespace) -> list[Op]:
    source, function = split_name(options.candidate or "")
    module = load_module(source) if options.candidate is not None else None
    if options.ops and options.all:
        raise UsageError("name some ops or pass --all, not both.")
    if options.ops:
        return list(dict.fromkeys(map(resolve, options.ops)))
    if function:
        raise UsageError(f"name the op that {options.candidate} is a candidate for.")
    if module is None and not options.all:
        raise UsageError("name the ops to check, or pass --all. `primref ops` lists them.")
    ops = [op for op in map(resolve, all_names()) if has_inputs(op) or options.inputs]
    if options.oracle == "torch":
        ops = [op for op in ops if torch_function(op)]
    if module is not None:
        ops = [op for op in ops if _is_own(_candidate_in(module, op), op, module)]
        if not ops:
            raise UsageError(f"no function in {source} is named after an op.")
    return ops


def _candidate_in(module: ModuleType, op: Op) -> Callable[..., Any] | None:
    """The module's function with the op's full name, or else with a name that finds the op."""
    short = (x for name, x in vars(module).items() if callable(x) and find(name) is op)
    return function_in(module, op) or next(short, None)


def _is_own(function: Any, op: Op, module: ModuleType) -> bool:
    """A package offers all that it holds, but a lone file not what it only imports to use."""
    elsewhere = getattr(function, "__module__", None) != module.__name__
    imported = elsewhere and getattr(function, "__name__", None) == op.function.__name__
    return function is not None and (hasattr(module, "__path__") or not imported)


def _reports(names: list[str], options: argparse.Namespace) -> Iterator[Report]:
    jobs = options.jobs or (len(names) >= _OPS_FOR_PROCESSES and os.cpu_count()) or 1
    if jobs == 1:
        yield from (_report(options, name) for name in names)
        return
    done = 0
    while done < len(names):
        for report in _in_processes(names[done:], options, jobs):
            done += 1
            yield report
        # A process died. Checking the next op by itself shows whether that op was the cause.
        for name in names[done : done + 1]:
            done += 1
            died = Report(name, notes=["the process that checked it died."])
            yield from list(_in_processes([name], options, 1)) or [died]


def _in_processes(names: list[str], options: argparse.Namespace, jobs: int) -> Iterator[Report]:
    """The reports in order, until a process dies."""
    pool = ProcessPoolExecutor(min(jobs, len(names)), multiprocessing.get_context("spawn"))
    try:
        with contextlib.suppress(BrokenExecutor):
            yield from pool.map(partial(_report, options), names)
    finally:
        pool.shutdown(cancel_futures=True)


def _report(options: argparse.Namespace, name: str) -> Report:
    """Check one op. It loads all that it needs, so that it can run in another process."""
    with contextlib.redirect_stdout(sys.stderr):
        check = _check(options, name)
        report = (
            judge_results(check, options.calls, options.results)
            if options.calls
            else check.report()
        )
    if not options.plot:
        report.points.clear()
    return report


def _check(options: argparse.Namespace, name: str) -> Check:
    is_isolated = options.isolate and bool(options.candidate)
    chosen = CheckOptions(
        dtypes=options.dtype and list(dict.fromkeys(options.dtype)),
        oracle=load_function(options.oracle) if ":" in options.oracle else options.oracle,
        arrays=options.arrays,
        max_ulp=options.max_ulp,
        flush_subnormals=options.flush_subnormals,
        exhaustive=options.exhaustive,
        seed=options.seed,
        precision=options.precision,
        backward=options.backward,
        ignored=ignored_kinds(x for names in options.ignore for x in names.split(",") if x.strip()),
        baseline=options.baseline,
        isolate=is_isolated,
        timeout=options.timeout,
    )
    if name.endswith(".py"):
        return problem_check(Path(name), options, chosen)
    op, candidate = resolve(name), None
    if options.candidate:
        source, function = split_name(options.candidate)
        module = load_module(source)
        candidate = load_function(options.candidate) if function else _candidate_in(module, op)
        if candidate is None:
            raise UsageError(f"no function in {source} is named after {op}.")
        if source.endswith(".py"):
            chosen = replace(chosen, prepare=partial(load_file, Path(source), {}, module.__name__))
    # An ATen overload, as it was typed, decides the candidate's signature.
    key = next((typed for typed in options.ops if find(typed) is op), op)
    return Check.of(
        key, candidate, replace(chosen, inputs=options.inputs and _inputs(op, options.inputs))
    )


def _inputs(op: Op, path: Path) -> Any:
    """Arrays named after the op's parameters are one call; a 0-d one may stand for a number."""
    arrays = load_arrays(path)
    parameters = op.signature.parameters
    if not arrays.keys() <= parameters.keys():
        return list(arrays.values())
    operands = {name for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY}
    tensors = op.tensor_parameters if isinstance(op, Ref) else operands
    return {name: x if name in tensors or x.ndim else x.item() for name, x in arrays.items()}


def _say_reports(reports: list[Report]) -> None:
    def worst(report: Report, dtype: str) -> str:
        tally = report.tallies.get(dtype)
        return f"{tally.max_ulp:.3g}" if tally and tally.values else ""

    columns = [name for name in _COLUMNS if any(worst(report, name) for report in reports)]
    rows: list[list[str | Text]] = [
        [
            _briefly(report.op),
            Text(report.status, "green" if report.ok else "bold red"),
            str(sum(tally.calls for tally in report.tallies.values())),
            *(worst(report, name) for name in columns),
        ]
        for report in reports
    ]
    headings = [_abbreviated(name) for name in columns]
    say_table(["op", "result", "calls", *headings], rows, right=["calls", *headings])
    for report in reports:
        if details := report.details():
            say(f"\n{report.op}: {report.status}\n{details}")
    passed, values = sum(r.ok for r in reports), sum(r.values for r in reports)
    legend = " Figures are the largest error in ULPs." * bool(columns)
    skipped = f"; {count:,} calls skipped" if (count := sum(r.skipped for r in reports)) else ""
    say(f"\n{passed} of {len(reports)} passed; {values:,} values compared{skipped}.{legend}")


def _briefly(name: str) -> str:
    """An op's name without its namespace, if that still finds it."""
    bare = name.rpartition(".")[2]
    return bare if find(bare) is find(name) else name


def _abbreviated(dtype: str) -> str:
    return dtype.replace("float", "f").replace("complex", "c")
