"""A part of a file is never taken for the whole, nor a value that is not understood as given."""

import bz2
import json
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr

import wfxr
from wfxr.cube.fills import is_fill
from wfxr.errors import InputError
from wfxr.sources.shapes.assets import read_assets
from wfxr.synthesis.images import open_image, open_mask

MASTS = pd.DataFrame({"name": ["a", "b"], "latitude": [37.0, 37.1], "longitude": -120.0})


def rows_in(path):
    return wfxr.open_firms(path).sizes["detection"]


def test_every_sheet_of_a_workbook_is_read(firms_table, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "fires.xlsx") as book:
        pd.DataFrame({"notes": ["from FIRMS"]}).to_excel(book, sheet_name="About")
        for day, rows in firms_table.groupby("acq_date"):
            rows.to_excel(book, sheet_name=day, index=False)
    assert rows_in(path) == len(read_assets(path)) == len(firms_table)


@pytest.mark.parametrize(
    "more",
    [
        {"exceededTransferLimit": True},
        {"properties": {"exceededTransferLimit": True}},
        {"numberMatched": 5017},
        {"links": [{"rel": "next", "href": "page2"}]},
    ],
)
@pytest.mark.parametrize("read", [wfxr.open_firms, read_assets])
def test_a_reply_that_was_cut_short_is_refused(firms_table, tmp_path, more, read):
    points = gpd.points_from_xy(firms_table.longitude, firms_table.latitude)
    reply = json.loads(gpd.GeoDataFrame(firms_table, geometry=points).to_json())
    (path := tmp_path / "query.geojson").write_text(json.dumps(reply | {"numberMatched": 54}))
    read(path)
    path.write_text(json.dumps(reply | more))
    with pytest.raises(InputError, match="only its first rows"):
        read(path)


@pytest.mark.parametrize("codes", [(0, 1, 2), (7, 8, 9), (20, 60, 90), ("Baja", "nominal", "H")])
def test_low_confidence_is_known_in_any_code(firms_table, firms_csv, codes):
    firms_table.assign(confidence=list(codes) * 18).to_csv(firms_csv)
    assert rows_in(firms_csv) == 36


@pytest.mark.parametrize("codes", [(1, 2, 3), ("n", "n", "so-so")])
def test_a_confidence_that_is_not_understood_is_refused(firms_table, firms_csv, codes):
    firms_table.assign(confidence=list(codes) * 18).to_csv(firms_csv)
    with pytest.raises(InputError, match="confidence"):
        wfxr.open_firms(firms_csv)


def test_the_layouts_of_inpe_and_earth_engine(firms_table, firms_csv):
    when = pd.to_datetime(firms_table.acq_date + firms_table.acq_time, format="%Y-%m-%d%H%M")
    places = firms_table[["latitude", "longitude"]]
    places.assign(data_hora_gmt=when, satelite=["NPP-375", "GOES-19", "AQUA_M-T"] * 18).to_csv(
        firms_csv
    )
    assert rows_in(firms_csv) == 18
    seconds = (when - pd.Timestamp(0)).dt.total_seconds().astype(int)
    places.assign(acq_epoch=seconds, acq_time=seconds % 86400).to_csv(firms_csv)
    cube = wfxr.open_firms(firms_csv)
    assert sorted(cube.acq_time.values) == sorted(when.values) and "taken as VIIRS" in cube.notes


def test_firmss_kml_has_units_and_its_satellite_in_the_sensor(tmp_path):
    page = "<br/>".join(
        f"<b>{name}: </b> {value}"
        for name, value in {
            "Detection Time": "2021-08-13 20:21 UTC",
            "Sensor": "NOAA-20 VIIRS",
            "Scan": "0.4 km",
            "FRP": "6.5 MW",
        }.items()
    )
    (path := tmp_path / "fires.kml").write_text(
        f"<kml><Document><Placemark><description><![CDATA[{page}]]></description>"
        "<Point><coordinates>-120,37</coordinates></Point></Placemark></Document></kml>"
    )
    cube = wfxr.open_firms(path)
    assert (cube.acq_frp.item(), cube.acq_satellite.item()) == (6.5, "N20")


def test_assets_keep_their_shapes_and_repeated_columns(tmp_path):
    (path := tmp_path / "assets.csv").write_text(
        'WKT,Owner,Owner,YCoord,XCoord\n"LINESTRING (179.9 -9, -179.9 -9)",a,b,0,0\n,c,d,37,-120\n'
    )
    assets = read_assets(path)
    assert assets.Owner_2.tolist() == ["b", "d"] and assets.geometry[1] == shapely.Point(-120, 37)
    assert assets.geometry[0].length == pytest.approx(0.2)
    path.write_text('name,the_geom\na,"POINT (-120 37)"\n')
    assert read_assets(path).geometry[0] == shapely.Point(-120, 37)


def test_points_in_metres_and_a_name_like_a_shape_leave_the_degrees_to_speak():
    table = MASTS.assign(name=["Point (north)", "b"], WKT="POINT (766000 4099000)")
    assert read_assets(table).geometry.y.tolist() == [37, 37.1]


def test_sheets_of_points_and_of_shapes_are_both_read(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "assets.xlsx") as book:
        MASTS.to_excel(book, sheet_name="Masts", index=False)
        line = pd.DataFrame({"name": ["c"], "WKT": "LINESTRING (-120 37, -119 37)"})
        line.to_excel(book, sheet_name="Lines", index=False)
    assert read_assets(path).geom_type.tolist() == ["Point", "Point", "LineString"]


