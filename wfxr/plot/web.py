"""An interactive map, on Bokeh. The page holds its own scripts, so it opens without a network."""

import html
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.errors import needing
from wfxr.fires.census import Cluster, ranking
from wfxr.io.staging import staged
from wfxr.plot.subjects import LARGEST, Frame, Subject

with needing("maps"):
    from bokeh import embed, layouts, models, plotting, resources
    from bokeh.models.annotations.arrows import Arrow
    from bokeh.models.annotations.labels import Label
    from bokeh.models.widgets.inputs import Checkbox
    from bokeh.models.widgets.markups import Div

MERCATOR = "EPSG:3857"
DRAWN = 300  # fires whose pixels are in the page; all have a marker
CAUTION = "A research forecast, not a basis for evacuation."
TEMPLATE = """{% block preamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
{% endblock %}"""
SWATCH = '<span style="padding: 0 .5em; margin-right: 2px; background: {}; opacity: {}"></span>'
BAR: dict[str, Any] = {"text_font_size": "13px", "background_fill_color": "white"}
# Bokeh's own scale bar would show Web Mercator's metres, which are too many away from the equator.
RESCALE = """
if (page.properties.inner_width.is_unset) return
const stretch = Math.cosh((page.y_range.start + page.y_range.end) / 2 / 6378137)
const kmPerPixel = (page.x_range.end - page.x_range.start) / page.inner_width / stretch / 1000
const power = 10 ** Math.floor(Math.log10(120 * kmPerPixel))
const km = power * [5, 2, 1].find(step => step * power <= 120 * kmPerPixel)
if (km > 0) [bar.text, line.x_end] = [`${+km.toPrecision(1)} km`, 12 + km / kmPerPixel]
"""


