"""Pictures of scenes and tiles, and the paper's figures."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wfxr.cube.space.grid import Grid, north_up
from wfxr.plot.canvas import add_scale, canvas, panel, panels, plain
from wfxr.synthesis.imagery import burn_ratio
from wfxr.synthesis.metrics import METRICS

GAMMA = 0.7  # forest and scars are both dark
MOST_PIXELS = 1500  # a side, that are drawn
SMALLER_IS_BETTER = ("colour_distance", "scar_mae")


def plot_scene(ds: xr.Dataset) -> Figure:
    ds = north_up(ds)
    after = "post-fire, synthetic" if "synthetic" in ds.attrs else "post-fire"
    titles = {"pre": "pre-fire", "mask": "mask", "post": after}
    titles = {name: title for name, title in titles.items() if name in ds}
    figure, maps = panels(len(titles), 3, size=(3.8, 3.4))
    for axes, (name, title) in zip(maps, titles.items(), strict=True):
        show_image(axes, ds[name].values, title)
    add_scale(maps[0], Grid.of(ds))
    if "simulated" in ds.attrs:
        figure.suptitle("Simulated scene")
    return figure


def show_image(axes: Axes, image: np.ndarray, title: str) -> None:
    step, (height, width) = -(-max(image.shape) // MOST_PIXELS), image.shape[-2:]
    image, extent = image[..., ::step, ::step], (0, width, height, 0)
    if image.ndim == 2:
        panel(axes, title).imshow(image, cmap="gray", vmin=0, vmax=1, extent=extent)
    else:
        panel(axes, title).imshow((np.moveaxis(image, 0, -1) / 255) ** GAMMA, extent=extent)


def gallery(rows: Sequence[Mapping[str, np.ndarray]], title: str = "") -> Figure:
    """Titled images in rows."""
    columns = max(map(len, rows))
    figure = canvas(2.1 * columns, 2.25 * len(rows) + 0.4)
    for row, images in enumerate(rows):
        for column, (name, image) in enumerate(images.items()):
            axes = figure.add_subplot(len(rows), columns, row * columns + column + 1)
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
    experiment = scores["method"].str.replace(r"^(E\d) .*", r"\1", regex=True)
    groups = scores.groupby(experiment, sort=False)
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
