"""A fire's geostationary power, whatever table it comes in."""

import numpy as np
import pandas as pd
import pytest

import wfxr
from wfxr.errors import InputError
from wfxr.sources.detections import goes

ISSUED, FIRE = "2021-08-19 01:00", (-119.96, 37.0)


def scans(every, frp=600, place=FIRE, satellite="G18", **columns):
    """A row for each scan of the two hours up to 00:46."""
    times = pd.date_range(end="2021-08-19 00:46", periods=7200 // every, freq=f"{every}s")
    rows = {"longitude": place[0], "latitude": place[1], "datetime": times}
    return pd.DataFrame(
        rows | {"frp": np.resize(frp, len(times)), "satellite": satellite} | columns
    )


@pytest.fixture
def saved(tmp_path):
    def saved(*tables):
        pd.concat(tables).to_csv(tmp_path / "scans.csv", index=False)
        return tmp_path / "scans.csv"

    return saved


@pytest.fixture
def fires(firms_csv, saved):
    cube = wfxr.open_firms(firms_csv, as_of=ISSUED)
    return lambda *tables: cube.fire.add_geostationary(saved(*tables)).fire.incidents()


@pytest.mark.parametrize("satellite", ["G18", "Met11"])
@pytest.mark.parametrize("seconds", [30, 60, 150, 300, 600, 900])
def test_power_is_the_same_at_any_cadence(fires, seconds, satellite):
    assert fires(scans(seconds, satellite=satellite)).last_hour_mw[0] == pytest.approx(600)


def test_a_rapid_scan_without_the_fire_counts_as_no_power(fires):
    rows = scans(60, [100, 200, 300, 0, 900])
    assert fires(rows[rows.frp > 0]).last_hour_mw[0] == pytest.approx(300)


def test_a_fire_that_flickers_is_not_taken_for_a_slower_scan(fires):
    steady = scans(300, 30, (-119.5, 37.4))
    assert fires(scans(600), steady).sort_values("area_km2").last_hour_mw.iloc[-1] == 300


def test_a_rapid_sector_does_not_dim_a_fire_outside_it(fires):
    table = fires(scans(300), scans(60, 30, (-118.9, 37.1)))
    assert table.sort_values("area_km2").last_hour_mw.iloc[-1] == 600


def test_a_slow_scan_is_last_seen_when_it_was_made(fires):
    table = fires(scans(900, satellite="Met11"))
    assert f"{table.last_geostationary[0]:%H:%M}" == "00:46"


@pytest.mark.parametrize(("every", "shift"), [(300, 0), (300, 0.04), (60, 0.02), (600, 0.02)])
def test_two_satellites_do_not_double_a_fire(fires, every, shift):
    east = scans(every, 500, (FIRE[0] - shift, FIRE[1]), "GOES-EAST")
    assert fires(east, scans(300, satellite="GOES-WEST")).last_hour_mw[0] == 600


def test_one_satellite_stands_in_where_the_other_saw_nothing(fires):
    assert fires(scans(300, satellite="G16"), scans(300)[:-6]).last_hour_mw[0] == 600


@pytest.mark.parametrize("name", ["total_frp", "FRP (MW)", "Power_MW", "FirePower"])
def test_power_is_read_under_other_names(saved, name):
    rows = goes.read_table(saved(scans(300).rename(columns={"frp": name}))).rows
    assert (rows.frp == 600).all()


def test_a_table_without_power_says_so(saved):
    (note,) = goes.read_table(saved(scans(300).rename(columns={"frp": "heat"}))).notes
    assert "gives no power" in note


def test_a_whole_fires_power_may_pass_9999_mw_but_a_mark_is_none(saved):
    rows = goes.read_table(saved(scans(300, [32_000, 9999, 99_999, -999]))).rows
    assert rows.frp[:4].fillna(0).tolist() == [32_000, 0, 0, 0]


@pytest.mark.parametrize(
    ("marks", "frp", "is_fire"),
    [
        ({"type": 2, "type_description": "Industrial"}, 250, False),
        ({"type_description": "Oil/Gas"}, 250, False),
        ({"type": "Likely a Solar Farm"}, 250, False),
        ({"type": 2}, 250, False),
        ({"type": 2, "type_description": "Industrial"}, 1500, True),
        ({"type": 1, "type_description": "Known Wildland Fire Incident"}, 250, True),
        ({"type": 2, "type_description": "Possible Wildland Fire Near a Solar Farm"}, 250, True),
    ],
)
@pytest.mark.parametrize("is_split", [False, True])
def test_industry_is_no_fire_unless_it_blows_up(
    firms_table, saved, tmp_path, marks, frp, is_fire, is_split
):
    far = firms_table.assign(longitude=firms_table.longitude + 260, latitude=-30)
    pd.concat([firms_table, *[far] * is_split]).to_csv(path := tmp_path / "a.csv", index=False)
    table = saved(scans(600), scans(600, frp, (-119.8, 37.15), **marks))
    wfxr.run_outlook(path, tmp_path / "out", as_of=ISSUED, geostationary=table)
    found = pd.read_csv(tmp_path / "out/incidents.csv")
    assert (found.status == "unconfirmed").sum() == is_fire
    assert set(found.last_hour_mw.dropna()) == {600, *[frp] * is_fire}


def test_a_plant_beside_a_fire_adds_nothing_to_its_power(fires):
    plant = scans(300, 250, (FIRE[0] + 0.03, FIRE[1]), type_description="Industrial")
    assert fires(scans(300), plant).last_hour_mw.tolist() == [600]


def test_a_list_of_lsa_saf_is_meteosats_and_never_viirss(saved):
    rows = scans(600, FIRE_CONFIDENCE=0.9, PIXEL_SIZE=1.6).drop(columns="satellite")
    path = saved(rows.assign(ACQTIME=rows.pop("datetime").dt.strftime("%Y%m%d%H%M%S")))
    found = goes.read_table(path).rows
    assert found.time.iloc[-1] == pd.Timestamp("2021-08-19 00:46") and len(found) == 2 * 12 - 1
    with pytest.raises(InputError, match="VIIRS"):
        wfxr.open_firms(path)


@pytest.mark.parametrize("column", ["rep_date", "esritimeutc"])
def test_the_times_of_cwfis_and_the_living_atlas_are_read(firms_table, firms_csv, saved, column):
    times = pd.to_datetime(firms_table.acq_date + " " + firms_table.pop("acq_time"))
    if column == "rep_date":
        rows = firms_table.drop(columns="acq_date").assign(rep_date=times, sensor="VIIRS-I")
    else:
        days, moments = (t.dt.as_unit("ms").astype("int64") for t in (times.dt.normalize(), times))
        rows = firms_table.assign(acq_date=days, esritimeutc=moments)
    assert wfxr.open_firms(saved(rows)).acq_time.equals(wfxr.open_firms(firms_csv).acq_time)


@pytest.mark.parametrize("name", ["west", "north", "south"])
def test_the_tables_that_the_network_learned_from_are_read_as_they_are(data, name):
    path = data / f"goes/{name}_2026.csv.gz"
    rows, written = goes.read_table(path).rows, pd.read_csv(path)
    assert len(rows) == len(written) and rows.frp.sum() == pytest.approx(written.frp.sum())


@pytest.mark.parametrize("instrument", ["ABI", "abi", " ABI "])
def test_a_merged_table_keeps_its_power_however_the_instrument_is_spelled(saved, instrument):
    west, east = scans(300), scans(300, place=(-119.98, 37.03), satellite="G19")[-1:]
    path = saved(west.assign(instrument=instrument), east.assign(instrument=instrument))
    assert (goes.read_table(path).rows["frp"] == 600).all()