def test_a_footprint_counts_unless_its_point_is_given(firms_table, tmp_path):
    rows = firms_table.drop_duplicates(["latitude", "longitude"])[:8]
    rows = gpd.GeoDataFrame(rows, geometry=shapely.points(rows.longitude, rows.latitude), crs=4326)
    rows[:3].to_file(path := tmp_path / "fires.gpkg", layer="points")
    rows.set_geometry(shapely.buffer(rows.geometry, 1e-4)).to_file(path, layer="footprints")
    assert rows_in(path) == 8


def test_values_near_a_mark_for_no_data_are_values():
    assert not is_fill(np.array([999.2, 999.6, 999.9])).any()
    assert is_fill(np.array([0, 12, 999.4, -9999.9], "float32")).tolist() == [0, 0, 0, 1]


def test_a_geodatabase_and_a_gpx_track_give_one_asset_a_feature(tmp_path):
    road = gpd.GeoDataFrame(geometry=[shapely.LineString([(-120, 37), (-119, 37)])], crs=4326)
    road.to_file(tmp_path / "road.gpx", driver="GPX")
    road.to_file(folder := tmp_path / "road.gdb", driver="OpenFileGDB")
    with zipfile.ZipFile(tmp_path / "road.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"data/road.gdb/{file.name}")
    assert [len(read_assets(tmp_path / f"road.{end}")) for end in ("gpx", "gdb", "zip")] == [1] * 3


def test_yesterdays_exposure_can_be_given_as_assets(firms_csv, tmp_path):
    assets = MASTS.assign(status="open")
    for out in (tmp_path / "first", tmp_path / "second"):
        wfxr.run_outlook(firms_csv, out, assets=assets)
        assets = out / "exposure.csv"
    assert pd.read_csv(assets).asset_status.tolist() == ["open", "open"]


@pytest.fixture
def wind():
    coords = {
        "time": pd.date_range("2021-08-17", periods=24, freq="6h"),
        "latitude": np.arange(35.5, 39),
        "longitude": np.arange(-121.5, -118),
    }
    steady = xr.DataArray(np.full((24, 4, 4), 5.0), coords, attrs={"units": "m s**-1"})
    return xr.Dataset({"u10": steady, "v10": steady.copy(data=np.zeros(steady.shape))})


def speed(firms_csv, weather):
    cube = wfxr.open_firms(firms_csv).fire.add_weather(weather)
    return cube.fire.incidents().wind_speed[0], cube.attrs.get("notes", "")


@pytest.mark.parametrize(("units", "right"), [("mp/h", 2.235), ("km h-1", 1.389), ("knots", 2.572)])
def test_a_winds_unit_is_understood_or_refused(firms_csv, wind, units, right):
    wind.u10.attrs["units"] = units
    assert speed(firms_csv, wind)[0] == pytest.approx(right, abs=1e-3)
    wind.u10.attrs["units"] = "Beaufort"
    with pytest.raises(InputError, match="Beaufort"):
        speed(firms_csv, wind)


@pytest.mark.parametrize("gap", [np.nan, -9999, 9.97e36])
def test_the_wind_beside_a_gap_is_that_of_the_cells_which_have_one(firms_csv, wind, gap):
    wind.u10[:, :, :2] = gap
    found, notes = speed(firms_csv, wind)
    assert found == pytest.approx(5) and "50% of the wind's values are missing" in notes


def test_era5_as_the_climate_data_store_sends_it(firms_csv, wind, tmp_path):
    early = wind.time < np.datetime64("2021-08-19")
    both = xr.concat([wind.where(early), wind.where(~early)], pd.Index([1, 5], name="expver"))
    both.to_netcdf(plain := tmp_path / "plain.nc", engine="h5netcdf")
    with zipfile.ZipFile(zipped := tmp_path / "download.nc", "w") as archive:
        archive.write(plain, "instant.nc")
    (packed := tmp_path / "wind.nc.bz2").write_bytes(bz2.compress(plain.read_bytes()))
    for path in (plain, zipped, packed):
        assert speed(firms_csv, path)[0] == pytest.approx(5)


def test_a_fill_value_is_no_covariate(tmp_path):
    rows = {"lon": [10, 11, 12], "lat": 40, "year": 2020, "month": 7, "CNT": 2, "BA": 5}
    pd.DataFrame(rows | {"height": [800, 999, 1200]}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    wfxr.open_records(path)
    pd.DataFrame(rows | {"temp": [280, -9999, 290]}).to_csv(path, index=False)
    with pytest.raises(InputError, match="temp is '-9999'"):
        wfxr.open_records(path)


@pytest.fixture
def picture(tmp_path):
    def picture(values, names=None):
        count, width = np.shape(values)
        layout = {
            "count": count,
            "height": 1,
            "width": width,
            "dtype": "uint8",
            "crs": "EPSG:32610",
        }
        layout["transform"] = rasterio.Affine(10, 0, 0, 0, -10, 0)
        with rasterio.open(path := tmp_path / "picture.tif", "w", **layout) as file:
            file.write(np.array(values, "uint8")[:, None])
            file.descriptions = names or file.descriptions
        return path

    return picture


def test_bands_go_by_their_names(picture):
    assert open_image(picture([[1], [2], [3]], ("B2", "B3", "B4"))).pre.values.ravel()[0] == 3
    with pytest.raises(InputError, match="b8, b4, b3"):
        open_image(picture([[1], [2], [3]], ("B8", "B4", "B3")))


def test_a_masks_classes_are_not_guessed(picture):
    mask = open_mask(picture([[0, 1, 255]]))
    assert mask["mask"].values.tolist() == [[0, 1, 0]] and mask.valid.values.tolist() == [[1, 1, 0]]
    with pytest.raises(InputError, match="several colours"):
        open_mask(picture([[0, 255, 255], [128, 255, 0], [0, 0, 0]]))
