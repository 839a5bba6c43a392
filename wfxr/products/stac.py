"""A STAC item that describes a forecast and its files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pystac
import shapely
import xarray as xr
from pystac.extensions.projection import ProjectionExtension

from wfxr.cube.results import ISSUE_TIME
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import outline

FORECAST_EXTENSION = "https://stac-extensions.github.io/forecast/v0.1.0/schema.json"
ASSETS = {
    ".tif": (pystac.MediaType.COG, "data"),
    ".zarr": ("application/vnd.zarr; version=2", "data"),
    ".gpkg": (pystac.MediaType.GEOPACKAGE, "data"),
    ".png": (pystac.MediaType.PNG, "overview"),
    ".csv": ("text/csv", "data"),
    ".html": (pystac.MediaType.HTML, "overview"),
    ".qml": (pystac.MediaType.XML, "style"),
}
PROVENANCE = ("wfxr_version", "model", "model_sha256", "source", "days_used", "notes", "simulated")


def write_item(
    result: xr.Dataset, path: Path, assets: Mapping[str, dict[str, Any]], facts: Mapping[str, Any]
) -> None:
    """`assets` holds each file's name and further fields, and `facts` further properties."""
    grid = Grid.of(result)
    west, south, east, north = grid.lonlat_bounds
    start, end = (pd.Timestamp(result.attrs[key]) for key in ("valid_from", "valid_until"))
    issued = pd.Timestamp(result.attrs[ISSUE_TIME])
    properties = {
        **facts,
        "forecast:reference_datetime": result.attrs[ISSUE_TIME],
        "forecast:horizon": f"PT{(start - issued).total_seconds():.0f}S",
        "forecast:duration": f"P{(end - start).days}D",
    }
    properties |= {
        f"wfxr:{key.removeprefix('wfxr_')}": result.attrs[key]
        for key in PROVENANCE
        if key in result.attrs
    }
    item = pystac.Item(
        path.stem,
        shapely.geometry.mapping(shapely.orient_polygons(outline((west, south, east, north)))),
        [west, south, east, north],
        start,
        properties,
        start_datetime=start,
        end_datetime=end - pd.Timedelta(seconds=1),
        stac_extensions=[FORECAST_EXTENSION],
    )
    ProjectionExtension.ext(item, add_if_missing=True).apply(
        epsg=result.rio.crs.to_epsg(),
        wkt2=result.rio.crs.to_wkt(version="WKT2_2019"),
        shape=list(grid.shape),
        transform=list(grid.transform)[:6],
    )
    for name, fields in assets.items():
        media_type, role = ASSETS[Path(name).suffix]
        item.add_asset(name, pystac.Asset(f"./{name}", None, None, media_type, [role], fields))
    path.write_text(json.dumps(item.to_dict(include_self_link=False), indent=2))
