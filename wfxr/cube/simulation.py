"""A synthetic fire, for demos and tests. It is plausible, and nothing more."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from wfxr.cube import noise
from wfxr.cube.clock import Day, parse_day
from wfxr.cube.covariates import slope_and_aspect
from wfxr.cube.schema import DIMS
from wfxr.cube.space.grid import PIXEL, Grid
from wfxr.cube.variables import ATTRS
from wfxr.errors import InputError

STEPS_A_DAY = 6  # of spread, each day
NEIGHBOURS = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]
NIGHT_UTC, AFTERNOON_UTC = 9.5, 21.0  # hours of the overpasses in California
# From bare to lush: barren, grassland, open shrubland, woody savanna, needleleaf forest.
COVER, COVER_EDGES, FUEL = [16, 10, 7, 8, 1], [-0.9, -0.45, 0.0, 0.45], [0.02, 1.3, 0.6, 1.0, 0.8]


def simulate(
    seed: int = 0, *, days: int = 12, size: int = 128, start: Day = "2021-08-01"
) -> xr.Dataset:
    """Simulate a fire that spreads with wind, slope and fuel.

    Args:
        seed: Each has a landscape and weather of its own.
        days: How many it burns for.
        size: Pixels a side.
        start: The first day.

    Returns:
        A cube with all WSTS's variables. Its attribute `simulated` follows it into every product
        and picture.

    Examples:
        >>> wfxr.simulate(seed=0, days=3, size=32).active_fire.shape
        (3, 32, 32)
    """
    if days < 1 or size < 16:
        raise InputError(f"A simulation needs a day and 16 pixels, not {days} and {size}.")
    rng, pixels = np.random.default_rng(seed), np.arange(size)

    def field(key: int, roughness: float, scales: range = range(1, 7)) -> np.ndarray:
        return noise.fractal((seed, key), pixels, pixels, roughness=roughness, scales=scales)

    # Each seed has its own ground, near the middle of UTM zone 10.
    row, col = divmod(seed % 60, 3)
    grid = Grid("EPSG:32610", (1100 + 160 * col) * PIXEL, (14000 - 160 * row) * PIXEL, size, size)
    elevation = np.maximum(1400 + 600 * field(0, 0.8), 0)
    slope, aspect = slope_and_aspect(np.pad(elevation, 1, mode="edge"), grid)
    green = field(1, 0.4)
    cover = np.digitize(green, COVER_EDGES)
    wind_from = (rng.uniform(0, 360) + np.cumsum(rng.normal(0, 55, days))) % 360
    wind_speed, warmth = rng.gamma(6, 0.65, days), np.cumsum(rng.normal(0, 1.5, days))
    ignited = _spread(np.take(FUEL, cover), elevation, wind_from, wind_speed, rng)

    age = np.arange(1, days + 1)[:, None, None] - ignited  # days, at the end of each day
    probability = np.where(age > 0, np.where(age <= 1, 0.85, 0.25 * (age <= 2)), 0)
    burning = rng.random(age.shape) < probability
    scar = age > 1

    def daily(values: np.ndarray) -> np.ndarray:
        return values[:, None, None]

    ndvi = np.clip(5000 + 2000 * green, 500, 9000) * np.where(scar, 0.4, 1)
    hottest = 308 + daily(warmth) - 0.0065 * elevation
    humidity = daily(np.clip(0.006 - 0.0002 * warmth, 0.001, None))
    heading = np.radians(wind_from + 180)
    maps = {
        "active_fire": burning,
        "detection_time": np.where(burning, np.where(age < 0.6, AFTERNOON_UTC, NIGHT_UTC), np.nan),
        "reflectance_m11": 2200 - 0.2 * ndvi + 6000 * burning,
        "reflectance_i2": 1500 + 0.2 * ndvi,
        "reflectance_i1": 1400 - 0.12 * ndvi,
        "ndvi": ndvi,
        "evi2": 0.55 * ndvi,
        "precipitation": 0,
        "wind_speed": daily(wind_speed) * (1 + 0.1 * field(2, 1, range(5, 7))),
        "wind_direction": daily(wind_from),
        "min_temperature": hottest - 14,
        "max_temperature": hottest,
        "energy_release_component": 75 + 2 * daily(warmth),
        "specific_humidity": humidity,
        "slope": slope,
        "aspect": aspect,
        "elevation": elevation,
        "drought_index": -3 + field(3, 1, range(5, 7)),
        "land_cover": np.take(COVER, cover),
        "forecast_precipitation": 0,
        "forecast_wind_speed": daily(0.5 * wind_speed),
        "forecast_wind_direction": daily(np.degrees(np.arctan(np.cos(heading) / np.sin(heading)))),
        "forecast_temperature": hottest - 280,
        "forecast_specific_humidity": humidity,
    }
    full = {name: np.broadcast_to(values, age.shape) for name, values in maps.items()}
    variables = {name: (DIMS, full[name].astype("float32"), dict(ATTRS[name])) for name in maps}
    time = pd.date_range(parse_day(start), periods=days)
    label = {"name": f"simulated_{seed}", "simulated": f"by wfxr.simulate(seed={seed})"}
    return grid.label(xr.Dataset(variables, {"time": time}, {**label, "source": "a simulation"}))


def _spread(
    fuel: np.ndarray,
    elevation: np.ndarray,
    wind_from: np.ndarray,
    wind_speed: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """When each pixel catches fire, in days from the start; infinity if it never does."""
    ignited = np.full(fuel.shape, np.inf)
    middle = np.s_[len(fuel) * 3 // 8 : len(fuel) * 5 // 8]
    row, col = divmod(ndimage.uniform_filter(fuel, 7)[middle, middle].argmax(), len(fuel[middle]))
    ignited[middle, middle][max(row - 1, 0) : row + 2, max(col - 1, 0) : col + 2] = 0
    for step in range(1, STEPS_A_DAY * len(wind_from)):
        now = step / STEPS_A_DAY
        day = max(step - STEPS_A_DAY // 2, 0) // STEPS_A_DAY  # wind blows noon to noon
        alight = np.pad((ignited < now) & (ignited >= now - 1.5), 1)
        heights, hazard = np.pad(elevation, 1, mode="edge"), np.zeros(fuel.shape)
        for dy, dx in NEIGHBOURS:  # fire that moves by dy rows south and dx columns east
            source = np.s_[1 - dy : 1 - dy + len(fuel), 1 - dx : 1 - dx + len(fuel)]
            downwind = np.cos(np.arctan2(dx, -dy) - np.radians(wind_from[day] + 180))
            climb = (elevation - heights[source]) / (PIXEL * np.hypot(dy, dx))
            hazard += alight[source] * np.exp(0.55 * wind_speed[day] * downwind + 5 * climb)
        catches = rng.random(fuel.shape) < 1 - np.exp(-0.06 * fuel * hazard)
        ignited[catches & np.isinf(ignited)] = now
    return ignited
