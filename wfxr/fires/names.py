"""A fire's id says when and where it was first detected, as text or packed into one number."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

NO_FIRE = 0
_PLACES = 10**6  # room for each of latitude and longitude, in thousandths of a degree


def packed(day: ArrayLike, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """Days count from 1970. Day 0 stands for a perimeter that has no date."""
    north, east = (np.rint(1000 * np.float32(degrees).astype(float)) for degrees in (lat, lon))  # type: ignore[arg-type]
    parts = np.array([day, north + 90_001, east + 180_000]).astype("int64")
    return (parts[0] * _PLACES + parts[1]) * _PLACES + parts[2]


def spelled(ids: ArrayLike) -> list[str]:
    """Such as `20210714_39.871N_121.389W`; empty for `NO_FIRE`."""
    rest, east = np.divmod(np.asarray(ids, "int64"), _PLACES)
    day, north = np.divmod(rest, _PLACES)
    dates = pd.to_datetime(day, unit="D").strftime("%Y%m%d").where(day != 0, "undated")
    return [
        f"{date}_{abs(lat):.3f}{'NS'[lat < 0]}_{abs(lon):.3f}{'EW'[lon < 0]}" if lat >= -90 else ""
        for date, lat, lon in zip(
            dates, ((north - 90_001) / 1000).tolist(), (east / 1000 - 180).tolist(), strict=True
        )
    ]


def parsed(name: str) -> int:
    """The inverse of `spelled`."""
    date, lat, lon = name.split("_")
    day = 0 if date == "undated" else pd.Timestamp(date).value // (86_400 * 10**9)
    north, east = (float(text[:-1]) * (-1 if text[-1] in "SW" else 1) for text in (lat, lon))
    return int(packed(day, east, north))
