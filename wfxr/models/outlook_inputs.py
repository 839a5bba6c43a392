"""The channels that the outlook network reads, for any hour of issue."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from wfxr.cube.clock import NIGHT
from wfxr.cube.detections import Detections
from wfxr.cube.environment import built_up, water
from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.environment.geostationary import FRESH_SCANS, LATENCY, SCAN, TYPICAL_MW
from wfxr.cube.variables import DETECTIONS, ENVIRONMENT, WIND
from wfxr.cube.windows.overpasses import STEP, unseen_share
from wfxr.cube.windows.window import Window

VARIABLES = (
    DETECTIONS,
    ENVIRONMENT,
    "active_fire",
    "detection_time",
    "observed_until",
    "missing_overpass",
    "satellite_count",
    *WIND,
)
BURNED = "burned"  # the layer that is 1 inside the perimeter of a fire that is not out
MOVED = "moved"  # and on a front whose clock was put forward, past hours that were not seen
SPANS = len(HORIZONS)
STEPS = 10  # of twelve hours, for which a detection can throw fire
NEAR = 12  # pixels from a detection, within which the U-Net speaks
SCAN_SPANS = np.array([0, 1, 2.5, 4.5, 8, 12, 24])  # hours back from the last scan that is out
SCAN_BLUR = 2.1  # pixels: 0.8 km
_SIZES = {
    # Only the built-in physics reads these four.
    "south": SPANS,  # whither the wind blows, in m/s; exactly 0 if it is not known
    "east": SPANS,
    "away": 2,  # the direction from the fire, south and east
    "built_up": 2,  # km into a town, from dark ground or the front; whether it is dense
    "front": 1,  # the pixels that can throw fire
    "nearness": 1,  # to those: from 1 down to 0 at `NEAR`
    "fire": STEPS,
    "count": 4,  # of detections in each step, shared among the pixels round their exact places
    "power": 6,  # summed over each step
    "burned": 1,
    "ages": 5,  # of each pixel's first and last detection, at several scales
    "scans": len(SCAN_SPANS),  # mean power in each span, and since VIIRS last passed
    "scanned": 3,
    "unseen": 4,
    "water": 2,  # on a shore; open
    "imagery": 4,
    "clock": 5,
    "satellites": 3,
}
_ENDS = np.cumsum(list(_SIZES.values())).tolist()
CHANNELS = {name: slice(end - _SIZES[name], end) for name, end in zip(_SIZES, _ENDS, strict=True)}
COUNT, PHYSICS = _ENDS[-1], CHANNELS["front"].start


def front_rows(window: Window) -> tuple[Detections, Detections]:
    """The rows that can throw fire: VIIRS's, and the geostationary ones."""
    assert window.detections is not None and window.geostationary is not None
    scans = window.geostationary.until(window.issued - LATENCY)
    return (
        window.detections.until(window.issued).since(window.issued - STEPS * STEP + 1e-4),
        scans.since(window.issued - FRESH_SCANS),
    )


def encode(history: Window, spare: int = 0, *, carries_on: bool = True) -> np.ndarray:
    """(channel, y, x), with `spare` empty channels at the end.

    With `carries_on`, the scans' power goes on through a silence as it was last seen.
    """
    x = np.zeros((COUNT + spare, *history.box.shape), "float32")
    channels = _Channels(x.transpose(1, 2, 0), history)
    channels.add_clock()
    channels.add_detections()
    channels.add_ground()
    channels.add_scans(carries_on)
    channels.add_wind()
    return x


