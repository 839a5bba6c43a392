import json
from urllib.parse import parse_qs, urlsplit

import geopandas as gpd
import pandas as pd
import pytest
import shapely

import wfxr
from wfxr.errors import InputError, LateFeedError
from wfxr.sources.shapes.perimeters import read_barriers, read_perimeters

SQUARE, LINE = shapely.box(-105.5, 35.7, -105.4, 35.8), shapely.LineString([(-105, 35), (-104, 36)])
MAPPED, HOUR_MS = pd.Timestamp("2022-05-14 06:00"), 3_600_000
MAPPED_MS = MAPPED.value // 10**6


def frame(*shapes, crs=4326, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs)


def reply(names, form="geojson", more=False):
    """As WFIGS answers. Each was mapped at MAPPED, and published two hours later."""
    rows = [
        {
            "poly_IncidentName": None,
            "attr_IncidentName": name,
            "poly_PolygonDateTime": MAPPED_MS,
            "poly_DateCurrent": MAPPED_MS + 2 * HOUR_MS,
            "attr_FireOutDateTime": None,
            "attr_EstimatedContainmentDate": MAPPED_MS + 999 * HOUR_MS,
            "attr_UniqueFireIdentifier": "2022-NMSNF-000027",
            "attr_CreatedBySystem": "wildcad",
            "Shape__Area": 1_700_000_000,
        }
        for name in names
    ]
    flag = {"exceededTransferLimit": True} if more else {}
    if form == "geojson":
        shape = SQUARE.__geo_interface__
        features = [{"type": "Feature", "geometry": shape, "properties": row} for row in rows]
        return json.dumps({"type": "FeatureCollection", "properties": flag, "features": features})
    kinds = {key: "Date" if "Date" in key else "String" for key in rows[0]}
    rings = [list(SQUARE.exterior.coords)[::-1]]
    return json.dumps(
        {
            "geometryType": "esriGeometryPolygon",
            "spatialReference": {"wkid": 4269},
            "fields": [{"name": k, "type": f"esriFieldType{kind}"} for k, kind in kinds.items()],
            "features": [{"attributes": row, "geometry": {"rings": rings}} for row in rows],
            **flag,
        }
    )


@pytest.mark.parametrize("form", ["geojson", "json"])
def test_a_query_is_paged_to_its_end_and_a_saved_first_page_is_refused(site, tmp_path, form):
    def page(path):
        first = int(parse_qs(urlsplit(path).query).get("resultOffset", [0])[0])
        return reply("ABCDE"[first : first + 2], form, more=first < 3).encode()

    site.content = page
    found = read_perimeters(f"{site.url}/FeatureServer/0/query?where=1%3D1&f={form}")
    assert found.name.tolist() == list("ABCDE") and found.crs == "EPSG:4326"
    assert (found.time == MAPPED + pd.Timedelta(hours=2)).all() and found.time.dtype == "M8[ns]"
    assert found.geometry[4].bounds == pytest.approx(SQUARE.bounds, abs=1e-4)
    (path := tmp_path / "reply.json").write_bytes(page("/query"))
    with pytest.raises(InputError, match="only its first rows"):
        read_perimeters(path)


def test_a_service_that_cannot_page_is_refused(site):
    site.content = lambda _: reply("AB", more=True).encode()
    with pytest.raises(InputError, match="no next page"):
        read_perimeters(f"{site.url}/query?f=geojson")


def test_an_error_that_comes_as_http_200_is_reported(site):
    error = {"code": 429, "message": "Too many requests.", "details": ["Retry after 60 sec."]}
    site.content = lambda _: json.dumps({"error": error}).encode()
    with pytest.raises(LateFeedError, match=r"429.*Too many requests\. Retry after 60 sec"):
        read_perimeters(f"{site.url}/query?f=geojson")
    site.mode = "html"
    with pytest.raises(InputError, match="Please log in"):
        read_perimeters(f"{site.url}/query?f=geojson")


def test_a_reply_with_no_fires_gives_no_perimeters(tmp_path):
    (path := tmp_path / "reply.geojson").write_text(reply([]))
    found = read_perimeters(path)
    assert found.empty and found.time.dtype == "M8[ns]" and found.crs == "EPSG:4326"


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "parquet", "kml"])
def test_any_vector_file_or_its_folder_is_read(tmp_path, suffix):
    given = frame(SQUARE, SQUARE, name=["Calf Canyon", None], date=["2022-05-14T00:00-06:00", None])
    path, given = tmp_path / f"a.{suffix}", given.to_crs(4326 if suffix == "kml" else 32613)
    given.to_parquet(path) if suffix == "parquet" else given.to_file(path)
    for found in (read_perimeters(path), read_perimeters(tmp_path)):
        assert found.name.tolist() == ["Calf Canyon", ""]
        assert found.time.tolist() == [MAPPED, pd.NaT]
        assert found.geometry[0].bounds == pytest.approx(SQUARE.bounds)


