import pandas as pd
import pytest

import wfxr


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_a_stored_live_cache_keeps_the_scar(unpacked, version, feeds, monkeypatch):
    stored = unpacked(version)
    monkeypatch.setenv("WFXR_CACHE", str(stored / "cache"))
    monkeypatch.setenv("WFXR_NOW", "2021-08-09T01:00")
    today = pd.read_csv(stored / "fires.csv").query("acq_date == '2021-08-08'")
    feeds.update(dict.fromkeys(feeds, today.to_csv(index=False).encode()))
    fires = wfxr.open_live((-121, 43, -119, 45), wind=False).fire.incidents()
    assert fires.id[0].startswith("20210801")
