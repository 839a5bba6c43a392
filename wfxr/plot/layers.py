"""A cube's other layers: covariates, and the times of detection."""

from textwrap import fill

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from wfxr import palette
from wfxr.cube.clock import Day, parse_day
from wfxr.cube.schema import as_seen, standardise
from wfxr.cube.space.grid import Grid
from wfxr.cube.variables import covariates_of
from wfxr.cube.windows.features import Feature
from wfxr.errors import CubeError
from wfxr.plot.canvas import add_scale, panel, panels, plain
from wfxr.plot.maps import draw_states
from wfxr.plot.subjects import Subject, frames, round_the_largest_fire


def plot_covariates(ds: xr.Dataset, day: Day | None) -> Figure:
    cube = as_seen(standardise(ds)).isel(member=0, missing_dims="ignore")
    days, names = cube.indexes["time"], covariates_of(cube)
    if (date := days[-1] if day is None else parse_day(day)) not in days:
        span = f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"
        raise CubeError(f"There is no {day}; the days are {span}.")
    if not names:
        raise CubeError("The cube has no covariates. Add some with ds.fire.add_covariate.")
    one = round_the_largest_fire(cube.sel(time=[date])).isel(time=0).compute()
    figure, (first, *rest) = panels(1 + len(names), 6, size=(2.8, 2.7))
    draw_states(panel(first, "active fire"), one.active_fire.values)
    add_scale(first, Grid.of(one))
    for axes, name in zip(rest, names, strict=True):
        _draw_layer(panel(axes, fill(name.replace("_", " "), 24)), one[name])
    day = f"{date:%Y-%m-%d}"
    figure.suptitle(f"Simulated fire, {day}" if "simulated" in ds.attrs else day)
    return figure


def plot_detection_times(ds: xr.Dataset) -> Figure:
    cube = as_seen(standardise(ds)).isel(member=0, missing_dims="ignore")
    (window,) = frames(Subject.of(cube, None, None, None).clusters(), Grid.of(cube), 1)
    cube, days = cube.isel(window), cube.indexes["time"]
    burning = (cube.active_fire == 1).compute()
    figure, maps = panels(1 + ("detection_time" in cube), 2, size=(5, 4.2))
    first = burning.argmax("time").where(burning.any("time"))
    image = panel(maps[0], "Day of the first detection").imshow(first, cmap="viridis")
    ticks = np.unique(np.linspace(*image.get_clim(), 6).round().clip(0, len(days) - 1)).astype(int)
    figure.colorbar(image).set_ticks(ticks.tolist(), labels=days[ticks].strftime("%Y-%m-%d"))
    if "detection_time" in cube:
        latest = len(days) - 1 - burning[::-1].argmax("time")
        hour = cube.detection_time.compute().isel(time=latest).where(first.notnull())
        panel(maps[1], "Time of the last detection")
        image = maps[1].imshow(hour, cmap="cividis", vmin=0, vmax=24)
        figure.colorbar(image, label="hour, UTC", ticks=range(0, 25, 6))
    add_scale(maps[0], Grid.of(cube))
    if "simulated" in ds.attrs:
        figure.suptitle("Simulated fire")
    return figure


def _draw_layer(axes: Axes, layer: xr.DataArray) -> None:
    values, kind = layer.values.astype(float), Feature.of(str(layer.name), layer.attrs).kind
    axes.set_facecolor(palette.UNSEEN)
    if not len(known := values[np.isfinite(values)]):
        axes.imshow(values)
        axes.text(0.5, 0.5, "no data", ha="center", transform=axes.transAxes)
        return
    classes = np.unique(known) if kind == "classes" else np.array([])
    if len(classes):
        values = np.where(np.isnan(values), np.nan, np.searchsorted(classes, values))
        colours = ListedColormap(colormaps["viridis"](np.linspace(0, 1, len(classes))))
        limits = -0.5, len(classes) - 0.5
    elif kind in ("bearing", "axis"):
        colours, limits = colormaps["twilight"], (0, 360) if kind == "bearing" else (-90, 90)  # type: ignore[assignment]
    else:
        colours, limits = colormaps["viridis"], np.percentile(known, [1, 99])  # type: ignore[assignment]
    limits = limits if limits[0] < limits[1] else (known.min(), known.max() + (np.ptp(known) == 0))
    image = axes.imshow(values, cmap=colours, clim=limits, interpolation="nearest")
    units = str(layer.attrs.get("units", "1"))
    bar = axes.figure.colorbar(image, label=plain(units) * (units != "1"), shrink=0.8)
    bar.ax.tick_params(labelsize=8)
    if 0 < len(classes) <= 20:
        bar.set_ticks(list(range(len(classes))), labels=[f"{value:g}" for value in classes])
