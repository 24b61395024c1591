"""Pictures of the errors: in ULPs against the input, or as a map of one result."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from decomp.oracle.patterns import ErrorMap
from decomp.oracle.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Inputs and errors are drawn linearly up to these, and on a log scale beyond.
_LINEAR_INPUT, _LINEAR_ERROR = 1e-12, 1.0
_INPUT_TICKS = (-1e30, -1e15, -1, 0, 1, 1e15, 1e30)
_MOST_PANELS = 24
#: A map's colours run from this fraction of the bound to this multiple of it.
_MOST_RATIO = 100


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
    """Write a panel for each report: a map of a user's call, or else a colour for each dtype."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.5 * len(reports)), layout="constrained")
    panels = figure.subplots(len(reports), squeeze=False)[:, 0]
    for axes, report in zip(panels, reports, strict=True):
        title = f"{report.op}: {report.status}"
        if report.error_map:
            _draw_map(axes, report.error_map)
            where = next((failure.where for failure in report.failures if failure.where), None)
            title += f"\n{textwrap.fill(where or report.error_map.title, 100)}"
        else:
            _draw_points(axes, report)
        axes.set_title(title, parse_math=False, fontsize=10)
    figure.savefig(path, dpi=150)


def _draw_map(axes: "Axes", errors: ErrorMap) -> None:
    from matplotlib.colors import LogNorm

    *lead, columns = errors.shape or (1,)
    image = axes.imshow(
        np.clip(errors.cells, 1 / _MOST_RATIO, _MOST_RATIO),
        cmap="RdBu_r",
        norm=LogNorm(1 / _MOST_RATIO, _MOST_RATIO),
        extent=(-0.5, columns - 0.5, math.prod(lead) - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    axes.figure.colorbar(image, label="error / bound")
    axes.locator_params(integer=True, min_n_ticks=1)
    axes.set(xlabel="last dim", ylabel=f"dims {tuple(lead)}, flattened" if lead[1:] else "row")


def _draw_points(axes: "Axes", report: Report) -> None:
    for dtype, points in report.points.items():
        x, error = (np.concatenate(column) for column in zip(*points, strict=True))
        # Past float32's range, float64 alone would squeeze the rest into a sliver.
        shown = (np.abs(x) < 1e39) & (error < 1e39)
        axes.plot(x[shown], error[shown], ".", markersize=2, label=dtype, rasterized=True)
    axes.set_xscale("symlog", linthresh=_LINEAR_INPUT)
    axes.set_yscale("symlog", linthresh=_LINEAR_ERROR)
    axes.set_xticks(_INPUT_TICKS)
    axes.yaxis.set_major_formatter("{x:g}")
    highest = max(2 * min(report.max_ulp, 1e39), 1.1)
    axes.set(xlabel="input", ylabel="error (ULP)", ylim=(-0.05, highest))
    if report.points:
        axes.legend(markerscale=4, loc="upper left", bbox_to_anchor=(1, 1))
