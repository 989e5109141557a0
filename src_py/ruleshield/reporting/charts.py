"""Line charts as inline SVG."""

import io
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

_LINE_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#64748b", "#db2777")

_MARK_COLOUR = "#64748b"
_FIGURE_SIZE_INCHES = (5.4, 3.3)
_EMPTY_METADATA = dict.fromkeys(("Date", "Creator", "Type", "Format"))  # for reproducible files

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ruleshield",
    "font.size": 10,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_LINE_COLOURS),
}

#: The x and y values, optionally followed by the lower and upper bounds of an interval for y.
Series = tuple[Sequence[float] | np.ndarray, ...]


def draw_line_chart(
    lines: Mapping[str, Series],
    x_label: str,
    y_label: str,
    marks: Mapping[str, float] | None = None,
    linear_until: float = 0.0,
) -> Markup:
    """Return a line chart as an ``<svg>`` element.

    Args:
        lines: The series, by legend label. Earlier ones are drawn on top.
        x_label: The label of the x axis.
        y_label: The label of the y axis.
        marks: The x value of each vertical marker line, by label.
        linear_until: If non-zero, the x axis is logarithmic above this value.
    """
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=_FIGURE_SIZE_INCHES, layout="constrained")
        axes = figure.subplots()
        for index, (name, (x, y, *bounds)) in enumerate(lines.items()):
            z_order = len(lines) + 2 - index
            [line] = axes.plot(x, y, label=name, linewidth=1.6, zorder=z_order)
            if bounds:
                axes.fill_between(x, *bounds, color=line.get_color(), alpha=0.18, linewidth=0)  # type: ignore[arg-type]
        for label, x_mark in (marks or {}).items():
            axes.axvline(x_mark, color=_MARK_COLOUR, linestyle=":")
            axes.text(x_mark, 1.02, label, transform=axes.get_xaxis_transform(), ha="center")
        if linear_until:
            axes.set_xscale("symlog", linthresh=linear_until)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.margins(x=0)
        axes.set(xlabel=x_label, ylabel=y_label)
        figure.legend(frameon=False, loc="outside lower center", ncols=4, fontsize=9)
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", metadata=_EMPTY_METADATA)
    document = buffer.getvalue()
    return Markup(document[document.index("<svg") :])  # without the XML prolog


def compute_moving_average(values: Sequence[float], window: int) -> np.ndarray:
    """Return the trailing mean of ``values`` over ``window`` items, or fewer at the start."""
    prefix_sums = np.concatenate([[0.0], np.cumsum(values)])
    ends = np.arange(1, len(prefix_sums))
    starts = np.maximum(ends - window, 0)
    return (prefix_sums[ends] - prefix_sums[starts]) / (ends - starts)
