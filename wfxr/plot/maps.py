"""Day-by-day maps of a fire, and its forecast."""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from pyproj import Geod

from wfxr import palette
from wfxr.cube.crops import window_start
from wfxr.cube.grid import Grid, north_up, place_name
from wfxr.cube.hotspots import Hotspot, survey
from wfxr.cube.schema import as_seen, standardise
from wfxr.errors import CubeError

CHANCE = ListedColormap(list(palette.PROBABILITY.values())).with_extremes(under=(0, 0, 0, 0))
STEPS = BoundaryNorm([*palette.PROBABILITY, 1.0001], CHANCE.N)
STATES = ListedColormap([palette.GROUND, palette.BURNING, palette.UNSEEN])
SMALLEST, LARGEST = 48, 512  # pixels a side that a panel shows
Window = dict[str, slice]


def plot(
    ds: xr.Dataset,
    history: xr.Dataset | None = None,
    *,
    truth: xr.Dataset | None = None,
    days: int = 5,
    fires: int = 3,
    hotspots: list[Hotspot] | None = None,
) -> Figure:
    """A row for each of the largest fires: the last days, then the forecast."""
    result = north_up(ds) if "fire_probability" in ds else None
    if result is not None and "time" not in result.dims:
        if "time" not in result.coords:
            raise CubeError("To plot an archive, select one forecast_reference_time first.")
        result = result.expand_dims("time")
    past = ds if result is None else history
    if past is not None:
        past = standardise(past).isel(member=0, missing_dims="ignore")
        if result is not None:
            past = _on_grid_of(result, past).sel(time=past["time"] < result["time"].values[0])
        past = past.isel(time=slice(-days, None))
    if hotspots is None:
        shown = result.fire_probability[0] if result is not None else past.active_fire.max("time")  # type: ignore[union-attr]
        hotspots = survey(shown, ds.get("static_source")).hotspots
    grid = Grid.of(ds)
    windows = frames(hotspots, grid, fires)
    columns = sum(part.sizes["time"] for part in (past, result) if part is not None)
    size = max(2.5 * columns + 1, 6), 2.7 * len(windows) + 1.3
    figure = plt.figure(figsize=size, layout="constrained")
    for row, window in zip(
        figure.subplots(len(windows), columns, squeeze=False), windows, strict=True
    ):
        panels = iter(row)
        if past is not None:
            _draw_history(
                panels, past[[n for n in ("active_fire", "observed") if n in past]].isel(window)
            )
        if result is not None:
            burned = None if truth is None else _on_grid_of(result, standardise(truth)).isel(window)
            _draw_forecast(panels, result.fire_probability.isel(window), burned)
        _locate(row[0], grid, window)
    _explain(figure, ds, past, truth)
    return figure


