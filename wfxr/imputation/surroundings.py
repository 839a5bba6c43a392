"""What the rest of the record says of each cell in one month.

Two kinds of evidence: the cell's normals, from other years; and how far this season, here and
nearby, has run above or below the normals.
"""

from functools import lru_cache

import numpy as np

from wfxr.imputation.record import Record

SEASON_MONTHS = 6  # either side, that count as this season and never towards its normals
FLOOR = np.array([[0.1, 0.1, 0.2, 0.03], [0.1, 0.2, 0.03, 0.01]], "float32")[..., None, None]
CHANNELS = 172


def surroundings(
    record: Record, step: int, visible: np.ndarray, rng: np.random.Generator | None = None
) -> np.ndarray:
    """The evidence, as (channel, y, x). Of the month itself, only `visible` is read.

    In training, `rng` leaves years and cells out. A mean of all other years would otherwise
    give the year that it lacks away.
    """
    history, lag = _history(record), record.months - record.months[step]
    season, others = np.flatnonzero(np.abs(lag) <= SEASON_MONTHS), np.abs(lag) > SEASON_MONTHS
    now, own = history[season], lag[season] == 0
    now[own] = _summaries(visible)
    known = np.ones(record.region.shape, "float32")
    if rng:
        others &= (rng.random(np.ptp(record.years) + 1) > 0.15)[record.years - record.years.min()]
        known[rng.random(known.shape) < 0.02] = 0
        now[~own] *= known
    apart = np.abs((lag - np.append(lag[season], 0)[:, None] + 6) % 12 - 6)  # in the calendar
    whole_year, lately = np.ones(len(lag)), _bell(apart[-1], 2) * 0.6 ** (np.abs(lag) / 12 - 1)
    kernels = [*_bell(apart[:-1], 0.55), _bell(apart[-1], 1.5), whole_year, lately]
    totals = np.tensordot((np.array(kernels) * others).astype("float32"), history, 1) * known
    nearby = _blur(totals, 1.0)
    nearby = nearby[:, :, 1:] / (nearby[:, :, :1] + 0.1)
    normals = (totals[:, :, 1:] + nearby) / (totals[:, :, :1] + 1)  # (kernel, variable, summary)
    usual = np.append(own.argmax(), [-3, -2, -1])
    maps = [np.log(normals[usual] + FLOOR / 4), np.log(nearby[usual[0]] + FLOOR / 4)]
    maps += [np.log1p(totals[usual[0], :, 0]) - 3]

    seen, expected = now[:, :, 1:], now[:, :, :1] * normals[:-3]
    lags = lag[season]
    periods = [
        (own, (0, 0.8, 1.6, 4, 12)),  # months, and radii in cells
        (lags == -1, (0, 1.2)),
        (lags == 1, (0, 1.2)),
        (~own, (0, 1.2, 4)),
    ]
    for months, radii in periods:
        sums = np.stack([seen[months].sum(0), expected[months].sum(0)])
        for radius in radii:
            got, due = np.log(_blur(sums, radius) + 4 * FLOOR)
            maps += [2 * (got - due), due[:, 1]]
    maps += [np.log(now[own][0, :, 1:] + FLOOR), now[own][0, :, 0]]
    return np.concatenate([part.reshape(-1, *record.region.shape) for part in maps])


def _summaries(values: np.ndarray) -> np.ndarray:
    """From (..., variable, y, x) to (..., variable, summary, y, x); the first says it was seen."""
    cnt, ba = np.moveaxis(np.nan_to_num(values), -3, 0)
    seen = np.moveaxis(~np.isnan(values), -3, 0)
    of_cnt = [seen[0], cnt > 0, np.log1p(cnt), cnt, cnt > 10]
    of_ba = [seen[1], ba > 5, np.log1p(ba), ba > 100, ba > 1500]
    return np.stack([np.stack(of, -3, dtype="float32") for of in (of_cnt, of_ba)], -4)


@lru_cache(maxsize=1)
def _history(record: Record) -> np.ndarray:
    return _summaries(record.values)


def _bell(distance: np.ndarray, width: float) -> np.ndarray:
    near = distance <= 4 * width  # the far tail would be denormal numbers, which are slow
    return np.exp(-0.5 * (distance / width) ** 2) * near


@lru_cache(maxsize=64)
def _smoother(size: int, radius: float) -> np.ndarray:
    return _bell(np.abs(np.arange(size) - np.arange(size)[:, None]), radius).astype("float32")


def _blur(maps: np.ndarray, radius: float) -> np.ndarray:
    """Weighted sums in which a cell itself counts once."""
    if not radius:
        return maps
    return _smoother(maps.shape[-2], radius) @ maps @ _smoother(maps.shape[-1], radius)


def weather(record: Record, step: int) -> np.ndarray:
    """The covariates; their departures from the month's normal; and those of the months before."""
    departures, lag = _departures(record), record.months - record.months[step]
    before = departures[(lag < 0) & (lag >= -3)].sum(0)
    return np.concatenate([record.covariates[step], 2 * departures[step], before])


@lru_cache(maxsize=1)
def _departures(record: Record) -> np.ndarray:
    departures = record.covariates.copy()
    for month in np.unique(record.months % 12):
        same = record.months % 12 == month
        departures[same] -= departures[same].mean(0)
    departures[:, :3] = 0  # place and time come first, and are no weather
    return departures
