"""Geostationary detections, with where and when the satellites looked."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from wfxr.cube.detections import UNTYPED

SCAN = pd.Timedelta(minutes=5)  # for which a scan covers its area
JITTER = pd.Timedelta(minutes=1)  # by which the next may start late
ROW_TYPES = {"time": "M8[ns]", "lon": "f8", "lat": "f8", "frp": "f8", "satellite": "str"}
# The satellite that held each post, the day from which it did not, and the one that took over.
POSTS = {
    "GOES-East": ("G16", pd.Timestamp("2025-04-07"), "G19"),
    "GOES-West": ("G17", pd.Timestamp("2023-01-10"), "G18"),
}


@dataclass(frozen=True, eq=False)
class Scans:
    """What is not covered is unknown, and never "no fire".

    Attributes:
        rows: `time` (UTC, of the scan's start), `lon`, `lat`, `frp` (MW or NaN), `satellite` and
            FIRMS's `type`, in order of time. A fire has one scan's rows for each five minutes.
        covered: `start`, `end` and `area`, a shape in degrees within -180 to 180. They may overlap.
        name: The source, without its secrets.
        notes: What an analyst should know.
    """

    rows: pd.DataFrame
    covered: pd.DataFrame
    name: str
    notes: list[str] = field(default_factory=list)


def at_post(post: str, times: pd.Series | pd.Timestamp) -> np.ndarray:
    """The satellite that was GOES-East or GOES-West at each time."""
    earlier, handover, later = POSTS[post]
    return np.where(times < handover, earlier, later)


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    kind = rows.get("type", UNTYPED)
    rows = rows.reindex(columns=list(ROW_TYPES)).astype(ROW_TYPES).assign(type=kind)
    return rows.sort_values("time", kind="stable", ignore_index=True)


def spans(starts: ArrayLike, ends: ArrayLike, area: shapely.Geometry) -> pd.DataFrame:
    """Periods in order, with those that follow each other merged."""
    starts, ends = np.asarray(starts, "M8[ns]"), np.asarray(ends, "M8[ns]")
    first, last = np.ones(len(starts), bool), np.ones(len(starts), bool)
    first[1:] = last[:-1] = starts[1:] > ends[:-1] + JITTER.to_timedelta64()
    areas = np.full(first.sum(), area, object)
    return pd.DataFrame({"start": starts[first], "end": ends[last], "area": areas})
