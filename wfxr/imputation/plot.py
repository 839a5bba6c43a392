"""Maps of monthly records, as seen and as imputed."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from wfxr import palette
from wfxr.cube.space.grid import Grid
from wfxr.imputation.monthly import ATTRS, VARIABLES, as_records
from wfxr.plot.canvas import add_scale, panel, panels

COLUMNS = {"": "as seen", "_median": "with medians", "_low": "with 5%", "_high": "with 95%"}


def plot_records(ds: xr.Dataset) -> Figure:
    """Draw one month: of several, the one with the most fires among those that have gaps."""
    ds = as_records(ds if "time" in ds.dims else ds.expand_dims("time"))
    inside = ds["in_region"].isel(time=0, missing_dims="ignore") == 1
    gaps = ((ds["cnt"].isnull() | ds["ba"].isnull()) & inside).any(["y", "x"])
    month = ds.isel(time=int(np.lexsort([ds["cnt"].sum(["y", "x"]), gaps])[-1])).compute()
    endings = [ending for ending in COLUMNS if f"cnt{ending}" in month]
    grid = Grid.of(ds)
    aspect = 1 / np.cos(np.radians(grid.y.mean())) if grid.crs and ds.rio.crs.is_geographic else 1
    figure, maps = panels(2 * len(endings), len(endings), size=(3.3, 3.2))
    colours = colormaps["YlOrRd"]
    for name, row in zip(VARIABLES, np.array(maps, object).reshape(2, -1), strict=True):
        top = max(float(month[name + endings[-1]].fillna(0).max()), 10)
        scale = SymLogNorm(1, linscale=0.3, vmin=0, vmax=top)
        for axes, ending in zip(row, endings, strict=True):
            is_quantile = ending.endswith(("low", "high"))
            panel(axes, f"{COLUMNS[ending]} quantiles" if is_quantile else COLUMNS[ending])
            axes.set_facecolor("white")
            axes.imshow(inside.where(inside), cmap=ListedColormap([palette.UNSEEN]))
            image = axes.imshow(month[name + ending], cmap=colours, norm=scale, aspect=aspect)
        figure.colorbar(image, ax=row, label=ATTRS[name]["long_name"], format="{x:,.0f}")
    add_scale(first := maps[len(endings)], grid, with_centre=False)
    for axis, values in ((first.xaxis, grid.x), (first.yaxis, grid.y)):
        ticks = np.unique(np.linspace(0, len(values) - 1, 4).round()).astype(int)
        axis.set_ticks(ticks, [f"{value:g}" for value in values[ticks]], fontsize=8)
    missing = Patch(fc=palette.UNSEEN, label="missing")
    figure.legend(handles=[missing], loc="outside lower center", frameon=False)
    simulated = "Simulated records, " if "simulated" in ds.attrs else ""
    figure.suptitle(f"{simulated}{month['time'].dt.strftime('%B %Y').item()}")
    return figure
