import gzip
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import wfxr
from wfxr.cube.space.grid import Grid
from wfxr.io.paths import public_name


@pytest.fixture
def opened(tmp_path):
    def opened(table, **options):
        table.to_csv(path := tmp_path / "table.csv", index=False)
        return wfxr.open_firms(path, **options)

    return opened


def test_a_detection_lands_in_its_pixel_with_the_days_latest_time(firms_table, opened, no_compute):
    twice = pd.concat([firms_table[:1], firms_table[:1].assign(acq_time="2115", satellite="N20")])
    with no_compute():
        cube = opened(twice)
    x, y = pyproj.Transformer.from_crs(4326, cube.rio.crs, always_xy=True).transform(-120, 37)
    pixel = cube.sel(x=x, y=y, method="nearest", tolerance=187.5)
    assert cube.active_fire.sum() == pixel.active_fire == 1 and pixel.detection_time == 21.25
    assert cube.active_fire.shape == (1, 97, 97) and (cube.x % 375 == 187.5).all()


def csv(table, **options):
    return table.to_csv(index=False, **options)


SPELLINGS = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "tabs, a mark and CRLF": lambda t: "\ufeff" + csv(t, sep="\t", lineterminator="\r\n"),
    "headers": lambda t: csv(t.rename(columns=lambda name: f" {name.upper().replace('_', ' ')} ")),
    "a title and empty rows": lambda t: "Fires, 2021\n\n" + csv(t).replace("n\n", "n\n,,,,,\n\n"),
    "joined files": lambda t: csv(t[:9]) + csv(t[9:]),
    "times as numbers": lambda t: csv(t.astype({"acq_time": int})),
    "times with a point": lambda t: csv(
        t.astype({"acq_time": float}).sort_values("acq_time")[::-1]
    ),
    "times in thousands": lambda t: csv(
        t.assign(acq_time=t.acq_time.str[0] + "\N{NO-BREAK SPACE}" + t.acq_time.str[1:])
    ),
    "times with colons": lambda t: csv(
        t.assign(acq_time=t.acq_time.str[:2] + ":" + t.acq_time.str[2:])
    ),
    "day first": lambda t: csv(
        t.assign(acq_date=pd.to_datetime(t.acq_date).dt.strftime("%d-%m-%Y"))
    ),
    "month first": lambda t: csv(
        t.assign(acq_date=pd.to_datetime(t.acq_date).dt.strftime("%m/%d/%y"))
    ),
    "words for confidence": lambda t: csv(t.assign(confidence="Nominal")),
    "MODIS's column names": lambda t: csv(t.assign(brightness=300, bright_t31=290)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_files_as_people_save_them_give_the_clean_result(
    firms_table, firms_csv, tmp_path, spelling
):
    (path := tmp_path / "saved.csv").write_bytes(SPELLINGS[spelling](firms_table).encode())
    xr.testing.assert_equal(wfxr.open_firms(path), wfxr.open_firms(firms_csv))


def test_every_container_gives_the_same_cube(firms_table, firms_csv, tmp_path):
    firms_table.to_csv(tmp_path / "a.csv.gz", index=False)
    firms_table.to_json(tmp_path / "a.json", orient="records")
    firms_table.to_excel(tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("fire_archive_SV-C2_1.csv", csv(firms_table[:30]))
        archive.writestr("fire_nrt_SV-C2_1.csv", csv(firms_table[20:]))
        archive.writestr("Readme.txt", "Thank you for your order.")
    for names in (["a.csv.gz"], ["a.json"], ["a.xlsx"], ["a.zip"], ["a.json", "a.zip"]):
        xr.testing.assert_equal(
            wfxr.open_firms([tmp_path / n for n in names]), wfxr.open_firms(firms_csv)
        )


def test_a_key_in_a_url_reaches_no_product_or_message(firms_csv, tmp_path, run):
    key = "0123456789abcdef0123456789abcdef"
    (folder := tmp_path / "api/area/csv" / key).mkdir(parents=True)
    (folder / "7").write_bytes(firms_csv.read_bytes())
    (folder / "8").write_text(f"Invalid MAP_KEY {key}.")
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/api/area/csv/{key}"
        said = [
            run("forecast", f"{url}/{n}?token=hunter2hunter2", "--out", tmp_path / f"out{n}")
            for n in "789"
        ]
        server.shutdown()
    assert [status for status, _, _ in said] == [0, 1, 1] and "Invalid MAP_KEY" in said[1][2]
    written = b"".join(
        path.read_bytes() for path in (tmp_path / "out7").rglob("*") if path.is_file()
    )
    assert b"api/area/csv/***/7" in written
    assert not any(secret in str(said) or secret.encode() in written for secret in (key, "hunter2"))


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"confidence": "l"}, 0),
        ({"confidence": "low"}, 0),
        ({"type": 1}, 0),
        ({"type": 2}, 0),
        ({"type": 3}, 1),
    ],
)
def test_unwanted_rows_are_left_out_but_still_set_the_last_day(firms_table, opened, change, kept):
    cube = opened(pd.concat([firms_table, firms_table[:1].assign(acq_date="2021-08-19", **change)]))
    assert cube.time[-1] == np.datetime64("2021-08-19") and cube.active_fire[-1].sum() == kept
    assert ("Left out 1 " in cube.attrs.get("notes", "")) != kept


