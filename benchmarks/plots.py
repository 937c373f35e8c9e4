"""Recovered densities against true ones, for the docs."""

import numpy as np
from matplotlib.figure import Figure

from tests.paths import ROOT

Panel = tuple[np.ndarray, np.ndarray, list[np.ndarray]]  # a grid, the true density, and one fitted density per seed


def densities(name: str, panels: dict[str, Panel], columns: int = 2) -> None:
    rows = len(panels) // columns
    figure = Figure(figsize=(4.4 * columns, 2.6 * rows), layout="constrained")
    for axes, (title, (grid, true, fitted)) in zip(figure.subplots(rows, columns).flat, panels.items(), strict=True):
        axes.fill_between(grid, true, color="0.85", label="true")
        for seed, curve in enumerate(fitted):
            axes.plot(grid, curve, color="tab:blue", linewidth=1, alpha=0.7, label=None if seed else "fitted, by seed")
        axes.set(yticks=[], ylim=(0, 1.6 * true.max()))
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="best")
    figure.savefig(ROOT / "docs" / f"{name}.png", dpi=100)