def frames(hotspots: list[Hotspot], grid: Grid, count: int) -> list[Window]:
    """Square windows round the largest fires that are not in one already."""
    windows: list[Window] = []
    for spot in (spot for spot in hotspots if not spot.static):
        row, col = spot.centre
        if len(windows) == count or (windows and spot.pixels < hotspots[0].pixels / 50):
            break
        if any(
            w["y"].start <= row < w["y"].stop and w["x"].start <= col < w["x"].stop for w in windows
        ):
            continue
        spans = spot.rows, spot.cols
        side = int(np.clip(max(s.stop - s.start for s in spans) + 16, SMALLEST, LARGEST))
        starts = (
            window_start((s.start + s.stop) // 2, side, n)
            for s, n in zip(spans, grid.shape, strict=True)
        )
        windows.append(
            {dim: slice(max(at, 0), at + side) for dim, at in zip("yx", starts, strict=True)}
        )
    middle = (max(window_start(n // 2, LARGEST, n), 0) for n in grid.shape)
    return windows or [{dim: slice(at, at + LARGEST) for dim, at in zip("yx", middle, strict=True)}]


def _on_grid_of(result: xr.Dataset, cube: xr.Dataset) -> xr.Dataset:
    if cube.rio.crs != result.rio.crs:
        raise CubeError("The forecast and the cube beside it are in different CRSs.")
    return cube.reindex(
        y=result["y"].values, x=result["x"].values, method="nearest", tolerance=1e-3
    )


def _draw_history(panels: Iterator[Axes], past: xr.Dataset) -> None:
    past = past.compute()
    days = zip(
        past.indexes["time"], past.active_fire.values, as_seen(past).active_fire.values, strict=True
    )
    for day, filled, seen in days:
        axes = _panel(next(panels), f"{day:%Y-%m-%d}")
        axes.imshow(
            np.where(np.isnan(seen), 2, seen >= 0.5),
            cmap=STATES,
            vmin=0,
            vmax=2,
            interpolation="nearest",
        )
        axes.imshow(
            np.where(np.isnan(seen), filled, np.nan),
            cmap=CHANCE,
            norm=STEPS,
            interpolation="nearest",
        )


def _draw_forecast(panels: Iterator[Axes], chance: xr.DataArray, truth: xr.Dataset | None) -> None:
    for day, values in zip(pd.DatetimeIndex(chance["time"].values), chance.values, strict=True):
        axes = _panel(next(panels), f"Forecast for {day:%Y-%m-%d}", fontweight="bold")
        axes.imshow(values, cmap=CHANCE, norm=STEPS, interpolation="nearest")
        if truth is not None and day in truth.indexes["time"]:
            rows, cols = np.nonzero(truth.active_fire.sel(time=day).values == 1)
            axes.scatter(cols, rows, (70 / len(values)) ** 2 * 1.5, palette.OUTLINE, linewidths=0)


def _panel(axes: Axes, title: str, **style: str) -> Axes:
    axes.set(xticks=[], yticks=[], facecolor=palette.GROUND)
    axes.set_title(title, fontsize=10, **style)  # type: ignore[arg-type]
    return axes


def _locate(axes: Axes, grid: Grid, window: Window) -> None:
    """The window's centre as a label, and a scale bar."""
    rows, cols = (range(size)[window[dim]] for dim, size in zip("yx", grid.shape, strict=True))
    if grid.crs is None:
        return
    row, col = rows[len(rows) // 2], cols[len(cols) // 2]
    axes.set_ylabel(place_name(*grid.lonlat(row, col)))
    _, _, metres = Geod(ellps="WGS84").inv(*grid.lonlat(row, col), *grid.lonlat(row, col + 1))
    km = max((n for n in (2, 5, 10, 20, 50) if n * 1000 / metres <= len(cols) / 3), default=1)
    bar = AnchoredSizeBar(
        axes.transData, km * 1000 / metres, f"{km} km", "lower left", frameon=False
    )
    axes.add_artist(bar)


def _explain(
    figure: Figure, ds: xr.Dataset, past: xr.Dataset | None, truth: xr.Dataset | None
) -> None:
    keys: list = []
    if past is not None:
        states = {
            "seen burning": palette.BURNING,
            "seen, no fire": palette.GROUND,
            "not seen": palette.UNSEEN,
        }
        keys += [
            Patch(facecolor=colour, edgecolor="grey", label=name) for name, colour in states.items()
        ]
    if truth is not None:
        keys += [Line2D([], [], color=palette.OUTLINE, marker=".", ls="", label="then detected")]
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)
    if "fire_probability" in ds or "observed" in ds:
        label = "chance of fire" + ", filled in or forecast" * (
            past is not None and "observed" in past
        )
        scale = plt.cm.ScalarMappable(STEPS, CHANCE)
        figure.colorbar(
            scale,
            ax=figure.axes,
            label=label,
            format=PercentFormatter(1, 0),
            fraction=0.04,
            pad=0.01,
        )
    if "simulated" in ds.attrs:
        figure.suptitle("Simulated fire")
