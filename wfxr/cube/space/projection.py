"""Choose a CRS in which pixels stay close to their nominal size on the ground."""

from collections.abc import Iterator

import numpy as np
import pyproj
import shapely

from wfxr.errors import ExtentError, InputError

Bounds = tuple[float, float, float, float]  # west, south, east, north, in degrees

GOOD, TOLERABLE = 0.03, 0.10  # greatest relative error of scale
# Equal-area systems that GIS users know: contiguous US, Alaska, Europe, Australia.
REGIONAL = ("EPSG:5070", "EPSG:3338", "EPSG:3035", "EPSG:3577")


def box_around(lon: np.ndarray, lat: np.ndarray) -> Bounds:
    """The narrowest box that holds the points, across the 180th meridian if need be."""
    ordered = np.unique(lon)
    widest_gap = np.argmax(np.diff(ordered, append=ordered[0] + 360))
    west, east = ordered[(widest_gap + 1) % len(ordered)], ordered[widest_gap]
    return float(west), float(lat.min()), float(east), float(lat.max())


def outline(box: Bounds) -> shapely.Geometry:
    """The box as a shape, in two parts if it crosses the 180th meridian."""
    west, south, east, north = box
    spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
    return shapely.union_all([shapely.box(w, south, e, north) for w, e in spans])


def check_box(box: Bounds) -> None:
    west, south, east, north = box
    if not (abs(west) <= 180 and abs(east) <= 180 and -90 <= south < north <= 90 and west != east):
        raise InputError(
            f"The box {tuple(box)} is not west, south, east, north in degrees, "
            "such as -122.5 36 -121 37."
        )


def with_surroundings(box: Bounds, degrees: float = 1) -> Bounds:
    """The box widened by some degrees of latitude all round. Fire can come from within one."""
    check_box(box)
    west, south, east, north = box
    across = degrees / max(np.cos(np.radians(max(-south, north))), 0.01)
    if (east - west) % 360 + 2 * across >= 360 or east - west == 360:
        west, east = -180, 180
    else:
        west, east = (west - across + 180) % 360 - 180, (east + across + 180) % 360 - 180
    return west, max(south - degrees, -90), east, min(north + degrees, 90)


def inside(box: Bounds, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    west, south, east, north = box
    width = 360 if east - west >= 360 else (east - west) % 360
    return ((lon - west) % 360 <= width) & (lat >= south) & (lat <= north)


def sample_box(box: Bounds, count: int = 65) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes of a lattice over the box, edges included."""
    west, south, east, north = box
    width = east - west if east >= west else east - west + 360
    lon, lat = np.meshgrid(np.linspace(west, west + width, count), np.linspace(south, north, count))
    return (lon.ravel() + 180) % 360 - 180, lat.ravel()


def scale_error(crs: str, box: Bounds) -> float:
    factors = pyproj.Proj(crs).get_factors(*sample_box(box, 7))
    scales = np.array([factors.tissot_semimajor, factors.tissot_semiminor])
    return float(np.nan_to_num(np.abs(scales - 1), nan=np.inf).max())


def fitting_crs(box: Bounds) -> str:
    """A UTM zone for a small area; else a regional or a made-to-measure equal-area CRS."""
    errors = {}
    for crs, allowed in _candidates(box):
        errors[crs] = scale_error(crs, box)
        if errors[crs] <= allowed:
            return crs
    best = min(errors, key=errors.__getitem__)
    if errors[best] > TOLERABLE:
        cause = f"No single map keeps pixels near 375 m over {_describe(box)}"
        raise ExtentError(f"{cause}. Choose a smaller area with --bbox W S E N.")
    return best


def checked_crs(crs: object, box: Bounds) -> str:
    """The user's CRS, if it is fit to grid the box in."""
    try:
        parsed = pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{crs!r} is not a known CRS; one would be EPSG:32610.") from None
    if not parsed.is_projected or parsed.axis_info[0].unit_conversion_factor != 1:
        raise InputError(f"{parsed.name} is not a projected CRS in metres. Leave out --crs.")
    if scale_error(parsed.srs, box) > TOLERABLE:
        cause = f"{parsed.name} distorts pixels by over {TOLERABLE:.0%} within {_describe(box)}"
        raise InputError(f"{cause}. Leave out --crs, or choose a smaller area with --bbox.")
    return parsed.srs


def utm_zone(lon: float, lat: float) -> str:
    return f"EPSG:{(32600 if lat >= 0 else 32700) + int((lon + 180) % 360 // 6) + 1}"


def _candidates(box: Bounds) -> Iterator[tuple[str, float]]:
    _, south, _, north = box
    lon, lat = (values[4:5] for values in sample_box(box, 3))  # the centre
    yield utm_zone(lon[0], lat[0]), 0.01
    for crs in REGIONAL:
        area = pyproj.CRS(crs).area_of_use
        if area and inside(area.bounds, lon, lat).all():
            yield crs, GOOD
    centre = f"+lon_0={round(lon[0])} +lat_0={round(lat[0])} +datum=WGS84 +units=m"
    low, high = round(south + (north - south) / 6), round(north - (north - south) / 6)
    if low + high != 0:  # a cone needs parallels that do not mirror each other
        yield f"+proj=aea +lat_1={low} +lat_2={high} {centre}", GOOD
    yield f"+proj=laea {centre}", GOOD


def _describe(box: Bounds) -> str:
    return "longitudes {0:.0f} to {2:.0f} and latitudes {1:.0f} to {3:.0f}".format(*box)
