"""A network of one's own as a reconstructor and for the outlook, and what loaders send."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from xbatcher import BatchGenerator

import wfxr
from wfxr.cube.clock import hours_of
from wfxr.errors import InputError, ModelError
from wfxr.training import fit, hardware, loop
from wfxr.training.augment import Redrawing

SHORT = wfxr.Recipe(max_steps=1, batch_size=2, validation_windows=2, window=32, workers=0)


@wfxr.register("own-outlook", role="outlook", sizes={"small": {"reach": 1}, "paper": {"reach": 3}})
class OwnOutlook(torch.nn.Conv2d):
    def __init__(self, channels, reach):
        super().__init__(channels, 4, 2 * reach + 1, padding=reach)


class Watching(torch.nn.Module):
    """It gives the same logits everywhere, and keeps what it is shown."""

    shown = []  # noqa: RUF012

    def __init__(self, *probabilities):
        super().__init__()
        self.register_buffer("logits", torch.tensor(probabilities).logit()[:, None, None])

    def forward(self, x):
        self.shown.append(x[0].numpy().copy())
        return self.logits.expand(len(x), -1, *x.shape[-2:])


class Drawn(Exception):
    pass


@pytest.fixture
def task_of(monkeypatch):
    """The task that `train` would run."""

    def stop(task, *_, **__):
        raise Drawn(task)

    def task_of(*arguments, **options):
        with pytest.raises(Drawn) as stopped:
            wfxr.train(*arguments, **options)
        return stopped.value.args[0]

    monkeypatch.setattr(fit, "run", stop)
    return task_of


def assert_same(item, sample):
    for ours, theirs in zip((item["inputs"], item["target"]), sample, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("kind", ["maps", "rows"])
def test_a_reconstructors_items_are_the_samples_of_train(kind, simulated, firms_csv, task_of):
    data = simulated if kind == "maps" else firms_csv
    samples = task_of(data, "maskunet", validation=[data], recipe=SHORT).training
    windows = wfxr.WindowDataset(data, role="reconstructor", size=32, augment=True, seed=4)
    assert len(windows) == len(samples.windows)
    for number in range(3):
        shown, target = samples.draw(number, np.random.default_rng([4, number]))
        assert_same(windows[number], (samples.stage.encode(shown), target))


def test_an_outlooks_items_are_the_samples_of_train(firms_csv, task_of):
    samples = task_of(firms_csv, "outlook", validation=firms_csv, recipe=SHORT, seed=4).training
    windows = pickle.loads(pickle.dumps(wfxr.OutlookDataset(firms_csv, size=32, seed=4)))
    assert len(windows) == 3
    for number, item in enumerate(windows):
        assert_same(item, samples[number])
    assert len(set(windows.channels)) == len(windows.channels) == len(item["inputs"])


def test_a_reconstructor_fills_in_from_the_frame_that_it_was_trained_on(simulated):
    tiles = BatchGenerator(simulated, {"time": 1, "y": 24, "x": 24})
    windows = wfxr.WindowDataset(tiles, role="reconstructor", corruption=("pixel", 0.5), seed=0)
    item, network = windows[-1], torch.nn.Conv2d(len(windows.channels), 1, 1)
    target = windows.to_xarray(item["target"], item)
    frame = simulated.sel(target.drop_vars("spatial_ref").coords)
    assert target.notnull().any() and (target == frame.active_fire).sum() == target.count()
    cloudy = frame.assign(active_fire=frame.active_fire.where(target.isnull()))
    filled = cloudy.fire.reconstruct(windows.as_model(network)).active_fire
    expected = windows.to_xarray(network(item["inputs"][None])[0].sigmoid(), item)
    np.testing.assert_allclose(
        filled, expected.where(target.notnull(), frame.active_fire), atol=1e-4
    )


def test_an_outlook_network_is_served_the_channels_that_it_was_trained_on(
    firms_table, firms_csv, monkeypatch
):
    issued = pd.Timestamp("2021-08-17 13:00")
    firms_table.assign(frp=np.arange(54.0)).to_csv(firms_csv, index=False)
    times = pd.date_range(issued - pd.Timedelta(hours=5), issued, freq="5min")
    scans = pd.DataFrame({"acq_date": times.date, "acq_time": times.strftime("%H%M"), "frp": 80})
    places = {"latitude": 37.004, "longitude": np.linspace(-120.02, -119.94, len(times))}
    scans = scans.assign(**places, satellite="G18")
    scans.loc[:1, "latitude"] = 36.97, 37.04  # a table covers the box round its rows
    scans.to_csv(goes := firms_csv.with_name("goes.csv"), index=False)
    cube = wfxr.open_firms(firms_csv, lost_days=["2021-08-15"]).fire.assume_wind(6, 200)
    cube = cube.fire.add_geostationary(goes)
    cube["fuel"] = (cube.x % 977 + cube.y % 631).T.astype("float32").drop_attrs()
    windows = wfxr.OutlookDataset(cube, size=32, degrade=False, seed=0)

    # Training draws one of the windows that are served, and leaves it north up.
    last = windows.fires[0].detections.until(hours_of(issued))
    centre = tuple(16 * round(at[-1] / 16) for at in (last.y, last.x))
    monkeypatch.setattr(Redrawing, "random", lambda *_: Redrawing(1, 0, centre, 32))
    monkeypatch.setattr("wfxr.training.outlook_samples._issue_time", lambda *_: hours_of(issued))
    trained = windows[0]["inputs"].numpy()
    for name in ("burned", "scans_0", "scanned_0", "east_12h", "power_0", "unseen_2", "fuel"):
        assert trained[windows.channels.index(name)].any(), name

    model = windows.as_model(Watching(0.1, 0.2, 0.3, 0.4))
    Watching.shown.clear()
    cube.fire.outlook(model, as_of=issued).compute()
    assert min(np.abs(served - trained).max() for served in Watching.shown) < 1e-5


@pytest.fixture
def speck_and_fire(opened, burn, all_land):
    speck = burn("2021-08-13 21:00", [150], [150])
    days = [
        burn(f"2021-08-{11 + day} 21:00", range(8), range(4 * day, 4 * day + 4)) for day in range(3)
    ]
    return opened(pd.concat([*days, speck]))


def test_an_outlook_never_falls_and_gives_a_speck_what_its_network_says(speck_and_fire):
    windows = wfxr.OutlookDataset(speck_and_fire, size=16)
    outlook = speck_and_fire.fire.outlook(windows.as_model(Watching(0.2, 0.1, 0.4, 0.3))).compute()
    found = outlook.burn_probability.values.reshape(4, -1)
    assert (found[0] == 1).sum() == 8 * 12 + 1 and (found[0] == 0).mean() > 0.9
    reached = (found[0] > 0) & (found[0] < 1)
    np.testing.assert_allclose(found[:, reached].T - [0.2, 0.2, 0.4, 0.4], 0, atol=1e-6)
    assert len(np.unique(outlook.fire_id.values.ravel()[reached])) == 2
    assert "VIIRS will detect" not in outlook.attrs.get("notes", "")


def test_a_horizon_that_daily_maps_cannot_teach_raises_no_other(simulated):
    windows = wfxr.OutlookDataset(simulated, size=16, variables=[], seed=0)
    assert all(windows[number]["target"][0].isnan().all() for number in range(4))
    model = windows.as_model(Watching(0.9, 0.1, 0.2, 0.3))
    found = simulated.fire.outlook(model).burn_probability
    np.testing.assert_allclose(found.where(found < 1).max(("y", "x")), [0.1, 0.1, 0.2, 0.3], 1e-5)


def test_an_own_outlook_does_not_depend_on_blocks(speck_and_fire, monkeypatch):
    windows = wfxr.OutlookDataset(speck_and_fire, size=32)
    model = windows.as_model(OwnOutlook(len(windows.channels), 2))
    whole = speck_and_fire.fire.outlook(model).compute()
    monkeypatch.setattr("wfxr.inference.scenes.CHUNK", 64)
    xr.testing.assert_equal(speck_and_fire.fire.outlook(model).compute(), whole)


def test_a_registered_outlook_network_is_saved_and_briefs(run, firms_csv, tmp_path):
    windows, path = wfxr.OutlookDataset(firms_csv, size=32), tmp_path / "mine.safetensors"
    with pytest.raises(ModelError, match="cannot build OwnOutlook again"):  # no size has that reach
        windows.as_model(OwnOutlook(len(windows.channels), 2)).save(path)
    (model := windows.as_model(OwnOutlook(len(windows.channels), 3))).save(path)
    cube = wfxr.open_firms(firms_csv)
    xr.testing.assert_equal(cube.fire.outlook(path), cube.fire.outlook(model))
    status, said, _ = run("outlook", firms_csv, "--model", path, "--out", tmp_path / "out")
    assert status == 0 and "VIIRS will detect" not in said
    assert wfxr.open_forecast(tmp_path / "out/outlook.zarr").model_sha256 == model.digest


def test_train_takes_an_outlook_network(firms_csv, tmp_path):
    model = wfxr.train(firms_csv, "own-outlook", recipe=SHORT, progress=False)
    model.save(path := tmp_path / "mine.safetensors")
    assert wfxr.load_model(path).outlook.window_pixels == SHORT.window
    outlook = wfxr.open_firms(firms_csv).fire.outlook(path).burn_probability
    assert (outlook.diff("horizon") >= 0).all() and ((outlook > 0) & (outlook < 1)).any()


def test_an_outlooks_item_goes_back_onto_its_own_fire_at_any_angle(firms_table, tmp_path):
    for name, east in (("a", 0), ("b", 9)):
        moved = firms_table.assign(longitude=firms_table.longitude + east)
        moved.to_csv(tmp_path / f"{name}.csv", index=False)
    windows = wfxr.OutlookDataset(tmp_path, size=32, length=8, seed=0)
    batch = next(iter(DataLoader(windows, 8)))
    assert len(batch["fire"].unique()) == len(batch["mirror"].unique()) == 2
    front = batch["inputs"][:, [windows.channels.index("front")] * 4]
    for at, number in enumerate(batch["fire"]):
        maps, cube = windows.to_xarray(front, batch, at), windows.fires[number].cube()
        assert maps.rio.crs == cube.rio.crs and cube.time[0] < maps.issue_time
        shown, seen = (_points(one) for one in (maps[0] == 1, cube.active_fire.max("time") == 1))
        assert not shown.is_empty and seen.buffer(1.5 * 375).covers(shown)


def _points(mask):
    row, col = np.nonzero(mask.values)
    return shapely.multipoints(np.column_stack([mask.x[col], mask.y[row]]))


def test_xbatchers_tiles_are_fires_for_an_outlook(simulated):
    tiles = BatchGenerator(simulated, {"y": 36, "x": 36})
    windows = wfxr.OutlookDataset(tiles, size=16, variables=["ndvi"], seed=0)
    assert len(windows.fires) == 4 and windows.channels[-1] == "ndvi"
    assert windows[0]["target"].isfinite().any()


@given(sign=st.sampled_from([-1, 1]), angle=st.floats(0, 359.9), shift=st.floats(0, 1))
def test_a_redrawing_is_found_again_and_undone(simulated, sign, angle, shift):
    (fire,) = wfxr.open_fires(simulated[["active_fire"]])
    box = fire.grid.box
    redraw = Redrawing(sign, angle, (box.top + 30 + shift, box.left + 30), 16)
    window = redraw(fire.window(["active_fire", "detection"], fire.day_numbers, redraw.needs, 1e6))
    found = Redrawing.of(window)
    ground = np.mgrid[found.needs.top : found.needs.bottom, found.needs.left : found.needs.right]
    misses = np.hypot(*(found.undo(np.array(window.places)) - ground - 0.5))
    assert np.nanmax(misses) < 0.71 and 0.85 * 16**2 < np.isfinite(misses).sum() < 1.15 * 16**2


def test_the_papers_windows_are_one_a_day_after_five_days(simulated, task_of):
    late = simulated.assign(active_fire=simulated.active_fire * (simulated.time.dt.day > 6))
    windows = wfxr.WindowDataset(late, placement="centroid", variables=[])
    assert len(windows) == 8 - 5  # also those in which nothing has burned
    paper = {"placement": "centroid", "augment": False, "variables": []}
    samples = task_of(simulated, "utae", validation=[simulated], **paper).training
    crops = [simulated.isel(time=slice(day, day + 5)).fire.crop_centroid() for day in range(3)]
    drawn = {samples[number][0][:, -1].tobytes() for number in range(6)}
    assert drawn == {crop.active_fire.values.tobytes() for crop in crops}


@pytest.mark.parametrize(
    ("make", "options", "meant"),
    [
        (wfxr.WindowDataset, {"placement": "tile"}, "tiles"),
        (wfxr.WindowDataset, {"role": "reconstruct"}, "reconstructor"),
        (wfxr.WindowDataset, {"corruption": ("clouds", 0.3)}, "cloud"),
        (wfxr.WindowDataset, {"dtype": "bf16"}, "torch.bfloat16"),
        (wfxr.OutlookDataset, {"size": 60}, "multiple of 8"),
        (wfxr.train, {"model": "utae", "placement": "centre"}, "centroid"),
        (wfxr.train, {"model": "outlook", "placement": "centroid"}, "front"),
    ],
)
def test_a_mistyped_choice_is_refused(simulated, make, options, meant):
    with pytest.raises(InputError, match=meant):
        make(simulated, variables=[], **options)


@pytest.mark.parametrize("name", ["optimiser", "precision", "keep_best", "placement"])
def test_a_recipe_refuses_an_unknown_choice(name):
    with pytest.raises(InputError, match=f"Unknown {name}: 'adam'"):
        replace(SHORT, **{name: "adam"})


def test_mixed_precision_sends_half_the_bytes_and_the_network_gets_float32(simulated, monkeypatch):
    sent, given = [], []
    transfer, step = loop.TrainingModule.on_after_batch_transfer, loop.TrainingModule.training_step

    def transferred(module, batch, number):
        sent.append(sum(part.nbytes for part in batch))
        return transfer(module, batch, number)

    def stepped(module, batch):
        given.append(({part.dtype for part in batch}, sent[-1]))
        return step(module, batch)

    monkeypatch.setattr(loop.TrainingModule, "on_after_batch_transfer", transferred)
    monkeypatch.setattr(loop.TrainingModule, "training_step", stepped)
    for precision in ("32-true", "bf16-mixed"):
        recipe = replace(SHORT, precision=precision)
        wfxr.train(simulated, "own-outlook", recipe=recipe, variables=[], progress=False)
    assert given == [({torch.float32}, sent[0]), ({torch.float32}, sent[0] / 2)]


@pytest.mark.parametrize("make", [wfxr.WindowDataset, wfxr.OutlookDataset])
def test_a_halved_item_is_the_same_item_rounded(simulated, make):
    whole, half = (
        make(simulated, size=16, seed=0, dtype=t)[0] for t in (torch.float32, torch.bfloat16)
    )
    torch.testing.assert_close(half["inputs"], whole["inputs"].bfloat16(), rtol=0, atol=0)
    assert half["target"].nbytes == whole["target"].nbytes / 2
    np.testing.assert_array_equal(half["target"].float(), whole["target"])


def test_every_spare_core_loads(monkeypatch):
    monkeypatch.setattr(hardware, "CPU_COUNT", 64)
    monkeypatch.setattr("multiprocessing.get_start_method", lambda **_: "fork")
    assert [hardware.loader_workers(None, devices) for devices in (1, 4)] == [63, 15]
