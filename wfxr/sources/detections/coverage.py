"""What FIRMS files covered: which ground, on which days, until when, and by which satellites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wfxr.cube.clock import HOUR, is_night, list_days
from wfxr.cube.detections import SATELLITES
from wfxr.cube.space import regrid
from wfxr.cube.space.grid import LONLAT, Grid
from wfxr.cube.space.projection import inside
from wfxr.cube.sparse import Zones
from wfxr.cube.variables import EMPTY_DAY, MISSING_AFTERNOON, MISSING_NIGHT
from wfxr.sources.detections import gaps
from wfxr.sources.detections.files import FirmsFile

CELL = 8  # pixels, to which the edge of a file's area is known
CONTINENT = 15  # degrees of longitude


@dataclass(frozen=True, eq=False)
class DailyCoverage:
    """Of the ground round one file's detections, day by day."""

    until: np.ndarray  # UTC hours
    unseen: np.ndarray  # whether only the detections count as seen
    missing_overpass: np.ndarray
    at_work: pd.DataFrame  # by day and satellite
    notes: list[str]

    @classmethod
    def of(
        cls,
        file: FirmsFile,
        files: Sequence[FirmsFile],
        table: pd.DataFrame,
        days: pd.DatetimeIndex,
        listed: pd.DatetimeIndex,
        noted_days: int | None = None,
    ) -> DailyCoverage:
        """Other files fill in its days only if they cover most of its area."""
        covering = [f for f in files if (f.area & file.area).area >= file.area.area / 2]
        spans = [(f.start, min(f.end, file.end)) for f in covering]
        hours = [np.where(days >= start, (end - days) / HOUR, 0) for start, end in spans]
        until = np.max(hours, axis=0).clip(0, 24)
        uncovered = until == 0
        until[uncovered] = 24

        rows = table[inside(file.bounds, table["lon"].to_numpy(), table["lat"].to_numpy())]
        day, hour = days.get_indexer(rows["day"]), rows["hour"].to_numpy().astype(int)
        hourly = np.zeros((2, len(days), 24), int)  # afternoon, then night
        np.add.at(hourly, (is_night(rows["hour"], rows["lon"]).astype(int), day, hour), 1)
        totals = hourly.sum(axis=(0, 2))
        afternoon, night = (gaps.absent_overpasses(counts, until) for counts in hourly)
        empty = gaps.empty_days(totals, until) | (afternoon & night)
        lost = uncovered | days.isin(listed) | empty
        missing = MISSING_NIGHT * night + MISSING_AFTERNOON * afternoon
        again = empty & np.append(False, totals[:-1] == 0)  # it is taken as lost from its start
        missing = np.where(again, MISSING_NIGHT + MISSING_AFTERNOON, missing) + EMPTY_DAY * empty
        missing[uncovered | days.isin(listed)] = 0
        afternoon, night = afternoon & ~lost, night & ~lost
        if (file.bounds[2] - file.bounds[0]) % 360 > CONTINENT:
            until = np.where(lost, until, np.minimum(until, gaps.early_ends(hourly.sum(axis=0))))

        satellites = rows["satellite"].cat
        counts = np.zeros((len(days), len(satellites.categories)), int)
        np.add.at(counts, (day, satellites.codes), 1)
        working = gaps.satellites_at_work(counts, (until == 24) & ~lost)
        at_work = pd.DataFrame(working, days, satellites.categories)

        found = {
            f"Unseen round the detections of {file.name}, as no file covers them": uncovered,
            "Unseen except for detections, as listed": days.isin(listed),
            "Unseen, as there are next to no rows although the days before are busy": (
                empty & ~uncovered & ~days.isin(listed)
            ),
            "Unseen in the afternoon, which has next to no rows after busy ones": afternoon,
            "Unseen at night, which has next to no rows after busy ones": night,
            "No rows, taken as no fire": (totals == 0)
            & ~(lost | afternoon | night)
            & (until == 24),
        }
        for name, works in at_work.items():
            found[f"The satellite {name} has no rows, while the others go on"] = (
                works.cummax() & ~works
            ).to_numpy()
        recent = slice(noted_days and -noted_days, None)
        noted = {text: days[recent][on[recent]] for text, on in found.items()}
        notes = [f"{text}: {list_days(which)}." for text, which in noted.items() if len(which)]
        return cls(until, lost | afternoon | night, missing, at_work, notes)

    @classmethod
    def nothing(cls, days: pd.DatetimeIndex) -> DailyCoverage:
        each, note = np.ones(len(days)), "Unseen, as no file reaches back that far."
        return cls(24 * each, each > 0, 0 * each, pd.DataFrame(index=days), [note])

    @property
    def satellites_at_work(self) -> np.ndarray:
        """For each day, with a bit for each satellite's place in `SATELLITES`."""
        bits = 2 ** SATELLITES.get_indexer(self.at_work.columns).clip(0)
        return np.bitwise_or.reduce(self.at_work.to_numpy() * bits, axis=1).astype("float32")

    @property
    def by_day(self) -> dict[str, np.ndarray]:
        """Under the names that a cube has for them."""
        count = self.at_work.drop(columns="", errors="ignore").sum(axis=1).to_numpy()
        return {
            "observed_until": self.until.astype("float32"),
            "missing_overpass": self.missing_overpass.astype("float32"),
            "satellite_count": np.where(count > 0, count, np.nan).astype("float32"),
        }


def zones_of(files: Sequence[FirmsFile], grid: Grid) -> Zones:
    """Each pixel's place in `files`: that of the last whose area holds it, or -1."""
    box = grid.box
    cells = box.cells(CELL)
    corner = grid.over(cells.scale(CELL))
    coarse = Grid(grid.crs, corner.west, corner.north, *cells.shape, CELL * grid.dx, CELL * grid.dy)
    shapes = [regrid.project(file.area, LONLAT, grid) for file in files]
    return Zones(
        regrid.number_shapes(shapes, coarse),
        np.arange(box.top, box.bottom) // CELL - cells.top,
        np.arange(box.left, box.right) // CELL - cells.left,
    )