@pytest.mark.parametrize("change", [{"satellite": "Aqua"}, {"latitude": 0, "longitude": 0}])
def test_a_row_that_viirs_did_not_see_opens_no_new_day(firms_table, opened, change):
    cube = opened(pd.concat([firms_table, firms_table[:1].assign(acq_date="2021-08-19", **change)]))
    xr.testing.assert_equal(cube, opened(firms_table))


def test_an_empty_day_is_no_fire_unless_it_is_listed_or_incredible(firms_table, opened):
    quiet = firms_table[firms_table.acq_date != "2021-08-15"]
    assert (opened(quiet).active_fire[2] == 0).all()
    assert opened(quiet, lost_days=["2021-08-15"]).active_fire[2].isnull().all()
    busy = opened(pd.concat([quiet] * 10))
    assert busy.active_fire[2].isnull().all() and "2021-08-15" in busy.attrs["notes"]


def test_only_a_recent_files_last_day_stops_part_way(firms_table, opened):
    cut = firms_table[(firms_table.acq_date < "2021-08-18") | (firms_table.acq_time < "1000")]
    assert opened(cut).observed_until.values.tolist() == [24] * 5 + [9.5]
    assert "observed_until" not in opened(cut, date="2021-08-17").coords
    assert "observed_until" not in opened(cut.assign(type=0)).coords


def test_what_stays_put_is_flagged_and_a_wildfire_is_not(firms_table, opened):
    works = firms_table[::9].assign(latitude=37.2, longitude=-120.2)
    cube = opened(pd.concat([firms_table, works]))
    assert cube.static_source.sum() == 1
    assert cube.active_fire.where(cube.static_source).sum() == 6


def test_the_grid_is_the_same_tomorrow(firms_table, opened):
    later = pd.concat([firms_table, firms_table[:1].assign(acq_date="2021-08-19", longitude=-100)])
    assert Grid.of(opened(later, date="2021-08-18")) == Grid.of(opened(firms_table))
    box = (-121, 36, -119, 38)
    assert Grid.of(opened(later, bbox=box)) == Grid.of(opened(firms_table[:3], bbox=box))


