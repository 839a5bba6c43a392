"""The 22 covariates of WildfireSpreadTS (WSTS), in the order of its files."""

from typing import Any

LAND_COVER = (
    "evergreen_needleleaf_forest evergreen_broadleaf_forest deciduous_needleleaf_forest "
    "deciduous_broadleaf_forest mixed_forest closed_shrubland open_shrubland woody_savanna "
    "savanna grassland permanent_wetland cropland urban cropland_mosaic snow_and_ice barren water"
)
_GFS = "GFS forecast, for the image's own day, of"


def _band(long_name: str, units: str, **more: Any) -> dict[str, Any]:
    return {"long_name": long_name, "units": units, **more}


COVARIATES = {
    "reflectance_m11": _band("VIIRS M11 (2.25 um) surface reflectance", "1e-4"),
    "reflectance_i2": _band("VIIRS I2 (near infrared) surface reflectance", "1e-4"),
    "reflectance_i1": _band("VIIRS I1 (red) surface reflectance", "1e-4"),
    "ndvi": _band("normalised difference vegetation index", "1e-4"),
    "evi2": _band("two-band enhanced vegetation index", "1e-4"),
    "precipitation": _band("total precipitation", "mm"),
    "wind_speed": _band("wind speed", "m s-1"),
    "wind_direction": _band(
        "bearing that the wind blows from, clockwise from true north", "degree", kind="bearing"
    ),
    "min_temperature": _band("minimum temperature", "K"),
    "max_temperature": _band("maximum temperature", "K"),
    "energy_release_component": _band("energy release component", "1"),
    "specific_humidity": _band("specific humidity", "kg kg-1"),
    "slope": _band("slope", "degree"),
    "aspect": _band(
        "bearing that the slope faces, clockwise from true north", "degree", kind="bearing"
    ),
    "elevation": _band("elevation", "m"),
    "drought_index": _band("Palmer drought severity index", "1"),
    "land_cover": _band(
        "MODIS IGBP land cover class",
        "1",
        kind="classes",
        flag_values=list(range(1, 18)),
        flag_meanings=LAND_COVER,
    ),
    "forecast_precipitation": _band(f"{_GFS} total precipitation", "mm"),
    "forecast_wind_speed": _band(f"{_GFS} wind speed", "m s-1"),
    "forecast_wind_direction": _band(
        f"{_GFS} the wind's axis",
        "degree",
        kind="axis",
        comment="Not a compass bearing: atan(v/u), -90 to 90 from east, with the quadrant lost.",
    ),
    "forecast_temperature": _band(f"{_GFS} temperature", "degC"),
    "forecast_specific_humidity": _band(f"{_GFS} specific humidity", "kg kg-1"),
}
