import io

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
