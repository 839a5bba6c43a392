"""A STAC item that describes a forecast and its files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pystac
import shapely
import xarray as xr
from pystac.extensions.projection import ProjectionExtension

from wfxr.cube.grid import Grid
from wfxr.cube.projection import outline

FORECAST_EXTENSION = "https://stac-extensions.github.io/forecast/v0.1.0/schema.json"
ASSETS = {
    ".tif": (pystac.MediaType.COG, "data"),
    ".zarr": ("application/vnd+zarr", "data"),
    ".gpkg": (pystac.MediaType.GEOPACKAGE, "data"),
    ".png": (pystac.MediaType.PNG, "overview"),
    ".csv": ("text/csv", "data"),
    ".html": (pystac.MediaType.HTML, "overview"),
    ".qml": (pystac.MediaType.XML, "style"),
}
PROVENANCE = ("wfxr_version", "model", "model_sha256", "source", "days_used", "notes", "simulated")


def write_item(result: xr.Dataset, path: Path, file_names: Iterable[str]) -> None:
    grid = Grid.of(result)
    west, south, east, north = grid.lonlat_bounds
    start, end = (pd.Timestamp(result.attrs[key]) for key in ("valid_from", "valid_until"))
    properties = {
        "forecast:reference_datetime": f"{start - pd.Timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}",
        "forecast:horizon": "P1D",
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
    for name in file_names:
        media_type, role = ASSETS[Path(name).suffix]
        item.add_asset(name, pystac.Asset(f"./{name}", media_type=media_type, roles=[role]))
    path.write_text(json.dumps(item.to_dict(include_self_link=False), indent=2))


def unlink_store(filesystem: Any, folder: str, *, but: str) -> None:
    """Take `forecast.zarr` out of the item that describes it, before another run replaces it."""
    try:
        attrs = json.loads(filesystem.cat_file(f"{folder}/forecast.zarr/.zattrs"))
        name = f"forecast_{attrs['valid_from'][:10]}.json"
        item = json.loads(filesystem.cat_file(f"{folder}/{name}"))
        del item["assets"]["forecast.zarr"]
    except (FileNotFoundError, ValueError, KeyError):  # there is none, or it is not ours
        return
    if name != but:
        filesystem.pipe_file(f"{folder}/{name}", json.dumps(item, indent=2).encode())
