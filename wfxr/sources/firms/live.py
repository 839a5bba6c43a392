"""FIRMS's open feeds of the last seven days, with a cache that keeps the days before."""

from __future__ import annotations

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import HOUR, now
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, LateFeedError
from wfxr.sources.firms.files import FirmsFile
from wfxr.sources.paths import cache_folder, writing
from wfxr.staging import staged

URL = "https://firms.modaps.eosdis.nasa.gov/data/active_fire"
SATELLITES = {
    "NOAA-20": "noaa-20-viirs-c2/csv/J1_VIIRS_C2",
    "NOAA-21": "noaa-21-viirs-c2/csv/J2_VIIRS_C2",
}
FEEDS: dict[str, Bounds] = {  # the smallest first
    "Alaska": (-180, 50, -139, 72),
    "Southern_Africa": (10, -36, 58.5, -4),
    "Central_America": (-119.5, 7, -58.5, 33.5),
    "South_Asia": (54, 5.5, 102, 40),
    "Europe": (-26, 34, 35, 82),
    "USA_contiguous_and_Hawaii": (-160.5, 17.5, -63.8, 50),
    "Australia_NewZealand": (110, -55, 180, -10),
    "SouthEast_Asia": (88, -12, 163, 31),
    "Northern_and_Central_Africa": (-27, -10, 52, 37.5),
    "Canada": (-150, 40, -49, 79),
    "South_America": (-112, -60, -26, 13),
    "Russia_Asia": (26, 9, 180, 83.5),
    "Global": (-180, -90, 180, 90),
}
FORMAT = "firms-1"  # the cache's folder, with the version of its layout
LATENCY = 3 * HOUR  # until an overpass is in the feeds
SILENCE = 13 * HOUR  # after a feed's last row, by which another overpass was due
DAYS, GLOBAL_DAYS = 180, 14  # that are read from the cache, with a box and without
ROOM_DEGREES = 1  # of latitude round a box, from which fire can reach it
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feeds:
    file: FirmsFile  # of both satellites, from the feeds and the cache
    lost_days: pd.DatetimeIndex  # that passed through the feeds while nobody fetched them
    notes: list[str]


def read_feeds(bbox: Bounds | None) -> Feeds:
    """Fetch both satellites' feeds into the cache, and read it."""
    area = FEEDS["Global"] if bbox is None else _widened(bbox)
    covering = [name for name, box in FEEDS.items() if _covers(box, area)]
    root = Path(cache_folder(), FORMAT)
    with ThreadPoolExecutor() as pool:
        asked = {name: pool.submit(_fetch, name, covering[0]) for name in SATELLITES}
    fetched, notes = {}, []
    for satellite, answer in asked.items():
        try:
            fetched[satellite] = answer.result()
        except InputError as error:
            log.warning(note := f"DEGRADED: no new rows from {satellite}. {error}")
            notes.append(note)
    if not fetched:
        raise LateFeedError(" ".join(note.removeprefix("DEGRADED: ") for note in notes))
    for satellite, file in fetched.items():
        _keep(file, root / covering[0] / satellite)
        if file.end < now() - LATENCY - SILENCE:
            notes.append(f"DEGRADED: {satellite}'s feed ends at {file.end:%Y-%m-%d %H:%M} UTC.")

    oldest = now().normalize() - pd.Timedelta(days=DAYS if bbox else GLOBAL_DAYS)
    stored = [
        path for path in sorted(root.glob("*/*/*.parquet")) if path.stem >= f"{oldest:%Y-%m-%d}"
    ]
    # Any feed's rows count, as the box may have changed; but not on days that today's feed holds.
    fresh = {satellite: _whole_days(file) for satellite, file in fetched.items()}
    cached = {
        path: _near(path, area)
        for path in stored
        if shapely.box(*FEEDS.get(path.parts[-3], area)).intersects(projection.outline(area))
        and pd.Timestamp(path.stem) not in fresh.get(path.parent.name, ())
    }
    if damaged := [path for path, table in cached.items() if table is None]:
        log.warning(note := f"DEGRADED: {len(damaged):,} damaged file(s) in {root} are left out.")
        notes.append(note)
    stored = [path for path in stored if path.parts[-3] in covering and path not in damaged]
    # The feeds' rows beyond the box stay, since they show when the satellites were at work.
    tables = [file.seen for file in fetched.values()] + list(cached.values())
    table, last = _joined(tables), max(file.end for file in fetched.values())
    end = max(last, min(now() - LATENCY, last + SILENCE))
    days = pd.date_range(table["day"].min(), last.normalize(), unit="ns")
    lost = days.difference(pd.DatetimeIndex([path.stem for path in stored]))
    return Feeds(FirmsFile(f"FIRMS's feeds for {covering[0]}", table, end), lost, notes)


def _fetch(satellite: str, feed: str) -> FirmsFile:
    server = os.environ.get("WFXR_FIRMS_URL", URL).rstrip("/")
    log.info("Fetching %s's feed for %s.", satellite, feed)
    file = FirmsFile.read(f"{server}/{SATELLITES[satellite]}_{feed}_7d.csv")
    if file.seen.empty:
        raise LateFeedError(f"{file.name}: it has no rows.")
    return file


def _whole_days(file: FirmsFile) -> pd.DatetimeIndex:
    """Those of which a feed holds all that FIRMS has. Its first may have lost its early rows."""
    return pd.date_range(file.start, file.seen["day"].max())[1:]


def _keep(file: FirmsFile, folder: Path) -> None:
    """A file for each day, also an empty one. A row that the feed has withdrawn goes."""
    with writing(folder):
        for day in pd.date_range(file.start, file.seen["day"].max()):
            path, rows = folder / f"{day:%Y-%m-%d}.parquet", file.seen[file.seen["day"] == day]
            earlier = (
                _near(path, FEEDS["Global"])
                if day not in _whole_days(file) and path.exists()
                else None
            )
            with staged(path, overwrite=True) as draft:
                _joined([rows, earlier]).to_parquet(draft)


def _near(path: Path, area: Bounds) -> pd.DataFrame | None:
    """None if the file is damaged."""
    try:
        table = pd.read_parquet(path)
        return table[projection.inside(area, table["lon"], table["lat"])]
    except (OSError, ValueError, KeyError):
        return None


def _joined(tables: list[pd.DataFrame | None]) -> pd.DataFrame:
    keys = ["day", "hour", "lat", "lon", "satellite"]
    return pd.concat(tables).drop_duplicates(keys).sort_values(keys, ignore_index=True)


def _widened(bbox: Bounds) -> Bounds:
    projection.check_box(bbox)
    west, south, east, north = bbox
    across = ROOM_DEGREES / max(np.cos(np.radians(max(-south, north))), 0.01)
    if (east - west) % 360 + 2 * across >= 360 or east - west == 360:
        west, east = -180, 180
    else:
        west, east = (west - across + 180) % 360 - 180, (east + across + 180) % 360 - 180
    return west, max(south - ROOM_DEGREES, -90), east, min(north + ROOM_DEGREES, 90)


def _covers(feed: Bounds, area: Bounds) -> bool:
    return shapely.box(*feed).covers(projection.outline(area))
