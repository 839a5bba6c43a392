"""The usable rows of FIRMS files, up to an issue time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd
import xarray as xr

from wfxr.cube.clock import Day, Time, among, last_day_before, parse_day, parse_time
from wfxr.cube.detections import UNTYPED, VIIRS, as_coords
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.errors import InputError, LateFeedError
from wfxr.sources.detections.coverage import Coverage
from wfxr.sources.detections.files import FirmsFile


@dataclass(frozen=True, eq=False)
class Selection:
    name: str
    files: list[FirmsFile]  # those with any rows, in the order in which they end
    seen: pd.DataFrame  # every VIIRS row: even a doubtful one shows that a satellite passed
    table: pd.DataFrame  # the rows that count as fire
    days: pd.DatetimeIndex
    as_of: pd.Timestamp
    listed: pd.DatetimeIndex  # days that the user says were lost
    notes: list[str]
    noted_days: int | None = None  # the last days whose gaps are worth a note; by default, all

    @classmethod
    def of(
        cls,
        files: Sequence[FirmsFile],
        *,
        date: Day | None = None,
        as_of: Time | None = None,
        complete: bool = True,
        lost_days: Iterable[Day] = (),
        keep_low_confidence: bool = False,
        keep_static: bool = False,
    ) -> Selection:
        """`complete` says that the files hold all that was detected until `as_of`."""
        name = ", ".join(file.name for file in files)
        _check_rows(files, name)
        files = [file for file in files if len(file.seen)]
        end = _end(files, name, date, as_of)
        last = last_day_before(end)
        complete = complete and as_of is not None
        table = pd.concat([file.until(end).table for file in files], ignore_index=True)
        table["satellite"] = table["satellite"].astype("category")
        files = [replace(f.until(end), end=end if complete else min(f.end, end)) for f in files]
        files = sorted((file for file in files if len(file.seen)), key=lambda file: file.end)
        days = pd.date_range(min([last, *(file.start for file in files)]), last, unit="ns")

        seen, notes = FirmsFile(name, table, end).seen, []
        for reason, unwanted in [
            ("from MODIS or another coarse sensor", ~table["viirs"]),
            ("at longitude and latitude 0", (table["lon"] == 0) & (table["lat"] == 0)),
            ("of low confidence", table["low_confidence"] & (not keep_low_confidence)),
            ("typed as volcano or industry", table["type"].isin([1, 2]) & (not keep_static)),
        ]:
            if count := unwanted[table.index].sum():
                notes.append(f"Left out {count:,} detections {reason}.")
                table = table[~unwanted[table.index]]
        if count := (table["satellite"] == "").sum():
            notes.append(f"{count:,} detections name no satellite, and are taken as VIIRS's.")
        return cls(name, files, seen, table, days, end, among(lost_days, days), notes)

    def part(self, files: Sequence[FirmsFile]) -> Selection:
        """Those of files that hold some of its rows. The notes speak of the whole."""
        own = Selection.of(files, as_of=self.as_of, complete=False)
        return replace(
            own,
            listed=own.days.intersection(self.listed),
            notes=self.notes,
            noted_days=self.noted_days,
        )

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows that count as fire, with a cube's columns. Repeats are dropped."""
        table = self.table
        minutes = pd.to_timedelta((60 * table["hour"]).round(), "min")
        rows = (
            table[["lon", "lat"]]
            .round(7)
            .assign(
                time=table["day"] + minutes,
                frp=table["frp"],
                satellite=table["satellite"].astype(str),
                sensor=VIIRS,
                type=table["type"].fillna(UNTYPED),
            )
        )
        return rows.drop_duplicates(["time", "lon", "lat", "satellite", "frp"])

    def on(self, grid: Grid) -> xr.Dataset:
        """The table of a cube on that grid."""
        lon, lat = (self.rows[name].to_numpy() for name in ("lon", "lat"))
        y, x = grid.to_lattice(*transformer(LONLAT, grid.require_crs()).transform(lon, lat))
        return as_coords(self.rows[grid.box.holds(y, x)])

    def coverage(self, file: FirmsFile) -> Coverage:
        return Coverage.of(file, self.files, self.seen, self.days, self.listed, self.noted_days)


def _check_rows(files: Sequence[FirmsFile], name: str) -> None:
    if not files:
        raise InputError("No FIRMS file was given.")
    if all(file.table.empty for file in files):
        raise InputError(f"{name}: there are no detections, only a header.")
    if not any(len(file.seen) for file in files):
        raise InputError(
            f"{name}: these are MODIS, geostationary or other non-VIIRS detections. Their pixels "
            "are 1 km or more across, and wfxr works on VIIRS's 375 m. Download a VIIRS product. "
            "Geostationary ones go beside it, as --geostationary (add_geostationary)."
        )


def _end(
    files: Sequence[FirmsFile], name: str, date: Day | None, as_of: Time | None
) -> pd.Timestamp:
    if as_of is not None:
        if date is not None:
            raise InputError("Give the last day (date) or the issue time (as_of), not both.")
        return parse_time(as_of)
    first, end = min(file.start for file in files), max(file.end for file in files)
    if date is None:
        return end
    if not first <= (day := parse_day(date)) <= last_day_before(end):
        raise (InputError if day < first else LateFeedError)(
            f"{name}: there are no detections for {day:%Y-%m-%d}; "
            f"they run from {first:%Y-%m-%d} to {last_day_before(end):%Y-%m-%d}."
        )
    return min(day + pd.Timedelta(days=1), end)