@dataclass(frozen=True)
class _Channels:
    x: np.ndarray  # (y, x, channel)
    history: Window

    def __getitem__(self, name: str) -> np.ndarray:
        return self.x[..., CHANNELS[name]]

    def __setitem__(self, name: str, maps: list[np.ndarray] | np.ndarray) -> None:
        """Each map is (y, x), or broadcasts to that."""
        for plane, values in zip(self[name].transpose(2, 0, 1), maps, strict=True):
            plane[...] = values

    def add_clock(self) -> None:
        history = self.history
        assert history.detections is not None
        # The night's overpass is at an angle of 0.
        phase = np.radians(15 * (history.issued % 24 - NIGHT) + np.nan_to_num(history.longitude[0]))
        waves = [wave(turns * phase) for turns in (1, 2) for wave in (np.sin, np.cos)]
        self["clock"] = [*waves, np.clip(4 * waves[0], -1, 1)]
        # The last day's count could rest on rows that are still to come.
        count = history["satellite_count"][-2:][0]
        passes = np.array(history.detections.every_overpass)
        self["satellites"] = [
            np.nan_to_num(np.minimum(count, 3) - 1) / 2,
            np.isfinite(count),
            passes,
        ]
        if (unseen := unseen_share(history, np.arange(STEPS))).any():
            self["unseen"] = [*unseen[:2], unseen[2:4].mean(axis=0), unseen[4:].mean(axis=0)]
            if (moved := history[MOVED][-1] > 0).any():
                self["unseen"][ndimage.maximum_filter(moved, 2 * NEAR + 1), 2:] = 0  # but a day

    def add_detections(self) -> None:
        history, (recent, scans) = self.history, front_rows(self.history)
        assert history.detections is not None
        _, row, col = history.index_of(recent)
        step = (np.maximum(history.issued - recent.time, 0) // STEP).astype(int)
        self["fire"][row, col, step] = 1
        self["front"][row, col] = self["front"][history.index_of(scans)[1:]] = 1
        if self["front"].any():
            distance = ndimage.distance_transform_edt(self["front"][..., 0] == 0)
            self["nearness"] = [np.maximum(1 - distance / NEAR, 0)]
            rows, cols = np.floor(history.places).astype(int)
            self["built_up"] = built_up.in_town(history.environment.grid, rows, cols, distance)

        fresh = step < _SIZES["count"]
        self["count"][...] = np.log1p(2 * self._shared(recent[fresh], step[fresh], 1, 4))
        own = np.flatnonzero((step < _SIZES["power"]) & (recent.frp >= 0))
        at, power = (row[own], col[own], step[own]), self["power"]
        np.add.at(power, at, recent.frp[own])
        power[at] = 0.2 + np.log1p(power[at]) / 3

        burned = history[BURNED][-1] > 0
        self["burned"] = [burned]
        _, row, col = history.index_of(rows := history.detections)
        age = np.maximum(history.issued - rows.time, 0)
        own = np.broadcast_to(burned, history.box.shape)[row, col] | (age < STEPS * STEP)
        first, last = np.zeros(history.box.shape), np.full(history.box.shape, np.inf)
        np.maximum.at(first, seen := (row[own], col[own]), age[own])
        np.minimum.at(last, seen, age[own])
        first, last = first[seen], last[seen]
        fading = [first / 24, first / 240, last / 12, last / 72, 0 * last]
        self["ages"][seen] = np.exp(-np.column_stack(fading))

    def add_ground(self) -> None:
        environment, (y, x) = self.history.environment, self.history.places
        wet = water.WATER.at(environment.grid, np.floor(y).astype(int), np.floor(x).astype(int))
        self["water"] = [wet == water.SHORE, wet == water.OPEN_WATER]
        if environment.imagery is not None:
            red, green, blue = np.log(environment.imagery.at(*environment.lonlat(y, x)) + 8)
            maps = [
                1.5 * ((red + green + blue) / 3 - 4),
                4 * (green - red - 0.1),
                3 * (green - blue - 0.6),
            ]
            self["imagery"] = [*np.nan_to_num(maps).clip(-4, 4), np.isfinite(red)]

    def add_scans(self, carries_on: bool) -> None:
        history, coverage = self.history, self.history.environment.scans
        if coverage is None or history.geostationary is None:
            return
        end, back = history.issued - LATENCY, np.arange(round(SCAN_SPANS[-1] / SCAN)) * SCAN
        cells = (at[4::8, 4::8] for at in history.places)
        scanned = coverage.scanned(end - back + 1e-4, *history.environment.lonlat(*cells))
        starts = back.searchsorted(SCAN_SPANS[:-1] - 1e-4)
        counts = np.add.reduceat(scanned, starts, dtype="float32").repeat(8, 1).repeat(8, 2)
        if not counts.any():
            return
        silent = scanned.argmax(axis=0).repeat(8, 0).repeat(8, 1) * SCAN * carries_on  # hours
        hours = np.add.reduceat(counts, [0, 1, 4]) * SCAN
        hours += np.diff(np.minimum(SCAN_SPANS[[0, 1, 4, -1], None, None], silent), axis=0)
        self["scanned"] = hours / np.diff(SCAN_SPANS[[0, 1, 4, -1]])[:, None, None]

        rows = history.geostationary.until(end).since(end - SCAN_SPANS[-1] + 1e-3)
        if not len(rows):
            return
        spans = SCAN_SPANS.searchsorted(end - rows.time + 1e-3, "right") - 1
        power, unmapped = np.nan_to_num(rows.frp, nan=TYPICAL_MW), len(SCAN_SPANS) - 1
        sums = self._shared(rows, spans, power, unmapped + 1)
        sums[..., :unmapped] /= np.maximum(counts, 1).transpose(1, 2, 0)
        # What has burned since VIIRS last passed, in units of three hours' scans.
        since = (history.issued + rows.lon / 15 - NIGHT) % STEP
        if carries_on:  # an overpass that was lost, or has not arrived, has mapped nothing
            since += STEP * (self["unseen"][*history.index_of(rows)[1:], 0] > 0.5)
        later = np.flatnonzero(history.issued - rows.time < since)
        sums[..., unmapped] = self._shared(rows[later], 0, power[later] * SCAN / 3, 1)[..., 0]
        for span in reversed(range(SCAN_SPANS.searchsorted(silent.max(), "right") - 1)):
            np.copyto(sums[..., span], sums[..., span + 1], where=silent >= SCAN_SPANS[span + 1])
        sums[..., unmapped] += sums[..., 0] * silent / 3
        blurred = ndimage.gaussian_filter(sums, SCAN_BLUR, mode="constant", radius=6, axes=(0, 1))
        self["scans"][...] = np.log1p(blurred * (2 * np.pi * SCAN_BLUR**2 / 25)) / 2

    def add_wind(self) -> None:
        coarse = self.history.coarse
        if not WIND.keys() <= coarse.forcing.keys() or np.isnan(coarse.forcing["u10"]).all():
            return
        # A trace of wind keeps a calm from being taken for none that is known.
        u, v, north = (
            coarse.forcing["u10"] + 1e-6,
            coarse.forcing["v10"],
            np.radians(coarse.true_north),
        )
        self["east"] = coarse.in_pixels(np.nan_to_num(u * np.cos(north) + v * np.sin(north)))
        self["south"] = coarse.in_pixels(np.nan_to_num(u * np.sin(north) - v * np.cos(north)))
        recent = self["front"][..., 0] * (0.1 + self["ages"][..., 2] + self["scans"][..., -1])
        heat, *slopes = (
            ndimage.gaussian_filter(recent, 3, order, mode="constant", radius=NEAR)
            for order in ((0, 0), (1, 0), (0, 1))
        )
        self["away"] = -np.array(slopes) / (np.hypot(*slopes) + heat / 20 + 1e-12)

    def _shared(
        self, rows: Detections, channel: np.ndarray | int, values: np.ndarray | float, count: int
    ) -> np.ndarray:
        """(y, x, channel): the values summed, each shared among its four nearest pixels."""
        box = self.history.box
        y, x = rows.y - box.top + 0.5, rows.x - box.left + 0.5  # on a map with a rim
        corner, down, right = y.astype(int) * (box.width + 2) + x.astype(int), y % 1, x % 1
        at = np.add.outer([0, 1, box.width + 2, box.width + 3], corner) * count + channel
        shares = [a * b * values for a in (1 - down, down) for b in (1 - right, right)]
        sums = np.bincount(at.ravel(), np.ravel(shares), (box.height + 2) * (box.width + 2) * count)
        return sums.reshape(box.height + 2, box.width + 2, count)[1:-1, 1:-1].astype("float32")
