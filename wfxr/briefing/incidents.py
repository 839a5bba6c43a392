"""The table of incidents: each fire's name, size, shape, place and expected growth."""

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import HOUR, hours_of
from wfxr.cube.environment.forcing import Forcing, has_wind
from wfxr.cube.environment.geostationary import LATENCY, SCAN, TYPICAL_MW
from wfxr.cube.schema import has_box, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid
from wfxr.fires import growth, heat
from wfxr.fires.evidence import SCANNED
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.lineage import earlier_ids
from wfxr.fires.perimeters import fronts, perimeters_of
from wfxr.fires.power import runs_of
from wfxr.fires.towns import nearest_towns
from wfxr.fires.tracked import ACTIVE_HOURS, TrackedFires
from wfxr.sources.weather.fire_weather import fire_weather, has_fire_weather, worst_within

KINDS = ("fire", "volcano", "static heat source")
SHAPES = ("front", "worst_case", "geometry")
EDGE_PIXELS = 24  # from the outlook's edge, within which much of a fire's growth is off the map
GOING_KM2 = 1, 3  # from which a fire is going, if it has burned for a day and if it has not
# A spot of under 10 km² that is expected to add under a pixel is no more than a source of heat.
SPOT_KM2, IDLE_KM2 = 10, 0.1
RUN_KM2 = 5  # of mapped growth
THREAT_KM2 = 0.1  # within a box, from which a fire outside it is listed


def describe(fires: TrackedFires, cube: xr.Dataset) -> pd.DataFrame:
    """All that can be said of each fire without an outlook. Its shapes are in pixels."""
    known, detected = fires.table, fires.detected
    last = np.maximum(hours_of(known["last_detection"].to_numpy()) - 24, fires.now - ACTIVE_HOURS)
    perimeters = perimeters_of(fires.burned, len(known))
    lon, lat = fires.grid.lonlat(*fires.middles)
    volcano = heat.volcano_at(pd.DataFrame({"lon": lon, "lat": lat}), 2 * heat.SUMMIT)
    table = known[["id", "name", "status", "first_detection", "last_detection", "last_look"]]
    table = table.assign(
        kind=np.select([~known["static"], pd.notna(volcano)], KINDS[:2], KINDS[2]),
        latitude=np.round(lat, 4),
        longitude=np.round(lon, 4),
        area_km2=fires.total(fires.burned.fire) * fires.pixel_km2,
    )
    recent = growth.last_day(fires), _burning_now(fires, lon, lat)
    around = _weather(cube, fires.issued, lon, lat), nearest_towns(fires.places)
    front = fronts(perimeters, detected[detected.values > last[detected.fire]])
    table = pd.concat([table, *recent, *around], axis=1).assign(earlier_ids=earlier_ids(fires))
    return table.assign(front=front, geometry=perimeters)


def with_growth(
    table: pd.DataFrame, fires: TrackedFires, cube: xr.Dataset, expected: ExpectedGrowth | None
) -> gpd.GeoDataFrame:
    """The incidents, from `describe` and any outlook: ranked, in the grid's CRS, and with a box
    only those that lie in it or threaten it.
    """
    places, grid = fires.places, fires.grid

    def lies_in(box: Box) -> np.ndarray:
        """How many of each fire's pixels do."""
        return fires.total(places["fire"], box.holds(places["row"], places["col"]))

    is_listed = lies_in(Grid.of(without_margin(cube)).box) > 0
    if expected:
        ahead = growth.ahead(fires, expected)
        is_listed |= (ahead.pop("shown") >= THREAT_KM2).to_numpy()
        is_inside = lies_in(expected.grid.box.pad(-EDGE_PIXELS)) == fires.total(places["fire"])
        # The columns of growth come before those of the weather and the town.
        at = table.columns.get_loc("last_hour_mw" if "last_hour_mw" in table else "advance_km") + 1
        parts = [table.iloc[:, :at], ahead, table.iloc[:, at:]]
        table = pd.concat(parts, axis=1).assign(near_edge=~is_inside)
    shapes = {k: grid.from_lattice(table[k].to_numpy()) for k in SHAPES if k in table}
    placed = {name: gpd.GeoSeries(values, crs=grid.crs) for name, values in shapes.items()}
    table = gpd.GeoDataFrame(table.drop(columns=list(shapes)).assign(**placed))
    runs = runs_of(fires, table["growth_km2"])
    table.insert(
        3, "going", _is_going(table, runs["strong_from"].notna(), fires.table["last_burning"])
    )
    has_run = (table["growth_km2"] >= RUN_KM2) & (fires.table["unseen_hours"] == 0)
    table.insert(4, "running", table["going"] & (has_run | (runs["run_until"] > fires.now)))
    return ranked(table[is_listed] if has_box(cube) else table)


def _is_going(table: pd.DataFrame, is_strong: pd.Series, last_burning: pd.Series) -> pd.Series:
    """Whether each is a fire to brief on, as against a crop burn, a speck or one that is quiet."""
    has_lasted = table["last_detection"] - table["first_detection"] >= pd.Timedelta(hours=20)
    area, expected = table["area_km2"], table.get("expected_24h_km2", np.nan)
    is_idle = (area < SPOT_KM2) & (expected < IDLE_KM2)
    counts = (area >= np.where(has_lasted, *GOING_KM2)) & ~is_idle
    counts |= (area > 0) & (expected >= np.where(area >= 1, *GOING_KM2))
    counts |= (table["name"] != "") | is_strong
    is_live = table["status"].isin(["active", "unconfirmed"])
    was_live = table["last_look"] - last_burning <= ACTIVE_HOURS * HOUR
    is_live |= was_live & (table["status"] == "unknown")
    return counts & is_live & (table["kind"] == "fire")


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
    weather = fire_weather(cube, issued, *going[["longitude", "latitude"]].to_numpy().T)
    weather = weather.assign_coords(place=going["id"].to_numpy())
    weather = weather.rename(place="id", span="until_hour")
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


def _burning_now(fires: TrackedFires, lon: np.ndarray, lat: np.ndarray) -> pd.DataFrame | None:
    """By the geostationary scans: the mean power of the last hour, which is NaN without a scan."""
    if (coverage := fires.coverage.scans) is None:
        return None
    end = fires.now - LATENCY
    scans = coverage.scanned(end - np.arange(0, 1 - 1e-4, SCAN) + 1e-4, lon, lat).sum(axis=0)
    rows = fires.rows(SCANNED)
    rows = rows[rows["time"] > end - 1]
    power = fires.total(rows["fire"], rows["frp"].fillna(TYPICAL_MW))
    mean = np.where((scans > 0) | (power > 0), power / np.maximum(scans, 1), np.nan)
    return fires.table[["last_geostationary"]].assign(last_hour_mw=mean)
