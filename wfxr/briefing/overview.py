"""One map of all the fires, on a plain grid of degrees."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr

from wfxr.briefing import svg
from wfxr.briefing.cards import PROBABILITIES
from wfxr.briefing.svg import WIDTH
from wfxr.cube.environment import gshhg
from wfxr.cube.schema import has_box, without_margin
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds, box_around
from wfxr.fires.towns import towns

LEAST_DEGREES = 2.5  # of latitude
HEIGHTS = 420, 720
NUMBERED, MOST_TOWNS, LABEL = 10, 12, 19
STATES_WITHIN, RIVERS_WITHIN = 90, 12  # degrees of longitude
KM_PER_DEGREE = 111.2


@dataclass(frozen=True)
class _View:
    lon: float  # of the middle
    lat: float
    across: float  # units to a degree of longitude
    down: float
    height: int

    @classmethod
    def round(cls, bounds: Bounds) -> _View:
        west, south, east, north = bounds
        span, lat = (east - west) % 360, (south + north) / 2
        squeeze, tall = max(np.cos(np.radians(lat)), 0.4), max(1.2 * (north - south), LEAST_DEGREES)
        down = min(
            WIDTH / squeeze / min(1.12 * span + 1e-9, 360),
            HEIGHTS[1] / tall,
            HEIGHTS[0] / LEAST_DEGREES,
        )
        return cls(west + span / 2, lat, squeeze * down, down, int(max(tall * down, HEIGHTS[0])))

    @property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Of longitude, which may run past 180, and of latitude."""
        ends = np.array([-0.5, 0.5])
        lat = (self.lat + ends * self.height / self.down).clip(-89, 89)
        return self.lon + ends * min(WIDTH / self.across, 359.9), lat

    @property
    def bounds(self) -> Bounds:
        (west, east), (south, north) = self.spans
        return (west + 180) % 360 - 180, south, (east + 180) % 360 - 180, north

    def placed(self, lon: Any, lat: Any, *, wrap: bool = True) -> np.ndarray:
        east = (lon - self.lon + 180) % 360 - 180 if wrap else lon - self.lon
        x, y = WIDTH / 2 + east * self.across, self.height / 2 - (lat - self.lat) * self.down
        return np.column_stack(np.broadcast_arrays(x, y))


def overview(fires: pd.DataFrame, worst: list, in_reach: pd.DataFrame, cube: xr.Dataset) -> dict:
    """The map of the fires that are not out, or of the whole cube if there are none.

    The first of the `worst` ids are numbered. Of the towns `in_reach`, those that a going fire has
    reached are named before any other town.
    """
    grid = Grid.of(without_margin(cube))
    lon, lat = fires["longitude"].to_numpy(), fires["latitude"].to_numpy()
    view = _View.round(box_around(lon, lat) if len(fires) else grid.lonlat_bounds)
    at, large = view.placed(lon, lat).round().astype(int), fires["going"].to_numpy()
    marks = fires[["id", "rank", "state"]].assign(x=at[:, 0], y=at[:, 1])
    marks["r"] = (4 + 1.6 * np.sqrt(fires["expected_24h_km2"])).clip(upper=20).round(1)
    numbered = marks[large & marks["id"].isin(worst[:NUMBERED])].itertuples()
    named = [(str(m.rank), m.x + m.r - 7, m.y, "rank") for m in numbered]
    reached = in_reach[in_reach["going"] & (in_reach[PROBABILITIES[0]] == 1)]
    x, y = view.placed(reached["lon"].to_numpy(), reached["lat"].to_numpy()).T
    named += zip(reached["short_name"], x, y, ["reached"] * len(x), strict=True)
    named += [(town.name, town.x, town.y, "town") for town in _towns(view).itertuples()]
    labels = list(svg.labels(named, LABEL, view.height, [shapely.box(0, 0, 55, view.height)]))
    (west, east), (south, north) = view.spans
    meridians = svg.round_degrees(west, east, "EW", 7)
    parallels = svg.round_degrees(south, north, "NS", 5)
    return {
        "height": view.height,
        "land": _land(view),
        "rivers": _lines(view, "rivers") if east - west < RIVERS_WITHIN else "",
        "borders": _lines(view, "countries")
        + (_lines(view, "states") if east - west < STATES_WITHIN else ""),
        "beyond": _beyond(view, grid) if has_box(cube) else "",
        "meridians": {k: round(view.placed(v, 0)[0, 0]) for k, v in meridians.items()},
        "parallels": {k: round(view.placed(0, v)[0, 1]) for k, v in parallels.items()},
        "fires": marks[large][::-1].to_dict("records"),
        "brief_burns": "".join(f"M{x} {y}h0" for x, y in np.unique(at[~large], axis=0).tolist()),
        "towns": [label["at"] for label in labels if label["kind"] != "rank"],
        "labels": labels,
    }


def _towns(view: _View) -> pd.DataFrame:
    """The largest in each part of the map, largest first."""
    x, y = view.placed(towns()["lon"].to_numpy(), towns()["lat"].to_numpy()).T
    table = towns().assign(x=x, y=y)[(x > 0) & (x < WIDTH) & (y > 0) & (y < view.height)]
    table = table.nlargest(2000, "population").drop_duplicates("name")
    return table[~(table[["x", "y"]] // 160).duplicated()][:MOST_TOWNS]


def _beyond(view: _View, grid: Grid) -> str:
    """The ground outside the box, where a blank map must not pass for no fire."""
    edge = shapely.box(0, 0, grid.width, grid.height).segmentize(max(grid.shape) / 50)
    cols, rows = shapely.get_coordinates(edge).T - 0.5
    inside = shapely.make_valid(shapely.Polygon(view.placed(*grid.lonlat(rows, cols))))
    return svg.path(shapely.box(0, 0, WIDTH, view.height) - inside, view.height)


def _land(view: _View) -> str:
    """Rings are squashed against the map's edge, which leaves what they hold as it was."""
    shores, shapes = gshhg.lines("gshhs", "h"), []
    large = shores.whole[shores.whole["km2"] > 12 * (KM_PER_DEGREE / view.down) ** 2]
    (west, east), within = view.spans[0], shores.near(*view.bounds)
    crossing = shores.whole["start"].searchsorted(shores.first[within], "right") - 1
    for ring in large[large.index.isin(crossing) | (large["km2"] > 1e5)].itertuples():
        lon, lat = shores.points[ring.start : ring.start + ring.size].T
        for turn in (-360, 0, 360):
            if lon.min() + turn < east and lon.max() + turn > west:
                at = view.placed(lon + turn, lat, wrap=False)
                at = at.clip(-9, (WIDTH + 9, view.height + 9)).round()
                at = at[np.diff(at, axis=0, prepend=np.nan).any(axis=1)]
                shapes += [shapely.linestrings(at)] if len(at) > 3 else []
    return svg.path(np.array(shapes, object), view.height)


def _lines(view: _View, name: str) -> str:
    own = gshhg.lines(name, "h")
    points, line = own.paths(own.near(*view.bounds))
    if not len(line):
        return ""
    shapes = shapely.linestrings(view.placed(*points.T), indices=line)
    return svg.path(shapes[shapely.length(shapes) < WIDTH * 4 / 5 + view.height], view.height)
