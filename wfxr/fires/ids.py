"""A fire's id says when and where it was first detected, as text or packed into one number.

The number is under 2**53, so it survives the floats that `where` and `rio.clip` turn it into.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

NO_FIRE = 0
SPELLED = re.compile(r"(\d{8}|undated)_[\d.]+[NS]_[\d.]+[EW]")
_DAY, _LATITUDE = 10**11, 400_000  # what a day, and a thousandth of a degree north, add to an id
_DAYS_TO_1970 = 40_000  # so that every id from 1861 to 2106 lies between 10**12 and 2**53
_WIDE = 10**6  # the room for each of latitude and longitude in the ids of formats 2 and 3


def packed(day: ArrayLike, lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """The ids of first detections. Days count from 1970, and 0 stands for no date."""
    north, east = np.rint(1000 * np.array([lat, lon], "float32").astype(float)).astype("int64")
    return _joined(np.asarray(day).astype("int64"), north + 90_001, east + 180_000)


def spelled(ids: ArrayLike) -> list[str]:
    """Each id as text, such as `20210714_39.871N_121.389W`; empty for `NO_FIRE`."""
    day, (lons, lats) = _parts(ids)[0], places(ids)
    dates = np.where(day == 0, "undated", np.datetime_as_string(day.astype("M8[D]"))).tolist()
    return [
        f"{date.replace('-', '')}_{abs(lat):.3f}{'NS'[lat < 0]}_{abs(lon):.3f}{'EW'[lon < 0]}"
        if lat >= -90
        else ""
        for date, lat, lon in zip(dates, lats.tolist(), lons.tolist(), strict=True)
    ]


def places(ids: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The longitudes and latitudes at which the fires were first detected."""
    _, north, east = _parts(ids)
    return east / 1000 - 180, (north - 90_001) / 1000


def parsed(text: str) -> int:
    """The id that is `spelled` so."""
    date, lat, lon = text.split("_")
    day = 0 if date == "undated" else (pd.Timestamp(date) - pd.Timestamp(0)).days
    north, east = (float(part[:-1]) * (-1 if part[-1] in "SW" else 1) for part in (lat, lon))
    return int(packed(day, east, north))


def from_raster(values: np.ndarray) -> np.ndarray:
    """The ids that a `fire_id` holds. It may be of floats, with NaN, or of a wider format."""
    ids = np.nan_to_num(values).clip(min=NO_FIRE).astype("int64")
    is_wide = (ids > 2**53) | ((ids > NO_FIRE) & (ids < _WIDE**2))
    rest, east = np.divmod(ids[is_wide], _WIDE)
    ids[is_wide] = _joined(*np.divmod(rest, _WIDE), east)
    return ids


def seeds(ids: np.ndarray) -> np.ndarray:
    """What each fire's members are drawn with. A stored outlook's members never change."""
    day, north, east = _parts(ids)
    return np.where(ids == NO_FIRE, 0, (day * _WIDE + north) * _WIDE + east)


def _joined(day: np.ndarray, north: np.ndarray, east: np.ndarray) -> np.ndarray:
    return (day + _DAYS_TO_1970) * _DAY + north * _LATITUDE + east


def _parts(ids: ArrayLike) -> tuple[np.ndarray, ...]:
    day, place = np.divmod(np.asarray(ids, "int64"), _DAY)
    return day - _DAYS_TO_1970, *np.divmod(place, _LATITUDE)
