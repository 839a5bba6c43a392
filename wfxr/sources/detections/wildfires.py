"""Find the wildfires in FIRMS files, for training and evaluation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from wfxr.cube.detections import as_coords
from wfxr.cube.fire import Fires, LazyCube
from wfxr.cube.schema import DAY
from wfxr.cube.space import projection
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.fires import heat
from wfxr.io import columns, dates, tables
from wfxr.io.paths import Source, reading
from wfxr.sources.detections.coverage import DailyCoverage
from wfxr.sources.detections.files import FirmsFile
from wfxr.sources.detections.selection import Selection
from wfxr.sources.reader import read_table

ROOM_PIXELS = 48  # pixels round a fire, so that a shifted window still fits
DAYS_BEFORE, DAYS_AFTER = 10, 5
TILE_DEGREES = 4  # degrees a side
SHORT_FILE = 60  # days
BRIEF_BURNS = 250  # that training adds for each file
GAPS = tables.Layout(("date", "file"), ("until",))
NO_GAPS = pd.DataFrame({"file": [], "day": pd.DatetimeIndex([]), "until": []})


def find_wildfires(
    sources: Sequence[Source],
    *,
    gaps: Source | None = None,
    brief_burns: int = 0,
    date_format: str | None = None,
    by_tile: bool = False,
) -> Fires:
    """One `LazyCube` for each wildfire in the files, with industry and crop burning left out.

    `gaps` is a table of `file` and `date`. On those days only the detections count as seen, and
    they are never targets; but a day with an hour in the column `until` is sound up to that hour.
    Up to `brief_burns` burns a file that did not become wildfires are
    added, with `attrs["wildfire"]` false: a forecaster must also learn that most specks go out.

    With `by_tile`, each is instead all the heat in a tile of `TILE_DEGREES`, with nothing left out.
    """
    listed = _read_gaps(gaps) if gaps else NO_GAPS
    fires: list[LazyCube] = []
    for files in _series([FirmsFile.read(source, date_format) for source in sources]):
        names = [Path(file.name).name for file in files]
        own = listed[listed["file"].isin(names)]
        own = own[
            own["day"].between(min(f.start for f in files), max(f.end for f in files), "left")
        ]
        until = own.dropna().groupby("day")["until"].min()
        detections = Selection.of(files, lost_days=own["day"][own["until"].isna()])
        series = _Series.of(detections, until, names[0].partition(".")[0])
        fires += series.tiles() if by_tile else series.burns(brief_burns)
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


@dataclass(frozen=True, eq=False)
class _Series:
    """The rows of some files of one area, in order of time, and what they covered."""

    name: str
    source: str
    rows: pd.DataFrame
    days: pd.DatetimeIndex
    coverage: DailyCoverage

    @classmethod
    def of(cls, found: Selection, until: pd.Series, name: str) -> _Series:
        """The listed days end at the hours `until`."""
        whole = FirmsFile(found.name, found.seen, found.as_of)
        coverage = replace(found, files=[whole]).coverage(whole)
        listed = until.reindex(found.days).to_numpy(float)
        coverage = replace(
            coverage,
            until=np.fmin(coverage.until, listed),
            unseen=coverage.unseen & np.isnan(listed),
            missing_overpass=coverage.missing_overpass * np.isnan(listed),
        )
        late = found.seen["hour"] > found.seen["day"].map(until).astype(float)
        rows = found.rows[~late[found.rows.index]]
        return cls(name, found.name, rows, found.days, coverage)

    def burns(self, brief_burns: int) -> Iterator[LazyCube]:
        wild = replace(self, rows=self.rows[~heat.is_static(self.rows)])
        burns = heat.find_burns(wild.rows)
        # Shuffling detections rather than burns favours the larger ones, which pass for wildfires.
        brief = burns["burn"][~burns["wildfire"]].sample(frac=1, random_state=0).unique()
        chosen = burns["wildfire"] | burns["burn"].isin(brief[:brief_burns])
        for number, members in wild.rows[chosen].groupby(burns["burn"]):
            is_wildfire = int(burns["wildfire"][members.index[0]])
            yield wild._round(members, str(number), {"wildfire": is_wildfire})

    def tiles(self) -> Iterator[LazyCube]:
        corners = [
            (self.rows[name] // TILE_DEGREES * TILE_DEGREES).astype(int) for name in ("lon", "lat")
        ]
        for (west, south), members in self.rows.groupby(corners):
            tile = [int(west), int(south), int(west) + TILE_DEGREES, int(south) + TILE_DEGREES]
            yield self._round(members, f"{west}_{south}", {"tile": tile})

    def _round(self, members: pd.DataFrame, label: str, attrs: dict[str, object]) -> LazyCube:
        """All rows near some, from ten days before those to five after."""
        lon, lat = members["lon"].to_numpy(), members["lat"].to_numpy()
        crs = projection.utm_zone(lon[0], lat[0])
        grid = Grid.covering(crs, *transformer(LONLAT, crs).transform(lon, lat), margin=ROOM_PIXELS)
        start, end = members["time"].iloc[[0, -1]].dt.normalize()
        span = self.days.slice_indexer(start - DAYS_BEFORE * DAY, end + DAYS_AFTER * DAY)
        days, unseen = self.days[span], self.coverage.unseen[span]
        rows = self.rows.iloc[slice(*self.rows["time"].searchsorted([days[0], days[-1] + DAY]))]
        near = projection.inside(grid.lonlat_bounds, rows["lon"].to_numpy(), rows["lat"].to_numpy())
        return LazyCube.from_table(
            f"{self.name}_{label}",
            start.year,
            grid,
            days,
            unseen,
            coverage={name: values[span] for name, values in self._by_day.items()},
            attrs={"source": self.source, **attrs},
            lost=days[unseen],
            tables=as_coords(rows[near]),
        )

    @cached_property
    def _by_day(self) -> dict[str, np.ndarray]:
        return self.coverage.by_day | {"satellites_at_work": self.coverage.satellites_at_work}


def _read_gaps(source: Source) -> pd.DataFrame:
    with reading(source):
        table = read_table(source, GAPS)
        names = table["file"].str.strip().str.replace(r".*[/\\]", "", regex=True)
        given = table.get("until", pd.Series(dtype=str)).dropna()
        until = columns.numbers(given[given.str.strip() != ""], 0, 24).reindex(table.index)
        return pd.DataFrame({"file": names, "day": dates.days(table["date"]), "until": until})
