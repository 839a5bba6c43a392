"""Pictures of tiles, and the paper's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from wfxr.plot.canvas import canvas, plain
from wfxr.synthesis.imagery import burn_ratio
from wfxr.synthesis.metrics import METRICS
from wfxr.synthesis.plot import show_image

SMALLER_IS_BETTER = ("colour_distance", "scar_mae")


def gallery(rows: Sequence[Mapping[str, np.ndarray]], title: str = "") -> Figure:
    """Titled images in rows."""
    columns = max(map(len, rows))
    figure = canvas(2.1 * columns, 2.25 * len(rows) + 0.4)
    for panels, images in zip(
        figure.subplots(len(rows), columns, squeeze=False), rows, strict=True
    ):
        for axes in panels[len(images) :]:
            axes.set_axis_off()
        for axes, (name, image) in zip(panels, images.items(), strict=False):
            show_image(axes, image, name)
    figure.suptitle(plain(title))
    return figure


def experiment_panel(
    tile: xr.Dataset, references: Mapping[str, np.ndarray], images: Mapping[str, np.ndarray]
) -> Figure:
    rows: dict[str, dict[str, np.ndarray]] = {"": {"mask": tile["mask"].values, **references}}
    for name, image in images.items():
        rows.setdefault("VLM" if name.endswith("VLM") else name[-2:], {})[name] = image
    return gallery(list(rows.values()), f"{tile.attrs['name']}, {burn_ratio(tile):.0%} burned")


def distributions(scores: pd.DataFrame) -> Figure:
    """The paper's Figure 1: each experiment's tiles, with its prompts pooled."""
    groups = scores.groupby(
        scores["method"].str.replace(r"^(E\d) .*", r"\1", regex=True), sort=False
    )
    figure = canvas(15, 4)
    for axes, name in zip(figure.subplots(1, len(METRICS), sharey=True), METRICS, strict=True):
        axes.boxplot([rows[name] for _, rows in groups], orientation="horizontal")
        axes.set_title(_heading(name), fontsize=10)
    axes.set_yticks(range(1, len(groups) + 1), list(groups.groups))
    axes.invert_yaxis()
    return figure


def heatmap(table: pd.DataFrame) -> Figure:
    """The paper's Figure 2: the means, shaded from worst to best in each column."""
    ranks = (table - table.min()) / (table.max() - table.min()).replace(0, 1)
    ranks[list(SMALLER_IS_BETTER)] = 1 - ranks[list(SMALLER_IS_BETTER)]
    figure = canvas(9, 0.3 * len(table) + 1.2)
    axes = figure.subplots()
    axes.imshow(ranks, cmap="Blues", vmin=0, vmax=1.8, aspect="auto")
    for (row, column), value in np.ndenumerate(table):
        axes.text(column, row, f"{value:.2f}", ha="center", va="center")
    axes.set_yticks(range(len(table)), table.index)
    axes.set_xticks(range(len(METRICS)), list(map(_heading, METRICS)), fontsize=8)
    axes.set_title("Means over the test tiles; darker is better")
    return figure


def _heading(name: str) -> str:
    return f"{METRICS[name]}\n({'lower' if name in SMALLER_IS_BETTER else 'higher'} is better)"