@pytest.mark.parametrize(
    "value",
    [MAPPED.tz_localize("UTC").tz_convert("US/Mountain"), "5/14/2022 6:00 AM", MAPPED_MS / 1000],
)
def test_the_latest_date_counts_however_it_is_written(value):
    dates = {"ALARM_DATE": ["2022-04-06"] * 2, "edited": [value, None], "out": ["9999-12-31"] * 2}
    found = read_perimeters(frame(SQUARE, SQUARE, **dates))
    assert found.time.tolist() == [MAPPED, pd.Timestamp("2022-04-06")]


@pytest.mark.parametrize(("date", "cause"), [("03/04/2022", "day-first"), ("Monday", "row 1")])
def test_a_date_that_cannot_be_read_does_not_pass_for_none(date, cause):
    with pytest.raises(InputError, match=cause):
        read_perimeters(frame(SQUARE, date=[date]))


def test_shapes_are_mended_and_cut_at_180():
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    across = shapely.Polygon([(179, 0), (-179, 0), (-179, 1), (179, 1)])
    mixed = shapely.GeometryCollection([shapely.box(0, 0, 1, 1), LINE])
    found = read_perimeters(frame(bow_tie, None, across, LINE, mixed))
    assert shapely.area(found.geometry.to_numpy()).tolist() == [2, 2, 1] and found.is_valid.all()
    assert set(found.geom_type) <= {"Polygon", "MultiPolygon"}


def test_barriers_are_lines_and_polygons():
    found = read_barriers(frame(LINE, shapely.Point(-105, 35), SQUARE).to_crs(32613))
    assert found.geom_type.tolist() == ["LineString", "Polygon"] and found.crs == "EPSG:4326"


@pytest.mark.parametrize(
    ("read", "given", "cause"),
    [
        (read_barriers, frame(shapely.Point(0, 0)), "lines or polygons, but.*all Point"),
        (read_barriers, frame(), "no lines or polygons"),
        (read_perimeters, frame(LINE), "expected polygons"),
        (read_perimeters, frame(SQUARE, crs=None), "no CRS"),
        (read_perimeters, frame(shapely.box(35, -106, 36, -105)), "Longitude comes first"),
        (read_perimeters, frame(*[SQUARE] * 4), "past the limit of 3 shapes"),
        (read_perimeters, "nowhere.gpkg", "no such file"),
    ],
)
def test_what_cannot_serve_is_refused_with_the_cause(read, given, cause, monkeypatch):
    monkeypatch.setattr("wfxr.sources.shapes.perimeters.MAX_SHAPES", 3)
    with pytest.raises(InputError, match=cause):
        read(given)


def test_nifcs_perimeters_count_from_when_they_were_published(data):
    found = read_perimeters(data / "perimeters")
    given = pd.read_parquet(data / "perimeters/nifc_2022.parquet")
    assert len(found) == 251 and found.name.tolist() == given.name.str.strip().tolist()
    assert (found.time == given[["mapped_utc", "first_seen_utc"]].max(axis=1)).all()


def test_a_geodatabase_is_read_alone_and_among_other_files(tmp_path):
    frame(SQUARE, name=["Ridge"]).to_file(path := tmp_path / "event.gdb", driver="OpenFileGDB")
    frame(SQUARE, name=["Creek"]).to_file(tmp_path / "other.geojson")
    assert read_perimeters(path).name.tolist() == ["Ridge"] and len(read_barriers(path)) == 1
    assert read_perimeters(tmp_path).name.tolist() == ["Ridge", "Creek"]


def test_the_date_format_reaches_perimeters_and_a_later_one_is_noted(run, firms_csv, tmp_path):
    ridge = shapely.box(-120.02, 36.98, -119.98, 37.02)
    frame(ridge, name=["Ridge"], date=["09/08/2021"]).to_file(path := tmp_path / "ridge.gpkg")
    status, said, _ = run(
        "outlook",
        firms_csv,
        "--perimeters",
        path,
        "--date-format",
        "%m/%d/%Y",
        "--out",
        tmp_path / "out",
    )
    assert status == 0 and "Left out: 1 perimeter(s) dated after" in said
    earlier = frame(ridge, date=["07/08/2021"])
    cube = wfxr.open_firms(firms_csv).fire.add_perimeters(earlier, date_format="%m/%d/%Y")
    assert cube.perimeter_time.dt.month == 7 and "perimeter(s)" not in str(cube.attrs)
