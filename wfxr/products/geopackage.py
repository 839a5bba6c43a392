"""An outlook's vector layers in one GeoPackage, with their QGIS styles inside."""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from wfxr.cube.space.grid import LONLAT
from wfxr.errors import OutputError
from wfxr.products import qgis

DIMENSIONS = ("points", "lines", "polygons")


def write_geopackage(
    path: Path,
    incidents: gpd.GeoDataFrame,
    contours: gpd.GeoDataFrame,
    assets: gpd.GeoDataFrame | None,
    set_apart: gpd.GeoDataFrame,
) -> None:
    is_fire, facts = incidents["kind"] == "fire", incidents.drop(columns=["front", "worst_case"])
    is_seen = incidents["status"] != "unconfirmed"
    points = gpd.points_from_xy(facts["longitude"], facts["latitude"], crs=LONLAT)
    fronts = _layer_of(incidents[is_fire], "front", "last_detection")
    worst = _layer_of(incidents, "worst_case", "high_24h_km2")
    layers = {
        "perimeters": (facts[is_fire & is_seen], "MultiPolygon", qgis.perimeter_style()),
        "fronts": (fronts, "MultiLineString", qgis.front_style()),
        "worst_cases": (worst, "MultiPolygon", qgis.worst_case_style()),
        "unconfirmed": (facts.set_geometry(points)[~is_seen], "Point", qgis.unconfirmed_style()),
        "set_apart": (set_apart, "Point", qgis.set_apart_style()),
        "contours": (contours, "Polygon", qgis.contour_style()),
        "static_heat": (facts[~is_fire], "MultiPolygon", qgis.static_style()),
    }
    for name, dimension, layer in _by_dimension(assets):
        layers[name] = layer, "", qgis.asset_style(dimension)
    for name, (layer, shape, _) in layers.items():
        # A user's own column may be called fid or geom.
        names = {"FID": "wfxr_fid", "GEOMETRY_NAME": "wfxr_geom"} if not shape else {}
        options = {"geometry_type": shape or None, "use_arrow": bool(shape) and len(layer) > 0}
        _write(_storable(layer), path, name, layer_options=names, **options)
    styles = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom" if shape else "wfxr_geom",
            "styleName": name,
            "styleQML": style,
            "styleSLD": "",
            "useAsDefault": True,
            **dict.fromkeys(["description", "owner", "update_time"], ""),
        }
        for name, (_, shape, style) in layers.items()
    ]
    _write(pd.DataFrame(styles), path, "layer_styles", layer_options={"FID": "id"})


def in_degrees(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
    """A shape across the 180th meridian runs on past it, and not back round the globe."""
    degrees = shapes.to_crs(LONLAT).to_numpy()
    west, _, east, _ = shapely.bounds(degrees).reshape(-1, 4).T
    across = east - west > 180
    degrees[across] = shapely.transform(degrees[across], lambda at: np.where([1, 0], at % 360, at))
    return gpd.GeoSeries(degrees, shapes.index, LONLAT)


def _layer_of(incidents: gpd.GeoDataFrame, shape: str, fact: str) -> gpd.GeoDataFrame:
    """The incidents that have a shape of some kind, with that shape and one fact."""
    own = incidents[~incidents[shape].is_empty]
    return gpd.GeoDataFrame(own[["id", "rank", fact]], geometry=own[shape].values)


def _by_dimension(assets: gpd.GeoDataFrame | None) -> Iterator[tuple[str, int, gpd.GeoDataFrame]]:
    """A GIS layer has one kind of shape, so a mixture becomes `assets_points` and so on."""
    if assets is None:
        return
    groups = assets.to_crs(LONLAT).groupby(shapely.get_dimensions(assets.geometry.values).clip(0))
    for dimension, layer in groups:
        yield "assets" if len(groups) == 1 else f"assets_{DIMENSIONS[dimension]}", dimension, layer


def _storable(layer: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Lists and the like become text, and names that differ only in case are told apart."""
    layer = layer.astype(dict.fromkeys(layer.columns[layer.dtypes == "object"], "string"))
    names = layer.columns.astype(str)
    repeats = pd.Series(names).groupby(names.str.lower()).cumcount()
    return layer.set_axis([name + "_" * n for name, n in zip(names, repeats, strict=True)], axis=1)


def _write(table: pd.DataFrame, path: Path, layer: str, **options: object) -> None:
    pyogrio.write_dataframe(
        table, path, layer, "GPKG", dataset_options={"VERSION": "1.2"}, **options
    )
    if pyogrio.read_info(path, layer)["features"] != len(table):
        raise OutputError(f"{path.name} was not written whole. Is the disk full?")
