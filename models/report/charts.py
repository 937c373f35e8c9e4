"""Draw charts as inline SVG."""

import io
import threading
import warnings
from collections.abc import Iterator, Mapping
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

# Sizes are in inches.
HALF_WIDTH = 4.2
FULL_WIDTH = 8.6
_HEIGHT = 2.4
_BOX_HEIGHT = 0.25
_BOX_MARGINS = 0.9

# Longer text is cut to this many characters.
_LONGEST_TITLE = 60
_LONGEST_LEGEND_LABEL = 40
_LONGEST_BOX_LABEL = 24

_BLUE = "#2b6cb0"
_ORANGE = "#c05621"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # Users' names stay text.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
}
_BOX_QUANTILES = {"whislo": "0.05", "q1": "0.25", "med": "0.5", "q3": "0.75", "whishi": "0.95"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_LOCK = threading.Lock()  # Matplotlib's style is global.


def density(title: str, histogram: Histogram, median: float | None, width: float = HALF_WIDTH) -> Markup:
    """Draw one distribution, with a line at its median."""
    with _chart(title, width=width) as (figure, axes):
        axes.stairs(_heights(histogram), histogram.edges, fill=True, color=_BLUE, alpha=0.75)
        axes.axvline(median or 0, color="black", linewidth=1, label="median")
        _hide_vertical_axis(axes)
        axes.legend()
        return _svg(figure)


def densities(title: str, histograms: dict[str, Histogram]) -> Markup:
    """Draw several distributions, each as a line."""
    with _chart(title, width=FULL_WIDTH, height=3) as (figure, axes):
        lines = []
        for histogram in histograms.values():
            midpoints = np.convolve(histogram.edges, [0.5, 0.5], "valid")
            lines += axes.plot(midpoints, _heights(histogram))

        # One narrow spike must not flatten all the other lines.
        peaks = [_heights(histogram).max() for histogram in histograms.values()]
        axes.set_ylim(0, 2 * float(np.median(peaks)))
        _hide_vertical_axis(axes)

        # The space keeps Matplotlib from hiding a label that starts with an underscore.
        axes.legend(lines, [f" {label[:_LONGEST_LEGEND_LABEL]}" for label in histograms])
        return _svg(figure)


def boxes(title: str, spreads: Mapping[str, Spread]) -> Markup:
    """Draw boxes that span the quartiles, with whiskers from the 5th to the 95th percentile."""
    statistics = []
    for label, spread in reversed(list(spreads.items())):  # Matplotlib draws from the bottom up.
        if spread.quantiles:
            box = {part: spread.quantiles[level] for part, level in _BOX_QUANTILES.items()}
            statistics.append(box | {"label": label[:_LONGEST_BOX_LABEL]})

    with _chart(title, height=_BOX_MARGINS + _BOX_HEIGHT * len(statistics)) as (figure, axes):
        axes.bxp(
            statistics,
            orientation="horizontal",
            widths=0.6,
            showfliers=False,
            patch_artist=True,
            boxprops={"facecolor": _BLUE, "alpha": 0.6},
            medianprops={"color": "black"},
        )
        return _svg(figure)


def training_curve(curve: list[CurvePoint], kept_step: int) -> Markup:
    with _chart("Loss per choice, by step") as (figure, axes):
        steps = [point.step for point in curve]
        axes.plot(steps, [point.train for point in curve], color=_BLUE, label="training")
        if curve[0].validation is not None:
            axes.plot(steps, [point.validation or 0 for point in curve], color=_ORANGE, label="validation")
        axes.axvline(kept_step, color="black", linewidth=1, label="kept")
        axes.legend()
        return _svg(figure)


@contextmanager
def _chart(title: str, width: float = HALF_WIDTH, height: float = _HEIGHT) -> Iterator[tuple[Figure, Axes]]:
    """Start a chart. The style holds only inside the block, so turn the figure into SVG there."""
    with _LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure = Figure(figsize=(width, height), layout="constrained")
        axes = figure.subplots()
        axes.set_title(title[:_LONGEST_TITLE])
        axes.xaxis.set_major_locator(MaxNLocator(nbins=5))
        yield figure, axes


def _svg(figure: Figure) -> Markup:
    """Return the `svg` element alone, without the XML prologue of a file."""
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=_NO_METADATA)
    document = file.getvalue()
    return Markup(document[document.index("<svg") :])


def _heights(histogram: Histogram) -> np.ndarray:
    return np.array(histogram.shares) / np.diff(histogram.edges)


def _hide_vertical_axis(axes: Axes) -> None:
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
