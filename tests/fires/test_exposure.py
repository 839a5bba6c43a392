import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import wfxr


@pytest.fixture(scope="module")
def outlook(make_cube):
    fire = np.zeros((3, 40, 40))
    fire[1:, 17:23, 17:23] = 1
    return make_cube(fire).fire.outlook()


def at(row, col):
    return 600_000 + 375 * (col + 0.5), 4_500_000 - 375 * (row + 0.5)


def test_points_lines_and_polygons_get_their_probability_share_and_distance(outlook):
    shapes = {
        "point": shapely.Point(at(20, 27)),
        "road": shapely.LineString([at(-30, 25), at(60, 25)]),
        "park": shapely.Point(at(20, 20)).buffer(9000),
        "beyond the range": shapely.Point(at(-150, -150)),
        "antipodes": shapely.Point(at(20_000, 0)),
        "pipeline": shapely.LineString([at(24, 20), at(900, 20)]),
    }
    assets = gpd.GeoDataFrame({"status": list(shapes)}, geometry=list(shapes.values()), crs=32610)
    found = outlook.chunk(x=100).fire.exposure(assets.to_crs(4326)).set_index("asset_status")
    day, (x, y) = outlook.burn_probability[1], at(20, 27)
    road = {"x": at(0, 25)[0], "y": slice(at(-30, 0)[1], at(60, 0)[1])}
    reached = outlook.sel(y=road["y"]).fire.members(1000).burned.sel(x=road["x"])[:, 1].any("y")
    assert (
        found.probability_24h["point"] == day.sel(x=x, y=y) and found.probability_24h["park"] == 1
    )
    assert found.probability_24h["road"] == pytest.approx(float(reached.mean()), abs=0.04)
    assert found.share_24h["road"] == pytest.approx(float(day.sel(road).mean()))
    assert found.fire.tolist() == [*["20210802_40.568N_121.719W"] * 3, "", "", found.fire["park"]]
    np.testing.assert_allclose(found.distance_km[:3], [4.5 * 0.375, 2.5 * 0.375, 0], atol=0.01)
    assert found.status.tolist() == [
        "assessed",
        "assessed",
        "reached",
        *["not assessed"] * 2,
        "partly assessed",
    ]
    assert found.filter(like="probability").iloc[3:5].isna().all(axis=None)


@pytest.mark.parametrize(
    "suffix", [".gpkg", ".geojson", ".shp", ".kml", ".parquet", ".csv", ".xlsx"]
)
def test_every_format_gives_the_same(outlook, tmp_path, suffix):
    points = gpd.GeoSeries.from_xy(*np.transpose([at(20, 25), at(5, 5)]), crs=32610).to_crs(4326)
    assets = gpd.GeoDataFrame({"Name": ["Cabaña", "NA"]}, geometry=points)
    table = pd.DataFrame({"Name": assets.Name, "LAT": points.y, "Long": points.x})
    writers = {
        ".csv": lambda path: table.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
        ".xlsx": lambda path: table.to_excel(path, startrow=2),
        ".kml": lambda path: assets.to_file(path, driver="KML"),
        ".parquet": assets.to_parquet,
    }
    writers.get(suffix, assets.to_file)(path := tmp_path / f"assets{suffix}")
    found, expected = outlook.fire.exposure(path), outlook.fire.exposure(assets)
    assert found.Name.tolist() == ["Cabaña", "NA"]
    np.testing.assert_allclose(found.probability_72h, expected.probability_72h)


def test_coordinates_that_cannot_be_degrees_are_refused(outlook):
    with pytest.raises(wfxr.WfxrError, match="Longitude comes first"):
        outlook.fire.exposure(gpd.GeoDataFrame(geometry=[shapely.Point(40, -122)], crs=4326))


def test_a_refinery_is_not_threatened_by_its_own_flare(make_cube):
    fire = np.zeros((3, 40, 160))
    fire[1:, 17:23, 17:23] = fire[:, 20, 140] = fire[:, 20, 30] = 1
    cube = make_cube(fire).assign(static_source=(("y", "x"), fire[0].astype("uint8")))
    sites = gpd.GeoSeries.from_xy(*np.transpose([at(20, 140), at(20, 30)]), crs=32610)
    outlook, (x, y) = cube.fire.outlook(), at(20, 30)
    far, beside_a_fire = outlook.fire.exposure(sites.to_frame("geometry")).itertuples()
    assert far.status == "static heat source" and np.isnan(far.probability_72h)
    assert (
        beside_a_fire.status == "assessed"
        and beside_a_fire.probability_72h == outlook.burn_probability[-1].sel(x=x, y=y)
    )


def test_the_distance_is_to_the_fire_that_the_row_names(make_cube, tmp_path):
    fire = np.zeros((8, 80, 80))
    fire[6, 20:50, 10:20] = fire[7, 20:50, 20:30] = 1  # a run towards the mast
    fire[6, 35, 38] = 1  # a speck beside the mast
    fire[4, 70:73, 70:73] = 1  # a quiet burn, with no front
    places = {"mast": at(35, 35), "hut": at(71, 71)}
    assets = gpd.GeoDataFrame(geometry=shapely.points(list(places.values())), crs=32610)
    outlook = (cube := make_cube(fire)).fire.outlook()
    large, quiet, _ = cube.fire.incidents().sort_values("area_km2", ascending=False).id
    wfxr.run_outlook(cube, tmp_path, assets=assets, as_of="2021-08-09")
    for found in (outlook.fire.exposure(assets), pd.read_csv(tmp_path / "exposure.csv")):
        assert found.fire.tolist() == [large, quiet]
        np.testing.assert_allclose(found.distance_km, [5.5 * 0.375, 0], atol=0.01)
