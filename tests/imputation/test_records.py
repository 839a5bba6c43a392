import numpy as np
import pandas as pd
import pytest
import rdata
import xarray as xr

import wfxr


@pytest.fixture
def table():
    """Eleven cells of a 3 x 4 grid, in five months."""
    cells = [(-120.25 + 0.5 * col, 38.25 + 0.5 * row) for row in range(3) for col in range(4)][1:]
    rows = [(lon, lat, 2001, month) for month in range(3, 8) for lon, lat in cells]
    table = pd.DataFrame(rows, columns=["lon", "lat", "year", "month"])
    table = table.assign(CNT=np.arange(55.0), BA=np.arange(55) * 100.25, rain=np.arange(55) / 8 - 1)
    table.loc[5, "CNT"] = table.loc[7, "BA"] = np.nan
    return table


@pytest.fixture
def opened(tmp_path):
    def opened(text):
        text = text if isinstance(text, str) else text.to_csv(index=False)
        (path := tmp_path / "records.csv").write_text(text, encoding="utf-8")
        return wfxr.open_records(path)

    return opened


def test_missing_values_are_kept_apart_from_cells_outside(table, opened):
    ds = opened(table)
    assert ds.rio.crs == "EPSG:4326" and ds.cnt.shape == (5, 3, 4) and ds.y[0] > ds.y[-1]
    assert ds.ba.sel(time="2001-04-01", x=-119.25, y=38.25) == 12 * 100.25
    assert ds.in_region.sum() == 11 and not ds.in_region.sel(x=-120.25, y=38.25)
    assert (ds.cnt.isnull() & (ds.in_region == 1)).sum() == 1


SAVED = {
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "R's write.csv": lambda t: t.to_csv(na_rep="NA", quoting=2),
    "a title, a mark and empty rows": lambda t: (
        "\ufeffFires\n\n" + t.to_csv(index=False) + "\n,,\n"
    ),
    "other headers": lambda t: t.rename(columns=lambda name: f" {name.swapcase()} "),
    "months by name": lambda t: t.assign(
        month=pd.to_datetime(t.month.astype(str), format="%m").dt.strftime("%b")
    ),
    "thousands": lambda t: t.assign(BA=t.BA.map("{:,.2f}".format, na_action="ignore")),
    "spaces in numbers": lambda t: t.assign(rain=t.rain.map("\xa0{}".format)),
    "a total": lambda t: t.to_csv(index=False) + "Total,,,,1480,148170,\n",
    "a column of text": lambda t: t.assign(state="CA"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(table, opened, way):
    xr.testing.assert_equal(opened(SAVED[way](table)), opened(table))


def test_xlsx_rdata_and_several_files_give_the_clean_result(table, opened, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="notes")
        table.to_excel(book, sheet_name="data", index=False, startrow=2)
    plain = table.set_axis(table.columns.astype(object), axis=1)
    rdata.write_rda(tmp_path / "a.RData", {"u_cnt": np.arange(3), "data_train_DF": plain})
    (
        table[:20].to_csv(tmp_path / "b.csv", index=False),
        table[20:].to_csv(tmp_path / "c.csv", index=False),
    )
    for names in (["a.xlsx"], ["a.RData"], ["b.csv", "c.csv"]):
        xr.testing.assert_equal(wfxr.open_records([tmp_path / n for n in names]), opened(table))


def test_a_point_marks_thousands_where_the_decimals_have_commas(table, opened):
    assert (
        opened(table.assign(BA="1.500").to_csv(index=False, sep=";", decimal=",")).ba.max() == 1500
    )


def test_rounded_coordinates_keep_their_spelling(table, opened):
    ds = opened(table.assign(lon=((table.lon + 120.25) / 6).round(3)))
    assert ds.x[1:].values.tolist() == [0.083, 0.167, 0.25]


def changed(table, column, value, rows=(3, 9)):
    table = table.astype({column: object})
    table.loc[list(rows), column] = value
    return table


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: pd.concat([t, t[2:3]]), "rows 4, 57 are of the same cell and month"),
        (lambda t: changed(t, "BA", -1), "row 5: ba is '-1'.*See also row 11"),
        (lambda t: changed(t, "CNT", 2.5), "row 5: cnt.*whole number"),
        (lambda t: changed(t, "lon", -119.6, [3]), "row 5: lon.*not on the grid"),
        (lambda t: changed(t, "lon", -119.5, [3]), "row 5: .*grid"),
        (lambda t: changed(t, "rain", None), "row 5: rain is empty.*row 11"),
        (lambda t: changed(t, "year", 1970, [3]), "row 5: few other rows have this month"),
        (lambda t: changed(changed(t, "lat", 0, [3]), "lon", 0, [3]), "row 5"),
        (lambda t: t.drop(index=12), "no row for lon -119.25, lat 38.25 in 2001-04"),
        (lambda t: t.assign(BA="1,500"), "thousands or decimals"),
        (lambda t: t.drop(columns="BA"), "column ba is missing"),
        (lambda t: t[:0], "no rows"),
        (lambda t: "<html><title>503 Service Unavailable</title></html>", "says: '503 Service"),
    ],
)
def test_a_bad_table_gets_a_message_that_names_the_rows(table, opened, damage, message):
    with pytest.raises(wfxr.WfxrError, match=message):
        opened(damage(table))


def test_the_real_table_gives_the_baselines_known_scores(data):
    whole = wfxr.open_records(sorted(data.glob("eva/*.rda"))).drop_vars("dep")
    rows = pd.read_csv(data / "eva/hidden.csv.gz")
    rows = rows.assign(
        time=pd.to_datetime(rows[["year", "month"]].assign(day=1)), x=rows.lon, y=rows.lat
    )
    hide = rows.set_index(["time", "y", "x"]).to_xarray().reindex_like(whole)
    records = whole.assign(
        {n: whole[n].where(hide[f"hide_{n.upper()}"] != 1) for n in ("cnt", "ba")}
    )
    assert whole.in_region.sum() == 480 and whole.sizes["time"] == 161
    for name, known in {"climatology": 1485, "glm": 1769}.items():
        total = wfxr.imputation.score(records.fire.impute(name), whole)["total"]
        assert total == pytest.approx(known, rel=0.01)


def test_a_year_or_a_distribution_that_does_not_exist_is_refused():
    records = wfxr.imputation.simulate_records(years=3, size=6)
    with pytest.raises(wfxr.WfxrError, match="Unknown year: 1901"):
        wfxr.imputation.hide_values(records, [1901])
    with pytest.raises(wfxr.WfxrError, match="lognormal, binned"):
        wfxr.imputation.train(records, "cmiwae", settings={"observation": "log"})
