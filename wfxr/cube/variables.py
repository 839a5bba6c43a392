"""The table of variables: each one's role, and how it is encoded, regridded and turned.

A variable that is not listed here describes itself by its attributes `role`, `kind` and `units`.
Nothing is guessed from the look of a name.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import xarray as xr

from wfxr.errors import CubeError


class Role(StrEnum):
    OBSERVED = "observed"  # seen with the fire: it is hidden and cut off with it
    STATIC = "static"  # a covariate that stays as it is
    FORCING = "forcing"  # a covariate that changes, whether or not the fire is seen
    COVERAGE = "coverage"  # says what was seen
    UNDECLARED = "undeclared"  # it may or may not give the fire away


@dataclass(frozen=True)
class Kind:
    """How values of one sort are treated."""

    encoding: Literal["continuous", "classes", "bearing", "axis", "solar_time", "missed_overpasses"]
    average: Literal["mean", "commonest", "angle"] = "mean"  # when regridded, and over a day
    turning: Literal["scalar", "bearing", "axis", "eastward", "northward"] = "scalar"


KINDS = {
    "continuous": Kind("continuous"),
    "classes": Kind("classes", "commonest"),
    "bearing": Kind("bearing", "angle", "bearing"),  # degrees clockwise from true north
    "axis": Kind("axis", "angle", "axis"),  # degrees anticlockwise from east, either way along
    "eastward": Kind("continuous", turning="eastward"),
    "northward": Kind("continuous", turning="northward"),
    "hour": Kind("solar_time"),  # of a detection, in UTC
    "until": Kind("missed_overpasses"),
}


def _described(long_name: str, units: str, **more: Any) -> dict[str, Any]:
    return {"long_name": long_name, "units": units, **more}


OBSERVATIONS = {
    "active_fire": _described("active fire: 1 burning, 0 seen and not burning, NaN not seen", "1"),
    "detection_time": _described("UTC hour of the day's last detection", "h", kind="hour"),
    "frp": _described("greatest fire radiative power of the day", "MW"),
    "night_time": _described("UTC hour of the first detection by night", "h", kind="hour"),
    "night_frp_share": _described("radiative power at night_time, as a share of frp", "1"),
    "afternoon_time": _described("UTC hour of the first detection by day", "h", kind="hour"),
    "afternoon_frp_share": _described("radiative power at afternoon_time, as a share of frp", "1"),
    "first_detection_time": _described("UTC hour of the day's first detection", "h", kind="hour"),
    "detection_longitude": _described("longitude of the day's first detection", "degree"),
    "detection_latitude": _described("latitude of the day's first detection", "degree"),
    "burn_day": _described("day of the first detection of all, counted from 1970-01-01", "1"),
}
# Beside maps, a model can ask for VIIRS's rows; and for water, imagery and geostationary rows.
DETECTIONS, ENVIRONMENT = "detection", "environment"
PLACE = ("detection_longitude", "detection_latitude")
# The time and the share of power of each overpass.
OVERPASSES = {
    "night": ("night_time", "night_frp_share"),
    "afternoon": ("afternoon_time", "afternoon_frp_share"),
}
_WHY_UNSEEN = "why the day is unseen, summed: 1 no night, 2 no afternoon, 4 no rows by its end"
COVERAGE = {
    "observed_until": _described("UTC hour up to which the day's data run", "h", kind="until"),
    "missing_overpass": _described(_WHY_UNSEEN, "1"),
    "trusted_until": _described("UTC hour up to which the day may serve as the truth", "h"),
    "satellite_count": _described("VIIRS satellites at work", "1"),
    "satellites_at_work": _described("the satellites at work, as one bit each", "1"),
    "observed": {"long_name": "1 where active_fire was seen, 0 where it was reconstructed"},
    "static_source": _described("heat source that stays put, such as industry", "1"),
}
MISSING_NIGHT, MISSING_AFTERNOON, EMPTY_DAY = 1, 2, 4
WIND = {
    "u10": _described("eastward wind at 10 m", "m s-1"),
    "v10": _described("northward wind at 10 m", "m s-1"),
}

LAND_COVER = (
    "evergreen_needleleaf_forest evergreen_broadleaf_forest deciduous_needleleaf_forest "
    "deciduous_broadleaf_forest mixed_forest closed_shrubland open_shrubland woody_savanna "
    "savanna grassland permanent_wetland cropland urban cropland_mosaic snow_and_ice barren water"
)
_GFS = "GFS forecast, for the image's own day, of"


def _bearing(of_what: str) -> dict[str, Any]:
    long_name = f"bearing that {of_what}, clockwise from true north"
    return _described(long_name, "degree", kind="bearing")


WSTS_COVARIATES = {
    "reflectance_m11": _described("VIIRS M11 (2.25 um) surface reflectance", "1e-4"),
    "reflectance_i2": _described("VIIRS I2 (near infrared) surface reflectance", "1e-4"),
    "reflectance_i1": _described("VIIRS I1 (red) surface reflectance", "1e-4"),
    "ndvi": _described("normalised difference vegetation index", "1e-4"),
    "evi2": _described("two-band enhanced vegetation index", "1e-4"),
    "precipitation": _described("total precipitation", "mm"),
    "wind_speed": _described("wind speed", "m s-1"),
    "wind_direction": _bearing("the wind blows from"),
    "min_temperature": _described("minimum temperature", "K"),
    "max_temperature": _described("maximum temperature", "K"),
    "energy_release_component": _described("energy release component", "1"),
    "specific_humidity": _described("specific humidity", "kg kg-1"),
    "slope": _described("slope", "degree"),
    "aspect": _bearing("the slope faces"),
    "elevation": _described("elevation", "m"),
    "drought_index": _described("Palmer drought severity index", "1"),
    "land_cover": _described(
        "MODIS IGBP land cover class",
        "1",
        kind="classes",
        flag_values=list(range(1, 18)),
        flag_meanings=LAND_COVER,
    ),
    "forecast_precipitation": _described(f"{_GFS} total precipitation", "mm"),
    "forecast_wind_speed": _described(f"{_GFS} wind speed", "m s-1"),
    "forecast_wind_direction": _described(
        f"{_GFS} the wind's axis",
        "degree",
        kind="axis",
        comment="Not a compass bearing: atan(v/u), -90 to 90 from east, with the quadrant lost.",
    ),
    "forecast_temperature": _described(f"{_GFS} temperature", "degC"),
    "forecast_specific_humidity": _described(f"{_GFS} specific humidity", "kg kg-1"),
}
# Round means and deviations for fires in the western US, which scale a variable with no statistics.
TYPICAL = {
    "frp": (0, 50),
    "reflectance_m11": (1900, 1100),
    "reflectance_i2": (2900, 1700),
    "reflectance_i1": (1800, 1900),
    "ndvi": (4200, 2200),
    "evi2": (2200, 1200),
    "precipitation": (0.5, 2),
    "wind_speed": (3.5, 1.5),
    "min_temperature": (283, 7),
    "max_temperature": (299, 8),
    "energy_release_component": (70, 20),
    "specific_humidity": (0.005, 0.002),
    "slope": (7, 7),
    "elevation": (1500, 800),
    "drought_index": (-2, 2),
    "forecast_precipitation": (10, 30),
    "forecast_wind_speed": (1.5, 1),
    "forecast_temperature": (18, 7),
    "forecast_specific_humidity": (0.005, 0.002),
}
ATTRS = OBSERVATIONS | COVERAGE | WIND | WSTS_COVARIATES
# The eastward and the northward component of each vector that needs no attributes.
VECTORS = {f"u{level}": f"v{level}" for level in ("", "grd", 10, "10m", 80, 100, 500, 700, 850)}
VECTORS["eastward_wind"] = "northward_wind"
_COMPONENTS = {east: {"kind": "eastward", "partner": north} for east, north in VECTORS.items()}
_COMPONENTS |= {north: {"kind": "northward", "partner": east} for east, north in VECTORS.items()}
_MAY_BE_OF_FIRE = re.compile("frp|radiative_power|detection", re.IGNORECASE)


@dataclass(frozen=True)
class Variable:
    name: str
    role: Role
    kind: Kind
    partner: str | None = None  # the other component of a vector

    @classmethod
    def of(
        cls, name: str, attrs: Mapping[Any, Any] | None = None, *, daily: bool = True
    ) -> Variable:
        """A variable's row of the table. What `attrs` state replaces what the table does."""
        attrs = {**ATTRS.get(name, {}), **_COMPONENTS.get(name, {}), **(attrs or {})}
        kind = attrs.get("kind", "classes" if "flag_values" in attrs else "continuous")
        if kind not in KINDS:
            raise CubeError(f"{name} has kind={kind!r}, which is none of {', '.join(KINDS)}.")
        return cls(name, _role(name, attrs, daily), KINDS[kind], attrs.get("partner"))

    @property
    def is_observed(self) -> bool:
        """Whether it must be hidden and cut off with the fire."""
        if self.role is Role.UNDECLARED:
            raise CubeError(
                f"{self.name} may be derived from the fire, and would then give it away. Set its "
                "attribute role: 'observed' to hide it with the fire, or 'forcing' to keep it."
            )
        return self.role is Role.OBSERVED


def _role(name: str, attrs: Mapping[Any, Any], daily: bool) -> Role:
    if name in COVERAGE:
        return Role.COVERAGE
    if attrs.get("role") in tuple(Role):
        return Role(attrs["role"])
    if name in OBSERVATIONS or (daily and attrs.get("units") == "MW"):
        return Role.OBSERVED
    if not daily:
        return Role.STATIC
    return Role.UNDECLARED if _MAY_BE_OF_FIRE.search(name) else Role.FORCING


def variables_of(cube: xr.Dataset) -> dict[str, Variable]:
    """The cube's maps, and its coverage even where that is one number a day."""
    found = {}
    for name, layer in cube.variables.items():
        is_map = name in cube.data_vars and {"y", "x"} <= set(layer.dims)
        if is_map or name in COVERAGE:
            found[str(name)] = Variable.of(str(name), layer.attrs, daily="time" in layer.dims)
    return found


def is_covariate(name: str) -> bool:
    """Whether a model reads it only if it is trained to: any map but wfxr's own."""
    return name not in (*OBSERVATIONS, *COVERAGE, DETECTIONS, ENVIRONMENT)


def covariates_of(cube: xr.Dataset) -> list[str]:
    return [name for name in variables_of(cube) if is_covariate(name)]
