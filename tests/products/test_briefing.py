import json
import os
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate

import wfxr

NAME = '=1+1<img src=x onerror="alert(1)">'


@pytest.fixture
def assets(tmp_path):
    shapes = [shapely.Point(-119.948, 37.004), shapely.LineString([(2, 48), (3, 48)])]
    table = gpd.GeoDataFrame(
        {"name": [NAME, "Far line"], "fid": ["a", "a"]}, geometry=shapes, crs=4326
    )
    table.to_file(path := tmp_path / "assets.geojson")
    return path


def test_two_mornings_are_published_archived_and_verified(run, firms_csv, assets, tmp_path):
    out, options = tmp_path / "out", ("--assets", assets, "--archive", tmp_path / "all.zarr")
    command = "outlook", firms_csv, "--out", out, "--wind", 8, 270, *options, "--json", "--as-of"
    assert run(*command, "2021-08-16T06:00-07:00")[0] == 0
    assert "--overwrite" in run(*command, "2021-08-17T13:00Z")[2]
    first, again = (json.loads(run(*command, "2021-08-17T13:00Z", "--overwrite")[1]) for _ in "12")
    assert (first["unchanged"], again["unchanged"]) == (False, True)
    assert sorted(first["files"]) == sorted(path.name for path in out.iterdir())

    cube = wfxr.open_firms(firms_csv, as_of="2021-08-17T13:00Z").fire.assume_wind(8, 270)
    outlook = cube.fire.outlook().compute()
    with rasterio.open(out / "outlook.tif") as raster:
        np.testing.assert_allclose(raster.read(), outlook.burn_probability, atol=1e-6)
    assert cog_validate(out / "outlook.tif")[0]
    listed, fires = pd.read_csv(out / "incidents.csv"), cube.fire.incidents(outlook)
    assert listed.id.tolist() == fires.id.tolist()
    assert listed.expected_24h_km2[0] == pytest.approx(fires.expected_24h_km2[0], abs=0.006)
    exposed = pd.read_csv(out / "exposure.csv")
    assert exposed.name[0] == f"'{NAME}" and exposed.status.tolist() == ["assessed", "not assessed"]
    layers = {"perimeters", "fronts", "contours", "static_heat", "assets_points", "assets_lines"}
    layers |= {"worst_cases", "unconfirmed", "set_apart"}
    assert set(pyogrio.read_dataframe(out / "outlook.gpkg", "layer_styles").f_table_name) == layers
    assert (
        gpd.read_file(out / "outlook.gpkg", layer="perimeters")
        .contains(shapely.Point(-119.99, 37.004))
        .all()
    )
    page = (out / "briefing.html").read_text()
    assert "06:00 PDT" in page and "acres" in page and "outlook of 06:00 PDT on Mon 16 Aug" in page

    status, said, _ = run("verify", out / "outlook.tif", firms_csv, "--json")
    assert status == 0 and {row["hours"] for row in json.loads(said)["scores"]} == {12, 24}
    assert "2 outlooks" in run("verify", tmp_path / "all.zarr", firms_csv)[1]
    assert run("verify", out, firms_csv, "--as-of", "2021-08-17T14:00")[0] == 4


def test_a_file_that_no_grid_fits_has_one_ranking(run, firms_table, firms_csv, assets, tmp_path):
    fiji = firms_table[:36].assign(
        longitude=(firms_table.longitude + 479.99) % 360 - 180, latitude=-17
    )
    sahel = firms_table[-3:].assign(longitude=10, latitude=12)
    pd.concat([firms_table, fiji, sahel]).to_csv(firms_csv, index=False)
    options = "--as-of", "2021-08-18T23:59", "--assets", assets
    status, said, _ = run("outlook", firms_csv, "--out", tmp_path, *options)
    assert status == 0 and "split into 3 regions" in said
    fires = gpd.read_file(tmp_path / "outlook.gpkg", layer="perimeters")
    assert sorted(fires.region) == ["18N_135W", "18S_0E", "18S_135E"]
    assert fires["rank"].tolist() == [1, 2, 3] and fires.expected_24h_km2.is_monotonic_decreasing
    assert (fires.bounds.maxx - fires.bounds.minx < 0.1).all()  # also across the 180th meridian
    assert wfxr.open_forecast(tmp_path / "outlook.zarr/18S_0E").burn_probability.max() > 0.01
    assert pd.read_csv(tmp_path / "exposure.csv").status.tolist() == ["assessed", "not assessed"]
    assert (
        run("outlook", firms_csv, "--out", tmp_path, "--bbox", -121, 36, -119, 38, "--overwrite")[0]
        == 0
    )
    assert [path.name for path in tmp_path.glob("*.tif")] == ["outlook.tif"]


