"""Give a cube its weather, imagery, geostationary detections, perimeters and barriers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

import dask
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import ArrayLike

from wfxr.cube.clock import end_of_data, hours_of
from wfxr.cube.detections import GEOSTATIONARY, Detections, table_of
from wfxr.cube.environment import imagery, shapes, water
from wfxr.cube.environment.geostationary import placed_scans, with_scans
from wfxr.cube.fire import LazyCube
from wfxr.cube.gridding import detections_of
from wfxr.cube.schema import as_observed, standardise, with_notes
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.cube.widening import widened
from wfxr.errors import InputError
from wfxr.io.paths import Source
from wfxr.sources.detections import goes
from wfxr.sources.ground import tiles
from wfxr.sources.weather import gfs
from wfxr.sources.weather.cubes import add_weather
from wfxr.sources.weather.files import open_weather

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

WeatherLike: TypeAlias = Source | xr.Dataset | pd.DataFrame | gfs.GFS
ScansLike = Source | goes.Scans


def names_service(source: object, service: str) -> bool:
    """Whether an option holds a word such as `gfs` or `none`, and not a file."""
    return isinstance(source, str) and source.lower() == service


def with_weather(ds: xr.Dataset, source: WeatherLike, date_format: str | None = None) -> xr.Dataset:
    """See `ds.fire.add_weather`."""
    cube = standardise(ds)
    return add_weather(cube, weather_for(source, end_of_data(cube), [cube], date_format))


def weather_for(
    source: WeatherLike, issued: pd.Timestamp, cubes: Iterable[xr.Dataset], date_format: str | None
) -> xr.Dataset:
    source = gfs.GFS() if names_service(source, "gfs") else source
    if isinstance(source, gfs.GFS):
        clip = gfs.clip_to(*(Grid.of(cube).lonlat_bounds for cube in cubes))
        source = source.open([issued], clip)
    return open_weather(source, date_format, issued)


def with_ground(ds: xr.Dataset, source: Source) -> xr.Dataset:
    """See `ds.fire.add_ground`."""
    cube = standardise(ds)
    return TileSet(source).read(tiles_for(cube)).added_to(cube)


def tiles_for(cube: xr.Dataset, since: pd.Timestamp | None = None) -> list[imagery.Key]:
    """The tiles near the cube's detections or its recent ones, and the perimeters that may burn."""
    grid = Grid.of(cube)
    grid.require_crs()
    (viirs,) = dask.compute(detections_of(as_observed(cube)), traverse=False)
    rows = Detections.join([viirs, Detections.of(table_of(cube), grid, GEOSTATIONARY)])
    rows = rows if since is None else rows.since(hours_of(since))
    mapped = shapely.get_coordinates(
        shapes.perimeters_of(cube).query(f"state != {shapes.COLD}")["geometry"].to_numpy()
    )
    return imagery.tiles_near(*np.append([rows.lon, rows.lat], mapped.T, axis=1))


@dataclass(frozen=True)
class TileSet:
    """The imagery that has been read of one source."""

    source: Source
    wanted: frozenset[imagery.Key] = frozenset()
    found: dict[imagery.Key, bytes] = field(default_factory=dict)
    failures: Sequence[str] = ()  # as notes

    def read(self, keys: Iterable[imagery.Key]) -> TileSet:
        """With further tiles. A source that has only failed is asked for no more."""
        if self.failures and not self.found:
            return self
        source, new = "tiles" if names_service(self.source, "tiles") else self.source, {*keys}
        found, failures = tiles.read_tiles(source, new - self.wanted)
        found = dict(sorted((self.found | found).items()))
        return TileSet(source, self.wanted | new, found, [*self.failures, *failures])

    @property
    def notes(self) -> Sequence[str]:
        if self.failures or not (lacking := len(self.wanted) - len(self.found)):
            return self.failures
        return [f"The imagery lacks {lacking:,} of the {len(self.wanted):,} tiles near fire."]

    def added_to(self, cube: xr.Dataset) -> xr.Dataset:
        cube = cube.drop_dims(imagery.DIMS, errors="ignore")
        if self.found:
            cube = cube.assign_coords(imagery.Imagery(self.found).as_coords().coords)
        return with_notes(cube, *self.notes)


def with_geostationary(
    ds: xr.Dataset, source: ScansLike, date_format: str | None = None
) -> xr.Dataset:
    """See `ds.fire.add_geostationary`."""
    cube = standardise(ds)
    grid = Grid.of(cube)
    scans = scans_for(source, grid.lonlat_bounds, end_of_data(cube), date_format)
    cube = with_scans(cube, grid, scans.rows, scans.covered)
    rows = placed_scans(table_of(cube), grid).since(hours_of(cube.indexes["time"][0]))
    rows = rows.until(hours_of(end_of_data(cube)))
    cube = widened(cube, rows.y, rows.x)
    return with_notes(cube.assign_attrs(geostationary=scans.name), *scans.notes)


def scans_for(
    source: ScansLike, bounds: Bounds | None, issued: pd.Timestamp, date_format: str | None
) -> goes.Scans:
    if names_service(source, "goes"):
        return goes.fetch_scans(bounds, issued)
    return _as_scans(source, date_format)


def _as_scans(source: ScansLike, date_format: str | None) -> goes.Scans:
    if isinstance(source, goes.Scans):
        return source
    return goes.read_table(source, date_format=date_format)


