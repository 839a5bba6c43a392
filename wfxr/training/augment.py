"""Other ways in which the same fire could have been seen."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wfxr.cube.space.box import Box
from wfxr.cube.variables import WIND, Variable
from wfxr.cube.windows.survey import Survey
from wfxr.cube.windows.window import Window
from wfxr.sources.firms.gridding import grid_points
from wfxr.sources.firms.wildfires import DetectedFire

WIND_ERROR = np.array([0.7, 0.9, 1.1, 1.4], "float32")  # m/s in each component, by span


def turn(window: Window, *, mirror: bool, quarters: int) -> Window:
    """Mirror east and west if asked, then turn clockwise by `quarters` right angles."""
    survey, sign, quarters = window.survey, -1 if mirror else 1, possible(window, quarters)

    def moved(maps: np.ndarray) -> np.ndarray:
        return np.rot90(maps[..., ::sign], -quarters, (-2, -1))

    def turned(maps: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        maps = {name: moved(values) for name, values in maps.items()}
        return _turn_directions(maps, window.variables, sign, 90 * quarters)

    longitude = moved(window.longitude)
    rows, cols = (
        np.arange(size) % n for size, n in zip(window.box.shape, longitude.shape[1:], strict=True)
    )
    forcing = turned({name: survey.in_pixels(values) for name, values in survey.forcing.items()})
    survey = Survey(survey.squares, longitude, sign * moved(window.true_north), rows, cols, forcing)
    return replace(window, layers=turned({k: window[k] for k in window.layers}), survey=survey)


def possible(window: Window, quarters: int) -> int:
    """Only half turns, if one component of a vector lacks the other to be turned into."""
    names = {*window.layers, *window.survey.forcing}
    lone = any(window.variables[name].partner not in {None, *names} for name in names)
    return quarters - quarters % 2 if lone else quarters


def redraw(
    fire: DetectedFire,
    days: range,
    box: Box,
    issued: float,
    satellites: np.ndarray,
    rng: np.random.Generator,
) -> Window:
    """The window gridded afresh from the points of some satellites: mirrored or not, at any
    angle, and at any shift within a pixel.
    """
    sign, angle = int(rng.choice([-1, 1])), rng.uniform(0, 360)
    sin, cos, half = np.sin(np.radians(angle)), np.cos(np.radians(angle)), box.height / 2
    rows, cols = box.within(fire.grid.box)
    points = fire.points[: fire.points.day.searchsorted(days.stop)]
    down, right = points.row - (rows.start + half), sign * (points.col - (cols.start + half))
    row, col = right * sin + down * cos, right * cos - down * sin
    row += half + rng.uniform(-0.5, 0.5)
    col += half + rng.uniform(-0.5, 0.5)
    near = (row >= 0) & (row < box.height) & (col >= 0) & (col < box.width)
    points = replace(points, row=row, col=col)[np.flatnonzero(near & satellites[points.satellite])]

    day = np.arange(days.start, days.stop) - fire.day_numbers.start
    known = day.clip(0, len(fire.days) - 1)
    count = (fire.at_work[known] & satellites).sum(axis=1) * (day == known)
    unseen = fire.unseen[known] | (count == 0)
    by_day = {
        "observed_until": np.where(count > 0, fire.coverage["observed_until"][known], 24),
        "missing_overpass": np.where(count > 0, fire.coverage["missing_overpass"][known], 0),
        "trusted_until": np.where(count > 0, fire.hours_trusted[known], 0),
        "satellite_count": np.where(count > 0, count, np.nan),
    }
    if np.isnan(fire.coverage["satellite_count"]).all():  # the file does not name them
        del by_day["satellite_count"]
    layers = {name: values.astype("float32")[:, None, None] for name, values in by_day.items()}
    maps = grid_points(points, days, box.shape, unseen[:, None])
    layers |= {name: sparse[:, :, :] for name, sparse in maps.items()}

    centre = Box(box.top + int(half), box.left + int(half), 1, 1)
    survey = Survey.of(fire.grid.over(centre), fire.forcing, issued).crop(box)
    forcing = _turn_directions(survey.forcing, fire.table, sign, angle)
    survey = replace(survey, true_north=sign * survey.true_north, forcing=forcing)
    return Window(layers, fire.table, days, box, survey, issued)


def some_satellites(at_work: np.ndarray, single: float, rng: np.random.Generator) -> np.ndarray:
    """One of those at work with probability `single`; otherwise two or more."""
    working = rng.permutation(np.flatnonzero(at_work))
    if len(working) < 2:
        return at_work if len(working) else np.ones_like(at_work)
    count = 1 if rng.random() < single else rng.integers(2, len(working) + 1)
    return np.isin(np.arange(len(at_work)), working[:count])


def with_wind_errors(window: Window, rng: np.random.Generator) -> Window:
    """As a forecast would have it: off by more the further ahead, and sometimes absent."""
    forcing = dict(window.survey.forcing)
    if not WIND.keys() <= forcing.keys():
        return window
    spans = np.arange(len(WIND_ERROR))
    known = spans < rng.choice([0, 1, 2, 3, 4], p=[0.15, 0.02, 0.02, 0.02, 0.79])
    for name in WIND:
        error = WIND_ERROR * (0.7 * rng.normal() + 0.7 * rng.normal(size=len(spans)))
        error = np.where(known, error, np.nan).astype("float32")
        forcing[name] = forcing[name] + error[:, None, None]
    return replace(window, survey=replace(window.survey, forcing=forcing))


def _turn_directions(
    maps: Mapping[str, np.ndarray], variables: Mapping[str, Variable], sign: int, angle: float
) -> dict[str, np.ndarray]:
    """The values after east is multiplied by `sign`, and all is turned clockwise by `angle`."""
    sin, cos = (np.float32(round(f(np.radians(angle)), 12)) for f in (np.sin, np.cos))
    turned = dict(maps)
    for name, values in maps.items():
        variable = variables[name]
        other = maps.get(variable.partner or "", 0)
        match variable.kind.turning:
            case "bearing":
                turned[name] = sign * values + angle
            case "axis":  # anticlockwise from east, and the same after a half turn
                axis = sign * values - angle
                turned[name] = axis - 180 * np.floor(axis / 180 + 0.5)  # many times quicker than %
            case "eastward":
                turned[name] = sign * values * cos + other * sin
            case "northward":
                turned[name] = values * cos - sign * other * sin
    return turned
