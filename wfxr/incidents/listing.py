"""The table of incidents: each fire's name, size, shape, place and prospects."""

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import end_of_data, hours_of
from wfxr.cube.forcing import Forcing, has_wind
from wfxr.cube.results import OUTLOOK, issue_time_of, single_outlook
from wfxr.cube.schema import as_seen, has_box, standardise, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid, check_aligned
from wfxr.incidents import growth, heat, perimeters
from wfxr.incidents.ground import ACTIVE, DAY, Ground
from wfxr.incidents.sightings import sightings_in
from wfxr.incidents.towns import nearest_towns
from wfxr.scan import scan

KINDS = ("fire", "volcano", "static heat source")
EDGE = 24  # pixels from the outlook's edge, within which much of a fire's growth is off the map
THREAT = 0.1  # km² within a box, from which a fire outside it is listed


def incidents(ds: xr.Dataset, outlook: xr.Dataset | None = None) -> gpd.GeoDataFrame:
    """See `ds.fire.incidents`."""
    cube = as_seen(standardise(ds)).isel(member=0, missing_dims="ignore")
    if outlook is None:
        return describe(ground_of(cube, end_of_data(cube)), cube)
    check_aligned(outlook := single_outlook(outlook), cube)
    ground = ground_of(cube, issue_time_of(outlook))
    sums = growth.new_ground(ground, outlook)
    scan({OUTLOOK.variable: OUTLOOK.maps(outlook).variable}, [sums])
    return describe(ground, cube, growth.expected(ground, outlook, sums), Grid.of(outlook).box)


def ground_of(cube: xr.Dataset, issued: pd.Timestamp) -> Ground:
    return Ground.of(sightings_in(cube), Grid.of(cube), issued)


def describe(
    ground: Ground,
    cube: xr.Dataset,
    expected: pd.DataFrame | None = None,
    mapped: Box | None = None,
) -> gpd.GeoDataFrame:
    """`expected` comes from an outlook that covers the box `mapped`."""
    fires, grid, pixels = ground.fires, ground.grid, ground.pixels
    outlines = perimeters.perimeters(pixels, len(fires))
    since = (fires["last_detection"] - DAY).clip(lower=ground.issued - ACTIVE).to_numpy()
    fronts = perimeters.fronts(outlines, pixels[pixels["last"] > since[pixels["fire"]]])
    lon, lat = grid.lonlat(*ground.middles)
    volcano = heat.volcano_at(pd.DataFrame({"lon": lon, "lat": lat}), 2 * heat.SUMMIT)
    table = fires[["id", "status"]].assign(
        kind=np.select([~fires["static"], pd.notna(volcano)], KINDS[:2], KINDS[2]),
        first_detection=fires["first_detection"],
        last_detection=fires["last_detection"],
        latitude=np.round(lat, 4),
        longitude=np.round(lon, 4),
        area_km2=gpd.GeoSeries(outlines).area * ground.pixel_km2,
    )
    parts = [table, growth.last_day(ground), expected, _wind(cube, ground.issued, lon, lat)]
    table = pd.concat([*parts, nearest_towns(pixels)], axis=1)
    places = pixels["row"], pixels["col"]
    if mapped is not None:
        table["near_edge"] = ground.total(pixels["fire"], ~mapped.pad(-EDGE).holds(*places)) > 0
    shapes = {
        name: gpd.GeoSeries(grid.from_lattice(geometries), crs=grid.crs)
        for name, geometries in {"front": fronts, "geometry": outlines}.items()
    }
    table = gpd.GeoDataFrame(table.assign(**shapes), geometry="geometry")
    if has_box(cube):
        asked = Grid.of(without_margin(cube)).box
        threatens = table.filter(regex=r"^expected_\d+h").max(axis=1) >= THREAT
        table = table[(ground.total(pixels["fire"], asked.holds(*places)) > 0) | threatens]
    return ranked(table)


def ranked(table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Fires by expected growth, or else by that of the last day, and last those that are out;
    then the other kinds.
    """
    keys = [key for key in ("expected_24h_km2", "growth_km2", "area_km2", "id") if key in table]
    table = table.sort_values(keys, ascending=False).drop(columns="rank", errors="ignore")
    table = table.sort_values("status", key=lambda status: status == "out", kind="stable")
    table = table.sort_values("kind", key=lambda kinds: kinds.map(KINDS.index), kind="stable")
    table.insert(1, "kind", table.pop("kind"))
    table.insert(2, "rank", table.groupby("kind").cumcount() + 1)
    return table.reset_index(drop=True)


def winds(cube: xr.Dataset, issued: pd.Timestamp, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The wind's speed and the bearing that it blows from, each as (span, place)."""
    forcing = Forcing.of(cube)
    assert forcing
    means = forcing.ahead(hours_of(issued), lon, lat)
    u, v = means["u10"], means["v10"]
    return np.array([np.hypot(u, v), np.degrees(np.arctan2(-u, -v)).round() % 360])


def _wind(
    cube: xr.Dataset, issued: pd.Timestamp, lon: np.ndarray, lat: np.ndarray
) -> pd.DataFrame | None:
    """Up to the first horizon."""
    if not (has_wind(cube) and len(lon)):
        return None
    speed, direction = winds(cube, issued, lon, lat)[:, 0]
    return pd.DataFrame({"wind_speed": speed, "wind_direction": direction})
