"""The reports of `primref check` as text: a row for each op, and then what went wrong."""

from rich.text import Text

from decomp.cli.console import say, say_table
from decomp.names import find
from decomp.oracle.report import Report

_COLUMNS = ("float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128")


def say_reports(reports: list[Report]) -> None:
    """Print the table, with the largest error in each floating dtype, the details and a total."""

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
