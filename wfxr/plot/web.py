"""An interactive map, on Bokeh. The page holds its own scripts, so it opens without a network."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from wfxr import palette
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.errors import needing
from wfxr.fires.ranking import Cluster, ranking
from wfxr.io.staging import LocalPath, write_file
from wfxr.plot.subjects import MOST_PIXELS, Frame, Subject

with needing("maps"):
    from bokeh import embed, layouts, models, plotting, resources
    from bokeh.models.annotations.arrows import Arrow
    from bokeh.models.annotations.labels import Label
    from bokeh.models.widgets.inputs import Checkbox
    from bokeh.models.widgets.markups import Div

MERCATOR = "EPSG:3857"
FIRES_DRAWN = 300  # whose pixels are in the page; all have a marker
CAUTION = "A research forecast, not a basis for evacuation."
TEMPLATE = """{% block preamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
{% endblock %}"""
SWATCH = '<span style="padding: 0 .5em; margin-right: 2px; background: {}; opacity: {}"></span>'
WRAPPING: dict[str, Any] = {"flex-wrap": "wrap"}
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
    """An interactive map that shows in a notebook. `save("map.html")` writes it."""

    html: str = field(repr=False)

    def save(self, path: LocalPath, *, overwrite: bool = False) -> None:
        write_file(path, self.html.encode(), overwrite=overwrite)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 560px; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


class KeyEntry(NamedTuple):
    """One layer of the map, as its key lists it."""

    label: str
    renderer: Any
    colours: Mapping[float, str]  # each from its value up
    alpha: float = 1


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
    fires = whole.within(_windows(clusters[:FIRES_DRAWN], grid))
    grids = [fire.grid for fire in fires]
    targets = list(map(_in_mercator, grids))
    nearest = list(map(_nearest_pixels, grids, targets))
    west, south, east, north = np.array([target.bounds for target in targets]).T
    title = CAUTION if len(whole.probability) else "Active fire"
    if whole.simulated:
        title = f"SIMULATED. {title}"
    page, key = _blank(basemap), []

    def add(label: str, maps: list, colours: Mapping, alpha: float = 1, shown: bool = True) -> Any:
        """Draw a layer, given a map of each fire."""
        warped = [np.append(values, 0)[at] for values, at in zip(maps, nearest, strict=True)]
        images = [np.floor(100 * np.nan_to_num(values)).astype("uint8") for values in warped]
        data = {"image": images, "x": west, "y": south, "dw": east - west, "dh": north - south}
        look = {"color_mapper": _stepped(colours), "global_alpha": alpha, "visible": shown}
        image = page.image(source=models.ColumnDataSource(data), name=label, **look)
        key.append(KeyEntry(label, image, colours, alpha))
        return image

    probabilities, has_forecast = [], len(whole.probability) > 0
    for day in whole.seen.indexes["time"]:
        unseen = [fire.seen[0].isnull() for fire in fires]
        add(f"not seen on {day:%m-%d}", unseen, {1: palette.UNSEEN}, alpha=0.5)
        if len(whole.filled):
            label, maps = f"reconstructed for {day:%m-%d}", [fire.filled[0] for fire in fires]
            probabilities.append(add(label, maps, palette.RECONSTRUCTED, shown=not has_forecast))
    for step, label in enumerate(map(str.lower, whole.titles)):
        maps = [fire.probability[step] for fire in fires]
        probabilities.append(add(label, maps, palette.PROBABILITY, alpha=0.85, shown=step == 0))
    if whole.scar is not None:
        alpha = 0.45 if whole.outlook is None else 1
        add("burned", [fire.scar for fire in fires], {1: palette.BURNED}, alpha)
    for day in whole.seen.indexes["time"]:
        label, maps = f"seen burning on {day:%m-%d}", [fire.seen[0] for fire in fires]
        add(label, maps, {0.5: palette.BURNING}, alpha=0.45 if has_forecast else 1)
    then = "then detected" if whole.outlook is None else "then burned"
    for step, end in enumerate(whole.burned.indexes["time"]):
        dots = _dots(page, [fire.burned[step] for fire in fires], visible=step == 0)
        key.append(KeyEntry(f"{then}, by {end:%m-%d %H:%M} UTC", dots, {1: palette.OUTLINE}))
    if probabilities:
        page.add_tools(models.HoverTool(renderers=probabilities, tooltips="$name: @image%"))
    ranked = whole.clusters(with_truth=False) if len(whole.burned) else clusters
    _mark(page, ranking(ranked, grid), "expected" if len(whole.probability) else "seen")
    heading = Div(text=f"<b>{title}</b>", sizing_mode="stretch_width")
    layout = layouts.column(heading, page, _key(key), sizing_mode="stretch_both")
    return WebMap(embed.file_html(layout, resources.INLINE, "wfxr", template=TEMPLATE))


def _key(layers: list[KeyEntry]) -> Any:
    """A switch for each layer, with its colours as they are drawn. The row wraps on a phone."""
    entries, explained = [], []
    for label, renderer, colours, alpha in layers:
        switch = Checkbox(label=label, active=renderer.visible, margin=(2, 0, 2, 8))
        switch.js_link("active", renderer, "visible")
        swatches = ""
        for level, colour in colours.items():
            swatches += SWATCH.format(colour, alpha) + (f"{level:.0%} " if len(colours) > 1 else "")
        shown = Div(text="" if colours in explained else swatches, margin=(2, 4))
        entries.append(layouts.row(switch, shown, styles=WRAPPING | {"max-width": "100%"}))
        explained += [colours] * (len(colours) > 1)
    return layouts.row(entries, styles=WRAPPING, sizing_mode="stretch_width")


def _windows(clusters: list[Cluster], grid: Grid) -> list[Frame]:
    if max(grid.shape) <= MOST_PIXELS or not clusters:
        return [{"y": slice(MOST_PIXELS), "x": slice(MOST_PIXELS)}]
    return [{"y": spot.rows, "x": spot.cols} for spot in clusters]


def _nearest_pixels(grid: Grid, target: Grid) -> np.ndarray:
    """For each pixel of the target, south first: its flat index in the grid, or -1 if off it."""
    numbers = np.arange(grid.height * grid.width, dtype="float32").reshape(grid.shape)
    return np.nan_to_num(regrid.warp(numbers, grid, target, "nearest")[::-1], nan=-1).astype(int)


def _in_mercator(grid: Grid) -> Grid:
    """A grid in Web Mercator, finer than this one so that its pixels keep their shapes."""
    to_mercator = transformer(grid.require_crs(), MERCATOR)
    west, south, east, north = to_mercator.transform_bounds(*grid.bounds)
    east += 2 * 20_037_508.34 * (east < west)  # across the 180th meridian
    size = (east - west) / grid.width / (3 if max(grid.shape) <= MOST_PIXELS else 1)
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
    ends: Any = {"x_start": 12, "x_end": 12, "y_start": 8, "y_end": 8}  # RESCALE moves x_end
    line = Arrow(**ends, start_units="screen", end_units="screen", end=None, line_width=3)  # type: ignore[call-arg]
    page.add_layout(line)
    rescale = models.CustomJS(args={"page": page, "bar": bar, "line": line}, code=RESCALE)
    for part, attribute in (page.x_range, "end"), (page.y_range, "end"), (page, "inner_width"):
        part.js_on_change(attribute, rescale)
    if basemap:
        page.add_tile(basemap)
    return page


def _stepped(colours: Mapping[float, str]) -> Any:
    """One colour for each whole percent, and none under the first step."""
    steps = np.searchsorted(list(colours), (np.arange(101) + 0.5) / 100)
    shades = np.array(["#00000000", *colours.values()])[steps].tolist()
    return models.LinearColorMapper(shades, low=0, high=101)


def _dots(page: Any, maps: list[xr.DataArray], *, visible: bool) -> Any:
    """Draw a dot on each burning pixel, so that the forecast shows round it."""
    lon, lat = np.hstack([Grid.of(one).lonlat(*np.nonzero(one.values == 1)) for one in maps])
    x, y = transformer(LONLAT, MERCATOR).transform(lon, lat)
    return page.scatter(x, y, size=3, color=palette.OUTLINE, visible=visible)


def _mark(page: Any, table: pd.DataFrame, verb: str) -> None:
    """A ring for every fire, so that none is lost when zoomed out."""
    x, y = transformer(LONLAT, MERCATOR).transform(table["longitude"], table["latitude"])
    table = table.assign(x=x, y=y, size=(5 + 2 * table["expected_km2"] ** 0.5).clip(upper=30))
    tips = [("place", "@latitude{0.00}, @longitude{0.00}"), (verb, "@expected_km2{0.0} km²")]
    for kind, rows in table.groupby("kind"):
        shape = "circle" if kind == "fire" else "square"
        colour = palette.PROBABILITY[0.5] if kind == "fire" else "grey"
        look = {"marker": shape, "line_color": colour, "fill_alpha": 0, "line_width": 1.5}
        rings = page.scatter("x", "y", size="size", source=rows, **look)
        page.add_tools(models.HoverTool(renderers=[rings], tooltips=[(kind, "no. @rank"), *tips]))
