"""Day-by-day maps of a fire and its forecast, side by side or in motion."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from wfxr import palette
from wfxr.errors import InputError
from wfxr.fires.ranking import Cluster
from wfxr.plot.canvas import add_scale, canvas, panel
from wfxr.plot.subjects import Subject, frames


def _ramp(colours: Mapping[float, str]) -> Colormap:
    return ListedColormap(list(colours.values())).with_extremes(under=(0, 0, 0, 0))


PROBABILITY_COLOURS, FILLED = _ramp(palette.PROBABILITY), _ramp(palette.RECONSTRUCTED)
STEPS = BoundaryNorm([*palette.PROBABILITY, 1.0001], PROBABILITY_COLOURS.N)
STATES = ListedColormap(list(palette.STATES.values()))
BURNED = ListedColormap([palette.BURNED])
MAX_PANELS, MAX_FRAMES = 120, 366


def plot_days(
    ds: xr.Dataset,
    history: xr.Dataset | None = None,
    *,
    truth: xr.Dataset | None = None,
    days: int = 5,
    fires: int = 3,
    clusters: list[Cluster] | None = None,
) -> Figure:
    """A row for each of the largest fires: the last days, then the forecast."""
    whole = Subject.of(ds, history, truth, days)
    windows = frames(whole.clusters() if clusters is None else clusters, whole.grid, fires)
    steps = len(whole.seen) + len(whole.probability)
    if steps * len(windows) > MAX_PANELS:
        raise InputError(f"That would be over {MAX_PANELS} panels. Draw fewer, or use animate.")
    columns = steps if steps <= 8 else 6
    lines = -(-steps // columns)  # for each fire
    rows = lines * len(windows)
    figure = canvas(max(2.5 * columns + 1.6, 6), 2.7 * rows + 1, pyplot=True)
    for number, fire in enumerate(whole.within(windows)):
        for step, draw in enumerate(_drawings(fire)):
            draw(axes := figure.add_subplot(rows, columns, number * lines * columns + step + 1))
            if step == 0:
                add_scale(axes, fire.grid)
    _explain(figure, whole, columns=4 if columns > 2 else 2)
    return figure


class Animation(FuncAnimation):
    """An animation that plays in a notebook. `save("fire.gif")` writes it."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def animate(
    ds: xr.Dataset, history: xr.Dataset | None, *, truth: xr.Dataset | None, days: int | None
) -> Animation:
    whole = Subject.of(ds, history, truth, days)
    if len(whole.seen) > MAX_FRAMES:
        raise InputError(f"That would be over {MAX_FRAMES} frames. Pass days=, or select some.")
    (fire,) = whole.within(frames(whole.clusters(), whole.grid, 1))
    figure = canvas(6.4, 5.4)
    axes = figure.subplots()
    _explain(figure, whole, columns=4)

    def show(draw: Callable[[Axes], None]) -> list:
        axes.clear()
        draw(axes)
        add_scale(axes, fire.grid)
        return []

    return Animation(figure, show, _drawings(fire), interval=600)


def draw_states(axes: Axes, seen: np.ndarray) -> None:
    states = np.where(np.isnan(seen), 2, seen >= 0.5)
    axes.imshow(states, cmap=STATES, vmin=0, vmax=2, interpolation="nearest")


def _drawings(fire: Subject) -> list[Callable[[Axes], None]]:
    past = [partial(_draw_past, fire, step) for step in range(len(fire.seen))]
    return [*past, *(partial(_draw_forecast, fire, step) for step in range(len(fire.probability)))]


def _draw_past(fire: Subject, step: int, axes: Axes) -> None:
    draw_states(panel(axes, f"{fire.seen.indexes['time'][step]:%Y-%m-%d}"), fire.seen.values[step])
    if len(fire.filled):
        axes.imshow(fire.filled.values[step], cmap=FILLED, norm=STEPS, interpolation="nearest")


def _draw_forecast(fire: Subject, step: int, axes: Axes) -> None:
    day, probability = fire.probability.indexes["time"][step], fire.probability.values[step]
    panel(axes, fire.titles[step], bold=True)
    axes.imshow(probability, cmap=PROBABILITY_COLOURS, norm=STEPS, interpolation="nearest")
    if fire.outlook is not None:
        axes.imshow(np.ma.masked_less(probability, 1), cmap=BURNED, interpolation="nearest")
    if day in fire.burned.indexes["time"]:
        rows, cols = np.nonzero(fire.burned.sel(time=day).values == 1)
        width = max(130 / len(probability), 1.3)  # points
        axes.scatter(cols, rows, width**2, palette.OUTLINE, edgecolors="white", lw=width / 8)


def _explain(figure: Figure, subject: Subject, *, columns: int) -> None:
    maps, keys = list(figure.axes), []
    if len(subject.seen):
        keys += [Patch(fc=colour, ec="grey", label=name) for name, colour in palette.STATES.items()]
    if subject.outlook is not None:
        keys += [Patch(fc=palette.BURNED, label="burned")]
    if len(subject.burned):
        then = "then detected" if subject.outlook is None else "then burned"
        keys += [Line2D([], [], color=palette.OUTLINE, marker=".", ls="", label=then)]  # type: ignore[list-item]
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=columns, frameon=False)
    scales = []
    if len(subject.probability):
        scales.append(("probability of fire, forecast", PROBABILITY_COLOURS))
    if len(subject.filled):
        scales.append(("probability of fire, reconstructed", FILLED))
    share = 0.16 / figure.get_figwidth()
    for label, colours in scales:
        look = {"fraction": share, "aspect": 40, "pad": share, "format": PercentFormatter(1, 0)}
        figure.colorbar(ScalarMappable(STEPS, colours), ax=maps, label=label, **look)  # type: ignore[arg-type]
    if subject.simulated:
        figure.suptitle("Simulated fire")
