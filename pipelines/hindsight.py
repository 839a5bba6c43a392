"""What VIIRS went on to map, by which `replay.py` scores events."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import wfxr
from wfxr.cube.clock import HOUR, end_of_data
from wfxr.fires.evidence import DETECTED, SAME_HEAT_KM
from wfxr.fires.perimeters import burned_pixels
from wfxr.fires.tracked import pixels_of, tracked
from wfxr.fires.tracking import positions
from wfxr.sources.detections.live import LATENCY

# A fire-day starts at this UTC hour. In North America's west, the night's rows have then arrived.
DAY_STARTS = 15
LARGE_KM2, FOLLOWED_KM2, REAL_KM2 = 5, 2, 1
BEFORE, AFTER = 120, 24  # hours round an event, within which VIIRS's rows can be of its fire
OVERPASS_ROWS = 50  # within a day, from which VIIRS is taken to have looked


class Hindsight:
    """The wildfires of a whole file, tracked once. Times are hours since 1970."""

    def __init__(self, path, box):
        cube = wfxr.open_firms(path, box)
        fires = tracked(cube, end_of_data(cube)).compute()
        self.every_row = fires.rows(DETECTED)
        self.rows = self.every_row[~self.every_row["static"]].sort_values("time", kind="stable")
        self.by_fire, self.pixel_km2 = dict(iter(self.rows.groupby("fire"))), fires.pixel_km2
        self._area = cache(self._area)

    def fire_at(self, lon, lat, time, before=BEFORE):
        """The fire that was burning at each place at about one time; or -1."""
        rows = self.rows[self.rows["time"].between(time - before, time + AFTER)]
        tree = KDTree(positions(rows["lon"], rows["lat"]))
        _, nearest = tree.query(positions(lon, lat), distance_upper_bound=SAME_HEAT_KM)
        return np.append(rows["fire"], -1)[nearest]

    def area(self, fire, time):
        """The km² inside a fire's perimeter, by the overpasses up to a time."""
        if fire not in self.by_fire:
            return 0
        return self._area(fire, self.by_fire[fire]["time"].searchsorted(time, "right"))

    def _area(self, fire, rows):
        return len(burned_pixels(pixels_of(self.by_fire[fire][:rows]))) * self.pixel_km2[fire]

    def has_looked(self, time):
        """Whether the file has an overpass in the day after a time."""
        return self.rows["time"].between(time, time + AFTER, "right").sum() >= OVERPASS_ROWS

    def large_days(self, starts):
        """Each `fire` that added `LARGE_KM2` in the day from a `start`, with where it lay and when
        the rows that showed so had `arrived`.
        """
        found = []
        for start in starts:
            day = self.rows[self.rows["time"].between(start, start + 24, "right")]
            for fire, own in day.groupby("fire"):
                if len(own) < LARGE_KM2:  # a row adds far less than 1 km²
                    continue
                enough = self.area(fire, start) + LARGE_KM2
                if self.area(fire, start + 24) >= enough:
                    time = next(t for t in own["time"].unique() if self.area(fire, t) >= enough)
                    place = own["lon"].mean(), own["lat"].mean()
                    found.append((fire, start, time + LATENCY / HOUR, *place))
        return pd.DataFrame(found, columns=["fire", "start", "arrived", "lon", "lat"])

    def scores(self, events, days):
        """The three shares and the lead, for events with a `kind`, `time` and `fire` of ours."""
        pairs = days.merge(events, on="fire").query("start <= time < arrived")
        leads = (pairs["arrived"] - pairs["time"]).groupby([pairs["fire"], pairs["start"]]).max()
        seen = [event for event in events.itertuples() if self.has_looked(event.time)]
        grew = [
            self.area(run.fire, run.time + AFTER) - self.area(run.fire, run.time) >= FOLLOWED_KM2
            for run in seen
            if run.kind == "run"
        ]
        real = [self.area(e.fire, e.time + AFTER) >= REAL_KM2 for e in seen if e.kind == "new_fire"]
        return {
            "large fire-days told ahead": share(len(leads), len(days)),
            "median lead, hours": round(leads.median(), 1),
            f"runs followed by {FOLLOWED_KM2} km²": share(sum(grew), len(grew)),
            f"new fires of {REAL_KM2} km²": share(sum(real), len(real)),
        }


def share(count, total):
    return f"{count} of {total} ({count / total:.0%})" if total else "none"
