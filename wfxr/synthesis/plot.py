"""True-colour images and their masks."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wfxr.cube.space.grid import Grid, north_up
from wfxr.plot.canvas import add_scale, panel, panels

GAMMA = 0.7  # forest and scars are both dark
LARGEST = 1500  # pixels a side that are drawn


def plot_scene(ds: xr.Dataset) -> Figure:
    ds = north_up(ds)
    after = "post-fire, synthetic" if "synthetic" in ds.attrs else "post-fire"
    titles = {
        n: t for n, t in {"pre": "pre-fire", "mask": "mask", "post": after}.items() if n in ds
    }
    figure, maps = panels(len(titles), 3, size=(3.8, 3.4))
    for axes, (name, title) in zip(maps, titles.items(), strict=True):
        show_image(axes, ds[name].values, title)
    add_scale(maps[0], Grid.of(ds))
    if "simulated" in ds.attrs:
        figure.suptitle("Simulated scene")
    return figure


def show_image(axes: Axes, image: np.ndarray, title: str) -> None:
    step, (height, width) = -(-max(image.shape) // LARGEST), image.shape[-2:]
    image, extent = image[..., ::step, ::step], (0, width, height, 0)
    if image.ndim == 2:
        panel(axes, title).imshow(image, cmap="gray", vmin=0, vmax=1, extent=extent)
    else:
        panel(axes, title).imshow((np.moveaxis(image, 0, -1) / 255) ** GAMMA, extent=extent)
