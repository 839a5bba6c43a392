import io
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import wfxr
from wfxr.errors import LateFeedError

BOX = -120.5, 36.7, -119.5, 37.3


def keep_days(feeds, chosen):
    for name, content in feeds.items():
        table = pd.read_csv(io.BytesIO(content), dtype=str)
        kept = table.acq_date.isin(table.acq_date.unique()[chosen])
        feeds[name] = table[kept].to_csv(index=False).encode()


def test_the_cache_keeps_the_scar_and_the_name_and_days_between_fetches_are_unseen(feeds):
    whole = dict(feeds)
    keep_days(feeds, slice(3))
    before = wfxr.open_live(BOX, wind=False)
    assert "DEGRADED: NOAA-20's feed ends at" in before.attrs["notes"]
    feeds.update(whole)
    keep_days(feeds, slice(4, None))
    after = wfxr.open_live(BOX, wind=False)
    assert after.fire.incidents().id.tolist() == before.fire.incidents().id.tolist()
    # The first feed ended within its third day, whose rest was never fetched.
    assert after.active_fire[:6, 0, 0].isnull().values.tolist() == [0, 0, 1, 1, 0, 0]
    assert (
        abs(pd.Timestamp(after.as_of.values, tz="UTC") - pd.Timestamp.now("UTC")).total_seconds()
        < 300
    )


def test_one_feed_and_the_weather_being_down_degrade_the_briefing(feeds, run, tmp_path):
    feeds.popitem()
    status, said, _ = run("outlook", "--live", "--bbox", *BOX, "--out", tmp_path / "out")
    page = (tmp_path / "out/briefing.html").read_text()
    for warning in ("DEGRADED: no new rows from NOAA-21", "DEGRADED: no wind"):
        assert status == 0 and warning in said and f'class="alert">{warning}' in page


def test_both_feeds_being_down_is_a_late_feed(feeds):
    feeds.clear()
    with pytest.raises(LateFeedError, match=r"NOAA-20.*NOAA-21"):
        wfxr.open_live(BOX)


@pytest.mark.parametrize("has_cache", [True, False])
def test_with_both_feeds_down_the_page_says_so_and_the_status_is_3(feeds, run, tmp_path, has_cache):
    quiet = "--weather=none", "--ground=none", "--geostationary=none", "--overwrite"
    command = "outlook", "--live", "--bbox", *BOX, "--out", tmp_path / "out", *quiet
    assert run(*command)[0] == 0
    feeds.clear()
    if not has_cache:
        shutil.rmtree(os.environ["WFXR_CACHE"])
    later = pd.Timestamp.now("UTC") + pd.Timedelta(days=2)
    with mock.patch.dict(os.environ, WFXR_NOW=later.isoformat()):
        status, _, error = run(*command)
    said = json.loads((tmp_path / "out/briefing.json").read_text())
    assert status == 3 and "Published to" in error and said["stale"]
    assert sum(alert.startswith("DEGRADED: no new rows") for alert in said["alerts"]) == 2
    assert [fire["state"] for fire in said["fires"]] == ["unknown"] * has_cache


def test_a_box_near_a_feeds_edge_takes_one_that_covers_its_surroundings(feeds):
    with pytest.raises(LateFeedError, match="C2_Canada_7d"):
        wfxr.open_live((-121, 48, -120, 49.5))


@pytest.fixture
def everything(feeds, gfs_bucket, goes_buckets, tile_mirror, monkeypatch):
    """All services at 03:00 UTC today, when GOES sees the fire and another that is new."""
    now = pd.Timestamp.now("UTC").tz_localize(None).normalize() + pd.Timedelta(hours=3)
    monkeypatch.setenv("WFXR_NOW", now.isoformat())
    gfs_bucket.add_run(now.floor("6h") - pd.Timedelta(hours=6), hours=range(0, 90, 3))
    goes_buckets.scan_between(now - pd.Timedelta(minutes=20), now + pd.Timedelta(minutes=20))
    goes_buckets.fires = [(-119.94, 37.0, 200), (-120.3, 37.2, 90)]
    return {"gfs": gfs_bucket, "goes": goes_buckets, "tiles": tile_mirror}


