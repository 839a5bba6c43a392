import numpy as np
import pandas as pd
import xarray as xr

import wfxr
from wfxr.training.augment import with_some_satellites


def test_wildfires_are_found_and_fields_and_works_are_not(firms_table, tmp_path):
    works = pd.concat([firms_table[::9].assign(latitude=38, longitude=-121)] * 6)
    fields = firms_table.assign(latitude=36 + 0.012 * (np.arange(54) // 9), longitude=-119)
    pd.concat([firms_table, works, fields]).to_csv(tmp_path / "2021.csv", index=False)
    (fire,) = wfxr.open_fires(tmp_path)
    np.testing.assert_allclose(
        fire.grid.lonlat(*np.divide(fire.grid.shape, 2)), (-120, 37), atol=0.05
    )
    both = wfxr.open_fires(tmp_path, brief_burns=5)
    assert sorted(fire.attrs["wildfire"] for fire in both)[-2:] == [0, 1]


def test_listed_gaps_are_unseen_and_never_targets_even_once_converted(firms_csv, tmp_path):
    (gaps := tmp_path / "gaps.csv").write_text(
        "File;Date;Status\ntrain/fires.csv;15.08.2021;partial\n"
    )
    (fire,) = wfxr.open_fires(firms_csv, gaps=gaps)
    (stored,) = wfxr.convert(firms_csv, tmp_path / "fires.zarr", gaps=gaps)
    assert fire.whole_days.tolist() == stored.whole_days.tolist() == [1, 1, 0, 1, 1, 0]
    assert not (fire.cube().active_fire[2] == 0).any()
    xr.testing.assert_identical(stored.cube(), fire.cube())


def test_each_satellite_gives_a_view_of_its_own(firms_table, tmp_path):
    second = firms_table.assign(satellite="N20", latitude=firms_table.latitude + 0.012)
    pd.concat([firms_table, second]).to_csv(tmp_path / "two.csv", index=False)
    (fire,) = wfxr.open_fires(tmp_path)
    names = ["active_fire", "detection", "satellite_count", "satellites_at_work"]
    both = fire.window(names, fire.day_numbers, fire.grid.box, 24 * fire.day_numbers.stop)
    each = [with_some_satellites(both, 1, np.random.default_rng(seed)) for seed in (0, 3)]
    each = [view.with_detections(view.detections) for view in each]
    assert len({int(view.detections.satellite[0]) for view in each}) == 2
    shares = [view["active_fire"].sum() / both["active_fire"].sum() for view in each]
    np.testing.assert_allclose(shares, [0.5, 0.5], atol=0.1)
    assert [view["satellite_count"].max() for view in (both, *each)] == [2, 1, 1]


def test_a_fire_is_followed_across_daily_files(firms_table, tmp_path):
    for day, rows in firms_table.groupby("acq_date"):
        rows.to_csv(tmp_path / f"{day}.csv", index=False)
    (fire,) = wfxr.open_fires(tmp_path)
    assert len(fire.days) == 6


def test_a_store_trains_the_same_model_as_its_files(firms_table, firms_csv, tmp_path):
    firms_table.assign(frp=np.arange(54.0)).to_csv(firms_csv, index=False)
    recipe = wfxr.Recipe(max_steps=2, batch_size=4, window=32, validation_windows=4, workers=0)
    stored, direct = (
        wfxr.train(data, "joint", recipe=recipe, progress=False)
        for data in (wfxr.convert(firms_csv, tmp_path / "fires.zarr"), firms_csv)
    )
    assert stored.digest == direct.digest
