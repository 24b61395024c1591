"""A picture of the error in ULPs against the input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from decomp.oracle.report import Report

#: Inputs and errors are drawn linearly up to these, and on a log scale beyond.
_LINEAR_INPUT, _LINEAR_ERROR = 1e-12, 1.0
_INPUT_TICKS = (-1e30, -1e15, -1, 0, 1, 1e15, 1e30)
_MOST_PANELS = 24


def require_plottable(path: Path, panels: int) -> None:
    """Refuse a plot that could not be written, before the work of checking is done."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "plotting needs matplotlib: pip install 'primref[plot]'."
        ) from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot plot to {path}: end its name in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise ValueError(f"cannot plot to {path}: there is no directory {path.parent}.")
    if panels > _MOST_PANELS:
        raise ValueError(f"a plot holds at most {_MOST_PANELS} ops, not {panels}.")


def plot(reports: Sequence[Report], path: Path) -> None:
    """Write a panel for each report, with a colour for each dtype."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3 * len(reports)), layout="constrained")
    for axes, report in zip(
        figure.subplots(len(reports), squeeze=False)[:, 0], reports, strict=True
    ):
        for dtype, points in report.points.items():
            x, error = (np.concatenate(column) for column in zip(*points, strict=True))
            # Past float32's range, float64 alone would squeeze the rest into a sliver.
            shown = (np.abs(x) < 1e39) & (error < 1e39)
            axes.plot(x[shown], error[shown], ".", markersize=2, label=dtype, rasterized=True)
        axes.set_xscale("symlog", linthresh=_LINEAR_INPUT)
        axes.set_yscale("symlog", linthresh=_LINEAR_ERROR)
        axes.set_xticks(_INPUT_TICKS)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set(
            xlabel="input",
            ylabel="error (ULP)",
            ylim=(-0.05, max(2 * min(report.max_ulp, 1e39), 1.1)),
        )
        axes.set_title(f"{report.op}: {report.status}", parse_math=False)
        if report.points:
            axes.legend(markerscale=4, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=150)