def with_perimeters(
    ds: xr.Dataset, source: Source | GeoDataFrame, date_format: str | None = None
) -> xr.Dataset:
    """See `ds.fire.add_perimeters`."""
    from wfxr.sources.shapes.perimeters import read_perimeters  # GeoPandas is slow to import

    return with_all_mapped(standardise(ds), read_perimeters(source, date_format=date_format))


def notes_on(mapped: GeoDataFrame, is_near: np.ndarray) -> list[str]:
    """How perimeters or barriers were read, and a warning if they are all somewhere else."""
    first, *others = mapped.attrs["notes"]
    if len(mapped) and not is_near.any():
        west, south, east, north = mapped.total_bounds
        first += (
            f" None lies near: they span longitudes {west:.1f} to {east:.1f} and latitudes "
            f"{south:.1f} to {north:.1f}. If the file has latitude first, swap its axes."
        )
    return [first, *others]


def with_all_mapped(cube: xr.Dataset, perimeters: GeoDataFrame) -> xr.Dataset:
    """`with_mapped` for a scene's one cube, with the notes on the whole file."""
    notes = notes_on(perimeters, shapes.is_near(cube, perimeters.geometry.to_numpy()))
    return with_mapped(with_notes(cube, *notes), perimeters)


def with_mapped(cube: xr.Dataset, perimeters: pd.DataFrame) -> xr.Dataset:
    """The cube with the perimeters that lie near it, and widened to hold them."""
    cube = shapes.with_perimeters(cube, perimeters)
    near, end = shapes.perimeters_of(cube), end_of_data(cube)
    if later := (near["time"] > end).sum():
        cube = with_notes(
            cube,
            f"Left out: {later:,} perimeter(s) dated after {end:%Y-%m-%d %H:%M} UTC, when the data "
            "end. For them to count, give a later issue time (--as-of).",
        )
    cols, rows = shapely.get_coordinates(shapes.placed(near["geometry"], Grid.of(cube))).T
    return widened(cube, rows, cols)


def with_ignition(ds: xr.Dataset, lon: float, lat: float) -> xr.Dataset:
    """See `ds.fire.add_ignition`."""
    cube = standardise(ds)
    lit = shapes.as_ignitions(checked_places([lon, lat]), shapes.count_ignitions(cube) + 1)
    is_near = shapes.is_near(cube, lit["geometry"].to_numpy())[0]
    grid = Grid.of(cube := with_mapped(cube, lit))
    col, row = shapely.get_coordinates(shapes.placed(lit["geometry"], grid)).T
    if not (is_near and grid.box.holds(row, col).all()):
        west, south, east, north = grid.lonlat_bounds
        raise InputError(
            f"The ignition at {lon:g} {lat:g} lies off the map, which spans longitudes {west:.1f} "
            f"to {east:.1f} and latitudes {south:.1f} to {north:.1f}. Give a box that holds it, "
            "or no detections."
        )
    return cube


def checked_places(given: ArrayLike) -> np.ndarray:
    """Ignitions as (place, longitude and latitude)."""
    if np.size(given) % 2:
        raise InputError("An ignition is a longitude and a latitude: --ignition LON LAT.")
    places = np.reshape(np.asarray(given, float), (-1, 2))
    for lon, lat in places:
        if not (abs(lon) <= 180 and abs(lat) <= 85) or water.is_at_sea(lon, lat):
            raise InputError(
                f"The ignition at {lon:g} {lat:g} is not on land. Longitude comes first."
            )
    return places


def with_barriers(ds: xr.Dataset, source: Source | GeoDataFrame) -> xr.Dataset:
    """See `ds.fire.add_barriers`."""
    return all_with_barriers([ds], source)[0]


def all_with_barriers(
    cubes: Iterable[xr.Dataset], source: Source | GeoDataFrame
) -> list[xr.Dataset]:
    """Each cube of a scene with the barriers that lie near it."""
    from wfxr.sources.shapes.perimeters import read_barriers

    cubes, barriers = list(map(standardise, cubes)), read_barriers(source)
    lines = barriers.geometry.to_numpy()
    notes = notes_on(barriers, np.array([shapes.is_near(cube, lines) for cube in cubes]))
    return [shapes.with_barriers(with_notes(cube, *notes), lines) for cube in cubes]


def fires_with(
    fires: Sequence[LazyCube],
    ground: Source | None,
    geostationary: Sequence[ScansLike],
    date_format: str | None,
) -> list[LazyCube]:
    """Each table covers only its own box and hours."""
    sources = [_as_scans(source, date_format) for source in geostationary]
    if sources:
        rows = pd.concat([scans.rows for scans in sources]).sort_values("time", kind="stable")
        covered = pd.concat([scans.covered for scans in sources])
    given = []
    for fire in fires:
        tables = fire.tables
        if fire.grid.crs and sources:
            span = fire.days[0], fire.days[-1] + pd.Timedelta(days=1)
            own = covered[(covered["end"] > span[0]) & (covered["start"] < span[1])]
            during = rows.iloc[slice(*rows["time"].searchsorted(span))]
            tables = with_scans(tables, fire.grid, during, own) if len(own) else tables
        if fire.grid.crs and ground:
            seen = [fire.detections, Detections.of(table_of(tables), fire.grid, GEOSTATIONARY)]
            keys = imagery.tiles_near(*np.hstack([[own.lon, own.lat] for own in seen]))
            tables = TileSet(ground).read(keys).added_to(tables)
        given.append(replace(fire, tables=tables))
    return given
