"""Geostationary detections, with where and when the satellites looked."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

SCAN = pd.Timedelta(minutes=5)  # for which a scan covers its area
JITTER = pd.Timedelta(minutes=1)  # by which the next may start late
ROW_TYPES = {"time": "M8[ns]", "lon": "f8", "lat": "f8", "frp": "f8", "satellite": "str"}


@dataclass(frozen=True, eq=False)
class Scans:
    """What is not covered is unknown, and never "no fire".

    Attributes:
        rows: `time` (UTC, of the scan's start), `lon`, `lat`, `frp` (MW or NaN) and `satellite`,
            in order of time.
        covered: `start`, `end` and `area`, a shape in degrees within -180 to 180. They may overlap.
        name: The source, without its secrets.
        notes: What an analyst should know.
    """

    rows: pd.DataFrame
    covered: pd.DataFrame
    name: str
    notes: list[str] = field(default_factory=list)


def in_order(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reindex(columns=list(ROW_TYPES)).astype(ROW_TYPES)
    return rows.sort_values("time", kind="stable", ignore_index=True)


def spans(starts: ArrayLike, ends: ArrayLike, area: shapely.Geometry) -> pd.DataFrame:
    """Periods in order, with those that follow each other merged."""
    starts, ends = np.asarray(starts, "M8[ns]"), np.asarray(ends, "M8[ns]")
    first, last = np.ones(len(starts), bool), np.ones(len(starts), bool)
    first[1:] = last[:-1] = starts[1:] > ends[:-1] + JITTER.to_timedelta64()
    areas = np.full(first.sum(), area, object)
    return pd.DataFrame({"start": starts[first], "end": ends[last], "area": areas})
