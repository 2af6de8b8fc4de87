"""The report's charts, as inline SVG."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("solid", "dashed", "dotted")
_INK, _GRID = "#444b54", "#e6e9ed"
_MAX_POINTS = 400

Curve = Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Series:
    """One setting's curves, one for each seed."""

    curves: Sequence[Curve]
    index: int
    """Chooses the colour, and once those run out the dashes."""
    recoveries: Sequence[int] = ()
    """The steps by which a run had lost a server and gone on."""


def band(curves: Sequence[Curve]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Steps, and (lowest, median, highest) at each, over the runs that reach that step."""
    tables = [np.array(curve, float) for curve in curves if curve]
    steps = np.unique(np.concatenate([table[:, 0] for table in tables]))
    if len(steps) > _MAX_POINTS:
        steps = steps[np.linspace(0, len(steps) - 1, _MAX_POINTS).round().astype(int)]
    values = np.array([np.interp(steps, table[:, 0], table[:, 1], left=np.nan, right=np.nan) for table in tables])
    return steps, np.array([reduce(values, axis=0) for reduce in (np.nanmin, np.nanmedian, np.nanmax)])


def curves_svg(series: Sequence[Series], references: Mapping[str, float], *, large: bool = False) -> str:
    axes = _axes((10.4, 3.6) if large else (3.7, 2.4), "environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for one in series:
        if any(one.curves):
            steps, (low, median, high) = band(one.curves)
            colour, dashes = style_of(one.index)
            marker = "o" if len(steps) < 30 else None
            axes.plot(steps, median, color=colour, linestyle=dashes, linewidth=2 if large else 1.4, marker=marker, ms=4)
            if len(one.curves) > 1:
                axes.fill_between(steps, low, high, color=colour, alpha=0.16, linewidth=0, gid=f"band-{one.index}")
    for one in series:
        for step in one.recoveries:
            axes.axvline(step, color=style_of(one.index)[0], linestyle=":", linewidth=1.2, gid=f"recovery-{one.index}")
        if one.recoveries:
            at = {"xycoords": ("data", "axes fraction"), "xytext": (4, 12 * one.index), "textcoords": "offset points"}
            axes.annotate("server lost", (one.recoveries[0], 0.03), color=style_of(one.index)[0], fontsize=9, **at)  # type: ignore[arg-type]
    for name, value in references.items():
        axes.axhline(value, color=_INK, linestyle=(0, (4, 3)), linewidth=1)
        place = {"xycoords": ("axes fraction", "data"), "xytext": (4, 0), "textcoords": "offset points"}
        axes.annotate(name, (1, value), va="center", color=_INK, fontsize=9, parse_math=False, **place)  # type: ignore[arg-type]
    return _svg(axes)


def switches_svg(episodes: Sequence[Mapping[str, Any]]) -> str:
    """A row for each episode, coloured at each step by the demonstration whose advice was last taken."""
    axes = _axes((10.4, 2.6), "step of the episode")
    width = min(max(episode["length"] for episode in episodes), 2000)
    picture = np.full((len(episodes), width), np.nan)
    for row, episode in zip(picture, episodes, strict=True):
        for step, demo in episode["switches"]:
            row[step : episode["length"]] = (demo - 1) % 10
    axes.imshow(picture, cmap="tab10", vmin=-0.5, vmax=9.5, aspect="auto", interpolation="none")
    axes.set(yticks=[], ylabel="episodes, newest lowest")
    axes.grid(False)
    return _svg(axes)


def style_of(index: int) -> tuple[str, str]:
    return COLOURS[index % len(COLOURS)], DASHES[index // len(COLOURS) % len(DASHES)]


def _axes(size: tuple[float, float], label: str) -> Axes:
    axes = Figure(figsize=size, layout="constrained").add_subplot()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_INK)
    axes.tick_params(colors=_INK, labelsize=9, length=0)
    axes.grid(axis="y", color=_GRID)
    axes.set_axisbelow(True)
    axes.set_xlabel(label, color=_INK, fontsize=9)
    axes.yaxis.label.set(color=_INK, fontsize=9)
    return axes


def _svg(axes: Axes) -> str:
    text = io.StringIO()
    figure: Any = axes.figure
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = text.getvalue()
    return svg[svg.index("<svg") :]