@pytest.mark.parametrize(
    "corners", [[(-158, 20), (-65, 48)], [(175, 52), (-140, 68)], [(-70, -18), (-73, -54)]]
)
def test_pixels_stay_near_375_m_over_wide_areas(firms_table, opened, corners):
    lon, lat = np.transpose(corners)
    grid = Grid.of(opened(firms_table[:2].assign(longitude=lon, latitude=lat)))
    for row, col in zip(*grid.index(*pyproj.Proj(grid.crs)(lon, lat)), strict=True):
        for neighbour in ((row + 1, col), (row, col + 1)):
            metres = pyproj.Geod(ellps="WGS84").inv(
                *grid.lonlat(row, col), *grid.lonlat(*neighbour)
            )[2]
            assert metres == pytest.approx(375, rel=0.04)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda t: "", "empty"),
        (lambda t: csv(t[:0]), "no detections"),
        (lambda t: csv(t)[:-12], "cut off"),
        (lambda t: csv(t.drop(columns="acq_time")), "acq_time is missing"),
        (lambda t: "Invalid API call.", "says: 'Invalid API call"),
        (lambda t: csv(t.assign(satellite="Terra")), "MODIS.*1 km"),
        (lambda t: csv(t.assign(acq_date="03/04/2021")), "day-first or month-first.*%d/%m/%Y"),
        (lambda t: csv(t).replace("37.004", "north", 1), "row 5: latitude is 'north'"),
        (lambda t: csv(t).replace("0930", "2575", 1), "row 2: acq_time"),
        (lambda t: csv(t).replace("2021-08-13", "1970-01-01", 1), "row 2: acq_date"),
    ],
)
def test_bad_files_get_a_message_with_the_file_and_the_cause(firms_table, tmp_path, content, cause):
    (path := tmp_path / "bad.csv").write_text(content(firms_table))
    with pytest.raises(wfxr.WfxrError, match=f"bad.csv: .*{cause}"):
        wfxr.open_firms(path)


def test_a_cut_off_gzip_is_refused(firms_csv, tmp_path):
    (path := tmp_path / "cut.csv.gz").write_bytes(gzip.compress(firms_csv.read_bytes())[:-20])
    with pytest.raises(wfxr.WfxrError, match="cut off"):
        wfxr.open_firms(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bbox": (10, 40, 11, 41)}, "no detections in the box"),
        ({"bbox": (36, -121, 38, -119)}, "not west, south"),
        ({"bbox": (-179, -80, 179, 80)}, "smaller area"),
        ({"date": "2021-09-01"}, "run from 2021-08-13 to 2021-08-18"),
        ({"date": "2012-08-14"}, "no detections for"),
        ({"crs": "EPSG:4326"}, "not a projected CRS"),
        ({"crs": "EPSG:3857"}, "distorts"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(firms_csv, options, cause):
    with pytest.raises(wfxr.WfxrError, match=f"fires.csv: .*{cause}"):
        wfxr.open_firms(firms_csv, **options)


def test_a_date_format_settles_ambiguous_dates(firms_table, opened):
    cube = opened(firms_table.assign(acq_date="03/04/2021"), date_format="%d/%m/%Y")
    assert cube.time == np.datetime64("2021-04-03")


def test_a_real_shapefile_opens_alone_and_zipped(data, tmp_path):
    folder = data / "viirs/formats/shapefile"
    with zipfile.ZipFile(tmp_path / "order.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, path.name)
    zipped, loose = (
        wfxr.open_firms(p).isel(time=-1) for p in (tmp_path / "order.zip", *folder.glob("*.shp"))
    )
    xr.testing.assert_equal(zipped, loose)
    assert loose.active_fire.sum() > 0


def test_real_industry_is_known_without_its_type(data):
    from wfxr.fires.heat import is_static
    from wfxr.sources.detections.files import read_detections

    industry = read_detections(data / "viirs/formats/resaved_day_first.csv").query("type == 2")
    soberanes = read_detections(data / "viirs/formats/archive_viirs.csv")
    for table in (industry, soberanes):
        table["time"] = table["day"] + pd.to_timedelta(table["hour"], "h")
    assert is_static(industry).mean() > 0.9 and is_static(soberanes).mean() < 0.01


@pytest.mark.parametrize(
    "url",
    [
        "https://me:SECRET@host/f.csv",
        "https://me:ab/SECRET@host/f.csv",
        "s3://key:SECRET@bucket/f.csv",
        "https://host:8080/f.csv?signature=SECRET",
        "https://host/share/SECRET-1b4e28ba_2fa1-11d2/f.csv",
    ],
)
def test_secrets_in_any_part_of_a_url_are_withheld(url):
    assert "SECRET" not in public_name(url) and public_name(url).endswith("/f.csv")
