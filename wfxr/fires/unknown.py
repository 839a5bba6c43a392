"""What is not known of a scene. The page, the CSVs and the outlook's `unknown` all go by this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree

from wfxr.cube.clock import HOUR, SPREAD, hours_of, is_stale, last_overpass, times_of
from wfxr.cube.detections import CLOUDY
from wfxr.cube.environment.geostationary import FRESH_SCANS
from wfxr.cube.pixels import Pixels
from wfxr.cube.space.box import Box
from wfxr.fires.coverage import SQUARE_PIXELS
from wfxr.fires.evidence import SAME_HEAT_KM, set_apart
from wfxr.fires.tracked import TrackedFires, pixels_of

REACH_SQUARES = 6  # that hold the longest run, of 57 km, from anywhere in a square
BESIDE_SQUARES = 1.5  # round heat that has no outlook: the eight next squares, or 12 km at least
MOSTLY = 0.5  # of the going fires, or of an area with none


def unknown_squares(fires: TrackedFires) -> Pixels:
    """The squares on which nothing can be called safe: those that VIIRS has not seen for a day,
    those in reach of a wildfire whose state is unknown, and those beside heat with no outlook.
    """
    squares = fires.coverage.squares.pad(REACH_SQUARES)
    unknown = is_stale(np.pad(fires.coverage.last_look, REACH_SQUARES, "edge"), fires.now)
    status, is_scanned = fires.table["status"], fires.total(fires.fresh_scans["fire"]) > 0
    is_lost = fires.is_active & ((status == "unknown") | ((status == "unconfirmed") & ~is_scanned))
    places = fires.places[is_lost.to_numpy()[fires.places["fire"]]]
    lost = Pixels.at(places["row"], places["col"])
    withheld = pixels_of(pd.concat([set_apart(fires.evidence, fires.now), _hidden_heads(fires)]))
    for heat, reach in ((lost, REACH_SQUARES), (withheld, BESIDE_SQUARES)):
        if len(heat):
            held = Pixels.at(heat.row // SQUARE_PIXELS, heat.col // SQUARE_PIXELS).paint(squares)
            unknown |= ndimage.distance_transform_edt(~held) <= reach
    return Pixels.of(unknown.view("uint8"), squares, lambda values: values > 0)


def _hidden_heads(fires: TrackedFires) -> pd.DataFrame:
    """The cloudy rows, which the network is not given, that lie far from any which it is."""
    rows = fires.fresh_scans
    cloudy, clear = rows[rows["type"] == CLOUDY], rows[rows["type"] != CLOUDY]
    pixels, _ = KDTree(clear[["y", "x"]].drop_duplicates()).query(cloudy[["y", "x"]])
    return cloudy[pixels * fires.grid.pixel_km > SAME_HEAT_KM]


def unknown_map(squares: Pixels, box: Box) -> np.ndarray:
    """A map of `unknown_squares` over a box of pixels."""
    coarse = squares.paint(cells := box.cells(SQUARE_PIXELS))
    if coarse.min() == coarse.max():
        return np.broadcast_to(coarse.flat[0], box.shape)
    fine = coarse.repeat(SQUARE_PIXELS, 1).repeat(SQUARE_PIXELS, 0)
    return fine[box.within(cells.scale(SQUARE_PIXELS))]


def last_pass(fires: TrackedFires, box: Box) -> pd.Timestamp:
    """When the last overpass of a box was due that its coverage holds whole; or NaT."""
    grid, looked = fires.grid.over(box), fires.coverage.over(box).max()
    if not np.isfinite(looked):
        return pd.NaT
    lon, _ = grid.lonlat(grid.height // 2, grid.width // 2)
    return last_overpass(pd.Timestamp(times_of(looked - SPREAD)), [lon])[0].floor("min")


@dataclass(frozen=True)
class DataState:
    """How far a scene's data can be relied on at present."""

    present: pd.Timestamp  # to which ages count
    end: pd.Timestamp  # when VIIRS last saw the area
    are_old: bool  # whether they end over a day before the present, wherever they are of
    cover_the_area: bool
    unseen_share: float  # of the area, with no look in the last day

    @classmethod
    def of(
        cls,
        areas: Mapping[TrackedFires, Box],
        present: pd.Timestamp,
        last_row: pd.Timestamp,
        files_end: pd.Timestamp,
        are_old: bool,
        cover_the_area: bool,
    ) -> DataState:
        """The state of the area that each region shows, given the last row in or near it.

        Where nothing burns there are no rows, so an overpass that was due counts too.
        """
        looks = [is_stale(fires.coverage.over(box), fires.now) for fires, box in areas.items()]
        unseen = float(np.concatenate(looks, axis=None).mean())
        passes = [last_pass(fires, box) for fires, box in areas.items() if box != fires.grid.box]
        end = pd.Series([last_row, *passes]).max()
        return cls(present, pd.Series([end, files_end]).min(), are_old, cover_the_area, unseen)

    def states(self, fires: pd.DataFrame) -> pd.DataFrame:
        """Incidents with their `state` at present, and whether their growth is current.

        On old data the state is unknown, whatever the status was, unless scans see the fire.
        """
        scanned = fires.get("last_geostationary", pd.Series(pd.NaT, fires.index))
        is_scanned = scanned >= self.present - FRESH_SCANS * HOUR
        is_lost = self.are_old & (fires["status"] != "out") & ~is_scanned
        state = fires["status"].mask(is_lost, "unknown")
        looked = hours_of(fires["last_look"]).fillna(-np.inf)
        is_seen = ~is_stale(looked, hours_of(self.present)) & (state != "unconfirmed")
        return fires.assign(state=state, growth_is_current=is_seen & (state != "unknown"))

    def are_stale(self, going: pd.Series) -> bool:
        """Whether too little is known to say what is burning, given the going fires' states."""
        unknown = (going == "unknown").mean() if len(going) else self.unseen_share
        return self.are_old or bool(unknown >= MOSTLY)