def test_a_live_briefing_has_every_source_and_a_rerun_fetches_only_new_scans(
    everything, run, tmp_path, monkeypatch
):
    command = "outlook", "--live", "--bbox", *BOX, "--out", tmp_path / "out", "--overwrite"
    status, said, _ = run(*command)
    page = (tmp_path / "out/briefing.html").read_text()
    assert status == 0 and "1 active, 1 unconfirmed" in said
    for words in ("It is burning now", "critical fire weather", "Fosberg", "data:image/jpeg"):
        assert words in page
    for credit in ("NASA FIRMS", "GFS", "GOES-West", "Blue Marble", "GSHHG", "GeoNames"):
        assert credit in page.rpartition("<li>")[2]
    assert pd.read_csv(tmp_path / "out/fire_weather.csv").shape == (2 * 4, 9)

    before = len(everything["goes"].downloads())
    later = pd.Timestamp(os.environ["WFXR_NOW"]) + pd.Timedelta(minutes=10)
    monkeypatch.setenv("WFXR_NOW", later.isoformat())
    assert run(*command)[0] == 0 and len(everything["goes"].downloads()) == before + 2 * 2


@pytest.mark.parametrize("mode", ["down", "slow", "cut", "html"])
def test_with_all_but_the_feeds_failing_the_briefing_is_degraded(
    everything, impatient, tmp_path, mode
):
    for service in everything.values():
        service.mode = mode
    outcome = wfxr.run_outlook([], tmp_path / "out", live=True, bbox=BOX)
    alerts = " ".join(note for note in outcome.notes if note.startswith("DEGRADED"))
    assert all(word in alerts for word in ("no wind", "GOES", "imagery"))
    assert "1 active, 0 quiet" in " ".join(outcome.summary)


def test_a_wider_box_takes_another_feed_and_keeps_the_fires_id_and_scar(feeds):
    before = wfxr.open_live(BOX, wind=False).fire.incidents()
    keep_days(feeds, slice(4, None))
    feeds.update({k.replace("USA_contiguous_and_Hawaii", "Global"): v for k, v in feeds.items()})
    after = wfxr.open_live((-121, 36, -112, 51), wind=False).fire.incidents()
    assert after.id.tolist() == before.id.tolist()
    assert after.area_km2[0] == pytest.approx(before.area_km2[0], rel=0.2)  # on another grid


def test_rows_that_are_withdrawn_go_and_a_damaged_file_is_mended_from_its_spare(feeds):
    whole = dict(feeds)
    for name, content in whole.items():
        table = pd.read_csv(io.BytesIO(content), dtype=str)
        false = table[-1:].assign(latitude="37.2", longitude="-119.6")
        feeds[name] = pd.concat([table, false]).to_csv(index=False).encode()
    assert len(wfxr.open_live(BOX, wind=False).fire.incidents()) == 2
    feeds.update(whole)
    keep_days(feeds, slice(3, None))
    paths = sorted(Path(os.environ["WFXR_CACHE"]).rglob("NOAA-20/*.parquet"))
    for path in paths:
        path.write_bytes(b"")
    cube = wfxr.open_live(BOX, wind=False)
    assert len(cube.fire.incidents()) == 1 and "damaged" not in str(cube.attrs)
    assert cube.sizes["detection"] == 2 * 54
    for suffix in (".parquet", ".spare"):
        paths[1].with_suffix(suffix).write_bytes(b"PAR1")
    assert "DEGRADED: 1 damaged file(s)" in wfxr.open_live(BOX, wind=False).notes


