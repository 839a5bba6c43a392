"""One file of ABI's fire product (FDC): its fire pixels, and the ground that it covers."""

import io
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
import pyproj
import shapely

from wfxr.errors import InputError
from wfxr.io.antimeridian import wrapped

# Good, saturated, and of high or medium probability; from 30, the same after the temporal filter.
FIRE_CODES = (10, 11, 13, 14, 30, 31, 33, 34)
NO_DATA_CODES = (-99, 0, 120, 121)  # fill, not processed, and either band missing
MOST_NO_DATA, SAMPLE_STEP = 0.25, 101  # the share of a scan; found from every so many pixels
STEEPEST_VIEW_DEGREES = 80  # from the zenith
PIXEL_RADIANS = 56e-6
FULL_DISK_PIXELS = 5424**2
SEGMENT_M, TOLERANCE_DEGREES = 10_000, 0.01  # of a footprint's outline


@dataclass(frozen=True)
class Sector:
    """The scan angles of the first and last pixels, in radians, and their projection."""

    longitude: float
    x: tuple[float, float]
    y: tuple[float, float]
    height_m: float = 35_786_023
    semi_major_m: float = 6_378_137
    semi_minor_m: float = 6_356_752.31414
    sweep: str = "x"


@dataclass(frozen=True, eq=False)
class Scan:
    lon: np.ndarray
    lat: np.ndarray
    frp: np.ndarray  # MW
    area: shapely.Geometry


def read_scan(content: bytes) -> Scan:
    """With h5py, since xarray takes several times as long to open one, and a day has 576."""
    try:
        with h5py.File(io.BytesIO(content)) as file:
            x, y = (_unpacked(file[axis], file[axis][:]) for axis in "xy")
            if file["Mask"].shape != (len(y), len(x)) or file["Mask"].size > FULL_DISK_PIXELS:
                raise ValueError
            sector, mask = _sector(file["goes_imager_projection"], x, y), file["Mask"][:].ravel()
            if np.isin(mask[::SAMPLE_STEP], NO_DATA_CODES).mean() > MOST_NO_DATA:
                raise ValueError
            hot = np.flatnonzero((mask >= min(FIRE_CODES)) & (mask <= max(FIRE_CODES)))
            rows, cols = np.divmod(hot[np.isin(mask[hot], FIRE_CODES)], len(x))
            power = file["Power"]  # only the chunks that hold fire are unpacked
            frp = _unpacked(power, np.array([power[at] for at in zip(rows, cols, strict=True)]))
        lon, lat = _projection(sector)(
            x[cols] * sector.height_m, y[rows] * sector.height_m, inverse=True
        )
        area = footprint(sector)
    except (OSError, LookupError, ValueError, TypeError, RuntimeError):
        raise InputError(
            "a scan is damaged or largely empty, or is not ABI's fire product."
        ) from None
    on_earth = np.isfinite(lon)
    return Scan(lon[on_earth], lat[on_earth], np.where(frp >= 0, frp, np.nan)[on_earth], area)


@lru_cache
def footprint(sector: Sector) -> shapely.Geometry:
    """The sector's ground that is seen steeply enough, in degrees."""
    project, zenith = _projection(sector), np.radians(STEEPEST_VIEW_DEGREES)
    radius = sector.semi_major_m
    reach_m = radius * (zenith - np.arcsin(np.sin(zenith) * radius / (radius + sector.height_m)))
    bearings = np.arange(360.0)
    below, distances = np.full(360, sector.longitude), np.full(360, reach_m)
    lon, lat, _ = pyproj.Geod(ellps="GRS80").fwd(below, np.zeros(360), bearings, distances)
    in_view = shapely.Polygon(np.column_stack(project(lon, lat)))
    corners = np.array([min(sector.x), min(sector.y), max(sector.x), max(sector.y)])
    corners += np.array([-1, -1, 1, 1]) * PIXEL_RADIANS / 2
    seen = shapely.box(*corners * sector.height_m).intersection(in_view).segmentize(SEGMENT_M)
    degrees = shapely.transform(
        seen, lambda xy: np.column_stack(project(xy[:, 0], xy[:, 1], inverse=True))
    )
    return wrapped(degrees, sector.longitude).simplify(TOLERANCE_DEGREES)


@lru_cache
def _projection(sector: Sector) -> pyproj.Proj:
    return pyproj.Proj(
        proj="geos",
        lon_0=sector.longitude,
        h=sector.height_m,
        a=sector.semi_major_m,
        b=sector.semi_minor_m,
        sweep=sector.sweep,
    )


def _sector(projection: h5py.Dataset, x: np.ndarray, y: np.ndarray) -> Sector:
    return Sector(
        _attribute(projection, "longitude_of_projection_origin"),
        (x[0], x[-1]),
        (y[0], y[-1]),
        _attribute(projection, "perspective_point_height"),
        _attribute(projection, "semi_major_axis"),
        _attribute(projection, "semi_minor_axis"),
        _attribute(projection, "sweep_angle_axis"),
    )


def _attribute(variable: h5py.Dataset, name: str, default: float | None = None) -> Any:
    value = variable.attrs[name] if default is None else variable.attrs.get(name, default)
    value = np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else value


def _unpacked(variable: h5py.Dataset, stored: np.ndarray) -> np.ndarray:
    values = np.where(stored == _attribute(variable, "_FillValue", np.nan), np.nan, stored)
    scale, offset = _attribute(variable, "scale_factor", 1), _attribute(variable, "add_offset", 0)
    return values.astype("float64") * scale + offset
