"""FIRMS's open feeds of the last seven days, joined to the cache of the days before."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import shapely

from wfxr.cube.clock import HOUR, hours_of, now
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError
from wfxr.sources.detections import gaps
from wfxr.sources.detections.feed_cache import Day, FeedCache, joined
from wfxr.sources.detections.files import FirmsFile, read_detections

URL = "https://firms.modaps.eosdis.nasa.gov/data/active_fire"
FEED_PATHS = {  # on the server, by satellite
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
LATENCY = 3 * HOUR  # until an overpass is in the feeds
# After a feed's last row, by which another overpass was due: half a day and a later orbit, and at
# middle latitudes an hour or two more, as the night's and the afternoon's are not evenly spaced.
SILENCE = 15 * HOUR
FEED_DAYS, FEW_ROWS = 7, 5
WORLD_ROWS = 1000  # that the globe has on any day
# The days that are read from the cache; and with no box, those of the fires that are out.
CACHED_DAYS, GLOBAL_DAYS = 180, 14
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feeds:
    file: FirmsFile  # of both satellites, from the feeds and the cache
    lost_days: pd.DatetimeIndex  # that passed through the feeds while nobody fetched them
    notes: list[str]
    are_lost: bool  # whether each is down or has stalled
    outage: str  # why, if both are down. The file then has the cache's rows alone, if any.


@dataclass(frozen=True)
class _Feed:
    file: FirmsFile  # its end is the time up to which it is trusted
    notes: list[str]
    has_stalled: bool = False
    world: FirmsFile | None = None  # the last day's rows anywhere, if they vouch for its silence

    @property
    def days(self) -> pd.DatetimeIndex:
        if self.file.seen.empty:
            return pd.DatetimeIndex([])
        return pd.date_range(self.file.start, self.file.end)

    @property
    def whole_days(self) -> pd.DatetimeIndex:
        """The days of which it holds all that FIRMS has. Its first may have lost its early rows."""
        return self.days[1 : -1 if self.has_stalled else None]


def read_feeds(bbox: Bounds | None) -> Feeds:
    """Fetch both satellites' feeds into the cache, and read it."""
    area = FEEDS["Global"] if bbox is None else projection.with_surroundings(bbox)
    covering = [n for n, box in FEEDS.items() if shapely.box(*box).covers(projection.outline(area))]
    fetched, causes, notes = _fetch_both(covering[0])
    are_lost = all(feed.has_stalled for feed in fetched.values())
    outage = "" if fetched else " ".join(causes)
    notes = [f"DEGRADED: {cause}" for cause in causes] + notes
    cache, today = FeedCache(), now().normalize()
    for satellite, feed in fetched.items():
        _keep(feed, cache, partial(Day, covering[0], satellite))

    oldest = today - pd.Timedelta(days=CACHED_DAYS)
    recent = oldest if bbox else today - pd.Timedelta(days=GLOBAL_DAYS)
    stored = [each for each in cache.days() if each.day >= oldest]
    # Any feed's rows count, as the box may have changed; but not on days that today's feed holds.
    fresh = {(name, day) for name, feed in fetched.items() for day in feed.whole_days}
    older = [e for e in stored if e.day >= recent and (e.satellite, e.day) not in fresh]
    tables = [cache.read(older, area), None if bbox else cache.going_on(recent, oldest)]
    if outage:  # the last week that was fetched stands in for them
        tables.append(cache.read([e for e in older if e.feed in covering][-2 * FEED_DAYS :]))
    if count := len(cache.damaged):
        notes.append(f"DEGRADED: {count:,} damaged file(s) in {cache.root} are left out.")
    for note in notes:
        log.log(logging.WARNING if note.startswith("DEGRADED") else logging.INFO, note)

    # The feeds' rows beyond the box stay, since they show when the satellites were at work.
    files = [f for feed in fetched.values() for f in (feed.file, feed.world) if f and len(f.seen)]
    name, tables = f"FIRMS's feeds for {covering[0]}", [*(file.seen for file in files), *tables]
    if all(table is None for table in tables):
        return Feeds(FirmsFile.of(name, pd.DataFrame()), pd.DatetimeIndex([]), notes, True, outage)
    whole = FirmsFile.of(name, joined(tables))
    whole = replace(whole, end=max((file.end for file in files), default=whole.end))
    start = min((file.start for file in files), default=whole.end)
    held = [e.day for e in stored if e.feed in covering and e not in cache.damaged]
    days = pd.date_range(whole.start, start, unit="ns")[:-1]
    lost = days.difference(pd.DatetimeIndex(held))
    lost = days.intersection(lost.union(lost - 24 * HOUR))  # the day of the last fetch is not whole
    return Feeds(whole, lost, notes, are_lost, outage)


def _keep(feed: _Feed, cache: FeedCache, place: Callable[[pd.Timestamp], Day]) -> None:
    """Rows that the feed has withdrawn go. Before its first whole day they are taken to have been
    withdrawn only if they are few: many mean that it was cut short.
    """
    rows = feed.file.seen
    week = pd.date_range(end=now().normalize(), periods=FEED_DAYS)
    early = week[week <= feed.days[0]] if len(feed.days) else week
    held = cache.read(set(map(place, early)) & set(cache.days()))
    listed = rows["day"].isin(early).sum() if len(rows) else 0
    withdrawn = early if held is not None and 0 < len(held) - listed <= FEW_ROWS else early[:0]
    for day in feed.days.union(withdrawn):
        own = rows[rows["day"] == day] if len(rows) else held[:0]  # type: ignore[index]
        cache.keep(place(day), own, replace=day in feed.whole_days or day in withdrawn)


