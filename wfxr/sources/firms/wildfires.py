"""Find the wildfires in FIRMS files, for training and evaluation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from wfxr.cube.clock import day_numbers
from wfxr.cube.fire import Fire, Fires, Layers
from wfxr.cube.space import projection
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.cube.variables import ATTRS
from wfxr.incidents import heat
from wfxr.sources import columns, tables
from wfxr.sources.firms.coverage import Coverage
from wfxr.sources.firms.detections import Detections
from wfxr.sources.firms.files import FirmsFile
from wfxr.sources.firms.gridding import Points, grid_points
from wfxr.sources.paths import Source, read_bytes, reading, suffix_of

ROOM = 48  # pixels round a fire, so that a shifted window still fits
DAYS_BEFORE, DAYS_AFTER = 10, 5
SHORT_FILE = 60  # days
BRIEF_BURNS = 250  # that training adds for each file
GAPS = tables.Layout(("date", "file"), ("until",))
NO_GAPS = pd.DataFrame({"file": [], "day": pd.DatetimeIndex([]), "until": []})


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DetectedFire(Fire):
    """A fire that keeps its points, so that training can grid them afresh for every window."""

    points: Points
    at_work: np.ndarray  # (day, satellite)
    unseen: np.ndarray  # for each day, whether only its detections count as seen


def find_wildfires(
    sources: Sequence[Source],
    *,
    gaps: Source | None = None,
    brief_burns: int = 0,
    date_format: str | None = None,
) -> Fires:
    """One `Fire` for each wildfire in the files, with industry and crop burning left out.

    `gaps` is a table of `file` and `date`. On those days only the detections count as seen, and
    they are never targets; but a day with an hour in the column `until` is sound up to that hour.
    Up to `brief_burns` burns a file that did not become wildfires are
    added, with `attrs["wildfire"]` false: a forecaster must also learn that most specks go out.
    """
    listed = _read_gaps(gaps) if gaps else NO_GAPS
    fires: list[Fire] = []
    for files in _series([FirmsFile.read(source, date_format) for source in sources]):
        names = [Path(file.name).name for file in files]
        own = listed[listed["file"].isin(names)]
        own = own[
            own["day"].between(min(f.start for f in files), max(f.end for f in files), "left")
        ]
        until = own.dropna().groupby("day")["until"].min()
        detections = Detections.of(files, lost_days=own["day"][own["until"].isna()])
        fires += _fires_in(detections, until, names[0].partition(".")[0], brief_burns)
    return Fires(fires)


def _series(files: list[FirmsFile]) -> list[list[FirmsFile]]:
    """Group the files of one area that share days, or are short and follow on from each other."""

    def joined(one: FirmsFile, other: FirmsFile) -> bool:
        short = min(one.end - one.start, other.end - other.start).days < SHORT_FILE
        gap = (max(one.start, other.start) - min(one.end, other.end)).days
        return gap <= (DAYS_AFTER if short else -1) and one.area.intersects(other.area)

    if not (files := [file for file in files if len(file.seen)]):
        return []
    count, group = connected_components(np.array([[joined(a, b) for a in files] for b in files]))
    return [[files[n] for n in np.flatnonzero(group == number)] for number in range(count)]


def _coverage(detections: Detections, until: pd.Series) -> Coverage:
    """Of a series of files as one, with the listed days ending at their hours."""
    whole = FirmsFile(detections.name, detections.seen, detections.as_of)
    coverage = replace(detections, files=[whole]).coverage(whole)
    listed = until.reindex(detections.days).to_numpy(float)
    return replace(
        coverage,
        until=np.fmin(coverage.until, listed),
        unseen=coverage.unseen & np.isnan(listed),
        missing_overpass=coverage.missing_overpass * np.isnan(listed),
    )


def _fires_in(
    detections: Detections, until: pd.Series, prefix: str, brief_burns: int
) -> Iterator[Fire]:
    coverage, table = _coverage(detections, until), detections.table
    table = table[~(table["hour"] > table["day"].map(until).astype(float))]
    table = table[~heat.is_static(table, if_in_doubt=True)].sort_values("day", kind="stable")
    burns = heat.find_burns(table)
    # Shuffling detections rather than burns favours the larger ones, which pass for wildfires.
    brief = burns["burn"][~burns["wildfire"]].sample(frac=1, random_state=0).unique()[:brief_burns]
    chosen = burns["wildfire"] | burns["burn"].isin(brief)
    by_day = coverage.by_day
    for number, members in table[chosen].groupby(burns["burn"]):
        lon, lat = members["lon"].to_numpy(), members["lat"].to_numpy()
        crs = projection.utm_zone(lon[0], lat[0])
        grid = Grid.covering(crs, *transformer(LONLAT, crs).transform(lon, lat), margin=ROOM)
        start, end = members["day"].iloc[0], members["day"].iloc[-1]
        span = detections.days.slice_indexer(
            start - pd.Timedelta(days=DAYS_BEFORE), end + pd.Timedelta(days=DAYS_AFTER)
        )
        days, unseen = detections.days[span], coverage.unseen[span]
        first, stop = table["day"].searchsorted([days[0], days[-1] + pd.Timedelta(days=1)])
        rows = table.iloc[first:stop]
        near = projection.inside(grid.lonlat_bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())
        points, (day, last) = Points.of(rows[near], grid), day_numbers(days[[0, -1]])
        maps = grid_points(points, range(day, last + 1), grid.shape, unseen[:, None])
        yield DetectedFire(
            f"{prefix}_{number}",
            start.year,
            grid,
            days,
            {name: ATTRS[name] for name in maps},
            Layers(maps),
            {name: values[span] for name, values in by_day.items()},
            {"source": detections.name, "wildfire": int(burns["wildfire"][members.index[0]])},
            days[unseen],
            points=points,
            at_work=coverage.at_work.to_numpy()[span],
            unseen=unseen,
        )


def _read_gaps(source: Source) -> pd.DataFrame:
    with reading(source):
        table = tables.read(read_bytes(source), suffix_of(source), GAPS)
        names = table["file"].str.strip().str.replace(r".*[/\\]", "", regex=True)
        given = table.get("until", pd.Series(dtype=str)).dropna()
        until = columns.numbers(given[given.str.strip() != ""], 0, 24).reindex(table.index)
        return pd.DataFrame({"file": names, "day": columns.dates(table["date"]), "until": until})
