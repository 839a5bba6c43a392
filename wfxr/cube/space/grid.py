"""Where a cube's pixels lie on the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
import pyproj
import rioxarray  # noqa: F401  (registers ds.rio)
import shapely
import xarray as xr
from affine import Affine
from numpy.typing import ArrayLike
from odc.geo.geobox import GeoBox

from wfxr.cube.space.box import Box
from wfxr.errors import CubeError

PIXEL = 375.0  # metres: the VIIRS I-band footprint at nadir
LONLAT = "EPSG:4326"
CHUNK = 1024  # pixels a side

Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)


@lru_cache(maxsize=256)
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


_parsed, _projection = lru_cache(256)(pyproj.CRS), lru_cache(256)(pyproj.Proj)


@dataclass(frozen=True)
class Grid:
    """A north-up raster: its CRS (None if unknown), corner, shape and pixel size."""

    crs: str | None
    west: float
    north: float
    height: int
    width: int
    dx: float = PIXEL
    dy: float = PIXEL

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray) -> Grid:
        """Read the grid from the coordinates, which stay right after a stride or a crop."""
        dx, dy = _spacing(data, "x"), _spacing(data, "y")
        x, y, crs = data["x"].values, data["y"].values, _with_crs(data).rio.crs  # type: ignore[type-var]
        west, north = float(x.min()) - dx / 2, float(y.max()) + dy / 2
        return cls(crs.to_wkt() if crs else None, west, north, len(y), len(x), dx, dy)

    @classmethod
    def from_transform(cls, crs: str | None, transform: Affine, height: int, width: int) -> Grid:
        """The grid of a north-up raster, as GDAL describes it."""
        return cls(crs, transform.c, transform.f, height, width, transform.a, -transform.e)

    @classmethod
    def covering(cls, crs: str, x: ArrayLike, y: ArrayLike, *, margin: int = 0) -> Grid:
        """The least 375 m grid, anchored to the CRS's origin, that holds the points."""
        origin = cls(crs, 0, 0, 0, 0)
        return origin.over(Box.around(*origin.index(x, y)).pad(margin))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def x(self) -> np.ndarray:
        return self.west + (np.arange(self.width) + 0.5) * self.dx

    @property
    def y(self) -> np.ndarray:
        return self.north - (np.arange(self.height) + 0.5) * self.dy

    @property
    def transform(self) -> Affine:
        return Affine(self.dx, 0, self.west, 0, -self.dy, self.north)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        south, east = self.north - self.height * self.dy, self.west + self.width * self.dx
        return self.west, south, east, self.north

    @property
    def lonlat_bounds(self) -> tuple[float, float, float, float]:
        """West, south, east, north; west exceeds east across the 180th meridian."""
        return transformer(self.require_crs(), LONLAT).transform_bounds(*self.bounds)

    @cached_property
    def box(self) -> Box:
        """The grid's pixels, counted from the CRS's origin."""
        # 0.51 rather than 0.5 keeps grids that are centred on the origin off a rounding edge.
        top, left = math.floor(0.51 - self.north / self.dy), math.floor(0.51 + self.west / self.dx)
        return Box(top, left, self.height, self.width)

    @property
    def geobox(self) -> GeoBox:
        return GeoBox(self.shape, self.transform, self.require_crs())

    def pixel_km2(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        """The area of pixels on the ground; their nominal area if the CRS keeps close to that."""
        crs = _parsed(self.require_crs())
        if crs.is_geographic:
            latitude = self.north - (np.asarray(rows) + 0.5) * self.dy
            return self.dx * self.dy * 111.2**2 * np.cos(np.radians(latitude))
        nominal = self.dx * self.dy * (crs.axis_info[0].unit_conversion_factor / 1000) ** 2
        if not np.size(rows) or self._keeps_areas:
            return np.full(np.shape(rows), nominal)
        return nominal / self._areal_scale(rows, cols)

    @cached_property
    def _keeps_areas(self) -> bool:
        lattice = np.meshgrid(*(np.linspace(0, size - 1, 5) for size in self.shape))
        return np.allclose(self._areal_scale(*lattice), 1, 0.025)

    def _areal_scale(self, rows: ArrayLike, cols: ArrayLike) -> np.ndarray:
        factors = _projection(self.require_crs()).get_factors(*self.lonlat(rows, cols))
        return np.asarray(factors.areal_scale)

    @cached_property
    def pixel_km(self) -> float:
        """The side of a square with the area of the middle pixel; nominal with no CRS."""
        if self.crs is None:
            return PIXEL / 1000
        return float(np.sqrt(self.pixel_km2(self.height // 2, self.width // 2)))

    @property
    def metres(self) -> float:
        """Metres on the ground at its middle for each unit of the CRS: not 1 in Web Mercator."""
        return 1000 * self.pixel_km / math.sqrt(self.dx * self.dy) if self.crs else 1.0

    def to_pixels(self, shapes: np.ndarray) -> np.ndarray:
        """Shapes in its CRS, with x and y in pixels right and down from its corner."""
        corner, size = (self.west, self.north), (self.dx, -self.dy)
        return shapely.transform(shapes, lambda at: (at - corner) / size)

    def from_pixels(self, shapes: np.ndarray) -> np.ndarray:
        corner, size = (self.west, self.north), (self.dx, -self.dy)
        return shapely.transform(shapes, lambda at: at * size + corner)

    def from_lattice(self, shapes: np.ndarray) -> np.ndarray:
        """Shapes in its CRS, from shapes in pixels that are counted as `box` counts them."""
        return self.over(Box(0, 0, 0, 0)).from_pixels(shapes)

    @property
    def extent(self) -> str:
        """The bounds as text, for an attribute."""
        return " ".join(f"{edge:.0f}" for edge in self.bounds)

    def matches(self, other: Grid) -> bool:
        """Whether they have the same pixels, to within rounding. Their CRSs are not compared."""
        return self.shape == other.shape and np.allclose(self.bounds, other.bounds, 0, self.dx / 99)

    def require_crs(self) -> str:
        if self.crs is None:
            cause = "The data have no CRS, so they cannot be placed on a map"
            raise CubeError(f"{cause}. If you know it, set it with ds.rio.write_crs(...).")
        return self.crs

    def index(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The row and column that hold each point, inside the grid or not."""
        rows = np.floor((self.north - np.asarray(y)) / self.dy)
        cols = np.floor((np.asarray(x) - self.west) / self.dx)
        return rows.astype(np.int64), cols.astype(np.int64)

    def to_lattice(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Each point's row and column as `box` counts them, with their fractions."""
        rows, cols = (self.north - np.asarray(y)) / self.dy, (np.asarray(x) - self.west) / self.dx
        return rows + self.box.top, cols + self.box.left

    def over(self, box: Box) -> Grid:
        """The same pixels over another box, which may reach past this grid."""
        rows, cols = box.within(self.box)
        west, north = self.west + cols.start * self.dx, self.north - rows.start * self.dy
        return replace(self, west=west, north=north, height=box.height, width=box.width)

    def lonlat(self, rows: ArrayLike, cols: ArrayLike) -> tuple[Any, Any]:
        x = self.west + (np.asarray(cols) + 0.5) * self.dx
        y = self.north - (np.asarray(rows) + 0.5) * self.dy
        x, y = np.broadcast_arrays(x, y)
        return transformer(self.require_crs(), LONLAT).transform(x, y)

    def orientation(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Longitude, and the direction of true north in degrees clockwise from the grid's."""
        if self.crs is None:
            shape = np.broadcast_shapes(np.shape(rows), np.shape(cols))
            return np.full(shape, np.nan), np.zeros(shape)
        lon, lat = self.lonlat(rows, cols)
        project = transformer(LONLAT, self.crs).transform
        (x0, y0), (x1, y1) = project(lon, lat), project(lon, np.add(lat, 1e-4))
        with np.errstate(invalid="ignore"):  # corners of a wide grid may lie off the globe
            north = np.degrees(np.arctan2(np.subtract(x1, x0), np.subtract(y1, y0)))
        return np.where(np.isfinite(lon), lon, np.nan), np.nan_to_num(north)

    def label(self, data: Labelled) -> Labelled:
        """Give north-up data of this shape the grid's coordinates and CRS."""
        data = data.copy(deep=False).assign_coords(y=self.y, x=self.x)
        if self.crs is None:
            return data
        # In place, on the shallow copy: rioxarray would otherwise copy all the values.
        data.rio.write_crs(self.crs, inplace=True).rio.write_coordinate_system(inplace=True)
        return data.rio.write_transform(self.transform, inplace=True)


def north_up(data: Labelled) -> Labelled:
    """Order the pixels north to south and west to east, with `y` and `x` last."""
    for dim, sign in (("y", -1), ("x", 1)):
        if dim not in data.dims or dim not in data.coords:
            expected = "the dimensions y and x, with coordinates"
            raise CubeError(f"Expected {expected}, but found {list(data.dims)}.")
        if sign * (data[dim].values[-1:] - data[dim].values[:1]).sum() < 0:
            data = data.isel({dim: slice(None, None, -1)})
    return _with_crs(data).transpose(..., "y", "x")


def holds_crs(variable: xr.Variable) -> bool:
    keys = ("crs_wkt", "spatial_ref", "grid_mapping_name")
    return variable.size == 1 and any(key in variable.attrs for key in keys)


def _with_crs(data: Labelled) -> Labelled:
    """Put the CRS back where rioxarray looks for it. Saving and reopening makes it a data
    variable, and arithmetic drops the attribute that names it.
    """
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords.variables
    holders = [name for name in variables if holds_crs(variables[name])]
    if len(holders) != 1 or (holders == ["spatial_ref"] and "spatial_ref" in data.coords):
        return data
    data = data.set_coords(holders) if isinstance(data, xr.Dataset) else data
    data = data.rename({holders[0]: "spatial_ref"}).copy(deep=False)
    for layer in data.variables.values() if isinstance(data, xr.Dataset) else [data]:
        layer.attrs.pop("grid_mapping", None)
    return data.rio.write_grid_mapping("spatial_ref", inplace=True)


def refresh_transform(data: Labelled) -> Labelled:
    """Make the stored transform agree with the coordinates of north-up data."""
    if not data.rio.crs:
        return data
    return data.copy(deep=False).rio.write_transform(Grid.of(data).transform, inplace=True)


def check_aligned(target: xr.Dataset, ds: xr.Dataset) -> None:
    ours, theirs = Grid.of(target), Grid.of(ds)
    shift = np.array([(theirs.west - ours.west) / ours.dx, (theirs.north - ours.north) / ours.dy])
    same_size = np.allclose([theirs.dx, theirs.dy], [ours.dx, ours.dy])
    whole_pixels = np.allclose(shift, shift.round(), 0, 0.01)
    if ds.rio.crs != target.rio.crs or not (same_size and whole_pixels):
        cause = "The forecast and the cube beside it are in different CRSs or have different pixels"
        raise CubeError(f"{cause}. Open the cube with crs=forecast.rio.crs.")


def on_grid_of(target: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    """Cut a dataset, or pad it with NaN, to the extent of another with the same pixels."""
    check_aligned(target, ds)
    ours, theirs = Grid.of(target), Grid.of(ds)
    ds = ds.drop_vars(["y_in_box", "x_in_box"], errors="ignore")
    if ours.box & theirs.box == ours.box:  # a plain slice, which keeps sparse maps sparse
        ds = ds.isel(dict(zip("yx", ours.box.within(theirs.box), strict=True)))
        return ds.assign_coords(y=target["y"].variable, x=target["x"].variable)
    for dim in ("y", "x"):
        ds = ds.reindex({dim: getattr(ours, dim)}, "nearest", tolerance=ours.dx / 10)
        if any(layer.chunks for layer in ds.values()):  # a small cube is padded in small chunks
            ds = ds.chunk({dim: CHUNK})
    return ds


def place_name(lon: float, lat: float) -> str:
    return f"{abs(lat):.2f}°{'NS'[int(lat < 0)]} {abs(lon):.2f}°{'EW'[int(lon < 0)]}"


def _spacing(data: xr.Dataset | xr.DataArray, dim: str) -> float:
    values = data[dim].values.astype("float64")
    if len(values) == 0:
        raise CubeError(f"The data have no pixels along {dim}. On a north-up cube y descends.")
    if len(values) == 1:  # only the stored transform can know
        stored = data.rio.transform()
        return PIXEL if stored.is_identity else abs(stored.a if dim == "x" else stored.e)
    step = (values[-1] - values[0]) / (len(values) - 1)
    if step == 0 or not np.allclose(np.diff(values), step, rtol=0.01, atol=0):
        raise CubeError(f"The {dim} coordinate is not evenly spaced; regrid the data first.")
    return abs(float(step))
