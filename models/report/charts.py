"""Charts as inline SVG."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..stored.manifest import CurvePoint
from ..summaries.distribution import Histogram, Spread

_BLUE = "#2b6cb0"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # users' names stay text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_LOCK = threading.Lock()  # Matplotlib's style is global


@contextmanager
def _chart(title: str, drawn: list[Markup], width: float = 4.2, height: float = 2.4) -> Iterator[Axes]:
    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure = Figure(figsize=(width, height), layout="constrained")
        axes = figure.subplots()
        axes.set_title(title[:60])
        axes.xaxis.set_major_locator(MaxNLocator(5))
        yield axes
        figure.savefig(svg := io.StringIO(), format="svg", metadata=_NO_METADATA)
    drawn.append(Markup(svg.getvalue()[svg.getvalue().index("<svg") :]))


def _heights(histogram: Histogram) -> np.ndarray:
    return np.array(histogram.shares) / np.diff(histogram.edges)


def density(title: str, histogram: Histogram, median: float | None, width: float = 4.2) -> Markup:
    drawn: list[Markup] = []
    with _chart(title, drawn, width) as axes:
        axes.stairs(_heights(histogram), histogram.edges, fill=True, color=_BLUE, alpha=0.75)
        axes.axvline(median or 0, color="black", linewidth=1, label="median")
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.legend()
    return drawn[0]


def densities(title: str, histograms: dict[str, Histogram]) -> Markup:
    drawn: list[Markup] = []
    with _chart(title, drawn, width=8.6, height=3) as axes:
        lines = [
            axes.plot(np.convolve(one.edges, [0.5, 0.5], "valid"), _heights(one))[0] for one in histograms.values()
        ]
        axes.set_ylim(0, 2 * float(np.median([_heights(one).max() for one in histograms.values()])))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.legend(lines, [f" {label[:40]}" for label in histograms])
    return drawn[0]


def boxes(title: str, spreads: dict[str, Spread]) -> Markup:
    """Boxes span the quartiles, and whiskers the 5th to the 95th percentile."""
    levels = {"whislo": "0.05", "q1": "0.25", "med": "0.5", "q3": "0.75", "whishi": "0.95"}
    stats = [
        {part: spread.quantiles[level] for part, level in levels.items()} | {"label": label[:24]}
        for label, spread in reversed(spreads.items())
        if spread.quantiles
    ]
    drawn: list[Markup] = []
    with _chart(title, drawn, height=0.9 + 0.25 * len(stats)) as axes:
        fill = {"facecolor": _BLUE, "alpha": 0.6}
        axes.bxp(
            stats,
            orientation="horizontal",
            widths=0.6,
            showfliers=False,
            patch_artist=True,
            boxprops=fill,
            medianprops={"color": "black"},
        )
    return drawn[0]


def training_curve(curve: list[CurvePoint], kept: int) -> Markup:
    drawn: list[Markup] = []
    with _chart("Loss per choice, by step", drawn) as axes:
        steps = [point.step for point in curve]
        axes.plot(steps, [point.train for point in curve], color=_BLUE, label="training")
        if curve[0].validation is not None:
            axes.plot(steps, [point.validation or 0 for point in curve], color="#c05621", label="validation")
        axes.axvline(kept, color="black", linewidth=1, label="kept")
        axes.legend()
    return drawn[0]