def test_assets_keep_their_values_and_see_the_front_outside_the_box(firms_csv, tmp_path):
    own = {"osm_id": [1234567890, None], "length_km": [0.004, 1], "depth": ["-12.5", "-a"]}
    assets = gpd.GeoDataFrame(own, geometry=[shapely.Point(-119.9, 37.004)] * 2, crs=4326)
    wfxr.run_outlook(firms_csv, tmp_path, bbox=(-119.92, 36.9, -119.7, 37.1), assets=assets)
    table = pd.read_csv(tmp_path / "exposure.csv")
    assert (table.osm_id[0], table.length_km[0]) == (1234567890, 0.004)
    assert table.depth.tolist() == ["-12.5", "'-a"]
    assert table.distance_km[0] == pytest.approx(4.4, abs=0.4)  # 0.052 degrees, less half a pixel


def test_a_fire_near_another_region_is_verified_once(run, firms_table, firms_csv, tmp_path):
    west, east = (firms_table.assign(longitude=firms_table.longitude + n) for n in (29.7, 30.2))
    far = firms_table.assign(longitude=firms_table.longitude + 270, latitude=-30)
    pd.concat([west, east, far]).to_csv(firms_csv, index=False)
    assert run("outlook", firms_csv, "--out", tmp_path, "--as-of", "2021-08-16T13:00")[0] == 0
    scores = pd.DataFrame(json.loads(run("verify", tmp_path, firms_csv, "--json")[1])["scores"])
    assert scores.query("hours == 24 and fire != 'scene'").fire.value_counts().tolist() == [1, 1, 1]


def test_brackets_in_paths_and_a_turkish_town_on_a_western_console(
    firms_table, firms_csv, tmp_path
):
    firms_table.assign(longitude=firms_table.longitude + 148.36, latitude=37.215).to_csv(firms_csv)
    paths = {"out": tmp_path / "out [1]", "archive": tmp_path / "all [1].zarr"}
    first, again = (wfxr.run_outlook(firms_csv, **paths) for _ in range(2))
    assert (first.unchanged, again.unchanged) == (False, True)
    assert "Muğla" in (paths["out"] / "incidents.csv").read_bytes().decode().partition("\ufeff")[2]
    command = [sys.executable, "-c", "import wfxr_cli; wfxr_cli.main()", "outlook", firms_csv]
    command += [f"--{name}={path}" for name, path in paths.items()]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and b"Mu?la" in done.stdout


def test_a_box_that_is_split_sees_the_fire_just_outside_it(firms_table, firms_csv, tmp_path):
    places = {"inside": (20, 0), "beside": (-120, 37), "beyond": (-125, 40)}
    fires = (
        firms_table.assign(
            longitude=firms_table.longitude + 120 + lon, latitude=firms_table.latitude - 37 + lat
        )
        for lon, lat in places.values()
    )
    pd.concat(fires).to_csv(firms_csv, index=False)
    wfxr.run_outlook(firms_csv, tmp_path, bbox=(-119.9, -50, 60, 60), as_of="2021-08-18T23:59")
    assert sorted(pd.read_csv(tmp_path / "incidents.csv").longitude.round()) == [-120, 20]


def test_a_polygon_that_holds_a_whole_fire_has_been_reached(firms_csv, tmp_path):
    shapes = [shapely.box(-120 - n, 37 - n, -120 + n, 37 + n) for n in (0.2, 2, 20)]
    wfxr.run_outlook(firms_csv, tmp_path, assets=gpd.GeoDataFrame(geometry=shapes, crs=4326))
    table = pd.read_csv(tmp_path / "exposure.csv")
    assert (table.status == "reached").all() and (table.probability_12h == 1).all()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no mode bits")
def test_published_files_have_the_folders_usual_permissions(firms_csv, tmp_path):
    wfxr.run_outlook(firms_csv, tmp_path / "out", archive=tmp_path / "out/all.zarr")
    for path in (tmp_path / "out").rglob("*"):
        assert path.stat().st_mode == (path.parent if path.is_dir() else firms_csv).stat().st_mode
