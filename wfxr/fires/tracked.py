"""The record of each fire at an issue time: what it has burned, and when it was last seen."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from numpy.typing import ArrayLike

from wfxr.cube.clock import hours_of, is_stale, times_of
from wfxr.cube.detections import Detections
from wfxr.cube.environment import shapes
from wfxr.cube.environment.geostationary import FRESH_SCANS, as_trained, last_day_of, placed_scans
from wfxr.cube.gridding import detections_of
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.grid import Grid
from wfxr.fires import ids
from wfxr.fires.active import ActiveFires
from wfxr.fires.coverage import Coverage, coverage_of
from wfxr.fires.evidence import (
    DETECTED,
    MAPPED,
    SCANNED,
    SET_APART,
    evidence_of,
    origins,
    perimeter_rows,
    track,
)
from wfxr.fires.perimeters import burned_pixels
from wfxr.fires.stand_ins import stand_ins

ACTIVE_HOURS = 48  # since a detection, for which it is part of a front
REMEMBERED_HOURS = 10 * 24  # since a detection, for which new fire can be put down to it
SIZED_HOURS = 72  # over which a fire's pixels are counted, to tell it from a speck
KM_PER_DEGREE = 111.2


def tracked(cube: xr.Dataset, issued: pd.Timestamp) -> Delayed:
    """The `TrackedFires` of a cube as it was seen."""
    grid = Grid.of(cube)
    scans = placed_scans(last_day_of(cube, issued), grid).within(grid.box)
    given = detections_of(cube), shapes.perimeters_of(cube), scans, grid, issued
    wrapped = (dask.delayed(each, traverse=False, pure=True) for each in given)
    return dask.delayed(_tracked, pure=True)(*wrapped, coverage_of(cube, issued))


def _tracked(
    rows: Detections,
    perimeters: pd.DataFrame,
    scans: Detections,
    grid: Grid,
    issued: pd.Timestamp,
    coverage: Coverage,
) -> TrackedFires:
    if grid.crs is None:  # any place serves to measure distances in
        degrees = grid.pixel_km / KM_PER_DEGREE
        rows = replace(rows, lon=rows.x * degrees, lat=rows.y * -degrees)
    mapped = [perimeter_rows(perimeters, grid, hours_of(issued))] if len(perimeters) else []
    evidence = evidence_of(rows, mapped, scans, now := hours_of(issued))
    evidence = track(evidence, now, coverage.at(*np.floor(evidence[["y", "x"]].to_numpy().T)))
    return TrackedFires(grid, issued, evidence, perimeters["name"], coverage, rows.every_overpass)


@dataclass(frozen=True, eq=False)
class TrackedFires:
    """Fires on one grid. The fire of a pixel is its row in `table`; times are hours since 1970."""

    grid: Grid
    issued: pd.Timestamp
    evidence: pd.DataFrame  # as `track` gives it, with `y` and `x` on the grid's lattice
    names: pd.Series  # of the perimeters, by number
    coverage: Coverage
    every_overpass: bool = True  # see `Detections`

    @property
    def now(self) -> float:
        return hours_of(self.issued)

    def lean(self) -> TrackedFires:
        """The same fires, without the pixels that were worked out on the way to their records."""
        lean = replace(self)
        vars(lean)["table"] = self.table
        return lean

    def rows(self, first: int, last: int | None = None) -> pd.DataFrame:
        """The evidence of one source, or of all from the first to the last."""
        start, stop = self.evidence["source"].searchsorted([first, (last or first) + 1])
        return self.evidence[start:stop]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The record of each fire, with the `row` and `col` of its middle."""
        origin = origins(located := self._located)
        fire_id = ids.packed(origin["time"].fillna(0) // 24, origin["lon"], origin["lat"])
        middle = self.places.groupby("fire")[["row", "col"]].mean()

        def times(rows: pd.DataFrame, how: str) -> np.ndarray:
            return rows.groupby("fire")["time"].agg(how).reindex(origin.index).to_numpy()

        seen = located[located["source"] != MAPPED]
        last, scanned = times(seen, "max"), times(self.rows(SCANNED), "max")
        burning = np.fmax(last, times(self._stand_ins, "max"))
        looked = np.fmax(self.coverage.at(middle["row"], middle["col"]), burning)
        warm_until = located.groupby("fire")["warm_until"].max()
        is_scanned = scanned >= self.now - FRESH_SCANS
        is_overdue = is_stale(looked, self.now) & (warm_until >= np.floor(looked / 24))
        statuses = {
            "unconfirmed": origin["source"] == SCANNED,
            "unknown": is_overdue & ~is_scanned,
            "active": (burning >= self.now - ACTIVE_HOURS) | is_scanned,
            "quiet": warm_until >= self.now // 24,
        }
        return middle.assign(
            fire_id=fire_id,
            id=ids.spelled(fire_id),
            name=self._names().reindex(origin.index, fill_value=""),
            static=origin["static"],
            assumed=origin["state"] == shapes.ASSUMED,
            status=np.select(list(statuses.values()), list(statuses), "out"),
            unseen_hours=np.where(is_overdue & np.isfinite(looked), self.now - looked, 0),
            last_look=times_of(np.where(np.isfinite(looked), looked, np.nan)),
            first_detection=times_of(times(seen, "min")),
            last_detection=times_of(last),
            last_burning=times_of(burning),  # by a detection or a fresh perimeter
            last_geostationary=times_of(scanned),
            perimeter_time=times_of(times(self.rows(DETECTED, MAPPED), "max")),
        )

    @cached_property
    def is_active(self) -> np.ndarray:
        """Whether each is a wildfire that is not out."""
        return ((self.table["status"] != "out") & ~self.table["static"]).to_numpy()

    @cached_property
    def places(self) -> pd.DataFrame:
        """The `fire`, `row`, `col`, `lon` and `lat` of each pixel where one was seen or mapped."""
        located, pixels = self._located, pixels_of(self._located)
        first = ~pd.Index(pixels.keys_by_fire).duplicated()
        places = located[["fire", "lon", "lat"]].assign(row=pixels.row, col=pixels.col)
        return places[first].reset_index(drop=True)

    @cached_property
    def detected(self) -> Pixels:
        """The pixels that VIIRS saw burning, each with the time of its last detection."""
        return _latest(pixels_of(self.rows(DETECTED)))

    @cached_property
    def scans(self) -> Detections:
        """The rows that a map shows as dots: the scans', and any that were set apart."""
        return Detections.of_frame(self.rows(SCANNED, SET_APART)).in_order()

    @property
    def fresh_scans(self) -> pd.DataFrame:
        """The scans' rows that say where a wildfire is burning."""
        scans = self.rows(SCANNED)
        return scans[~scans["static"] & (scans["time"] >= self.now - FRESH_SCANS)]

    @cached_property
    def burned(self) -> Pixels:
        """The pixels inside each fire's perimeter."""
        return burned_pixels(pixels_of(self.rows(DETECTED, MAPPED)))

    def grown_since(self, time: float | np.ndarray) -> Pixels:
        """The pixels that detections after a time, or after each fire's own, added to a perimeter.
        To be mapped is not to grow.
        """
        rows = self.rows(DETECTED, MAPPED)
        seen, is_mapped = pixels_of(rows), rows["source"].to_numpy() == MAPPED
        is_new = seen.values > np.broadcast_to(time, len(self.table))[seen.fire]
        has_grown = self.total(seen.fire, is_new & ~is_mapped)[seen.fire] > 0
        now = burned_pixels(seen[has_grown & ~(is_new & is_mapped)])
        return now.without(burned_pixels(seen[has_grown & ~is_new]))

    @cached_property
    def active(self) -> ActiveFires:
        """The wildfires that are not out. One that has not been looked at is taken to be as it
        was: its clock is put forward by whole days, so that it does not fade for want of data.
        """
        skipped = 24 * np.maximum(np.ceil(self.table["unseen_hours"].to_numpy() / 24) - 1, 0)
        rows, scans, fresh = self.rows(DETECTED), self.rows(SCANNED), pixels_of(self.fresh_scans)
        rows = pd.concat([rows[self.is_active[rows["fire"]]], self._stand_ins])
        rows = rows.assign(time=rows["time"] + skipped[rows["fire"]])

        seen = Pixels.join([self.detected, pixels_of(self._stand_ins)])
        seen = seen.assign(values=seen.values + skipped[seen.fire])
        seen = seen[~self._is_static(seen) & (seen.values >= self.now - REMEMBERED_HOURS)]
        front = _latest(Pixels.join([seen, fresh]))
        sizes = self.total(seen.fire, seen.values >= self.now - SIZED_HOURS)
        burned = self.burned[self.is_active[self.burned.fire]]
        return ActiveFires(
            ids=self.table["fire_id"].to_numpy(),
            sizes=np.where(self.total(fresh.fire), np.inf, sizes),
            skipped=skipped,
            is_assumed=self.table["assumed"].to_numpy(),
            detections=Detections.of_frame(rows, every_overpass=self.every_overpass).in_order(),
            scans=as_trained(Detections.of_frame(scans[~scans["static"]])),
            burned=burned[~pd.Index(burned.keys).duplicated()],
            front=front.assign(values=self.now - front.values),
        )

    @cached_property
    def hours_since_fire(self) -> Pixels:
        """The recent pixels, oldest first, with their ages rounded up to half days."""
        recent = self.detected[self.detected.values >= self.now - REMEMBERED_HOURS]
        recent = Pixels.join([recent, _latest(pixels_of(self.fresh_scans))])
        recent = recent[np.argsort(recent.values)]
        hours = 12 * (np.maximum(self.now - recent.values, 0) // 12 + 1)
        return recent.assign(values=hours.astype("float32"))

    @cached_property
    def static_heat(self) -> Pixels:
        static = self.detected[self._is_static(self.detected)]
        return static.assign(values=np.ones(len(static), "uint8"))

    @cached_property
    def pixel_km2(self) -> np.ndarray:
        """The area of a pixel at each fire."""
        return self.grid.pixel_km2(*self.middles)

    @property
    def middles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each fire's row and column, counted from the grid's corner."""
        box = self.grid.box
        return self.table["row"].to_numpy() - box.top, self.table["col"].to_numpy() - box.left

    def ids_in(self, burned: Pixels) -> np.ndarray:
        """Each fire's id in an outlook, going by the ground that has `burned` in that. The outlook
        may have known of other rows, or of perimeters that joined some fires.
        """
        ours, found = self.active.burned, self.table["fire_id"].to_numpy().copy()
        place = ours.find_in(burned)
        shared = pd.DataFrame({"fire": ours.fire[place >= 0], "id": burned.fire[place[place >= 0]]})
        largest = shared.value_counts().reset_index().drop_duplicates("fire")
        found[largest["fire"]] = largest["id"]
        return found

    def total(self, fire: ArrayLike, values: ArrayLike | None = None) -> np.ndarray:
        """The sum of the values, or the count, for each fire. Those of -1 belong to none."""
        return np.bincount(np.add(fire, 1).astype(int), values, len(self.table) + 1)[1:]

    @cached_property
    def _located(self) -> pd.DataFrame:
        """The evidence that says where a fire lies. Only an unconfirmed one goes by its scans."""
        seen, scans = self.rows(DETECTED, MAPPED), self.rows(SCANNED)
        unconfirmed = scans[scans["fire"] >= seen["fire"].nunique()]
        return pd.concat([seen, unconfirmed]) if len(unconfirmed) else seen

    @cached_property
    def _stand_ins(self) -> pd.DataFrame:
        return stand_ins(self.rows(DETECTED, MAPPED), self.coverage)

    def _is_static(self, pixels: Pixels) -> np.ndarray:
        return self.table["static"].to_numpy()[pixels.fire]

    def _names(self) -> pd.Series:
        """The name of each fire's largest named perimeter."""
        sizes = self.rows(MAPPED).groupby(["fire", "perimeter"]).size()
        sizes = sizes.sort_values(kind="stable").reset_index()
        given = self.names[sizes["perimeter"]].to_numpy(object)
        return pd.Series(given, sizes["fire"], object)[given != ""].groupby(level=0).last()


def pixels_of(rows: pd.DataFrame) -> Pixels:
    """The pixel of each row of evidence, with its time and its fire."""
    y, x, time, fire = (rows[name].to_numpy() for name in ("y", "x", "time", "fire"))
    return Pixels.at(np.floor(y), np.floor(x), time, fire)


def _latest(pixels: Pixels) -> Pixels:
    """Each fire's pixels once, in order, with the greatest of their values."""
    _, first, entry = np.unique(pixels.keys_by_fire, return_index=True, return_inverse=True)
    np.maximum.at(latest := np.full(len(first), -np.inf), entry, pixels.values)
    return pixels[first].assign(values=latest)