def rows_at(times, place=(37.0, -120.0), count=30, creep=0.0):
    """So many detections at each time, which move east by `creep` degrees from one to the next."""
    times = pd.DatetimeIndex(times)
    number, step = np.divmod(np.arange(count * len(times)), count)
    return pd.DataFrame(
        {
            "latitude": place[0] + 0.004 * (step % 6),
            "longitude": place[1] + 0.004 * (step // 6) + creep * number,
            "acq_date": times.strftime("%Y-%m-%d")[number],
            "acq_time": times.strftime("%H%M")[number],
            "frp": 20,
        }
    )


def overpasses(first, last):
    return pd.date_range(f"{first} 09:30", last, freq="12h")


@pytest.fixture
def offer(feeds, monkeypatch):
    """Set the present, and what both satellites' feeds of a name hold."""

    def offer(now, rows, name="USA_contiguous_and_Hawaii_7d"):
        monkeypatch.setenv("WFXR_NOW", str(now))
        for n in (1, 2):
            content = rows.assign(satellite=f"N{19 + n}").to_csv(index=False).encode()
            feeds[f"/noaa-{19 + n}-viirs-c2/csv/J{n}_VIIRS_C2_{name}.csv"] = content

    return offer


def briefing(out, bbox=BOX):
    quiet = dict.fromkeys(["weather", "ground", "geostationary"], "none")
    return wfxr.run_outlook([], out, live=True, bbox=bbox, overwrite=True, **quiet)


@pytest.mark.parametrize("future", [[], ["2026-07-12 09:30"], ["2062-07-07 09:30"]])
def test_feeds_that_froze_three_days_ago_are_stale_whatever_one_row_says(
    offer, tmp_path, caplog, future
):
    rows = rows_at(overpasses("2026-07-01", "2026-07-07 12:00"), creep=0.004)
    offer("2026-07-10 14:00", pd.concat([rows, rows_at(future, count=1)]))
    outcome = briefing(tmp_path)
    assert outcome.stale and "overdue overpasses count as unseen" in caplog.text
    assert any("dated in the future" in note for note in outcome.notes) == bool(future)


def test_an_overdue_overpass_is_unseen_and_does_not_put_the_fire_out(offer, tmp_path):
    rows, expected = rows_at(overpasses("2026-07-01", "2026-07-07 12:00"), creep=0.008), []
    for name, served in {"frozen": rows[:-30], "sound": rows}.items():
        offer("2026-07-07 14:00", served)
        notes = " ".join(briefing(tmp_path / name).notes)
        assert ("ends at 2026-07-06 21:30 UTC. Its overdue" in notes) == (name == "frozen")
        expected.append(pd.read_csv(tmp_path / name / "incidents.csv").expected_24h_km2[0])
    assert expected[0] > 0.75 * expected[1]


ALASKA, WORLD = (-150, 63, -148, 64), overpasses("2026-07-06", "2026-07-07 12:00")


@pytest.mark.parametrize(
    ("own", "world", "is_stale"),
    [
        (2, None, False),
        (2, WORLD, False),
        (0, WORLD, False),
        (30, WORLD, False),
        (2, WORLD[:1], True),
        (2, WORLD[:0], True),
    ],
    ids=["quiet", "in a live world", "empty", "rained out", "in a frozen world", "in an empty one"],
)
def test_a_silent_feed_is_judged_by_its_habits_and_by_the_globe(
    offer, tmp_path, own, world, is_stale
):
    rows = rows_at(overpasses("2026-07-02", "2026-07-05 12:00"), (63.5, -149), max(own, 1))
    offer("2026-07-07 13:00", rows if own else rows[:0], "Alaska_7d")
    if world is not None:
        offer("2026-07-07 13:00", rows_at(world, (-12, 20), 1200), "Global_24h")
    outcome = briefing(tmp_path, ALASKA)
    assert outcome.stale == is_stale == any("DEGRADED" in note for note in outcome.notes)


def test_a_feed_that_falls_silent_after_its_first_busy_day_has_stalled(offer, tmp_path):
    quiet = rows_at(overpasses("2026-07-02", "2026-07-04 22:00"), (63.5, -149), 1)
    busy = rows_at(["2026-07-05 09:30"], (63.5, -149), 400)
    offer("2026-07-08 13:00", pd.concat([quiet, busy]), "Alaska_7d")
    assert briefing(tmp_path, ALASKA).stale


def test_with_no_box_a_going_fire_outlasts_two_weeks_and_one_that_is_out_does_not(offer):
    going = rows_at(overpasses("2026-07-01", "2026-08-05"), creep=0.004)
    rows = pd.concat([going, rows_at(["2026-07-02 21:30"], (37.3, -120))])
    for day in pd.date_range("2026-07-07", "2026-08-04", freq="7D"):
        week = pd.to_datetime(rows.acq_date).between(day - pd.Timedelta(days=7), day, "left")
        offer(day + pd.Timedelta(hours=1), rows[week], "Global_7d")
        if day.day == 28:
            next(Path(os.environ["WFXR_CACHE"]).rglob("going/*")).write_bytes(b"")
        cube = wfxr.open_live(wind=False)
    (fire,) = cube.fire.incidents().itertuples()
    assert fire.id.startswith("20260701")
    assert cube.sizes["detection"] == 2 * (going.acq_date < "2026-08-04").sum()


def test_a_quiet_feeds_first_row_can_be_withdrawn(offer):
    lasting, false = rows_at(["2026-07-06 21:30"], count=3), rows_at(["2026-07-05 09:30"], count=1)
    for rows in (pd.concat([false, lasting]), lasting):
        offer("2026-07-07 03:00", rows)
        assert wfxr.open_live(BOX, wind=False).sizes["detection"] == 2 * len(rows)


def test_an_old_copy_of_a_quiet_feed_erases_no_new_fire(offer):
    old = rows_at(overpasses("2026-07-02", "2026-07-06 22:00"), count=2)
    rows = pd.concat([old, rows_at(["2026-07-07 09:30"], (37.2, -119.7), 150)])
    offer("2026-07-07 13:00", rows)
    wfxr.open_live(BOX, wind=False)
    offer("2026-07-07 13:30", old)
    cube = wfxr.open_live(BOX, wind=False)
    assert cube.sizes["detection"] == 2 * len(rows) and "DEGRADED" in cube.notes


def test_a_feed_that_has_failed_withdraws_nothing(offer, feeds):
    offer("2026-07-07 13:00", rows_at(["2026-07-07 09:30"], count=4))
    wfxr.open_live(BOX, wind=False)
    offer("2026-07-07 13:30", rows_at(["2026-07-07 09:30"], count=40))
    name = next(name for name in feeds if "J1" in name)
    feeds[name] = feeds[name].splitlines(keepends=True)[0]
    cube = wfxr.open_live(BOX, wind=False)
    assert cube.sizes["detection"] == 44 and "no new rows from NOAA-20" in cube.notes


@pytest.mark.parametrize(("now", "is_stalled"), [("13:50", False), ("14:00", True)])
def test_an_overpass_may_come_an_orbit_later(offer, now, is_stalled):
    """It came at 09:30 on the days before, so the next orbit's is in the feeds by 13:52."""
    offer(f"2026-07-07 {now}", rows_at(overpasses("2026-07-01", "2026-07-06 22:00")))
    notes = wfxr.open_live(BOX, wind=False).attrs.get("notes", "")
    assert ("DEGRADED" in notes) == is_stalled


@pytest.mark.parametrize("times", [["0930", "2130"], ["2130"]], ids=["a day", "an overpass"])
def test_what_a_feed_lacks_in_its_middle_stays_in_the_cache(offer, times):
    rows = rows_at(overpasses("2026-07-01", "2026-07-07 12:00"), creep=0.004)
    lacking = (rows.acq_date == "2026-07-04") & rows.acq_time.isin(times)
    for served in (rows, rows[~lacking], rows[rows.acq_date > "2026-07-04"]):
        offer("2026-07-07 14:00", served)
        cube = wfxr.open_live(BOX, wind=False)
        assert cube.sizes["detection"] == 2 * len(rows)
        said = "lacks overpasses of 2026-07-04" in cube.attrs.get("notes", "")
        assert said == (len(served) == len(rows) - lacking.sum())


def test_weather_that_has_run_out_does_not_stop_a_live_run(feeds, tmp_path):
    times = pd.date_range(end=pd.Timestamp.now("UTC") - pd.Timedelta(days=1), periods=3, freq="3h")
    spot = pd.DataFrame({"time": times.floor("h"), "wind (m/s)": 6, "direction": 270})
    quiet = {"ground": "none", "geostationary": "none"}
    outcome = wfxr.run_outlook([], tmp_path / "out", live=True, bbox=BOX, weather=spot, **quiet)
    assert any(note.startswith("DEGRADED: no wind") for note in outcome.notes)
