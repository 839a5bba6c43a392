"""Find the wildfires in FIRMS files, for training and evaluation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from wfxr.cube import heat, noise, projection
from wfxr.cube.detections import VARIABLES, BurningPixels
from wfxr.cube.fire import Fire, Fires
from wfxr.cube.grid import LONLAT, PIXEL, Grid, transformer
from wfxr.io import columns, tables
from wfxr.io.firms import Detections
from wfxr.io.firms_files import FirmsFile
from wfxr.io.sources import Source, read_bytes, reading, suffix_of

MARGIN = 48  # pixels round a fire, so that a shifted window still fits
DAYS_BEFORE, DAYS_AFTER = 10, 5
SHORT_FILE = 60  # days
BRIEF_BURNS = 250  # that training adds for each file


def find_wildfires(
    sources: Sequence[Source],
    *,
    gaps: Source | None = None,
    brief_burns: int = 0,
    date_format: str | None = None,
) -> Fires:
    """One `Fire` for each wildfire in the files, with industry and crop burning left out.

    `gaps` is a table of `file` and `date`. On those days only the detections count as seen, and
    they are never targets. Up to `brief_burns` burns a file that did not become wildfires are
    added, with `attrs["wildfire"]` false: a forecaster must also learn that most specks go out.
    """
    listed = _read_gaps(gaps) if gaps else pd.DataFrame({"file": [], "day": []})
    fires: list[Fire] = []
    for files in _series([FirmsFile.read(source, date_format) for source in sources]):
        names = [Path(file.name).name for file in files]
        lost = listed["day"][listed["file"].isin(names)]
        first, last = min(file.first for file in files), max(file.last for file in files)
        detections = Detections.of(files, lost_days=[day for day in lost if first <= day <= last])
        fires += _fires_in(detections, names[0].partition(".")[0], brief_burns)
    return Fires(fires)


def _series(files: list[FirmsFile]) -> list[list[FirmsFile]]:
    """Group the files of one area that share days, or are short and follow on from each other."""

    def joined(one: FirmsFile, other: FirmsFile) -> bool:
        short = min(one.last - one.first, other.last - other.first).days < SHORT_FILE
        gap = (max(one.first, other.first) - min(one.last, other.last)).days
        return gap <= (DAYS_AFTER if short else 0) and one.area.intersects(other.area)

    if not (files := [file for file in files if len(file.table)]):
        return []
    count, group = connected_components(np.array([[joined(a, b) for a in files] for b in files]))
    return [[files[n] for n in np.flatnonzero(group == number)] for number in range(count)]


def by_satellite(fire: Fire) -> list[Fire]:
    """A fire from FIRMS as each of its satellites alone saw it, each on a shifted grid."""
    if not isinstance(fire.read, _Burn):
        return []
    views, rows = [], fire.read.rows
    for number, (satellite, seen) in enumerate(rows.groupby("satellite")):
        if len(rows) > len(seen) > len(rows) / 10:
            dx, dy = (noise.uniform(number, len(rows), [0, 1]) * PIXEL).tolist()
            grid = replace(fire.grid, west=fire.grid.west + dx, north=fire.grid.north + dy)
            lost = _outages(rows, seen).union(fire.days[fire.read.pixels.lost])
            read = _Burn(seen, BurningPixels.from_table(seen, grid, fire.days, lost))
            name = f"{fire.name}_{satellite}"
            views.append(replace(fire, name=name, grid=grid, read=read, lost=lost.union(fire.lost)))
    return views


@dataclass(frozen=True, eq=False)
class _Burn:
    rows: pd.DataFrame
    pixels: BurningPixels

    def __call__(self, names: Sequence[str], days: slice, rows: slice, cols: slice) -> np.ndarray:
        return self.pixels(names, days, rows, cols)


def _outages(rows: pd.DataFrame, seen: pd.DataFrame) -> pd.DatetimeIndex:
    """Days on which the other satellites saw plenty and this one nothing."""
    counts = rows["day"].value_counts()
    return pd.DatetimeIndex(counts.index[counts >= 50]).difference(seen["day"].unique())


def _fires_in(detections: Detections, prefix: str, brief_burns: int) -> Iterator[Fire]:
    table = detections.table
    table = table[~heat.is_static(table)].sort_values("day", kind="stable")
    burns = heat.find_burns(table)
    # Shuffling detections rather than burns favours the larger ones, which pass for wildfires.
    brief = burns["burn"][~burns["wildfire"]].sample(frac=1, random_state=0).unique()[:brief_burns]
    chosen = burns["wildfire"] | burns["burn"].isin(brief)
    for number, members in table[chosen].groupby(burns["burn"]):
        lon, lat = members["lon"].to_numpy(), members["lat"].to_numpy()
        crs = projection.utm_zone(lon[0], lat[0])
        grid = Grid.covering(crs, *transformer(LONLAT, crs).transform(lon, lat), margin=MARGIN)
        start, end = members["day"].iloc[0], members["day"].iloc[-1]
        span = start - pd.Timedelta(days=DAYS_BEFORE), end + pd.Timedelta(days=DAYS_AFTER)
        days = detections.days[detections.days.slice_indexer(*span)]
        first, stop = table["day"].searchsorted([days[0], days[-1] + pd.Timedelta(days=1)])
        rows = table.iloc[first:stop]
        near = projection.inside(grid.lonlat_bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())
        rows = rows[near]
        yield Fire(
            f"{prefix}_{number}",
            start.year,
            grid,
            days,
            VARIABLES,
            _Burn(rows, BurningPixels.from_table(rows, grid, days, detections.lost)),
            {day: hour for day, hour in detections.observed_until.items() if day in days},
            {"source": detections.name, "wildfire": int(burns["wildfire"][members.index[0]])},
            days.intersection(detections.lost),
        )


def _read_gaps(source: Source) -> pd.DataFrame:
    with reading(source):
        table = tables.read(read_bytes(source), suffix_of(source), ("file", "date"), ())
        names = table["file"].str.strip().str.replace(r".*[/\\]", "", regex=True)
        return pd.DataFrame({"file": names, "day": columns.dates(table["date"])})
