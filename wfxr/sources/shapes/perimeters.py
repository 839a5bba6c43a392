"""What the analyst knows: perimeters that have burned, and barriers that are taken to hold."""

from collections.abc import Callable

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import InputError, LateFeedError
from wfxr.io import vectors
from wfxr.io.antimeridian import wrapped
from wfxr.io.paths import Source, is_http, reading, suffix_of
from wfxr.sources.reader import as_one_layer, read_parts
from wfxr.sources.shapes import classes
from wfxr.sources.shapes.ages import ages

MAX_SHAPES, MAX_VERTICES = 200_000, 50_000_000
LINE, POLYGON = 1, 2  # dimensions
# A vertex is stray if it lies this many times further from the middle of its part than most do,
STRAY_FACTOR = 20
# and further than this, by dimension. A road may run straight for a long way.
STRAY_DEGREES = {LINE: 5, POLYGON: 0.5}
WIDEST_FIRE_DEGREES = 5  # from its middle


def read_perimeters(
    source: Source | gpd.GeoDataFrame, *, date_format: str | None = None
) -> gpd.GeoDataFrame:
    """Wildfires' polygons in degrees, with `name` ("" if none), and `time` and `burned` of `ages`.

    `attrs["notes"]` says what was taken, and how it was read.

    Args:
        source: A vector file, a folder of them, or a query to NIFC's WFIGS or its saved reply.
        date_format: For dates that could be day-first or month-first.
    """
    with reading("the perimeters" if isinstance(source, pd.DataFrame) else source):
        table, shapes, notes = _taken(source, POLYGON, classes.burns, "Perimeters")
        times, dated_by, warnings = ages(table, date_format)
        names, named_by = classes.names(table)
    if len(table):
        dated, named = (", ".join(columns) or "nothing" for columns in (dated_by, named_by))
        notes[0] = " ".join([notes[0], f"Dated by {dated}; named by {named}.", *warnings])
    perimeters = gpd.GeoDataFrame(times.assign(name=names), geometry=shapes).reset_index(drop=True)
    perimeters.attrs = {"notes": notes}
    return perimeters


def read_unless_down(
    source: Source | gpd.GeoDataFrame, date_format: str | None
) -> gpd.GeoDataFrame:
    """`read_perimeters`; or none and a note, if a server is down or a service's query fails."""
    try:
        return read_perimeters(source, date_format=date_format)
    except InputError as error:
        is_query = isinstance(source, str) and is_http(source) and not suffix_of(source)
        if not (is_query or isinstance(error, LateFeedError)):
            raise
        none = read_perimeters(gpd.GeoDataFrame(geometry=[], crs=LONLAT))
        none.attrs["notes"] = [f"DEGRADED: no mapped perimeters, as their service failed. {error}"]
        return none


def read_barriers(source: Source | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Built lines and polygons in degrees, or else planned ones, with `attrs["notes"]`."""
    with reading("the barriers" if isinstance(source, pd.DataFrame) else source):
        _, shapes, notes = _taken(source, LINE, classes.barriers, "Barriers")
        if shapes.empty:
            raise InputError(f"it holds no lines or polygons that could hold. {notes[0]}")
    barriers = gpd.GeoDataFrame(geometry=shapes).reset_index(drop=True)
    barriers.attrs = {"notes": notes}
    return barriers


def _taken(
    source: Source | gpd.GeoDataFrame,
    least_dimension: int,
    left_out: Callable[[pd.DataFrame], pd.Series],
    what: str,
) -> tuple[pd.DataFrame, gpd.GeoSeries, list[str]]:
    """The rows that serve, numbered from 1 as in the file; their valid shapes; and notes."""
    found = _labelled(source)
    degrees = found.geometry.force_2d().to_crs(LONLAT)
    shapes = np.array([_sound(shape, least_dimension) for shape in degrees], object)
    shapes = gpd.GeoSeries(shapes, found.index, LONLAT).dropna()
    if len(found) and shapes.empty:
        kinds = " and ".join(sorted(found.geom_type.dropna().unique())) or "empty"
        needed = "polygons" if least_dimension == POLYGON else "lines or polygons"
        raise InputError(f"expected {needed}, but its shapes are all {kinds}, or have no size.")
    table = pd.DataFrame(found.drop(columns=found.geometry.name)).loc[shapes.index]
    reasons = left_out(table)
    kept = table.index[reasons == ""]
    strays = {n: at for n in kept if (at := _stray_vertex(degrees[n], least_dimension))}
    notes = [f"{what}: took {len(kept) - len(strays):,} of {len(found):,} shape(s)."]
    if len(kept) < len(table):
        notes[0] += f" Left out {classes.listed(reasons)}."
    if strays:
        number, place = next(iter(strays.items()))
        cause = f"shape {number} has a vertex at {place}, far from its others. Mend or split it."
        if len(strays) == len(kept):
            raise InputError(cause)
        notes.append(f"DEGRADED: {len(strays):,} of the {what.lower()} left out, as {cause}")
    kept = kept.difference(list(strays))
    return table.loc[kept], shapes[kept], notes


def _labelled(source: Source | gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """All the shapes, with a column for their layer and for what a KML says of them all."""
    if isinstance(source, gpd.GeoDataFrame):
        found = source.assign(**{vectors.LAYER: ""})
    elif isinstance(source, pd.DataFrame):
        raise InputError("it has no geometry.")
    else:
        found = as_one_layer(list(map(vectors.with_facts, read_parts(source))))
    if len(found) > MAX_SHAPES or found.count_coordinates().sum() > MAX_VERTICES:
        limit = f"{MAX_SHAPES:,} shapes or {MAX_VERTICES:,} vertices"
        raise InputError(f"it is past the limit of {limit}. Cut it to the area and the season.")
    vectors.check_crs(found)
    return found.set_axis(range(1, len(found) + 1))


def _stray_vertex(shape: shapely.Geometry, least_dimension: int) -> str | None:
    """The longitude and latitude of a vertex that was mistyped, as 0 0 or with a lost sign is."""
    west, south, east, north = shape.bounds
    if max(east - west, north - south) < STRAY_DEGREES[least_dimension]:
        return None
    parts = [p for p in shapely.get_parts(shape) if shapely.get_dimensions(p) >= least_dimension]
    for part in [*filter(None, parts), parts]:
        points = shapely.get_coordinates(part)
        offsets = (points - points[:1] + 180) % 360 - 180
        apart = np.hypot(*(offsets - np.median(offsets, axis=0)).T)
        usual = max(STRAY_FACTOR * np.median(apart), STRAY_DEGREES[least_dimension])
        widest = WIDEST_FIRE_DEGREES if least_dimension == POLYGON else np.inf
        if (apart > (widest if part is parts else usual)).any():
            return "{:g} {:g}".format(*points[apart.argmax()])
    return None


def _sound(shape: shapely.Geometry | None, least_dimension: int) -> shapely.Geometry | None:
    if shape is None or shape.is_empty:
        return None
    west, _, east, _ = shape.bounds
    if east - west > 180 or east > 180 or west < -180:
        shape = wrapped(shape, middle=180)
    elif not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if shape.geom_type == "GeometryCollection":
        parts = shapely.get_parts(shape)
        shape = shapely.union_all(parts[shapely.get_dimensions(parts) >= least_dimension])
    usable = not shape.is_empty and shapely.get_dimensions(shape) >= least_dimension
    return shape if usable else None
