"""The one reader of tables and vectors, and what it takes from a folder."""

import shutil
import zipfile

import geopandas as gpd
import pandas as pd
import pytest
import shapely
import xarray as xr

import wfxr
from wfxr.errors import InputError
from wfxr.sources.collections import firms_files_in
from wfxr.sources.detections.files import read_detections
from wfxr.sources.folders import fingerprint
from wfxr.sources.shapes.assets import read_assets
from wfxr.sources.shapes.perimeters import read_perimeters

RIDGE = gpd.GeoDataFrame(
    {"name": ["Ridge"]}, geometry=[shapely.box(-120.02, 36.98, -119.98, 37.02)], crs=4326
)


@pytest.fixture
def weather():
    """With temperature and humidity, so that a run writes fire_weather.csv."""
    steady = xr.Dataset({"u10": 5.0, "v10": 1.0, "t2m": 300.0, "r2": 20.0})
    times = pd.date_range("2021-08-17", "2021-08-23", freq="6h")
    return steady.expand_dims(time=times, latitude=[36.0, 38.0], longitude=[-121.0, -119.0])


def test_no_product_in_an_input_folder_is_read_as_input(firms_csv, weather, tmp_path):
    (folder := tmp_path / "job").mkdir()
    own = shutil.move(firms_csv, folder / "fires.csv")
    wfxr.run_forecast(folder, folder, archive=folder / "forecasts.zarr")
    options = {"assets": RIDGE, "weather": weather, "archive": folder / "outlooks.zarr"}
    first = wfxr.run_outlook(folder, folder, **options)
    assert {"briefing.json", "exposure.csv", "fire_weather.csv"} <= set(first.files)
    assert wfxr.run_outlook(folder, folder, overwrite=True, **options).files == first.files

    (folder / "outlook.json").unlink()  # as a run leaves the folder if it is killed as it publishes
    (draft := folder / ".outlook.ready").mkdir()
    (draft / "plan.json").write_text("{}")
    assert firms_files_in(folder) == [own]
    zipped = shutil.make_archive(tmp_path / "all", "zip", folder)
    assert len(read_detections(zipped)) == 54
    RIDGE.to_file(folder / "mapped.gpkg")
    assert read_perimeters(folder).name.tolist() == ["Ridge"]


def test_products_in_a_fires_folder_are_no_change_to_it(simulated, tmp_path):
    wfxr.write_wsts(simulated, folder := tmp_path / "fire_1")
    before = fingerprint(folder)
    wfxr.run_forecast(folder, folder, archive=folder / "archive")
    wfxr.run_outlook(folder, folder / "out")
    assert fingerprint(folder) == before
    assert wfxr.run_forecast(folder, folder, archive=folder / "archive").unchanged
    next(folder.glob("20*.tif")).unlink()
    assert fingerprint(folder) != before


def test_a_change_to_a_stores_own_attributes_is_a_change(simulated, tmp_path):
    simulated.to_zarr(store := tmp_path / "cube.zarr", zarr_format=2, consolidated=False)
    before = fingerprint(store)
    (store / "active_fire/.zattrs").write_text("{}")
    assert fingerprint(store) != before


@pytest.mark.parametrize("name", ["a", '"a, b"'])
@pytest.mark.parametrize("footer", ["", "Total\n"])
def test_a_bad_row_has_its_line_with_or_without_quotes_and_short_rows(tmp_path, name, footer):
    rows = f"Masts\n\nname,lat,lon\n{name},37,-120\n\nNA,north,-120\n{footer}"
    (path := tmp_path / "masts.csv").write_text(rows)
    with pytest.raises(InputError, match="row 6: latitude is 'north'"):
        read_assets(path)
    path.write_text(rows.replace("north", "38"))
    assert read_assets(path).name.tolist() == [name.strip('"'), "NA"]


def test_a_quote_that_is_never_closed_does_not_swallow_the_rows_below(tmp_path):
    (path := tmp_path / "masts.csv").write_text('lat,lon,name\n37,-120,"a\n38,-120,b\n')
    with pytest.raises(InputError, match="damaged"):
        read_assets(path)


def test_a_sheets_cells_may_hold_line_breaks(tmp_path):
    table = pd.DataFrame({"Site\nname": ["1 High St\nFresno"], "Lat": 37, "Lon": -120})
    table.to_excel(path := tmp_path / "masts.xlsx", index=False, startrow=2)
    assert read_assets(path)["Site\nname"].tolist() == ["1 High St\nFresno"]


def test_a_zip_is_refused_for_one_member_that_is_not_whole(tmp_path):
    RIDGE.to_file(tmp_path / "a.shp")
    with zipfile.ZipFile(path := tmp_path / "event.zip", "w") as archive:
        archive.writestr("b.geojson", RIDGE.to_json())
        for suffix in ("shp", "dbf", "prj"):
            archive.write(tmp_path / f"a.{suffix}", f"A.{suffix.upper()}")
    with pytest.raises(InputError, match=r"A\.SHP: .*\.shx"):
        read_perimeters(path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(tmp_path / "a.shx", "A.shx")
    assert read_perimeters(path).name.tolist() == ["Ridge", "Ridge"]
