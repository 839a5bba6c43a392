"""KML and KMZ, as GDAL reads them back."""

import html
from xml.etree import ElementTree
from zipfile import ZipFile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import wfxr
from wfxr.briefing import kmz

NAME = '<img src=x onerror="alert(1)"> & ]]> $[name] Cabaña'
KML = {"": "http://www.opengis.net/kml/2.2"}


def folders_of(path):
    return {name: gpd.read_file(path, layer=name) for name, _ in pyogrio.list_layers(path)}


def document_of(path):
    return ElementTree.fromstring(ZipFile(path).read("doc.kml")).find("Document", KML)


def differ(ours, theirs):
    """The share of an area by which two sets of polygons differ."""
    ours, theirs = (shapely.union_all(shapely.make_valid(own.geometry)) for own in (ours, theirs))
    return ours.symmetric_difference(theirs).area / theirs.area


def test_an_outlook_has_the_shapes_of_its_geopackage_styled_and_named(firms_csv, tmp_path):
    shapes = {
        NAME: shapely.Point(-119.948, 37.004),
        "Bell\x07 Road": shapely.MultiLineString([[(2, 48), (3, 48)], [(4, 48), (5, 49)]]),
        "Park": shapely.box(-121, 36, -119, 38) - shapely.box(-120.9, 36.1, -120.8, 36.2),
    }
    assets = gpd.GeoDataFrame({"name": list(shapes)}, geometry=list(shapes.values()), crs=4326)
    mapped = assets[:1].set_geometry([shapely.Point(-119.99, 37.004).buffer(0.003)], crs=4326)
    options = {"assets": assets, "perimeters": mapped, "wind": (8, 270)}
    wfxr.run_outlook(firms_csv, tmp_path, as_of="2021-08-17T13:00Z", **options)
    ours, theirs = (
        folders_of(path := tmp_path / "outlook.kmz"),
        folders_of(tmp_path / "outlook.gpkg"),
    )
    assert list(ours) == ["Perimeters", "Worst cases", "Contours", "Assets"]
    assert differ(ours["Perimeters"], theirs["perimeters"]) < 0.005
    assert differ(ours["Worst cases"], theirs["worst_cases"]) < 0.005
    for name, (level, hours) in {
        "25% within 24 h": (0.25, 24),
        "10% within 72 h": (0.1, 72),
    }.items():
        own = theirs["contours"].query(f"probability == {level} and hours == {hours}")
        assert differ(ours["Contours"][ours["Contours"].Name == name], own) < 0.005
    assert ours["Perimeters"].fire.tolist() == theirs["perimeters"].id.tolist()
    assert ours["Perimeters"].Name[0].startswith(f"Fire 1: {NAME}, ")

    found = ours["Assets"].set_index("Name")
    assert found.status.to_dict() == {
        "Park": "reached",
        NAME: "assessed",
        "Bell  Road": "not assessed",
    }
    assert found.geometry["Park"].equals(shapes["Park"]) and found.geometry[NAME].equals(
        shapes[NAME]
    )
    assert "does not mean safe" in found.description["Bell  Road"]
    for balloon in (found.description[NAME], ours["Perimeters"].description[0]):
        assert NAME in html.unescape(balloon) and "<img" not in balloon and "$[" not in balloon

    document = document_of(path)
    assert document.findtext("name", None, KML) == "WHAT-IF Fire outlook from 2021-08-17 13:00 UTC"
    styles = {f"#{style.get('id')}": style for style in document.findall("Style", KML)}
    used = [styles[url.text] for url in document.findall(".//styleUrl", KML)]
    assert {style.findtext("BalloonStyle/text", None, KML) for style in used} == {"$[description]"}
    colours = [style.findtext("LineStyle/color", None, KML) for style in used]
    assert colours[-3] == "ff0000ff" and len(set(colours[-3:])) == 3  # KML's red is last


def test_old_data_and_assets_left_out_are_said(firms_csv, tmp_path, monkeypatch):
    monkeypatch.setattr(kmz, "MOST_MARKS", 2)
    assets = gpd.GeoDataFrame(geometry=shapely.points([-119.88, -119.87, -119.86], 37), crs=4326)
    wfxr.run_outlook(firms_csv, tmp_path, assets=assets, as_of="2021-08-22T13:00Z")
    document = document_of(path := tmp_path / "outlook.kmz")
    assert document.findtext("name", None, KML).startswith("STALE")
    assert "What is burning now is not known" in document.findtext("description", None, KML)
    listed = folders_of(path)["Assets (the first 2 of 3)"]
    assert listed.status.tolist() == ["unknown"] * 2 and "%" not in listed.description[0]


@pytest.mark.parametrize(("kind", "suffix"), [("forecast", ".kml"), ("outlook", ".KMZ")])
def test_contours_are_those_of_geojson(simulated, tmp_path, kind, suffix):
    result = getattr(simulated.fire, kind)().compute()
    for name in (f"contours{suffix}", "contours.geojson"):
        result.fire.to_contours(tmp_path / name, [0.015, 0.3])
    folders = folders_of(path := tmp_path / f"contours{suffix}")
    ours, theirs = pd.concat(folders.values()), gpd.read_file(tmp_path / "contours.geojson")
    assert len(ours) == len(theirs) and differ(ours, theirs) < 0.005
    np.testing.assert_allclose(sorted(ours.area_km2.astype(float)), sorted(theirs.area_km2))
    when = "within 12 h" if kind == "outlook" else f"on {result.indexes['time'][0]:%Y-%m-%d}"
    assert list(folders)[:2] == [f"1.5% {when}", f"30% {when}"]
    text = path.read_text() if kind == "forecast" else ZipFile(path).read("doc.kml").decode()
    assert "<name>SIMULATED Fire" in text and "not a basis for evacuation" in text


def test_shapes_are_cut_at_the_180th_meridian(firms_table, firms_csv, tmp_path):
    longitude = (firms_table.longitude + 479.99) % 360 - 180
    firms_table.assign(longitude=longitude, latitude=-16.85).to_csv(firms_csv)  # on Taveuni
    wfxr.run_outlook(firms_csv, tmp_path, as_of="2021-08-17T13:00Z")
    outlook = wfxr.open_forecast(tmp_path / "outlook.zarr")
    outlook.fire.to_contours(tmp_path / "contours.kmz")
    for name in ("outlook.kmz", "contours.kmz"):
        parts = pd.concat(folders_of(tmp_path / name).values()).explode().bounds
        assert (parts.minx.min(), parts.maxx.max()) == (-180, 180)
        assert (parts.maxx - parts.minx < 0.2).all()


def test_a_result_with_no_fire_is_an_empty_document(make_cube, tmp_path):
    make_cube(np.zeros((3, 20, 20))).fire.outlook().fire.to_contours(tmp_path / "none.kmz")
    assert document_of(tmp_path / "none.kmz").find(".//Placemark", KML) is None