@dataclass(frozen=True)
class WebMap:
    """It shows in a notebook, and `save("map.html")` writes it."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        with staged(path, overwrite=overwrite) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 560px; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def explore(
    ds: xr.Dataset,
    history: xr.Dataset | None = None,
    *,
    truth: xr.Dataset | None = None,
    basemap: str | None = palette.BASEMAP,
    clusters: list[Cluster] | None = None,
) -> WebMap:
    whole = Subject.of(ds, history, truth, days=1)
    grid, clusters = whole.grid, whole.clusters() if clusters is None else clusters
    fires = whole.within(_windows(clusters[:DRAWN], grid))
    grids = [fire.grid for fire in fires]
    targets = list(map(_in_mercator, grids))
    nearest = list(map(_nearest_pixels, grids, targets))
    west, south, east, north = np.array([target.bounds for target in targets]).T
    title = CAUTION if len(whole.probability) else "Active fire"
    if whole.simulated:
        title = f"SIMULATED. {title}"
    page, key = _blank(basemap), []

    def add(
        label: str,
        pick: Callable[[Subject], Any],
        colours: Mapping[float, str],
        **look: Any,
    ) -> Any:
        maps = [np.append(pick(fire), 0)[at] for fire, at in zip(fires, nearest, strict=True)]
        images = [np.floor(100 * np.nan_to_num(values)).astype("uint8") for values in maps]
        data = {"image": images, "x": west, "y": south, "dw": east - west, "dh": north - south}
        image = page.image(
            source=models.ColumnDataSource(data), color_mapper=_stepped(colours), name=label, **look
        )
        key.append((label, image, colours, look.get("global_alpha", 1)))
        return image

    probabilities = []
    for day in whole.seen.indexes["time"]:
        faint = {"global_alpha": 0.5}
        add(f"not seen on {day:%m-%d}", lambda f: f.seen[0].isnull(), {1: palette.UNSEEN}, **faint)
        if whole.has_filled:
            label, shown = f"reconstructed for {day:%m-%d}", not len(whole.probability)
            probabilities.append(
                add(label, lambda f: f.filled[0], palette.RECONSTRUCTED, visible=shown)
            )
    for step, title in enumerate(whole.titles):
        label, look = title.lower(), {"visible": step == 0, "global_alpha": 0.85}
        probabilities.append(add(label, partial(_step, step), palette.PROBABILITY, **look))
    if whole.scar is not None:
        add(
            "burned",
            lambda f: f.scar,
            {1: palette.BURNED},
            global_alpha=0.45 if whole.outlook is None else 1,
        )
    for day in whole.seen.indexes["time"]:
        look = {"global_alpha": 0.45 if len(whole.probability) else 1}
        add(f"seen burning on {day:%m-%d}", lambda f: f.seen[0], {0.5: palette.BURNING}, **look)
    for step, end in enumerate(whole.burned.indexes["time"]):
        label = (
            f"then {'detected' if whole.outlook is None else 'burned'}, by {end:%m-%d %H:%M} UTC"
        )
        dots = _dots(page, [fire.burned[step] for fire in fires], visible=step == 0)
        key.append((label, dots, {1: palette.OUTLINE}, 1))
    if probabilities:
        page.add_tools(models.HoverTool(renderers=probabilities, tooltips="$name: @image%"))
    ranked = whole.clusters(with_truth=False) if len(whole.burned) else clusters
    _mark(page, ranking(ranked, grid), "expected" if len(whole.probability) else "seen")
    heading = Div(text=f"<b>{title}</b>", sizing_mode="stretch_width")
    layout = layouts.column(heading, page, _key(key), sizing_mode="stretch_both")
    return WebMap(embed.file_html(layout, resources.INLINE, "wfxr", template=TEMPLATE))


def _key(layers: list[tuple[str, Any, Mapping[float, str], float]]) -> Any:
    """A switch for each layer, with its colours as they are drawn. The row wraps on a phone."""
    entries, explained = [], []
    for label, renderer, colours, alpha in layers:
        switch = Checkbox(label=label, active=renderer.visible, margin=(2, 0, 2, 8))
        switch.js_link("active", renderer, "visible")
        swatches = "".join(
            SWATCH.format(colour, alpha) + (f"{level:.0%} " if len(colours) > 1 else "")
            for level, colour in colours.items()
        )
        shown = Div(text="" if colours in explained else swatches, margin=(2, 4))
        entries.append(
            layouts.row(switch, shown, styles={"flex-wrap": "wrap", "max-width": "100%"})
        )
        explained += [colours] * (len(colours) > 1)
    return layouts.row(entries, styles={"flex-wrap": "wrap"}, sizing_mode="stretch_width")


def _step(step: int, fire: Subject) -> xr.DataArray:
    return fire.probability[step]


def _windows(clusters: list[Cluster], grid: Grid) -> list[Frame]:
    if max(grid.shape) <= LARGEST or not clusters:
        return [{"y": slice(LARGEST), "x": slice(LARGEST)}]
    return [{"y": spot.rows, "x": spot.cols} for spot in clusters]


def _nearest_pixels(grid: Grid, target: Grid) -> np.ndarray:
    """For each pixel of the target, south first: its flat index in the grid, or -1 if off it."""
    numbers = np.arange(grid.height * grid.width, dtype="float32").reshape(grid.shape)
    return np.nan_to_num(regrid.warp(numbers, grid, target, "nearest")[::-1], nan=-1).astype(int)


def _in_mercator(grid: Grid) -> Grid:
    """Finer than the grid, so that its pixels keep their shapes."""
    west, south, east, north = transformer(grid.require_crs(), MERCATOR).transform_bounds(
        *grid.bounds
    )
    east += 2 * 20_037_508.34 * (east < west)  # across the 180th meridian
    size = (east - west) / grid.width / (3 if max(grid.shape) <= LARGEST else 1)
    shape = int((north - south) / size) + 1, int((east - west) / size) + 1
    return Grid(MERCATOR, west, north, *shape, size, size)


def _blank(basemap: str | None) -> Any:
    page: Any = plotting.figure(
        x_axis_type="mercator",
        y_axis_type="mercator",
        match_aspect=True,
        sizing_mode="stretch_both",
        tools="pan,wheel_zoom,reset,save",
        toolbar_location="above",
        min_height=280,
        active_scroll="wheel_zoom",
        background_fill_color=palette.GROUND,
    )
    page.grid.visible = False
    page.select_one(models.WheelZoomTool).zoom_on_axis = False
    page.yaxis.major_label_orientation = "vertical"
    page.xaxis.ticker.desired_num_ticks = page.yaxis.ticker.desired_num_ticks = 4
    page.add_layout(bar := Label(x=12, y=10, x_units="screen", y_units="screen", text=" ", **BAR))
    line = Arrow(
        x_start=12,
        x_end=12,
        y_start=8,
        y_end=8,
        start_units="screen",
        end_units="screen",
        end=None,
        line_width=3,  # type: ignore[call-arg]
    )
    page.add_layout(line)
    rescale = models.CustomJS(args={"page": page, "bar": bar, "line": line}, code=RESCALE)
    for event in (page.x_range, "end"), (page.y_range, "end"), (page, "inner_width"):
        event[0].js_on_change(event[1], rescale)
    if basemap:
        page.add_tile(basemap)
    return page


def _stepped(colours: Mapping[float, str]) -> Any:
    """One colour for each whole percent, and none under the first step."""
    steps = np.searchsorted(list(colours), (np.arange(101) + 0.5) / 100)
    shades = np.array(["#00000000", *colours.values()])[steps].tolist()
    return models.LinearColorMapper(shades, low=0, high=101)


def _dots(page: Any, maps: list[xr.DataArray], *, visible: bool) -> Any:
    """One on each burning pixel, so that the forecast shows round it."""
    lon, lat = np.hstack([Grid.of(one).lonlat(*np.nonzero(one.values == 1)) for one in maps])
    x, y = transformer(LONLAT, MERCATOR).transform(lon, lat)
    return page.scatter(x, y, size=3, color=palette.OUTLINE, visible=visible)


def _mark(page: Any, table: pd.DataFrame, verb: str) -> None:
    """A ring for every fire, so that none is lost when zoomed out."""
    x, y = transformer(LONLAT, MERCATOR).transform(table["longitude"], table["latitude"])
    table = table.assign(x=x, y=y, size=(5 + 2 * table["expected_km2"] ** 0.5).clip(upper=30))
    tips = [
        ("place", "@latitude{0.00}, @longitude{0.00}"),
        (verb, "@expected_km2{0.0} km²"),
    ]
    for kind, rows in table.groupby("kind"):
        shape, colour = (
            ("circle", palette.PROBABILITY[0.5]) if kind == "fire" else ("square", "grey")
        )
        look = {"marker": shape, "line_color": colour, "fill_alpha": 0, "line_width": 1.5}
        rings = page.scatter("x", "y", size="size", source=rows, **look)
        page.add_tools(models.HoverTool(renderers=[rings], tooltips=[(kind, "no. @rank"), *tips]))
