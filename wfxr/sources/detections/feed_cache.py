"""The rows that have passed through FIRMS's feeds, in a file for each feed, satellite and day.

They cannot be fetched again, so each file has a spare copy, and both have checksums.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from wfxr.cube.clock import day_numbers
from wfxr.cube.space import projection
from wfxr.cube.space.projection import Bounds
from wfxr.fires import tracking
from wfxr.io.paths import cache_folder, writing
from wfxr.io.staging import staged, write_file

FORMAT = "firms-1"  # the folder, with the version of its layout
KEYS = ["day", "hour", "lat", "lon", "satellite"]


@dataclass(frozen=True)
class Day:
    feed: str
    satellite: str
    day: pd.Timestamp


@dataclass(frozen=True)
class FeedCache:
    root: Path = field(default_factory=lambda: Path(cache_folder(), FORMAT))
    damaged: set[Day] = field(default_factory=set)  # found so far, in both copies

    def days(self) -> list[Day]:
        """The days that it holds, oldest first."""
        paths = {path.with_suffix("") for path in self.root.glob("*/[!.]*/????-??-??.*")}
        found = (Day(*path.parts[-3:-1], pd.Timestamp(path.name)) for path in sorted(paths))  # type: ignore[call-arg]
        return sorted(found, key=lambda each: each.day)

    def keep(self, day: Day, rows: pd.DataFrame, *, replace: bool) -> None:
        """Store a day's rows, in place of those that it holds or beside them."""
        path = self._path(day)
        if not replace and (held := _read_either(path)) is not None:
            rows = joined([rows, held.to_pandas()])
        _write(path, rows)
        _copy(path, _spare(path))
        self.damaged.discard(day)

    def read(self, days: Iterable[Day], area: Bounds | None = None) -> pd.DataFrame | None:
        tables = []
        for day in days:
            if (table := _read_either(self._path(day))) is None:
                self.damaged.add(day)
            elif area:
                lon, lat = (table[name].to_numpy() for name in ("lon", "lat"))
                tables.append(table.filter(projection.inside(area, lon, lat)))
            else:
                tables.append(table)
        if not (tables := [table for table in tables if len(table)]):
            return None
        return pa.concat_tables(tables, promote_options="permissive").to_pandas()

    def going_on(self, day: pd.Timestamp, oldest: pd.Timestamp) -> pd.DataFrame | None:
        """The earlier rows of the fires that were not out on a day, anywhere on Earth.

        The answer is kept, and the next day's is worked out from it.
        """
        folder, rows, start = self.root / "going", None, oldest
        kept = sorted(folder.glob("????-??-??.parquet"))
        for path in kept[-1:]:
            if pd.Timestamp(path.stem) <= day and (table := _read(path)) is not None:
                rows, start = table.to_pandas(), pd.Timestamp(path.stem)
        waiting = [each for each in self.days() if start <= each.day < day]
        for _, some in groupby(waiting, lambda each: each.day.week):
            if (new := self.read(week := list(some))) is not None:
                rows = _not_out(joined([rows, new]), week[-1].day)
        if rows is None:
            return None
        if start < day:
            rows = _not_out(rows[rows["day"] >= oldest], day)
            _write(folder / f"{day:%Y-%m-%d}.parquet", rows)
            for path in kept:
                if path.stem < f"{day:%Y-%m-%d}":
                    path.unlink(missing_ok=True)
        return rows

    def _path(self, day: Day) -> Path:
        return self.root / day.feed / day.satellite / f"{day.day:%Y-%m-%d}.parquet"


def joined(tables: list[pd.DataFrame | None]) -> pd.DataFrame:
    return pd.concat(tables).drop_duplicates(KEYS).sort_values(KEYS, ignore_index=True)


def _not_out(rows: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    if rows.empty:
        return rows
    places = rows["lon"].to_numpy(), rows["lat"].to_numpy(), day_numbers(rows["day"])
    return rows[tracking.last_warm_day(*places) >= day_numbers([day])[0]]


def _spare(path: Path) -> Path:
    return path.with_suffix(".spare")


def _read_either(path: Path) -> pa.Table | None:
    """A copy that is missing or damaged is mended from the other."""
    for sound, other in ((path, _spare(path)), (_spare(path), path)):
        if (table := _read(sound)) is not None:
            if sound != path or not other.exists() or other.stat().st_size != path.stat().st_size:
                _copy(sound, other)
            return table
    return None


def _read(path: Path) -> pa.Table | None:
    with suppress(OSError, ValueError, KeyError):
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        if {*KEYS} <= {*table.column_names}:
            return table.replace_schema_metadata()
    return None


def _write(path: Path, rows: pd.DataFrame) -> None:
    with writing(path), staged(path, overwrite=True) as draft:
        rows.to_parquet(draft, index=False, write_page_checksum=True)


def _copy(source: Path, target: Path) -> None:
    with writing(target):
        write_file(target, source.read_bytes(), overwrite=True)
