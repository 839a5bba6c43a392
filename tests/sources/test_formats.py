"""The same detections, as other programs and agencies save them."""

import zipfile

import geopandas as gpd
import pandas as pd
import pytest

import wfxr
from wfxr.sources.detections.files import read_detections

KEPT = ["lon", "lat", "day", "hour", "satellite", "viirs"]


def stamps(table):
    return pd.to_datetime(table.acq_date + table.acq_time, format="%Y-%m-%d%H%M", utc=True)


def points(table):
    shapes = gpd.points_from_xy(table.longitude, table.latitude, crs=4326)
    return gpd.GeoDataFrame(table.drop(columns=["longitude", "latitude"]), geometry=shapes)


def with_one_column(table, values, name="datetime"):
    return table.drop(columns=["acq_date", "acq_time"]).assign(**{name: values})


def as_hms(table, path):
    columns = {
        "Lon": table.longitude,
        "Lat": table.latitude,
        "YearDay": stamps(table).dt.strftime("%Y%j"),
    }
    columns |= {"Time": table.acq_time, "Satellite": "SUOMI NPP", "Method": "VIIRS", "FRP": -999}
    path.write_text(pd.DataFrame(columns).to_csv(index=False).replace(",", ",   "))


def as_kmz(table, path):
    marks = "".join(
        f"<Placemark><description><![CDATA[<b>Detection Time: </b> {when:%Y-%m-%d %H:%M} UTC<br/>"
        f"<b>Satellite: </b> Suomi-NPP]]></description><Point><coordinates>{row.longitude},"
        f"{row.latitude}</coordinates></Point></Placemark>"
        for row, when in zip(table.itertuples(), stamps(table), strict=True)
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("doc.kml", f"<kml><Document><Folder>{marks}</Folder></Document></kml>")


def joined(table, path):
    second = table[20:].assign(version="2.0NRT")
    path.write_text(table[:20].to_csv(index=False) + second.iloc[:, ::-1].to_csv(index=False))


WRITERS = {
    "projected.gpkg": lambda t, path: points(t).to_crs(3310).to_file(path),
    "a.geojson": lambda t, path: points(t).to_file(path),
    "geo.parquet": lambda t, path: with_one_column(points(t), stamps(t)).to_parquet(path),
    "plain.parquet": lambda t, path: t.to_parquet(path),
    "a.kmz": as_kmz,
    "hms.txt": as_hms,
    "joined.csv": joined,
    "utf16.txt": lambda t, path: t.to_csv(path, sep="\t", encoding="utf-16"),
    "feds.csv": lambda t, path: (
        with_one_column(t, stamps(t).dt.tz_localize(None))
        .rename(columns={"latitude": "Lat", "longitude": "Lon", "satellite": "Sat"})
        .assign(Sat="SNPP")
        .to_csv(path)
    ),
    "offset.csv": lambda t, path: with_one_column(
        t, stamps(t).dt.tz_convert("Asia/Kolkata"), "time"
    ).to_csv(path),
    "us.csv": lambda t, path: with_one_column(t, stamps(t).dt.strftime("%m/%d/%Y %I:%M %p")).to_csv(
        path
    ),
    "epoch.json": lambda t, path: with_one_column(
        t, stamps(t).dt.as_unit("ms").astype(int)
    ).to_json(path, orient="records"),
    "utc_midnights.csv": lambda t, path: t.assign(
        acq_date=stamps(t).dt.normalize().dt.tz_convert("Etc/GMT+4")
    ).to_csv(path),
    "local_midnights.csv": lambda t, path: t.assign(acq_date=t.acq_date + "T00:00:00+10:00").to_csv(
        path
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_reads_as_the_plain_file_does(firms_table, firms_csv, tmp_path, name):
    WRITERS[name](firms_table, tmp_path / name)
    found, expected = (read_detections(path)[KEPT] for path in (tmp_path / name, firms_csv))
    pd.testing.assert_frame_equal(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("columns", "is_viirs"),
    [
        ({"satellite": "Met12", "instrument": ""}, False),
        ({"satellite": "G19FRP"}, False),
        ({"satellite": "Something new"}, False),
        ({"satellite": "", "scan": 1.1}, False),
        ({"satellite": "", "scan": 0.4}, True),
        ({"satellite": "VIIRS_NOAA21_NRT"}, True),
    ],
)
def test_only_what_is_viirs_counts(firms_table, firms_csv, columns, is_viirs):
    firms_table.assign(**columns).to_csv(firms_csv)
    assert set(read_detections(firms_csv).viirs) == {is_viirs}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"lat,lon,date\n1,2,2021-08-01\n", "only dates"),
        (b"lat,lon,datetime\n1,2,2021-08-01 10:00 PDT\n", "offset"),
        (b"lat,lon,date,time,instrument,conf\n1,2,2021-08-01,0930,n,2.0NRT\n", "joined on"),
        (bytes(range(256)) * 9, "It is not text.$"),
    ],
)
def test_what_is_unclear_is_refused_by_its_cause(firms_csv, content, cause):
    firms_csv.write_bytes(content)
    with pytest.raises(wfxr.WfxrError, match=cause):
        wfxr.open_firms(firms_csv)


def test_a_dying_fires_late_detection_is_no_stray(firms_table, firms_csv):
    late = firms_table[-1:].assign(acq_date="2021-08-30")
    pd.concat([firms_table.loc[firms_table.index.repeat(3)], late]).to_csv(firms_csv)
    assert wfxr.open_firms(firms_csv).time[-1].dt.day == 30