def _fetch_both(name: str) -> tuple[dict[str, _Feed], list[str], list[str]]:
    """The feeds that are not down, what is wrong with either, and other notes."""
    with ThreadPoolExecutor() as pool:
        asked = {satellite: pool.submit(_fetch, satellite, name) for satellite in FEED_PATHS}
    fetched, failed = {}, {}
    for satellite, answer in asked.items():
        try:
            fetched[satellite] = answer.result()
        except InputError as error:
            failed[satellite] = str(error)
    # Beside a feed that is quiet, one with no rows at all is credible.
    rows = sum(len(feed.file.seen) for feed in fetched.values())
    for satellite, feed in fetched.items():
        if feed.file.seen.empty and not (feed.world or 0 < rows < gaps.BUSY):
            failed[satellite] = f"{feed.file.name}: it has no rows."
    causes = [f"no new rows from {satellite}. {cause}" for satellite, cause in failed.items()]
    stalled = {satellite: feed for satellite, feed in fetched.items() if feed.has_stalled}
    is_blind = len(stalled.keys() | failed.keys()) == len(FEED_PATHS)
    since = "Its overdue overpasses count as unseen." if is_blind else "The other's goes on."
    causes += [f"{_ending(satellite, feed.file)}. {since}" for satellite, feed in stalled.items()]
    notes = [note for feed in fetched.values() for note in feed.notes]
    sound = {satellite: feed for satellite, feed in fetched.items() if satellite not in failed}
    return sound, causes, notes


def _fetch(satellite: str, name: str) -> _Feed:
    """A feed that has gone silent has stalled if it is usually busy at such hours. After a long
    silence the global feed decides, since the globe is never quiet; or else its own last day.
    """
    log.info("Fetching %s's feed for %s.", satellite, name)
    (file, notes), due = _download(satellite, f"{name}_7d"), now() - LATENCY
    is_empty = file.seen.empty
    is_silent, has_stalled = is_empty or file.end < due - SILENCE, False
    if not is_empty:
        has_stalled = gaps.rows_missed(file.hours, file.end, due) >= gaps.BUSY
    world = _world(satellite) if is_silent else None
    if world and world.seen.empty:
        has_stalled, world = True, None
    elif world:
        rows = world.seen
        rows = rows if is_empty else rows[world.hours > file.hours.max() + gaps.ORBIT_HOURS]
        unlisted = projection.inside(FEEDS[name], rows["lon"], rows["lat"]).sum()
        has_stalled = world.end < due - LATENCY or unlisted >= gaps.BUSY
        world = None if has_stalled else replace(world, end=due)
    elif is_silent and not is_empty:
        has_stalled |= (file.hours > file.hours.max() - 24).sum() >= gaps.BUSY
    if is_empty:
        return _Feed(file, notes, world=world)
    between, later = _cached_beside(file, name, satellite)
    if len(between) > FEW_ROWS:
        file = FirmsFile.of(file.name, joined([file.seen, between]))
        lacking = ", ".join(between["day"].drop_duplicates().sort_values().dt.strftime("%Y-%m-%d"))
        notes.append(f"{satellite}'s feed lacks overpasses of {lacking}. The cache's are used.")
    if not world and len(later) > FEW_ROWS:  # an old copy
        file, has_stalled = FirmsFile.of(file.name, joined([file.seen, later])), True
    if has_stalled:
        return _Feed(file, notes, has_stalled=True)
    notes += [f"{_ending(satellite, file)}, which is taken as no fire since."] * is_silent
    return _Feed(replace(file, end=max(file.end, due)), notes, world=world)


def _cached_beside(file: FirmsFile, name: str, satellite: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that the same feed has given for overpasses that it now lacks altogether: those
    between its first row and its last, and those after its last.
    """
    cache, days = FeedCache(), pd.date_range(file.start, now())
    held = cache.read({Day(name, satellite, day) for day in days} & set(cache.days()))
    if held is None:
        return file.seen[:0], file.seen[:0]
    hours = hours_of(held["day"].to_numpy()) + held["hour"]
    first, last = file.hours.min(), file.hours.max()
    is_lacking = hours.between(first, last) & ~np.floor(hours).isin(np.floor(file.hours))
    return held[is_lacking], held[hours.between(last + gaps.ORBIT_HOURS, hours_of(now()))]


def _ending(satellite: str, file: FirmsFile) -> str:
    return f"{satellite}'s feed ends at {file.end:%Y-%m-%d %H:%M} UTC"


def _world(satellite: str) -> FirmsFile | None:
    """A satellite's last day anywhere on Earth, or None if that cannot tell whether FIRMS is at
    work. With no rows at all, FIRMS is not.
    """
    try:
        file, _ = _download(satellite, "Global_24h")
    except InputError:
        return None
    return None if 0 < len(file.seen) < WORLD_ROWS else file


def _download(satellite: str, feed: str) -> tuple[FirmsFile, list[str]]:
    """A feed's rows but for any that are dated in the future, and a note on those."""
    server = os.environ.get("WFXR_FIRMS_URL", URL).rstrip("/")
    url = f"{server}/{FEED_PATHS[satellite]}_{feed}.csv"
    table = read_detections(url, allow_future=True)
    if table.empty:
        return FirmsFile.of(url, table), []
    future = table["day"] + pd.to_timedelta(table["hour"], "h") > now() + HOUR
    note = f"Left out {future.sum():,} row(s) of {satellite}'s feed that are dated in the future."
    return FirmsFile.of(url, table[~future]), [note] * bool(future.any())
