"""The table of incidents: each fire's name, size, shape, place and prospects."""

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, end_of_data, hours_of
from wfxr.cube.environment.forcing import Forcing, has_wind
from wfxr.cube.environment.geostationary import LATENCY, SCAN, TYPICAL_MW, ScanCoverage
from wfxr.cube.results import issue_time_of, single_outlook
from wfxr.cube.schema import as_observed, has_box, without_margin
from wfxr.cube.space.grid import Grid, check_aligned
from wfxr.fires import growth, heat, perimeters
from wfxr.fires.prospects import Prospects, attributed
from wfxr.fires.towns import nearest_towns
from wfxr.fires.tracked import ACTIVE, TrackedFires, tracked
from wfxr.sources.weather.fire_weather import fire_weather, has_fire_weather, worst_within

KINDS = ("fire", "volcano", "static heat source")
SHAPES = ("front", "worst_case", "geometry")
EDGE = 24  # pixels from the outlook's edge, within which much of a fire's growth is off the map
GOING_KM2 = 1, 3  # from which a fire is going, if it has burned for a day and if it has not
THREAT = 0.1  # km² within a box, from which a fire outside it is listed


def incidents(ds: xr.Dataset, outlook: xr.Dataset | None = None) -> gpd.GeoDataFrame:
    """See `ds.fire.incidents`."""
    Grid.of(cube := as_observed(ds)).require_crs()
    if outlook is None:
        return describe(tracked(cube, end_of_data(cube)).compute(), cube)
    check_aligned(outlook := single_outlook(outlook), cube)
    fires = tracked(cube, issue_time_of(outlook)).compute()
    return describe(fires, cube, Prospects.of(attributed(outlook, fires.burning)))


def describe(
    fires: TrackedFires, cube: xr.Dataset, prospects: Prospects | None = None
) -> gpd.GeoDataFrame:
    known, grid, places = fires.table, fires.grid, fires.places
    shapes = {"geometry": perimeters.outlines(fires.burned, len(known))}
    last = fires.pixels.groupby("fire")["last"].transform("max")
    recent = fires.pixels[fires.pixels["last"] > np.maximum(last - 24, fires.now - ACTIVE)]
    shapes["front"] = perimeters.fronts(shapes["geometry"], recent)
    lon, lat = grid.lonlat(*fires.middles)
    volcano = heat.volcano_at(pd.DataFrame({"lon": lon, "lat": lat}), 2 * heat.SUMMIT)
    table = known[
        ["id", "name", "status", "first_detection", "last_detection", "last_look"]
    ].assign(
        kind=np.select([~known["static"], pd.notna(volcano)], KINDS[:2], KINDS[2]),
        latitude=np.round(lat, 4),
        longitude=np.round(lon, 4),
        area_km2=fires.total(fires.burned["fire"]) * fires.pixel_km2,
    )
    parts = [table, growth.last_day(fires), _burning_now(fires, cube, lon, lat)]
    if prospects:
        parts.append(
            growth.expected(fires, prospects).assign(
                expected_heading=growth.expected_heading(fires, prospects)
            )
        )
        shapes["worst_case"] = growth.worst_cases(fires, prospects)
    table = pd.concat(
        [*parts, _weather(cube, fires.issued, lon, lat), nearest_towns(places)], axis=1
    )
    table.insert(3, "going", _is_going(table))
    at = places["row"], places["col"]
    if prospects:
        table["near_edge"] = (
            fires.total(places["fire"], ~prospects.grid.box.pad(-EDGE).holds(*at)) > 0
        )
    placed = {
        k: gpd.GeoSeries(grid.from_lattice(shapes[k]), crs=grid.crs) for k in SHAPES if k in shapes
    }
    table = gpd.GeoDataFrame(table.assign(**placed), geometry="geometry")
    if has_box(cube):
        asked = Grid.of(without_margin(cube)).box
        threatens = table.filter(regex=r"^expected_\d+h").max(axis=1) >= THREAT
        table = table[(fires.total(places["fire"], asked.holds(*at)) > 0) | threatens]
    return ranked(table)


def _is_going(table: pd.DataFrame) -> pd.Series:
    """Whether each is a fire to brief on, as against a crop burn, a speck or one that is quiet."""
    has_lasted = table["last_detection"] - table["first_detection"] >= pd.Timedelta(hours=20)
    counts = (table["area_km2"] >= np.where(has_lasted, *GOING_KM2)) | (table["name"] != "")
    if "expected_24h_km2" in table:
        counts |= table["expected_24h_km2"] >= np.where(table["area_km2"] >= 1, *GOING_KM2)
    is_live = table["status"].isin(["active", "unconfirmed"])
    was_live = (table["status"] == "unknown") & (
        table["last_look"] - table["last_detection"] <= ACTIVE * HOUR
    )
    return counts & (is_live | was_live) & (table["kind"] == "fire")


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


def weather_by_span(table: pd.DataFrame, cube: xr.Dataset, issued: pd.Timestamp) -> pd.DataFrame:
    """The fire weather at each of the incidents that is a fire and not out."""
    going = table.query("kind == 'fire' and status != 'out'")
    weather = fire_weather(
        cube, issued, going["longitude"].to_numpy(), going["latitude"].to_numpy()
    )
    weather = weather.assign_coords(place=going["id"].to_numpy()).rename(
        place="id", span="until_hour"
    )
    return weather.to_dataframe(["id", "until_hour"]).reset_index()


def _weather(
    cube: xr.Dataset, issued: pd.Timestamp, lon: np.ndarray, lat: np.ndarray
) -> pd.DataFrame:
    """The wind up to the first horizon, and the worst fire weather within a day."""
    columns = {}
    if has_wind(cube) and len(lon):
        columns["wind_speed"], columns["wind_direction"] = winds(cube, issued, lon, lat)[:, 0]
    if has_fire_weather(cube) and len(lon):
        columns |= worst_within(fire_weather(cube, issued, lon, lat), 24)
    return pd.DataFrame(columns)


def _burning_now(
    fires: TrackedFires, cube: xr.Dataset, lon: np.ndarray, lat: np.ndarray
) -> pd.DataFrame | None:
    """By the geostationary scans: the mean power of the last hour, which is NaN without a scan."""
    if (coverage := ScanCoverage.of(cube)) is None:
        return None
    end = fires.now - LATENCY
    scans = coverage.scanned(end - np.arange(0, 1 - 1e-4, SCAN) + 1e-4, lon, lat).sum(axis=0)
    rows = fires.scans[fires.scans["time"] > end - 1]
    power = fires.total(rows["fire"], rows["frp"].fillna(TYPICAL_MW))
    mean = np.where((scans > 0) | (power > 0), power / np.maximum(scans, 1), np.nan)
    return fires.table[["last_geostationary"]].assign(last_hour_mw=mean)
