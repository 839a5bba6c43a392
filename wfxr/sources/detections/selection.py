"""The usable rows of FIRMS files, up to an issue time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.clock import Day, Time, among, last_day_before, parse_day, parse_time
from wfxr.cube.detections import UNTYPED, VIIRS, as_coords, in_order
from wfxr.cube.space.grid import LONLAT, Grid, transformer
from wfxr.errors import InputError, LateFeedError
from wfxr.sources.detections.coverage import DailyCoverage
from wfxr.sources.detections.files import FirmsFile


@dataclass(frozen=True, eq=False)
class Selection:
    name: str
    files: list[FirmsFile]  # those with any rows, in the order in which they end
    seen: pd.DataFrame  # every VIIRS row: even a doubtful one shows that a satellite passed
    rows: pd.DataFrame  # those that count as fire, in order, with a cube's columns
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
        files = [replace(f.until(end), end=end if complete else min(f.end, end)) for f in files]
        table = pd.concat([file.table for file in files], ignore_index=True)
        table["satellite"] = table["satellite"].astype("category")
        # The rows are numbered through all files, so that `part` can tell which are whose.
        stops = np.cumsum([len(file.table) for file in files])
        files = [
            replace(f, table=table[n - len(f.table) : n]) for f, n in zip(files, stops, strict=True)
        ]
        files = sorted((file for file in files if len(file.seen)), key=lambda file: file.end)
        days = pd.date_range(min([last, *(file.start for file in files)]), last, unit="ns")

        seen, notes = FirmsFile(name, table, end).seen, []
        is_fire = np.ones(len(table), bool)
        for reason, unwanted in [
            ("from MODIS or another coarse sensor", ~table["viirs"]),
            ("at longitude and latitude 0", (table["lon"] == 0) & (table["lat"] == 0)),
            ("of low confidence", table["low_confidence"] & (not keep_low_confidence)),
            ("typed as volcano or industry", table["type"].isin([1, 2]) & (not keep_static)),
        ]:
            if count := (unwanted & is_fire).sum():
                notes.append(f"Left out {count:,} detections {reason}.")
                is_fire &= ~unwanted.to_numpy()
        if count := ((table["satellite"] == "") & is_fire).sum():
            notes.append(f"{count:,} detections name no satellite, and are taken as VIIRS's.")
        rows = _as_rows(table[is_fire])
        return cls(name, files, seen, rows, days, end, among(lost_days, days), notes)

    def part(self, is_kept: np.ndarray) -> Selection:
        """Some of the rows, which are chosen by their numbers. The notes speak of the whole."""
        files = [replace(file, table=file.seen[is_kept[file.seen.index]]) for file in self.files]
        files = [file for file in files if len(file.table)]
        days = self.days[self.days >= min([self.days[-1], *(file.start for file in files)])]
        seen, rows = (table[is_kept[table.index]] for table in (self.seen, self.rows))
        listed = days.intersection(self.listed)
        return replace(self, files=files, seen=seen, rows=rows, days=days, listed=listed)

    def on(self, grid: Grid) -> xr.Dataset:
        """The table of a cube on that grid."""
        lon, lat = (self.rows[name].to_numpy() for name in ("lon", "lat"))
        y, x = grid.to_lattice(*transformer(LONLAT, grid.require_crs()).transform(lon, lat))
        return as_coords(self.rows[grid.box.holds(y, x)])

    def coverage(self, file: FirmsFile) -> DailyCoverage:
        return DailyCoverage.of(
            file, self.files, self.seen, self.days, self.listed, self.noted_days
        )


def _as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with a cube's columns, in order. Repeats are dropped."""
    time = table["day"] + (60 * table["hour"].to_numpy()).round().astype("m8[m]")
    rows = table[["lon", "lat"]].round(7).join(table[["frp", "satellite"]])
    rows = in_order(rows.assign(time=time, sensor=VIIRS, type=table["type"].fillna(UNTYPED)))
    is_beside = (rows["lon"] == rows["lon"].shift()) | (rows["lon"] == rows["lon"].shift(-1))
    is_repeat = rows[is_beside].duplicated(["time", "lon", "lat", "satellite", "frp"])
    return rows.drop(is_repeat.index[is_repeat]) if is_repeat.any() else rows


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
