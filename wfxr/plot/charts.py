"""Charts of training and evaluation. Those with nothing to show return None."""

from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from wfxr.plot.canvas import canvas, panel, plain
from wfxr.plot.maps import PROBABILITY_COLOURS, STEPS, draw_states

# Okabe and Ito's colours, which colour-blind eyes can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"]
MARKERS = "osD^vPX*<>h"
FEWEST_PIXELS = 100  # in a bin of the reliability diagram


def loss_curves(history: pd.DataFrame) -> Figure:
    figure = canvas(6, 4)
    axes = figure.subplots()
    for name in ("train_loss", "validation_loss"):
        axes.plot(history["step"] + 1, history[name], marker=".", label=name.replace("_", " "))
    axes.set(xlabel="step", ylabel="loss")
    axes.legend()
    return figure


def against_eta(table: pd.DataFrame, metric: str, subset: str) -> Figure | None:
    rows = table[(table["metric"] == metric) & (table["subset"] == subset)]
    if rows.empty:
        return None
    kinds, styles = rows.groupby("kind", sort=False), _styles(rows["model"].unique())
    figure = canvas(4.2 * len(kinds) + 3, 4.2)
    panels = figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
    for axes, (kind, of_kind) in zip(panels, kinds, strict=True):
        for method, line in of_kind.groupby("model", sort=False):
            axes.plot("eta", "value", data=line, **styles[method])
            colour = styles[method]["color"]
            axes.fill_between("eta", "low", "high", data=line, color=colour, alpha=0.06, lw=0)
        axes.set(title=f"{kind} masks", xlabel="share hidden (eta)")
    panels[0].set(ylabel=metric, ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def reliability(results: xr.Dataset) -> Figure | None:
    """The reliability diagram, at the least and the most hidden of the first kind of mask."""
    counts = results[["bin_pixels", "bin_expected", "bin_burned"]].isel(kind=0)
    counts = counts.dropna("eta", how="all").dropna("model", how="all")
    etas, styles = np.unique(counts["eta"][[0, -1]]), _styles(counts["model"].values)
    figure = canvas(4.2 * len(etas) + 3, 4.2)
    panels = figure.subplots(1, len(etas), squeeze=False)[0]
    for axes, eta in zip(panels, etas, strict=True):
        axes.plot([0, 1], [0, 1], color="grey", lw=0.8)
        for method, style in styles.items():
            bins = counts.sel(model=method, eta=eta)
            bins = bins.where(bins.bin_pixels >= FEWEST_PIXELS).dropna("bin")
            shares = bins / bins.bin_pixels
            axes.plot(shares.bin_expected, shares.bin_burned, **style)
        title = f"{counts['kind'].item()} masks, eta {eta:g}"
        axes.set(title=title, xlabel="probability forecast", ylabel="share detected", aspect=1)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def examples(results: xr.Dataset) -> Figure | None:
    if "example_map" not in results:
        return None
    maps = results["example_map"]
    rows, columns = maps.shape[:2]
    figure = canvas(1.8 * columns + 1, 2 * rows + 0.6)
    for (row, column), axes in np.ndenumerate(figure.subplots(rows, columns, squeeze=False)):
        values, name = maps.values[row, column], str(maps["panel"].values[column])
        draw_states(axes, np.floor(values))
        axes.imshow(np.where(values < 1, values, np.nan), cmap=PROBABILITY_COLOURS, norm=STEPS)
        title = name.replace(": ", ":\n").replace(" by ", "\nby ")
        panel(axes, title if row == 0 else "").title.set_fontsize(9)
        axes.set_ylabel(str(maps["example"].values[row]) * (column == 0))
    figure.colorbar(axes.images[1], ax=figure.axes, label="probability of fire", fraction=0.03)
    return figure


def _styles(methods: np.ndarray) -> dict[str, dict]:
    looks = zip(methods, cycle(COLOURS), cycle(MARKERS), strict=False)
    return {name: {"label": plain(name), "color": c, "marker": m, "ms": 4} for name, c, m in looks}
