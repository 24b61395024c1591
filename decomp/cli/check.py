"""Check your kernels against ops or a KernelBench problem, or check the ops themselves."""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from decomp.cli.console import UsageError, prints_to_stderr, say, say_json
from decomp.cli.importing import load_function
from decomp.cli.junit import write_junit
from decomp.cli.loading import dtype_named
from decomp.cli.op_checks import chosen_ops, op_check
from decomp.cli.problems import problem_check
from decomp.cli.processes import reports_for
from decomp.cli.summary import say_reports
from decomp.files import require_writable
from decomp.oracle.baselines import Baseline
from decomp.oracle.candidates import ARRAYS
from decomp.oracle.checking import Check
from decomp.oracle.exported_calls import export_calls, judge_results
from decomp.oracle.isolation import TIMEOUT
from decomp.oracle.noise.formats import PRECISIONS
from decomp.oracle.options import CheckOptions
from decomp.oracle.plot import plot, require_plottable
from decomp.oracle.report import VERSION, Report
from decomp.oracle.triage import ignored_kinds

#: The flags that mean nothing when calls are exported, and when their results are judged.
_NOT_WITH = {
    "export": "candidate exhaustive backward calls baseline ignore junit plot",
    "calls": "candidate exhaustive backward dtype inputs",
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}

    add = parser.add_argument
    add("ops", nargs="*", metavar="OP", help="elu, special.ndtr, prims.add, ...; or one problem.py")
    add("--all", action="store_true", help="every prim and every deterministic op")
    add(
        "--candidate",
        metavar="SOURCE[:FUNCTION]",
        help="a function in a module or a .py file; without one, each that is named after an op. "
        "For a problem, the file that has ModelNew",
    )
    add("--dtype", **several, help="only these dtypes, each with all of its calls")
    add("--oracle", default="exact", help="exact (the default), torch, or SOURCE:FUNCTION")
    add("--arrays", choices=ARRAYS, default="numpy", help="what the candidate is handed")
    add("--inputs", **file, help="a .npy or .npz file of inputs to add")
    add("--max-ulp", type=float, metavar="N", help="one bound on the error, in place of ours")
    add("--flush-subnormals", action="store_true", help="accept zero for a subnormal")
    add("--exhaustive", action="store_true", help="try every bit pattern of a unary op")
    add("--precision", choices=PRECISIONS, help="what matrix products may round their operands to")
    add("--backward", action="store_true", help="judge the gradients too")
    add("--seed", type=int, default=0, help="picks the random inputs")
    add("--jobs", type=int, metavar="N", help="processes to use; by default all cores for many ops")
    add("--plot", **file, help="draw the errors")

    add = parser.add_argument_group("for a KernelBench problem").add_argument
    add("--set", **several, default=[], metavar="NAME=VALUE", help="override a size in both files")
    add("--device", help="where its tensors lie; by default cuda, if there is one")

    add = parser.add_argument_group("in CI").add_argument
    add("--ignore", **several, default=[], metavar="KIND", help="kinds of finding to leave out")
    add("--baseline", **file, help="an earlier --json report: only new findings fail")
    add("--junit", **file, help="write the reports as JUnit XML too")
    add(
        "--isolate",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="run the candidate in a process of its own, so that a crash or a hang is a finding",
    )
    add("--timeout", type=float, metavar="SECONDS", help=f"for one call; by default {TIMEOUT:g}")

    add = parser.add_argument_group("for a kernel that runs elsewhere").add_argument
    add("--export", **file, help="write the calls as safetensors, and check nothing")
    add("--calls", **file, help="what --export wrote")
    add("--results", **file, help="what the kernel gave for those calls")


def run(options: argparse.Namespace) -> int:
    """Check each op, and print the reports."""
    options.dtype = options.dtype and list(map(dtype_named, _split_at_commas(options.dtype)))
    if options.jobs is not None and options.jobs < 1:
        raise UsageError(f"--jobs must be 1 or more, got {options.jobs}.")
    try:
        problem = _problem(options)
        names = [str(problem)] if problem else [op.name for op in chosen_ops(options)]
        _require_files(options, names)
        _require_fitting_flags(options, names)
        if options.export:
            return _export(options, names[0])
        console = Console(stderr=True)
        pending = reports_for(partial(_report, options), names, options.jobs)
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
        say_reports(reports)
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


def _require_fitting_flags(options: argparse.Namespace, names: list[str]) -> None:
    """Refuse what does not go with the flags for a kernel that runs elsewhere."""
    if bool(options.calls) != bool(options.results):
        raise UsageError(
            "--calls and --results go together: what was exported, and what came back."
        )
    if mode := "export" if options.export else "calls" if options.calls else None:
        if len(names) > 1:
            raise UsageError(f"--{mode} takes one op or one problem, got {len(names)}.")
        if given := [f"--{x}" for x in _NOT_WITH[mode].split() if getattr(options, x)]:
            raise UsageError(f"--{mode} does not go with {', '.join(given)}. Leave that out.")


def _export(options: argparse.Namespace, name: str) -> int:
    with prints_to_stderr():
        check = _check(options, name)
        count = export_calls(check, options.export)
    if options.json:
        say_json({"op": check.name, "calls": count, "file": str(options.export)})
    else:
        say(f"Wrote {count} calls of {check.name} to {options.export}.")
    return 0


def _problem(options: argparse.Namespace) -> Path | None:
    """The KernelBench problem that is to be checked, or None if ops are."""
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


def _report(options: argparse.Namespace, name: str) -> Report:
    """Check one op. It loads all that it needs, so that it can run in another process."""
    with prints_to_stderr():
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
        ignored=ignored_kinds(filter(str.strip, _split_at_commas(options.ignore))),
        baseline=options.baseline,
        isolate=options.isolate and bool(options.candidate),
        timeout=options.timeout,
    )
    if name.endswith(".py"):
        return problem_check(Path(name), options, chosen)
    return op_check(name, options, chosen)


def _split_at_commas(words: Iterable[str]) -> list[str]:
    return [part for word in words for part in word.split(",")]
