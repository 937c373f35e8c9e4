"""A comparison's report."""

from typing import TYPE_CHECKING

from . import charts
from .page import render

if TYPE_CHECKING:
    from ..selection.comparison import Comparison


def comparison_report(comparison: "Comparison", title: str) -> str:
    histograms = {label: one.vot_histogram for label, one in comparison.models.items() if one.vot_histogram}
    chart = charts.densities("Value of time across people", histograms) if histograms else None
    return render("comparison.html", title=title, comparison=comparison, vot_densities=chart)
