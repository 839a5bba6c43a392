"""A map of one fire, as the parts of an SVG with true north up."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import contourpy
import geopandas as gpd
import numpy as np
import shapely
from PIL import Image
from scipy import ndimage

from wfxr import palette
from wfxr.briefing import svg
from wfxr.briefing.exposure import LIKELY, REACHED
from wfxr.briefing.region import Region
from wfxr.briefing.svg import WIDTH
from wfxr.cube.environment import gshhg
from wfxr.cube.environment.geostationary import LATENCY
from wfxr.cube.environment.water import OPEN_WATER, water_over
from wfxr.cube.results import column_of
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.fires.towns import towns_near

HEIGHT, LABEL = 800, 27
LEAST_PIXELS = 48  # that the map is high
MOST_TOWNS, MOST_ASSETS, MOST_LABELS = 6, 400, 8
BAR_KM = (1, 2, 5, 10, 20, 50, 100, 200)
IMAGE_STEP = 8  # units of the picture to a pixel of its imagery
PALE = 0.6  # the share of white in the imagery, so that the fire stands out


@dataclass(frozen=True, eq=False)
class FireMap:
    """Pixels count from the CRS's origin, and a point is its column and then its row."""

    fire: Any  # its row of the region's incidents
    region: Region
    assets: gpd.GeoDataFrame | None  # with `name`, and those most at risk first

    def parts(self) -> dict[str, Any]:
        live, km = self.region.live, self.grid.pixel_km
        near = live.sindex.query(self._ground, "intersects")
        near = live.values[near[live.index[near] != self.fire.id]].to_numpy()
        bar = max((n for n in BAR_KM if n / km * self._scale < WIDTH / 4), default=1)
        own, others = self._probabilities
        bands = {colour: self._above(own[0], p) for p, colour in palette.PROBABILITY.items()}
        shown = self._from_crs(shapely.box(*self.grid.bounds))
        return {
            **self._base_map(),
            "bands": {colour: self._path(shapes) for colour, shapes in bands.items()},
            "nearby": self._path(self._above(others, LIKELY)),
            "later": self._path(shapely.boundary(self._above(own[1], LIKELY))),
            "worst": self._path(shapely.boundary(self._from_crs(self.fire.worst_case))),
            "others": self._path(self._from_crs(near)),
            "scar": self._path(self._from_crs(self.fire.geometry)),
            "front": self._path(self._from_crs(self.fire.front)),
            "barrier": self._path(self._placed(self.region.environment.barriers)),
            "beyond": self._path(shapely.box(0, 0, WIDTH, HEIGHT) - shown),
            "scans": self._scans(),
            "bar": {"km": bar, "length": round(bar / km * self._scale)},
            **self._places(),
        }

    @property
    def grid(self) -> Grid:
        return self.region.growth.grid

    @cached_property
    def _outline(self) -> np.ndarray:
        """Points that the map must hold: the fire, and where it may go in 72 hours."""
        shapes = np.array([self.fire.geometry, self.fire.worst_case])
        place = self._pixels_of(np.array([[self.fire.longitude, self.fire.latitude]]))
        corners = shapely.get_coordinates(self.grid.to_pixels(shapes)) + self._corner
        return np.concatenate([place, corners, self.region.in_reach_of(self.fire.fire_id)])

    @cached_property
    def _turn(self) -> np.ndarray:
        col, row = self._outline[0] - self._corner
        north = np.radians(self.grid.orientation(row, col)[1])
        return np.array([[np.cos(north), -np.sin(north)], [np.sin(north), np.cos(north)]])

    @cached_property
    def _middle(self) -> np.ndarray:
        turned = self._outline @ self._turn
        return (turned.min(axis=0) + turned.max(axis=0)) / 2

    @cached_property
    def _scale(self) -> float:
        """Units of the picture to a pixel."""
        size = np.ptp(self._outline @ self._turn, axis=0)
        return min(*((WIDTH, HEIGHT) / (1.2 * size + 8)), HEIGHT / LEAST_PIXELS)

    @cached_property
    def _box(self) -> Box:
        """The pixels that the picture covers, and a rim that closes every contour."""
        col, row = self._in_pixels(np.array([[0, 0], [WIDTH, 0], [0, HEIGHT], [WIDTH, HEIGHT]])).T
        return Box.around(np.floor(row), np.floor(col)).pad(3)

    @cached_property
    def _ground(self) -> shapely.Geometry:
        """The ground that the picture covers, in the CRS."""
        picture = shapely.box(0, 0, WIDTH, HEIGHT)
        return self.grid.from_lattice(shapely.transform(picture, self._in_pixels))

    @property
    def _corner(self) -> tuple[int, int]:
        return self.grid.box.left, self.grid.box.top

    @cached_property
    def _probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """This fire's within 24 and 72 hours, and that of the others within 24."""
        pixels = self.region.pixels_in(self._box)
        is_own, day = pixels.fire == self.fire.fire_id, pixels.values[self.region.growth.step]
        values = np.array([day * is_own, pixels.values[-1] * is_own, day * ~is_own])
        maps = pixels.assign(values=values).paint(self._box)
        # Burned ground takes the values beside it, so that no contour rings a cold edge.
        maps = maps[:, *ndimage.distance_transform_edt(maps.max(axis=0) == 1, None, False, True)]
        return maps[:2], maps[2]

    def _base_map(self) -> dict[str, Any]:
        box = self._box
        bounds = self.grid.over(box).lonlat_bounds
        lines = {}
        for name in ("rivers", "countries", "states"):
            points, line = (own := gshhg.lines(name)).paths(own.near(*bounds))
            shapes = shapely.linestrings(self._pixels_of(points), indices=line) if len(line) else []
            lines[name] = self._path(self._placed(np.array(shapes, object)))

        x, y = np.meshgrid(*(np.arange(IMAGE_STEP / 2, n, IMAGE_STEP) for n in (WIDTH, HEIGHT)))
        along = np.unwrap(self._lonlat(x[-1], y[-1])[0], period=360)
        up = self._lonlat(x[::-1, 0], y[::-1, 0])[1]
        meridians = svg.round_degrees(along[25], along[-8], "EW", 3)
        parallels = svg.round_degrees(up[15], up[-14], "NS", 3)
        imagery = self.region.environment.imagery
        return {
            "image": imagery and _data_url(imagery.at(*self._lonlat(x, y))),
            "water": self._path(self._above(water_over(self.grid, box) / OPEN_WATER, 0.55)),
            "rivers": lines["rivers"],
            "borders": lines["countries"] + lines["states"],
            "meridians": {k: round(np.interp(v, along, x[0])) for k, v in meridians.items()},
            "parallels": {k: round(np.interp(v, up, y[::-1, 0])) for k, v in parallels.items()},
        }

    def _scans(self) -> list[list[int]]:
        fires = self.region.fires
        rows = fires.scans.since(fires.now - LATENCY - 1).within(self._box)
        places = np.unique(np.floor(np.column_stack([rows.x, rows.y]) / 2) * 2 + 1, axis=0)
        return self._in_picture(places).round().astype(int).tolist()

    def _places(self) -> dict[str, Any]:
        """Towns, and the assets most at risk. Those that fire has reached are labelled first."""
        km = np.hypot(WIDTH, HEIGHT) / self._scale * self.grid.pixel_km
        names, degrees = towns_near(self.fire.longitude, self.fire.latitude, km)
        x, y = self._in_picture(self._pixels_of(degrees)).T
        shown = np.flatnonzero((x > 0) & (x < WIDTH) & (y > 0) & (y < HEIGHT))
        towns = self.region.towns
        in_reach = np.isin(names[shown], towns["short_name"])
        shown = np.append(shown[in_reach], shown[~in_reach][:MOST_TOWNS])
        reached = set(towns["short_name"][towns[column_of("probability", 12)] == 1])
        named = [(names[n], x[n], y[n], REACHED if names[n] in reached else "town") for n in shown]

        shapes = np.array([], object)
        if self.assets is not None:
            ground = gpd.GeoSeries([self._ground], crs=self.grid.crs).to_crs(self.assets.crs)[0]
            found = np.sort(self.assets.sindex.query(ground, "intersects"))
            near = self.assets.iloc[found[:MOST_ASSETS]]
            shapes = self._from_crs(near.intersection(ground).to_crs(self.grid.crs).to_numpy())
            kinds = np.where(near["status"] == REACHED, REACHED, "asset")
            for name, kind, shape in zip(near["name"], kinds, shapes[:MOST_LABELS], strict=False):
                named += [(name, *at, kind) for at in shape.point_on_surface().coords]
        named.sort(key=lambda place: place[-1] != REACHED)
        taken = [  # by the coordinates, the scale bar, the north arrow and the wind
            shapely.box(0, HEIGHT - 75, WIDTH / 3, HEIGHT),
            shapely.box(0, HEIGHT - 36, WIDTH, HEIGHT),
            shapely.box(WIDTH - 68, 0, WIDTH, 100),
            shapely.box(0, 0, 290, 100),
        ]
        is_point = shapely.get_dimensions(shapes) == 0
        return {
            "towns": np.column_stack([x, y])[shown].round().tolist(),
            "asset_shapes": self._path(shapes[~is_point]),
            "asset_points": shapely.get_coordinates(shapes[is_point]).round().tolist(),
            "has_more_assets": len(shapes) == MOST_ASSETS,
            "labels": list(svg.labels(named, LABEL, HEIGHT, taken)),
        }

    def _above(self, values: np.ndarray, level: float) -> np.ndarray:
        """Where a map over `_box` reaches a level, as smooth polygons in the picture."""
        box = self._box.pad(1)
        x, y = np.arange(box.left, box.right) + 0.5, np.arange(box.top, box.bottom) + 0.5
        points, rings = contourpy.contour_generator(x, y, np.pad(values, 1)).filled(level, 2)[:2]
        shapes = [np.split(own, ends[1:-1]) for own, ends in zip(points, rings, strict=True)]  # type: ignore[arg-type, index]
        polygons = [shapely.Polygon(outer, holes) for outer, *holes in shapes]
        return self._placed(np.array(polygons, object))

    def _pixels_of(self, degrees: np.ndarray) -> np.ndarray:
        project = transformer(LONLAT, self.grid.require_crs()).transform
        return np.column_stack(self.grid.to_lattice(*project(*degrees.T))[::-1])

    def _lonlat(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of points in the picture."""
        col, row = np.moveaxis(self._in_pixels(np.stack([x, y], axis=-1)) - self._corner, -1, 0)
        return self.grid.lonlat(row - 0.5, col - 0.5)

    def _in_picture(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels @ self._turn - self._middle) * self._scale + (WIDTH / 2, HEIGHT / 2)

    def _in_pixels(self, points: np.ndarray) -> np.ndarray:
        return ((points - (WIDTH / 2, HEIGHT / 2)) / self._scale + self._middle) @ self._turn.T

    def _placed(self, shapes: Any) -> Any:
        return shapely.transform(shapes, self._in_picture)

    def _from_crs(self, shapes: Any) -> Any:
        pixels = self.grid.to_pixels(shapes)
        return shapely.transform(pixels, lambda at: self._in_picture(at + self._corner))

    def _path(self, shapes: Any) -> str:
        return svg.path(shapes, HEIGHT)


def _data_url(colours: np.ndarray) -> str | None:
    if np.isnan(colours).all():
        return None
    brightened = 255 * (np.nan_to_num(colours, nan=255) / 255) ** 0.7
    pale = (255 * PALE + (1 - PALE) * brightened).astype("uint8")
    Image.fromarray(np.moveaxis(pale, 0, -1)).save(content := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
