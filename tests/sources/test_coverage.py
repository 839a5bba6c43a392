"""What FIRMS files are taken to have seen, and until when."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import wfxr


@pytest.fixture
def opened(tmp_path):
    def opened(*tables, **options):
        for number, table in enumerate(tables):
            table.to_csv(tmp_path / f"{number}.csv", index=False)
        return wfxr.open_firms([tmp_path / f"{n}.csv" for n in range(len(tables))], **options)

    return opened


@pytest.fixture
def busy(firms_table):
    copies = [firms_table.assign(latitude=firms_table.latitude + 0.012 * n) for n in range(10)]
    return pd.concat(copies, ignore_index=True).assign(type=0)


def west_fire(result):
    """The ground round the fire of `firms_table`, in UTM zone 11."""
    return result.sel(x=slice(225_000, 243_000), y=slice(4_108_000, 4_090_000))


@pytest.mark.parametrize("apart", [0.55, 2])
@pytest.mark.parametrize("kind", [{}, {"type": 0}])
def test_the_ground_of_a_file_that_stops_early_is_unseen_afterwards(
    firms_table, opened, apart, kind
):
    newer = firms_table.assign(longitude=firms_table.longitude + apart)
    cube = opened(firms_table[:36].assign(**kind), newer, crs=32611)
    old = west_fire(cube).active_fire
    assert old[-2:].isnull().all() and old[:-2].notnull().all()
    assert cube.active_fire[..., -60:].notnull().all()


def test_a_morning_file_keeps_its_hour_beside_another_regions_evening(firms_table, opened):
    morning = firms_table[(firms_table.acq_date < "2021-08-18") | (firms_table.acq_time < "1000")]
    both = opened(morning, firms_table.assign(longitude=firms_table.longitude + 2), crs=32611)
    until = both.observed_until[-1]
    assert (west_fire(until) == 9.5).all() and (until[:, -60:] == 23.5).all()
    alone = opened(morning, crs=32611).fire.forecast().drop_vars("detections_grid")
    for cube in (both, both.compute()):
        result = cube.fire.forecast().drop_vars("detections_grid")
        xr.testing.assert_allclose(west_fire(result), west_fire(alone), atol=1e-5)


def test_a_newer_file_of_a_district_does_not_speak_for_the_region(firms_table, opened):
    region = pd.concat([firms_table, firms_table.assign(longitude=firms_table.longitude + 2)])
    district = region[54:][-9:]
    cube = opened(region[region.acq_date < "2021-08-18"], district, crs=32611)
    assert west_fire(cube).active_fire[-1].isnull().all()
    assert cube.active_fire[:, 40:-40, -60:].notnull().all()


@pytest.mark.parametrize(("lost", "name"), [(["2106", "2330"], "afternoon"), (["0930"], "night")])
@pytest.mark.parametrize("day", ["2021-08-16", "2021-08-18"])
def test_an_absent_overpass_is_unseen(busy, opened, lost, name, day):
    cube = opened(busy[(busy.acq_date != day) | ~busy.acq_time.isin(lost)])
    unseen = cube.active_fire.isnull().any(["y", "x"]).to_series()
    assert unseen.index[unseen].tolist() == [pd.Timestamp(day)] and name in cube.attrs["notes"]
    assert cube.active_fire.sel(time=day).sum() > 0


def test_a_fires_start_is_no_gap(busy, opened):
    quiet = busy[:27:9].assign(latitude=38)
    starts = busy[(busy.acq_date + busy.acq_time) > "2021-08-161000"]
    assert opened(pd.concat([quiet, starts])).active_fire.notnull().all()


def test_as_of_says_that_a_file_is_complete_unless_that_is_incredible(firms_table, busy, opened):
    quiet, loud = (
        opened(table, as_of="2021-08-21T13:00Z") for table in (firms_table, pd.concat([busy] * 3))
    )
    assert quiet.as_of == np.datetime64("2021-08-21T13:00") and quiet.observed_until[-1] == 13
    assert (quiet.active_fire[-3:] == 0).all() and loud.active_fire[-3:].isnull().all()


@pytest.mark.parametrize("as_of", ["2020-01-01", "2021-08-13T01:00", "2021-08-15", "2023-01-01"])
@pytest.mark.parametrize("bbox", [None, (-115, 36, -114.9, 36.1)])
def test_as_of_never_causes_a_refusal(firms_table, opened, as_of, bbox):
    outlook = opened(firms_table, as_of=as_of, bbox=bbox).fire.outlook()
    assert outlook.issue_time == np.datetime64(as_of)
    assert outlook.burn_probability.any() == (as_of == "2021-08-15" and bbox is None)


def test_a_satellite_that_drops_out_is_counted_out_and_named(busy, opened):
    other = busy[~busy.acq_date.between("2021-08-15", "2021-08-16")].assign(satellite="NOAA-20")
    cube = opened(pd.concat([busy, other]))
    assert cube.satellite_count.values.tolist() == [2, 2, 1, 1, 2, 2]
    assert "N20 has no rows, while the others go on: 2021-08-15, 2021-08-16" in cube.attrs["notes"]


def test_the_real_outage_of_suomi_npp_is_noticed(data):
    cube = wfxr.open_firms(data / "viirs/train/north_america_2026.csv.gz", (-121, 44, -120, 45))
    count = cube.satellite_count.to_series()
    assert (count["2026-07-11":"2026-07-15"] == 1).all() and count["2026-07-20"] == 2


def test_power_and_times_are_kept_by_overpass(firms_table, opened):
    rows = firms_table[:1].loc[[0] * 4].assign(acq_time=["0930", "1020", "2106", "2106"])
    cube = opened(rows.assign(frp=[2, 5, 8, 40])).max()
    assert (cube.frp, cube.night_time, cube.afternoon_time) == (40, 9.5, np.float32(21.1))
    assert (cube.night_frp_share, cube.afternoon_frp_share) == (np.float32(0.05), 1)
