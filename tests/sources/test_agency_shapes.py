"""Agencies' own files: what is a burn or a barrier, its age and name, and untidy geometry."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import wfxr
from wfxr.errors import InputError, LateFeedError
from wfxr.io.sheets import write_csv
from wfxr.sources.shapes.assets import read_assets
from wfxr.sources.shapes.perimeters import read_barriers, read_perimeters

T, ISSUED = pd.Timestamp, "2021-08-14T13:00Z"
BURN, WIDE = shapely.box(-121.01, 43.99, -120.95, 44.04), shapely.box(-121.1, 43.9, -120.8, 44.1)
BURN_KM2 = 0.06 * 80.2 * 0.05 * 111.1
LINES = [shapely.LineString([(x, 43.9), (x, 44.1)]) for x in (-120.9, -120.8, -120.7)]


@pytest.fixture(autouse=True)
def present(monkeypatch):
    monkeypatch.setenv("WFXR_NOW", "2021-09-01T00:00")


def frame(*shapes, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=4326)


def said(shapes):
    return " ".join(shapes.attrs["notes"]) if isinstance(shapes, pd.DataFrame) else shapes.notes


def ms(time):
    return T(time).value // 10**6


def detections(path, *places):
    """A square of 8 pixels a side at each place, seen on two days."""
    rows = [
        (lat + row * 0.00337, lon + col * 0.0047, f"2021-08-{day}", "0900", "N20", "n", 40)
        for lon, lat in places
        for day in (13, 14)
        for row, col in np.ndindex(8, 8)
    ]
    columns = ["latitude", "longitude", "acq_date", "acq_time", "satellite", "confidence", "frp"]
    pd.DataFrame(rows, columns=columns).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fire(tmp_path_factory):
    return detections(tmp_path_factory.mktemp("fire") / "fire.csv", (-121, 44))


@pytest.fixture(scope="module")
def cube(fire):
    return wfxr.open_firms(fire, as_of=ISSUED)


def running(cube):
    fires = cube.fire.incidents()
    return fires[fires.status == "active"].iloc[0]


def kml(path, shapes, title="20210813_Juniper_IR", about=""):
    marks = "".join(
        f"<Placemark><name>{name}</name><Polygon><outerBoundaryIs><LinearRing><coordinates>"
        + " ".join(f"{x},{y}" for x, y in shape.exterior.coords)
        + "</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark>"
        for name, shape in shapes.items()
    )
    head = f"<name>{title}</name><description><![CDATA[{about}]]></description>"
    space = "http://www.opengis.net/kml/2.2"
    path.write_text(f'<kml xmlns="{space}"><Document>{head}{marks}</Document></kml>')
    return path


def test_of_a_mapping_package_only_the_observed_event_has_burned(tmp_path):
    (folder := tmp_path / "package").mkdir()
    for layer in ("areaOfInterestA", "imageFootprintA", "naturalLandUseA", "builtUpA"):
        frame(WIDE, map_type=["Grading"]).to_file(folder / f"EMSR1_AOI01_GRA_{layer}_v1.shp")
    event = frame(BURN, WIDE, notation=["Burnt area", "Not Analysed"])
    event.to_file(folder / "EMSR1_AOI01_GRA_observedEventA_v1.shp")
    for source in (folder, shutil.make_archive(folder, "zip", folder)):
        found = read_perimeters(source)
        assert len(found) == 1 and found.geometry[0].equals(BURN)
        assert "took 1 of 6" in said(found) and "areaOfInterest" in said(found)


@pytest.mark.parametrize(
    "columns",
    [
        {"FeatureCategory": ["Wildfire Daily Fire Perimeter", "IR Cloud Cover"]},
        {"FeatureCat": ["IR Heat Perimeter", "Temporary Flight Restriction"]},
        {"attr_IncidentTypeCategory": ["CX", "RX"]},
        {"attr_Inc_4": ["WF", "RX"], "status": ["Burned", "Active"]},
        {"poly_DeleteThis": ["No", "Yes"]},
        {"Incid_Type": ["Unknown", "Prescribed Fire"]},
        {"PRESCRIBED": [None, "true"]},
        {"fire_type": pd.Categorical(["Bushfire", "Hazard Reduction"])},
        {"category": ["Emergency Warning", "Planned Burn"]},
        {"Name": ["Cloud Creek", "Evacuation Zone 2"]},
    ],
)
def test_a_polygon_that_is_no_wildfire_is_left_out_and_named(columns):
    found = read_perimeters(frame(BURN, WIDE, **columns))
    assert found.geometry.tolist() == [BURN] and "took 1 of 2 shape(s). Left out '" in said(found)


def test_a_file_of_prescribed_burns_gives_no_perimeter(cube):
    mapped = cube.fire.add_perimeters(frame(WIDE, IncidentTypeCategory=["RX"]))
    assert "perimeter" not in mapped.dims and "took 0 of 1 shape(s). Left out 'RX'" in said(mapped)


@pytest.mark.parametrize("layers", [("burnt_area", "parishes"), ("flaeche", "gemeinden")])
def test_layers_that_are_not_understood_are_refused_by_name(tmp_path, layers):
    for shape, layer in zip((BURN, WIDE), layers, strict=True):
        frame(shape, code=[1]).to_file(tmp_path / "wildfire.gpkg", layer=layer)
    with pytest.raises(InputError, match=f"several layers.*{layers[1]}.*Give a file without"):
        read_perimeters(tmp_path / "wildfire.gpkg")


def test_a_category_that_is_not_understood_is_refused_but_a_name_is_no_category():
    with pytest.raises(InputError, match=r"'Division A' \(1\)"):
        read_perimeters(frame(BURN, WIDE, Type=["Heat Perimeter", "Division A"]))
    found = read_perimeters(frame(BURN, WIDE, name=["Creek Fire Perimeter", "Burnt Ridge"]))
    assert found.name.tolist() == ["Creek", "Burnt Ridge"]


def test_an_infrared_flight_is_named_by_its_title_and_dated_by_its_description(tmp_path):
    shapes = {"Heat Perimeter": BURN, "Intense Heat": BURN, "Imagery Obscured": WIDE}
    about = "<b>Image Acquisition Date:</b> 20210813<br/><b>Image Acquisition Time:</b> 2100 (PDT)"
    found = read_perimeters(kml(tmp_path / "flight.kml", shapes, about=about))
    assert found.name.tolist() == ["Juniper"] * 2 and (found.time == T("2021-08-14 04:00")).all()
    assert "Dated by Image Acquisition Date; named by the title" in said(found)
    assert (read_perimeters(kml(tmp_path / "flight.kml", shapes)).time == T("2021-08-13")).all()


def test_a_kmls_folders_are_its_layers(tmp_path):
    path = kml(tmp_path / "a.kml", {"1": BURN, "2": WIDE}, "Juniper")
    text = path.read_text().replace("</Placemark>", "</Placemark></Folder>")
    for folder in ("Perimeter", "Cloud Cover"):
        text = text.replace("><Placemark>", f"><Folder><name>{folder}</name> <Placemark>", 1)
    path.write_text(text)
    assert read_perimeters(path).geometry.tolist() == [BURN]


@pytest.mark.parametrize("column", ["Fire", "title", "Incid_Name", "FIRE_NAME", "fih_name"])
def test_names_come_from_the_columns_that_agencies_use(column):
    found = read_perimeters(frame(BURN, **{column: ["Juniper"], "Name": ["Heat Perimeter"]}))
    assert found.name[0] == "Juniper" and f"named by {column}." in said(found)


def test_only_built_lines_hold_unless_all_are_planned():
    def holding(*kinds, **columns):
        found = read_barriers(frame(*LINES, FeatureCategory=kinds, **columns))
        return [LINES.index(line) for line in found.geometry]

    assert holding("Completed Dozer Line", "Proposed Line", "Uncontained Fire Edge") == [0]
    assert holding("Contained Fire Edge", "Highlighted Feature", "Road") == [0, 2]
    assert holding("Planned Hand Line", "Proposed Line", "Escape Route") == [0, 1]
    assert holding(*["Completed Line"] * 3, DeleteThis=["No", "Yes", None]) == [0, 2]
    assert holding("A", "B", "C") == [0, 1, 2]
    assert holding("A", "B", "C", built=["yes", "no", None]) == [0, 2]
    assert holding("A", "B", "C", name=["Existing road", "Dozer A", "Proposed B"]) == [0, 1]
    with pytest.raises(InputError, match=r"built: 'B' \(2\)"):
        holding("Proposed", "B", "B")


@pytest.mark.parametrize(
    ("columns", "time", "burned"),
    [
        ({"YEAR_": 1878, "ALARM_DATE": None}, "1878-01-01", "1878-12-31"),
        ({"season": "2019-20"}, "2019-01-01", "2020-06-29"),
        ({"ALARM_DATE": ms("1931-07-04"), "YEAR_": 1931}, "1931-07-04", "1931-07-04"),
        ({"DH_Inicio": ms("2017-10-15"), "DH_Fim": ms("2017-10-18")}, "2017-10-18", "2017-10-18"),
        ({"ALARM_DATE": "2003-08-19", "edited": "2021-08-07"}, "2021-08-07", "2003-08-19"),
        ({"FIRE_YEAR": 1999, "DATE_CUR": "20210807"}, "2021-08-07", "1999-12-31"),
        ({"Ig_Date": "19880822", "MapDate": "2021-08-07"}, "2021-08-07", "1988-08-22"),
        (
            {"PolygonDateTime": "2021-05-14", "DateCurrent": "2021-08-07"},
            "2021-08-07",
            "2021-05-14",
        ),
        ({"CONT_DATE": "2021-06-02", "CAPDATE": "2021-08-07"}, "2021-08-07", "2021-06-02"),
        ({"FIREDATE": "2021-08-01", "LASTUPDATE": "2021-08-13"}, "2021-08-13", "2021-08-13"),
        ({"discovered": "2021-04-06", "mapped": "2021-08-13"}, "2021-08-13", "2021-08-13"),
        ({"mapped": ms("2024-08-13"), "DateCurrent": ms("2021-08-13")}, "2021-08-13", "2021-08-13"),
        ({"mapped": "3021-08-13", "edited": "2021-08-13"}, "2021-08-13", "2021-08-13"),
        ({"mapped": ms("2201-08-13"), "edited": "2021-08-13"}, "2021-08-13", "2021-08-13"),
        ({"Production": "2021-08-14", "Time_UTC": "0430Z"}, "2021-08-14 04:30", "2021-08-14 04:30"),
        ({"ALARM_DATE": ms("1976-06-01")}, "1976-06-01", "1976-06-01"),
        ({"DATE_CUR": "202108121200"}, "2021-08-12 12:00", "2021-08-12 12:00"),
        ({"name": "Perimeter 2021-08-12"}, "2021-08-12", "2021-08-12"),
        ({"id": 1_508_063_400_123, "acres": 2003}, None, None),
    ],
)
def test_a_shape_is_known_from_its_latest_stamp_and_as_old_as_its_fire(columns, time, burned):
    found = read_perimeters(frame(BURN, **{name: [value] for name, value in columns.items()}))
    assert [found.time[0], found.burned[0]] == [T(time), T(burned)]


@pytest.mark.parametrize(
    ("columns", "counts", "note"),
    [
        ({"YEAR_": 1931}, False, "Dated by YEAR_"),
        ({"ALARM_DATE": "2003-08-19", "last_edited_date": "2021-08-07"}, False, "took 1 of 1"),
        ({"mapped": "2021-08-13", "edited": "2021-08-20"}, False, "dated after"),
        ({"YEAR_": 2021}, True, "only a year or an ignition date"),
        ({"Ig_Date": "2021-08-10"}, True, "only a year or an ignition date"),
        ({"mapped": "2024-08-13"}, True, "mistyped"),
        ({}, True, "no date, and so counted at any time: 1."),
    ],
)
def test_only_a_current_shape_joins_a_running_fire(cube, columns, counts, note):
    mapped = cube.fire.add_perimeters(frame(BURN, **{k: [v] for k, v in columns.items()}))
    expected = BURN_KM2 if counts else running(cube).area_km2
    assert running(mapped).area_km2 == pytest.approx(expected, rel=0.1) and note in said(mapped)


@pytest.mark.parametrize("year", [2024, 2201, 3021])
@pytest.mark.parametrize("spelled", [lambda day: int(np.datetime64(day, "ms").astype(int)), str])
def test_a_mistyped_year_costs_neither_its_row_nor_the_file(tmp_path, year, spelled):
    days = [spelled(f"{each}-08-13") for each in (2021, year)]
    frame(BURN, WIDE, poly_PolygonDateTime=days).to_file(path := tmp_path / "a.geojson")
    assert read_perimeters(path).time.tolist() == [T("2021-08-13"), pd.NaT]


def test_a_stored_perimeter_with_one_time_burned_then(cube):
    mapped = cube.fire.add_perimeters(frame(BURN, name=["Juniper"], date=["2021-08-13"]))
    stored = mapped.drop_vars("perimeter_burned")
    pd.testing.assert_series_equal(running(stored), running(mapped))
    both = stored.fire.add_perimeters(frame(WIDE, year=[1931]))
    assert both.perimeter_burned.dt.year.values.tolist() == [2021, 1931]
    assert running(both)["name"] == "Juniper"


def test_shapes_that_are_all_elsewhere_are_noted(cube):
    elsewhere = frame(shapely.box(40, -5, 40.1, -4.9))
    for add in (cube.fire.add_perimeters, cube.fire.add_barriers):
        assert "None lies near" in said(add(elsewhere)) and "None" not in said(add(frame(BURN)))


@pytest.mark.parametrize("places", [[(-121, 44)], [(-121, 44), (140, -30)]])
def test_a_briefing_takes_burns_alone_and_outlasts_their_service(tmp_path, site, places):
    def brief(perimeters):
        wfxr.run_outlook(rows, out, as_of=ISSUED, perimeters=perimeters, overwrite=True)
        return json.loads((out / "briefing.json").read_text())

    rows, out = detections(tmp_path / "fire.csv", *places), tmp_path / "out"
    dates = {"ALARM_DATE": ["2021-08-12", "2003-08-19"], "edited": ["2021-08-13"] * 2}
    briefing = brief(frame(BURN, WIDE, FIRE_NAME=["Juniper", "Old"], **dates))
    (named,) = (fire for fire in briefing["fires"] if fire["name"])
    assert named["name"] == "Juniper" and named["area_km2"] == pytest.approx(BURN_KM2, rel=0.1)
    note = "Perimeters: took 2 of 2 shape(s). Dated by ALARM_DATE, edited; named by FIRE_NAME."
    assert note in briefing["notes"] and "Perimeters: took 2" in (out / "briefing.html").read_text()

    site.content = lambda _: json.dumps({"error": {"code": 503}}).encode()
    briefing = brief(query := f"{site.url}/FeatureServer/0/query?f=geojson")
    assert len(briefing["fires"]) == len(places)
    assert any(alert.startswith("DEGRADED: no mapped perim") for alert in briefing["alerts"])
    with pytest.raises(LateFeedError):
        read_perimeters(query)
    (own := tmp_path / "own.geojson").write_text("{")
    with pytest.raises(InputError, match=r"own\.geojson"):
        brief(own)


@pytest.mark.parametrize("vertex", [(0, 0), (120.9, 44.02), (-120.9, 46.02), (-12.09, 44.02)])
@pytest.mark.parametrize("place", [0, 2])
def test_a_stray_vertex_is_named_and_costs_only_its_shape(vertex, place):
    corners = list(BURN.exterior.coords)[:-1]
    stray = shapely.Polygon([*corners[:place], vertex, *corners[place:]])
    with pytest.raises(InputError, match=f"shape 1 has a vertex at {vertex[0]} {vertex[1]}"):
        read_perimeters(frame(stray))
    found = read_perimeters(frame(BURN, stray))
    assert len(found) == 1 and "DEGRADED: 1 of the perimeters left out, as shape 2" in said(found)


def test_a_feature_that_gdal_would_pass_over_is_refused(tmp_path):
    text = frame(BURN, WIDE).to_json().replace('"Feature"', '"feature"', 1)
    (path := tmp_path / "a.geojson").write_text(text)
    for read in (read_perimeters, read_assets):
        with pytest.raises(InputError, match="1 of its features cannot be read"):
            read(path)


def test_geojson_past_its_limit_is_refused_with_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr("wfxr.io.vectors.MAX_JSON_VERTICES", 50)
    frame(BURN.buffer(0.01)).to_file(path := tmp_path / "large.geojson")
    with pytest.raises(InputError, match=r"limit of 50 vertices.*GeoPackage"):
        read_perimeters(path)


@pytest.mark.parametrize("east", [0, 301])
def test_parts_that_overlap_leave_no_hole(east):
    estate = shapely.affinity.translate(shapely.MultiPolygon([WIDE, BURN]), east)
    for read in (read_assets, read_perimeters, read_barriers):
        assert read(frame(estate)).geometry[0].area == pytest.approx(WIDE.area)


@pytest.mark.parametrize("kind", ["category", "string", object])
def test_no_text_reaches_a_sheet_as_a_formula(tmp_path, kind):
    table = pd.DataFrame({"self": pd.Series(["=1+1", None, "-3"], dtype=kind), "n": [-1, 2, 3]})
    write_csv(table, path := tmp_path / "a.csv", overwrite=False)
    assert path.read_text().splitlines() == ["self,n", "'=1+1,-1", ",2", "-3,3"]


def test_an_assets_columns_may_have_any_name_and_kind(fire, tmp_path):
    assets = frame(BURN, name=pd.Categorical(["=1+1"]), a=["x"]).rename(columns={"a": "self"})
    wfxr.run_outlook(fire, tmp_path, as_of=ISSUED, assets=assets)
    (row,) = pd.read_csv(tmp_path / "exposure.csv").to_dict("records")
    assert (row["name"], row["self"], row["status"]) == ("'=1+1", "x", "reached")


def untidy(rng):
    """A polygon that crosses itself, is a sliver, has one as a hole, or has parts that overlap."""

    def ring(size):
        middle = rng.uniform([-121.05, 43.95], [-120.9, 44.1])
        points = middle + rng.normal(0, 1, (rng.integers(3, 9), 2)) * size
        return points.round(rng.choice([2, 6, 12]))

    def size():
        return 10.0 ** rng.choice([-9, -7, -6, -2, -1.5], 2)

    parts = [shapely.Polygon(ring(size()), [ring(size())][: rng.integers(2)]) for _ in range(3)]
    holed = shapely.Polygon(WIDE.exterior, [ring(size())])
    line = shapely.LineString(ring(size()))
    kinds = [
        parts[0],
        holed,
        shapely.MultiPolygon(parts),
        shapely.GeometryCollection([*parts, line]),
    ]
    return kinds[rng.integers(4)]


@pytest.mark.parametrize("seed", range(3))
def test_untidy_shapes_serve_as_perimeters_barriers_and_assets(cube, seed):
    rng = np.random.default_rng(seed)
    shapes = frame(*(untidy(rng) for _ in range(60)))
    mapped = cube.fire.add_perimeters(shapes)
    assert running(mapped).area_km2 >= running(cube).area_km2
    exposure = cube.fire.add_barriers(shapes).fire.outlook().fire.exposure(shapes)
    on_fire = read_assets(shapes).intersects(shapely.box(-120.995, 44.005, -120.975, 44.02))
    assert on_fire.any() and (exposure.status[on_fire] == "reached").all()
