"""A map of one fire, as the parts of an SVG with true north up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import contourpy
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy import ndimage

from wfxr import palette
from wfxr.cube.environment.shapes import touched
from wfxr.cube.results import OUTLOOK
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.incidents.towns import towns_near

WIDTH, HEIGHT = 480, 400  # of the picture, in its own units
LOOK = 96  # pixels round the perimeter, in which its outlook is looked for
LEAST = 48  # pixels that the map is high
MOST_TOWNS, MOST_ASSETS, MOST_LABELS = 6, 400, 8
LETTER, LINE = 7.7, 16  # the width of a label's letter, and its height, at a phone's font size
BAR_LENGTHS = (1, 2, 5, 10, 20, 50, 100, 200)  # km


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str
    kind: str
    anchor: str


@dataclass(frozen=True, eq=False)
class FireMap:
    fire: Any  # its row of the incidents
    incidents: gpd.GeoDataFrame  # in the outlook's CRS
    outlook: xr.Dataset
    assets: gpd.GeoDataFrame | None  # with `name` and their exposure

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.outlook)

    @cached_property
    def scale(self) -> float:
        """Units of the picture to a pixel."""
        return self._frame[1]

    def parts(self) -> dict[str, Any]:
        """What the template draws."""
        near = self.incidents[self.incidents.intersects(self._ground)]
        others = near[(near["id"] != self.fire.id) & (near["status"] != "out")]
        km = max(
            (n for n in BAR_LENGTHS if n / self.grid.pixel_km * self.scale < WIDTH / 4), default=1
        )
        return {
            "bands": {
                colour: self.path(self._above(1, level))
                for level, colour in palette.PROBABILITY.items()
            },
            "later": self.path(shapely.boundary(self._above(-1, 0.1))),
            "worst": self.path(shapely.boundary(self.drawn(self.fire.worst_case))),
            "others": self.path(self.drawn(others.geometry.to_numpy())),
            "scar": self.path(self.drawn(self.fire.geometry)),
            "front": self.path(self.drawn(near["front"][near["kind"] == "fire"].to_numpy())),
            "beyond": self.path(
                self._picture - self.placed(shapely.box(0, 0, *self.grid.shape[::-1]))
            ),
            "asset_shapes": self.path(self._assets["drawn"][self._assets["is_shape"]].to_numpy()),
            "asset_points": shapely.get_coordinates(
                self._assets["drawn"][~self._assets["is_shape"]]
            ).round(1),
            "towns": shapely.get_coordinates(self._towns["drawn"][:MOST_TOWNS]).round(1),
            "labels": list(self._labels()),
            "bar": (km, round(km / self.grid.pixel_km * self.scale, 1)),
        }

    @cached_property
    def places(self) -> pd.DataFrame:
        """The towns and assets on the map, with their `name` and `probability_72h`."""
        return pd.concat([self._towns, self._assets])[["name", "probability_72h"]]

    @cached_property
    def _window(self) -> tuple[Box, np.ndarray]:
        """The outlook round the fire, with a rim of zeros that closes every contour."""
        left, top, right, bottom = np.round(self._perimeter.bounds).astype(int).tolist()
        side = max(right - left, bottom - top) // 2 + LOOK
        box = Box((top + bottom) // 2, (left + right) // 2, 0, 0).pad(int(1.5 * side))
        values, scene = (
            np.zeros((self.outlook.sizes["horizon"], *box.shape), "f4"),
            Box(0, 0, *self.grid.shape),
        )
        if common := box.pad(-1) & scene:
            values[:, *common.within(box)] = self.outlook[OUTLOOK.variable][
                :, *common.within(scene)
            ]
        return box, values

    @cached_property
    def _perimeter(self) -> shapely.Geometry:
        """An unconfirmed fire has none, and gets a pixel's width round its place."""
        if self.fire.geometry.is_empty:
            place = transformer(LONLAT, self.grid.require_crs()).transform(
                self.fire.longitude, self.fire.latitude
            )
            return self.grid.to_pixels(shapely.Point(place)).buffer(1)
        return self.grid.to_pixels(self.fire.geometry)

    @cached_property
    def _turn(self) -> np.ndarray:
        left, top, right, bottom = self._perimeter.bounds
        north = np.radians(self.grid.orientation((top + bottom) / 2, (left + right) / 2)[1])
        return np.array([[np.cos(north), -np.sin(north)], [np.sin(north), np.cos(north)]])

    @cached_property
    def _frame(self) -> tuple[np.ndarray, float]:
        """The middle and the scale that show all of the fire, and where it may go in 72 hours."""
        box, values = self._window
        corners = shapely.get_coordinates(self._perimeter)
        patches, _ = ndimage.label(values[-1] >= 0.05, np.ones((3, 3)))
        col, row = (corners - (box.left, box.top)).astype(int).T
        own = np.isin(patches, patches[row, col]) & (patches > 0)
        reach = np.argwhere(own)[:, ::-1] + (box.left, box.top)
        reach = reach[shapely.dwithin(self._perimeter.envelope, shapely.points(reach), LOOK / 2)]
        points = np.concatenate([corners, reach]) @ self._turn
        low, high = points.min(axis=0), points.max(axis=0)
        fits = min((WIDTH, HEIGHT) / (1.15 * (high - low) + 8))
        return (low + high) / 2, min(fits, HEIGHT / LEAST)

    @cached_property
    def _picture(self) -> shapely.Geometry:
        return shapely.box(0, 0, WIDTH, HEIGHT)

    @cached_property
    def _ground(self) -> shapely.Geometry:
        """What the picture covers, in the CRS."""
        return self.grid.from_pixels(shapely.transform(self._picture, self.pixels_at))

    @cached_property
    def _towns(self) -> pd.DataFrame:
        km = np.hypot(WIDTH, HEIGHT) / self.scale * self.grid.pixel_km
        towns = towns_near(self.fire.longitude, self.fire.latitude, km)
        x, y = transformer(LONLAT, self.grid.require_crs()).transform(
            towns["lon"].values, towns["lat"].values
        )
        points = shapely.points(x, y)
        towns, points = (part[shapely.contains(self._ground, points)] for part in (towns, points))
        box, values = self._window
        col, row = (
            (shapely.get_coordinates(self.grid.to_pixels(points)) - (box.left, box.top))
            .astype(int)
            .T
        )
        probability = values[-1, row.clip(0, box.height - 1), col.clip(0, box.width - 1)]
        towns = towns.assign(drawn=self.drawn(points), probability_72h=probability)
        return towns.sort_values(
            "probability_72h", ascending=False, key=lambda p: p >= 0.05, kind="stable"
        )

    @cached_property
    def _assets(self) -> pd.DataFrame:
        if self.assets is None:
            return pd.DataFrame(
                {"name": [], "probability_72h": [], "drawn": [], "is_shape": np.zeros(0, bool)}
            )
        ground = gpd.GeoSeries([self._ground], crs=self.grid.crs).to_crs(self.assets.crs)[0]
        near = self.assets.iloc[self.assets.sindex.query(ground, "intersects")]
        near = near.sort_values("probability_72h", ascending=False)[:MOST_ASSETS]
        shapes = near.geometry.intersection(ground).to_crs(self.grid.crs).to_numpy()
        box, values = self._window  # a long asset may be likelier to burn at another fire
        number, row, col = touched(self.grid.to_pixels(shapes), box)
        here = np.zeros(len(shapes))
        np.maximum.at(here, number, values[-1, row - box.top, col - box.left])
        chance = near["probability_72h"].where(near["fire"] == self.fire.id, here)
        table = pd.DataFrame(near[["name"]]).assign(probability_72h=chance)
        return table.assign(drawn=self.drawn(shapes), is_shape=shapely.get_dimensions(shapes) > 0)

    def _labels(self) -> Iterator[Label]:
        """Towns, then the assets most at risk. One that would cover another is left out."""
        taken = [  # by the scale bar, the north arrow and the wind
            shapely.box(0, HEIGHT - 34, WIDTH / 3, HEIGHT),
            shapely.box(WIDTH - 34, 0, WIDTH, 50),
            shapely.box(0, 0, 140, 50),
        ]
        for kind, places in {
            "town": self._towns[:MOST_TOWNS],
            "asset": self._assets[:MOST_LABELS],
        }.items():
            for name, shape in zip(places["name"], places["drawn"], strict=True):
                if shape.is_empty:
                    continue
                text, (x, y) = (
                    name if len(name) <= 28 else f"{name[:27]}…",
                    shape.point_on_surface().coords[0],
                )
                for side, anchor in ((1, "start"), (-1, "end")):
                    room = shapely.box(
                        x + 7 * side,
                        y - LINE / 2,
                        x + (7 + LETTER * len(text)) * side,
                        y + LINE / 2,
                    )
                    if self._picture.covers(room) and not shapely.intersects(room, taken).any():
                        taken.append(room)
                        yield Label(round(x + 7 * side, 1), round(y + 4, 1), text, kind, anchor)
                        break

    def _above(self, step: int, level: float) -> np.ndarray:
        """Where the probability reaches a level, as smooth polygons in the picture."""
        box, values = self._window
        return self.above(values[step], box, level)

    def above(self, values: np.ndarray, box: Box, level: float) -> np.ndarray:
        """The same for any map over a box of the grid."""
        x, y = np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5
        points, rings, *_ = contourpy.contour_generator(x, y, values).filled(level, 2)
        shapes = [np.split(own, ends[1:-1]) for own, ends in zip(points, rings, strict=True)]  # type: ignore[arg-type, index]
        return self.placed(
            np.array([shapely.Polygon(outer, holes) for outer, *holes in shapes], object)
        )

    def pixels_at(self, points: np.ndarray) -> np.ndarray:
        """From the picture to columns and rows, along the last axis."""
        middle, scale = self._frame
        return ((points - (WIDTH / 2, HEIGHT / 2)) / scale + middle) @ self._turn.T

    def drawn(self, shapes: Any) -> Any:
        return self.placed(self.grid.to_pixels(shapes))

    def placed(self, shapes: Any) -> Any:
        """From pixels to the picture."""
        middle, scale = self._frame
        return shapely.transform(
            shapes, lambda at: (at @ self._turn - middle) * scale + (WIDTH / 2, HEIGHT / 2)
        )

    def path(self, shapes: Any) -> str:
        """As SVG's path data."""
        parts = shapely.get_parts(shapely.get_parts(shapely.simplify(shapes, 0.2)))
        parts = parts[shapely.intersects(self._picture, shapely.envelope(parts))]
        lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
        return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.coords) for line in lines)
