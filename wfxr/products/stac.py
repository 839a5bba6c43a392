"""A STAC item that describes a forecast or an outlook, and its files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pystac
import shapely
import xarray as xr
from pystac.extensions.projection import ProjectionExtension

from wfxr.cube.results import issue_time_of
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import outline

FORECAST_EXTENSION = "https://stac-extensions.github.io/forecast/v0.1.0/schema.json"
ASSETS = {
    ".tif": (pystac.MediaType.COG, "data"),
    ".zarr": ("application/vnd.zarr; version=2", "data"),
    ".gpkg": (pystac.MediaType.GEOPACKAGE, "data"),
    ".kmz": ("application/vnd.google-earth.kmz", "data"),
    ".png": (pystac.MediaType.PNG, "overview"),
    ".json": (pystac.MediaType.JSON, "data"),
    ".csv": ("text/csv", "data"),
    ".html": (pystac.MediaType.HTML, "overview"),
    ".qml": (pystac.MediaType.XML, "style"),
}
# The attributes of a result that become properties of its item.
MADE_BY = ("wfxr_version", "model", "model_sha256")
MADE_FROM = ("source", "days_used", "notes", "simulated", "weather")


def item_of(
    regions: Sequence[xr.Dataset], name: str, assets: Mapping[str, dict], facts: dict[str, Any]
) -> dict[str, Any]:
    """The item for the file `name`.

    `assets` holds each file's name and further fields, and `facts` further properties.
    """
    result, grids = regions[0], [Grid.of(region) for region in regions]
    footprint = shapely.union_all([outline(grid.lonlat_bounds) for grid in grids])
    start, end = (pd.Timestamp(result.attrs[key]) for key in ("valid_from", "valid_until"))
    issued = issue_time_of(result).tz_localize("UTC")
    properties = facts | {"forecast:reference_datetime": f"{issued:%Y-%m-%dT%H:%M:%SZ}"}
    properties["forecast:horizon"] = f"PT{max((start - issued).total_seconds(), 0):.0f}S"
    properties["forecast:duration"] = f"P{(end - start).days}D"
    for key in (*MADE_BY, *MADE_FROM):
        if key in result.attrs:
            properties[f"wfxr:{key.removeprefix('wfxr_')}"] = result.attrs[key]
    geometry = shapely.geometry.mapping(shapely.orient_polygons(footprint))
    bbox = list(footprint.bounds if grids[1:] else grids[0].lonlat_bounds)
    last_second = end - pd.Timedelta(seconds=1)
    item = pystac.Item(Path(name).stem, geometry, bbox, start, properties, start, last_second)
    item.stac_extensions.append(FORECAST_EXTENSION)
    if len(grids) == 1:
        crs, shape, transform = result.rio.crs, list(grids[0].shape), list(grids[0].transform)[:6]
        extension = ProjectionExtension.ext(item, add_if_missing=True)
        wkt2 = crs.to_wkt(version="WKT2_2019")
        extension.apply(epsg=crs.to_epsg(), wkt2=wkt2, shape=shape, transform=transform)
    for file, fields in assets.items():
        media_type, role = ASSETS[Path(file).suffix]
        item.add_asset(file, pystac.Asset(f"./{file}", None, None, media_type, [role], fields))
    return item.to_dict(include_self_link=False)
