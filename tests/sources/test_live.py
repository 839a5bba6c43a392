import io
import os
from pathlib import Path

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
    assert after.active_fire[:6, 0, 0].isnull().values.tolist() == [0, 0, 0, 1, 0, 0]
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


def test_rows_that_are_withdrawn_go_and_a_damaged_file_costs_only_itself(feeds):
    whole = dict(feeds)
    for name, content in whole.items():
        table = pd.read_csv(io.BytesIO(content), dtype=str)
        false = table[-1:].assign(latitude="37.2", longitude="-119.6")
        feeds[name] = pd.concat([table, false]).to_csv(index=False).encode()
    assert len(wfxr.open_live(BOX, wind=False).fire.incidents()) == 2
    feeds.update(whole)
    keep_days(feeds, slice(3, None))
    for path in sorted(Path(os.environ["WFXR_CACHE"]).rglob("NOAA-20/*.parquet"))[1::2]:
        path.write_bytes(b"")
    cube = wfxr.open_live(BOX, wind=False)
    assert len(cube.fire.incidents()) == 1 and "DEGRADED: 1 damaged file(s)" in cube.notes
