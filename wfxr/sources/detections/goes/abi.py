"""One file of ABI's fire product (FDC): its fire pixels, and the ground that it covers."""

import io
from dataclasses import dataclass
from functools import lru_cache, partial

import h5py
import numpy as np
import pyproj
import shapely

from wfxr.errors import InputError
from wfxr.io.antimeridian import wrapped

# Good, saturated, cloudy, and of high or medium probability; from 30, after the temporal filter.
FIRE_CODES = (10, 11, 12, 13, 14, 30, 31, 32, 33, 34)
CLOUDY_CODES = (12, 32)  # such as the head of a run, under its own smoke
NO_DATA_CODES = (-99, 0, 120, 121)  # fill, not processed, and either band missing
MOST_NO_DATA, SAMPLE_STEP = 0.25, 101  # the share of a scan; found from every so many pixels
STEEPEST_VIEW_DEGREES = 80  # from the zenith
PIXEL_RADIANS = 56e-6
HEIGHT_M, RADIUS_M = 35_786_023, 6_378_137  # of ABI's fixed grid, and of its ellipsoid, GRS80
FULL_DISK_PIXELS = 5424**2
SEGMENT_M, TOLERANCE_DEGREES = 10_000, 0.01  # of a footprint's outline


@dataclass(frozen=True)
class Sector:
    """The scan angles of the first and last pixels, in radians, from above a longitude."""

    longitude: float
    x: tuple[float, float]
    y: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scan:
    lon: np.ndarray
    lat: np.ndarray
    frp: np.ndarray  # MW
    is_cloudy: np.ndarray
    area: shapely.Geometry


def read_scan(content: bytes) -> Scan:
    """A file's fires. It is read with h5py: xarray is several times as slow, and a day has 576."""
    try:
        with h5py.File(io.BytesIO(content)) as file:
            x, y = (_unpacked(file[axis], file[axis][:]) for axis in "xy")
            if file["Mask"].shape != (len(y), len(x)) or file["Mask"].size > FULL_DISK_PIXELS:
                raise ValueError
            below = file["goes_imager_projection"].attrs["longitude_of_projection_origin"]
            sector = Sector(np.asarray(below).item(), (x[0], x[-1]), (y[0], y[-1]))
            mask = file["Mask"][:].ravel()
            if np.isin(mask[::SAMPLE_STEP], NO_DATA_CODES).mean() > MOST_NO_DATA:
                raise ValueError
            hot = np.flatnonzero((mask >= min(FIRE_CODES)) & (mask <= max(FIRE_CODES)))
            rows, cols = np.divmod(hot := hot[np.isin(mask[hot], FIRE_CODES)], len(x))
            power = file["Power"]  # only the chunks that hold fire are unpacked
            frp = _unpacked(power, np.array([power[at] for at in zip(rows, cols, strict=True)]))
        project = _projection(sector.longitude)
        lon, lat = project(x[cols] * HEIGHT_M, y[rows] * HEIGHT_M, inverse=True)
        area = footprint(sector)
    except (OSError, LookupError, ValueError, TypeError, RuntimeError):
        cause = "a scan is damaged or largely empty, or is not ABI's fire product."
        raise InputError(cause) from None
    columns = lon, lat, np.where(frp >= 0, frp, np.nan), np.isin(mask[hot], CLOUDY_CODES)
    lon, lat, frp, is_cloudy = (column[np.isfinite(lon)] for column in columns)
    return Scan(lon, lat, frp, is_cloudy, area)


@lru_cache
def footprint(sector: Sector) -> shapely.Geometry:
    """The sector's ground that is seen steeply enough, in degrees."""
    project, zenith = _projection(sector.longitude), np.radians(STEEPEST_VIEW_DEGREES)
    reach_m = RADIUS_M * (zenith - np.arcsin(np.sin(zenith) * RADIUS_M / (RADIUS_M + HEIGHT_M)))
    bearings = np.arange(360.0)
    below, distances = np.full(360, sector.longitude), np.full(360, reach_m)
    lon, lat, _ = pyproj.Geod(ellps="GRS80").fwd(below, np.zeros(360), bearings, distances)
    in_view = shapely.Polygon(np.column_stack(project(lon, lat)))
    corners = np.array([min(sector.x), min(sector.y), max(sector.x), max(sector.y)])
    corners += np.array([-1, -1, 1, 1]) * PIXEL_RADIANS / 2
    seen = shapely.box(*corners * HEIGHT_M).intersection(in_view).segmentize(SEGMENT_M)
    degrees = shapely.transform(seen, partial(project, inverse=True), interleaved=False)
    return wrapped(degrees, sector.longitude).simplify(TOLERANCE_DEGREES)


@lru_cache
def _projection(longitude: float) -> pyproj.Proj:
    return pyproj.Proj(proj="geos", lon_0=longitude, h=HEIGHT_M, ellps="GRS80", sweep="x")


def _unpacked(variable: h5py.Dataset, stored: np.ndarray) -> np.ndarray:
    attrs = variable.attrs
    values = np.where(stored == attrs.get("_FillValue", np.nan), np.nan, stored).astype("float64")
    return values * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)
