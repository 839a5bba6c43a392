"""The fires at an issue time: what each has burned, where it was last seen, and if it is out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from wfxr.cube.clock import hours_of, times_of
from wfxr.cube.detections import Detections
from wfxr.cube.environment import shapes
from wfxr.cube.environment.geostationary import (
    FRESH_SCANS,
    LATENCY,
    geostationary_rows,
    last_day_of,
)
from wfxr.cube.gridding import detections_of
from wfxr.cube.space.grid import Grid
from wfxr.fires import names, tracking
from wfxr.fires.burning import Burning
from wfxr.fires.looks import Looks, looks_of
from wfxr.fires.perimeters import burned_pixels
from wfxr.fires.static import is_static

ACTIVE = 48  # hours since a detection, for which it is part of a front
UNKNOWN = 24  # hours since the last look at a fire, after which its state is unknown
REMEMBERED = 10 * 24  # hours since a detection, for which new fire can be put down to it
SAME_HEAT_KM = (
    4.5  # within which geostationary rows go together, or with a fire: two of their pixels
)
ON_STATIC_KM = 2.0
PLACE = ["fire", "row", "col"]


def tracked(cube: xr.Dataset, issued: pd.Timestamp) -> Any:
    """The `TrackedFires` of a cube as it was seen, delayed."""
    grid = Grid.of(cube)
    given = (
        geostationary_rows(last_day_of(cube, issued), grid),
        shapes.perimeters_of(cube),
        grid,
        issued,
    )
    wrapped = (
        dask.delayed(arg, traverse=False, pure=True) for arg in (detections_of(cube), *given)
    )
    return dask.delayed(TrackedFires.of, pure=True)(*wrapped, looks_of(cube, issued))


@dataclass(frozen=True, eq=False)
class TrackedFires:
    """Rows and columns count from the CRS's origin, and times are hours since 1970."""

    grid: Grid
    issued: pd.Timestamp
    detections: Detections  # VIIRS's
    # One for each of those, and then for each pixel of a mapped perimeter. Beside the place and the
    # `time`: `fire`, `static`, `warm_until`, and the `perimeter` or -1.
    marks: pd.DataFrame
    mapped: pd.DataFrame  # the perimeters
    geostationary: Detections  # of the last day
    looks: Looks

    @classmethod
    def of(
        cls,
        rows: Detections,
        scans: Detections,
        mapped: pd.DataFrame,
        grid: Grid,
        issued: pd.Timestamp,
        looks: Looks,
    ) -> TrackedFires:
        now = hours_of(issued)
        rows, mapped = rows.until(now), mapped[~(mapped["time"] > issued)].reset_index(drop=True)
        marks = _with_fires(
            pd.concat([_detected(rows, grid), _mapped(mapped, grid, now)], ignore_index=True)
        )
        return cls(
            grid,
            issued,
            rows,
            marks,
            mapped,
            scans.until(now - LATENCY).within(grid.box),
            looks,
        )

    @property
    def now(self) -> float:
        return hours_of(self.issued)

    @cached_property
    def pixels(self) -> pd.DataFrame:
        """Those that VIIRS saw burning, with their `first` and `last` detections, oldest first."""
        by_pixel = self.marks[: len(self.detections)].groupby(PLACE, sort=False)
        table = by_pixel[["lon", "lat", "static"]].first()
        return table.assign(first=by_pixel["time"].min(), last=by_pixel["time"].max()).reset_index()

    @cached_property
    def scans(self) -> pd.DataFrame:
        """The geostationary rows. Each goes to the fire that its group touches, or else the group
        is a fire of its own, numbered after all others. Stale heat of that kind has the fire -1.
        """
        rows, known = self.geostationary, self._confirmed
        table = pd.DataFrame({"row": rows.row, "col": rows.col, "lon": rows.lon, "lat": rows.lat})
        table = table.assign(time=rows.time, frp=rows.frp, fire=-1)
        if table.empty:
            return table
        km = self.grid.pixel_km
        cell, cells = tracking.distinct(np.floor(np.column_stack([rows.y, rows.x, 0 * rows.x]) / 2))
        one, other = tracking.pairs_within(cells, SAME_HEAT_KM / km / 2)
        group = tracking.groups_of(one, other, len(cells))[cell]
        looked = np.fmax(self.looks.at(known["row"], known["col"]), known["last"])
        warm = self.marks[
            (known["warm_until"] >= np.floor(looked / 24)).to_numpy()[self.marks["fire"]]
        ]
        for static, reach, of_group in ((False, SAME_HEAT_KM, "min"), (True, ON_STATIC_KM, "max")):
            own = warm[warm["static"] == static].drop_duplicates(["row", "col"])
            gap, nearest = KDTree(own[["row", "col"]]).query(table[["row", "col"]])
            near = pd.Series(gap * km).groupby(group).transform(of_group) <= reach
            table.loc[near & (table["fire"] < 0), "fire"] = own["fire"].to_numpy()[
                nearest[near & (table["fire"] < 0)]
            ]
        fresh = table["time"].groupby(group).transform("max") >= self.now - FRESH_SCANS
        new = fresh & (table["fire"] < 0)
        table.loc[new, "fire"] = len(known) + pd.factorize(group[new])[0]
        return table

    @cached_property
    def table(self) -> pd.DataFrame:
        """By number: `fire_id`, `id`, `name`, `static`, `status`, the times, and the middle."""
        known, scans = self._confirmed, self.scans[self.scans["fire"] >= 0]
        unconfirmed = _origins(
            scans[scans["fire"] >= len(known)].assign(static=False, perimeter=-1)
        )
        table = pd.concat([known, unconfirmed]) if len(unconfirmed) else known
        scanned = scans.groupby("fire")["time"].max().reindex(table.index)
        is_scanned = scanned >= self.now - FRESH_SCANS
        looked = np.fmax(self.looks.at(table["row"], table["col"]), table["last"])
        is_overdue = (looked < self.now - UNKNOWN) & (table["warm_until"] >= np.floor(looked / 24))
        statuses = {
            "unconfirmed": table.index >= len(known),
            "unknown": is_overdue & ~is_scanned,
            "active": (table["last"] >= self.now - ACTIVE) | is_scanned,
            "quiet": table["warm_until"] >= self.now // 24,
        }
        return table[["fire_id", "static", "row", "col"]].assign(
            id=names.spelled(table["fire_id"]),
            name=self._names().reindex(table.index, fill_value=""),
            status=np.select(list(statuses.values()), list(statuses), "out"),
            unseen_hours=(self.now - looked).where(is_overdue & np.isfinite(looked), 0),
            last_look=times_of(looked.where(np.isfinite(looked)).to_numpy()),
            first_detection=times_of(table["first"].to_numpy()),
            last_detection=times_of(table["last"].to_numpy()),
            last_geostationary=times_of(scanned.to_numpy()),
        )

    @property
    def unseen_hours(self) -> np.ndarray:
        """Since VIIRS last looked at each fire, if that is over a day ago; and else 0."""
        return self.table["unseen_hours"].to_numpy()

    @cached_property
    def burned(self) -> pd.DataFrame:
        """The `fire`, `row` and `col` of each pixel inside a perimeter."""
        return burned_pixels(self.marks)

    def grown_since(self, time: float | np.ndarray) -> pd.DataFrame:
        """Those of them that later detections added. To be mapped is not to grow."""
        is_old = ~(self.marks["time"] > time)
        seen = self.marks[is_old | (self.marks["perimeter"] < 0)]
        seen = seen[seen["fire"].isin(seen["fire"][~is_old[seen.index]])]
        return without(burned_pixels(seen), burned_pixels(seen[is_old[seen.index]]), PLACE)

    @cached_property
    def burning(self) -> Burning:
        """A fire that has not been looked at is taken to be as it was: its clock is put forward
        by whole days, so that it does not fade for want of data.
        """
        table, skipped = self.table, 24 * np.maximum(np.ceil(self.unseen_hours / 24) - 1, 0)
        fire = self.marks["fire"].to_numpy()[: len(self.detections)]
        rows = replace(self.detections, time=self.detections.time + skipped[fire])
        pixels = self.pixels.assign(last=self.pixels["last"] + skipped[self.pixels["fire"]])
        going = ((table["status"] != "out") & ~table["static"]).to_numpy()
        scans = self.scans[np.append(going, False)[self.scans["fire"]]]
        recent = pixels[~pixels["static"] & (pixels["last"] >= self.now - REMEMBERED)]
        fresh = scans[scans["time"] >= self.now - FRESH_SCANS].rename(columns={"time": "last"})
        front = pd.concat([part[[*PLACE, "last"]] for part in (recent, fresh)])
        front = front.groupby(PLACE, as_index=False)["last"].max()
        is_static = np.append(table["static"], False)
        sizes = self.total(recent["fire"], recent["last"] >= self.now - 72)
        return Burning(
            table["fire_id"].to_numpy(),
            np.where(self.total(fresh["fire"]), np.inf, sizes),
            rows[going[fire]].in_order(),
            self.geostationary[~is_static[self.scans["fire"]]],
            burned_pixels(self.marks[going[self.marks["fire"]]]).drop_duplicates(["row", "col"]),
            front.assign(age=self.now - front.pop("last"), is_moved=skipped[front["fire"]] > 0),
            self._hours_since_fire(),
            self.pixels[self.pixels["static"]][["row", "col"]].assign(value=1),
        )

    @cached_property
    def pixel_km2(self) -> np.ndarray:
        """At each fire."""
        return self.grid.pixel_km2(*self.middles)

    @property
    def middles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each fire's row and column on the grid."""
        box = self.grid.box
        return self.table["row"].to_numpy() - box.top, self.table["col"].to_numpy() - box.left

    @property
    def front(self) -> pd.DataFrame:
        """The pixels of wildfire that are active."""
        return self.burning.front.query("age <= @ACTIVE")

    @property
    def places(self) -> pd.DataFrame:
        """Where each fire was seen or mapped. Only an unconfirmed one goes by its scans."""
        unconfirmed = self.scans[self.scans["fire"] >= len(self._confirmed)]
        columns = [*PLACE, "lon", "lat"]
        return pd.concat([self.marks[columns], unconfirmed[columns]]).drop_duplicates(
            PLACE, ignore_index=True
        )

    def numbers_of(self, ids: ArrayLike) -> np.ndarray:
        """The fires with these values of `fire_id`, or -1."""
        known = self.table["fire_id"].drop_duplicates()
        return np.append(known.index, -1)[pd.Index(known).get_indexer(ids)]

    def total(self, fire: ArrayLike, values: ArrayLike | None = None) -> np.ndarray:
        """The sum of the values, or the count, for each fire. Those of -1 belong to none."""
        return np.bincount(np.add(fire, 1).astype(int), values, len(self.table) + 1)[1:]

    def _hours_since_fire(self) -> pd.DataFrame:
        """Each recent pixel's `value`, rounded up to half days."""
        recent = self.pixels[self.pixels["last"] >= self.now - REMEMBERED].sort_values("last")
        hours = 12 * (np.maximum(self.now - recent["last"], 0) // 12 + 1)
        return recent[["row", "col"]].assign(value=hours)

    @cached_property
    def _confirmed(self) -> pd.DataFrame:
        warm = self.marks.groupby("fire")["warm_until"].max()
        return _origins(self.marks).assign(warm_until=warm)

    def _names(self) -> pd.Series:
        """That of each fire's largest named perimeter."""
        sizes = self.marks[len(self.detections) :].groupby(["fire", "perimeter"]).size()
        sizes = sizes.sort_values(kind="stable").reset_index()
        given = self.mapped["name"].to_numpy(object)[sizes["perimeter"]]
        return pd.Series(given, sizes["fire"], object)[given != ""].groupby(level=0).last()


def without(pixels: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Those that are not among the others."""
    ours, theirs = (pd.MultiIndex.from_frame(part[keys]) for part in (pixels, others))
    return pixels[~ours.isin(theirs)]


def _detected(rows: Detections, grid: Grid) -> pd.DataFrame:
    if grid.crs is None:  # any place serves to measure distances in
        rows = replace(
            rows, lon=rows.x * grid.pixel_km / 111.2, lat=rows.y * grid.pixel_km / -111.2
        )
    static, until = is_static(rows), rows.day + tracking.MOST_WARM_DAYS
    until[~static] = tracking.warm_until(rows.lon[~static], rows.lat[~static], rows.day[~static])
    table = pd.DataFrame({"row": rows.row, "col": rows.col, "lon": rows.lon, "lat": rows.lat})
    return table.assign(
        time=rows.time, static=static, warm_from=rows.day, warm_until=until, perimeter=-1
    )


def _mapped(mapped: pd.DataFrame, grid: Grid, now: float) -> pd.DataFrame | None:
    """A perimeter is warm for a month either side of its date, or always if it has none."""
    if mapped.empty:
        return None
    number, row, col = shapes.covered(mapped["shape"].to_numpy(), grid.box)
    lon, lat = grid.lonlat(row - grid.box.top, col - grid.box.left)
    time, month = hours_of(mapped["time"].to_numpy())[number], tracking.MOST_WARM_DAYS
    return pd.DataFrame({"row": row, "col": col, "lon": lon, "lat": lat}).assign(
        time=time,
        static=False,
        warm_from=np.nan_to_num(time // 24 - month).astype(int),
        warm_until=np.nan_to_num(time // 24 + month, nan=now // 24).astype(int),
        perimeter=number,
    )


def _with_fires(marks: pd.DataFrame) -> pd.DataFrame:
    """Number the fires in the order of the marks. Static heat never joins a wildfire, and all of
    one perimeter is one fire.
    """
    fire = np.zeros(len(marks), int)
    for static, own in marks.groupby("static").indices.items():
        columns = (marks[key].to_numpy()[own] for key in ("lon", "lat", "warm_from", "warm_until"))
        fire[own] = 2 * tracking.join_fires(*columns) + static
    if (mapped := marks["perimeter"].to_numpy() >= 0).any():
        first = (
            pd.Series(fire[mapped])
            .groupby(marks["perimeter"].to_numpy()[mapped])
            .transform("first")
        )
        fire = tracking.groups_of(first.to_numpy(), fire[mapped], fire.max() + 1)[fire]
    return marks.assign(fire=pd.factorize(fire)[0])


def _origins(marks: pd.DataFrame) -> pd.DataFrame:
    """By fire: its id, from its first mark; its first and last detections; and its middle."""
    start = marks["time"].fillna(0)
    earliest = marks[start == start.groupby(marks["fire"]).transform("first")]
    origin = earliest.sort_values(["fire", "lat", "lon"]).drop_duplicates("fire").set_index("fire")
    times = marks["time"].where(marks["perimeter"] < 0).groupby(marks["fire"])
    middle = marks.drop_duplicates(PLACE).groupby("fire")[["row", "col"]].mean()
    fire_id = names.packed(origin["time"].fillna(0) // 24, origin["lon"], origin["lat"])
    return middle.assign(
        fire_id=fire_id, static=origin["static"], first=times.min(), last=times.max()
    )
