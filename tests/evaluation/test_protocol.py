from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from sklearn.metrics import average_precision_score, brier_score_loss

import wfxr
from wfxr.cube.fire import LazyCube
from wfxr.evaluation.batches import Batch
from wfxr.evaluation.experiment import cross_validate, whole_image_ap
from wfxr.evaluation.protocol import windows_for
from wfxr.evaluation.report import write_report
from wfxr.training import splits

HOSTILE = "=1+1<script>$"


@pytest.fixture(scope="module")
def fires():
    return [wfxr.simulate(seed, days=7, size=70) for seed in range(3)]


@pytest.fixture(scope="module")
def results(fires):
    twin = replace(wfxr.load_model("dilation"), name=HOSTILE)
    return wfxr.evaluate(
        fires, ["default", "two-stage", twin], conditions=[("block", 0), ("block", 0.8)]
    )


def test_clean_scores_are_those_of_the_public_api_and_scikit_learn(fires, results):
    pairs = []
    for fire, day in ((fire, day) for fire in fires for day in (5, 6)):
        crop = fire.isel(time=slice(day)).fire.crop_centroid()
        truth = fire.active_fire[day].sel(y=crop.y, x=crop.x)
        pairs.append(
            (truth.values.ravel(), crop.fire.forecast("blur").fire_probability.values.ravel())
        )
    truth, probability = np.concatenate(pairs, axis=1)
    scores = results.sel(model="blur", kind="block", eta=0, subset="all")
    expected = {
        "ap": np.mean([average_precision_score(*pair) for pair in pairs]),
        "ap_pooled": average_precision_score(truth, probability),
        "expected_over_burned": probability.sum() / truth.sum(),
        "brier_skill": 1 - brier_score_loss(truth, probability) / truth.var(),
    }
    np.testing.assert_allclose(
        scores.value.sel(metric=list(expected)), list(expected.values()), atol=1e-3
    )
    ap = scores.sel(metric="ap")
    assert (ap.windows, ap.fires, ap.gain) == (6, 3, 0) and ap.low < ap.value < ap.high


def test_every_model_gets_the_same_masks(results):
    dice = results.value.sel(kind="block", eta=0.8, subset="all", metric="dice")
    assert dice.sel(model=HOSTILE) == dice.sel(model="dilation") > dice.sel(model="random")


def test_the_report_stands_alone_and_names_stay_text(results, tmp_path):
    write_report(results, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (
        page.count("data:image/png") == 4
        and "simulated" in page
        and "<script>" not in page
        and "&lt;script&gt;" in page
    )
    assert f"'{HOSTILE}" in set(pd.read_csv(tmp_path / "results.csv")["model"])
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "results.zarr").value, results.value)


def test_whole_image_ap_follows_wsts(fires):
    fire = np.array([cube.active_fire[:, 3:67, 3:67] for cube in fires])
    expected = average_precision_score(fire[:, 5:].ravel(), fire[:, 4:-1].ravel())
    assert whole_image_ap(wfxr.open_fires(fires), [])["persistence"] == pytest.approx(expected)


def test_folds_keep_years_apart():
    years = [2018, 2019, 2020, 2021]
    twelve, four = list(splits.wsts_folds(years)), list(splits.leave_one_year_out(years))
    assert len({fold.name for fold in twelve}) == 12 and [fold.test for fold in four] == [
        (y,) for y in years
    ]
    assert all(sorted(f.train + f.validation + f.test) == years for f in twelve + four)


@pytest.mark.parametrize("seed", range(5))
def test_fires_that_share_ground_stay_on_one_side(make_cube, seed):
    places = [
        (site * 50_000 + step * 3000, year)
        for site in range(8)
        for step, year in enumerate([2020, 2021, 2022])
    ]
    fires = [
        LazyCube.from_cube(
            make_cube(np.zeros((2, 10, 10)), west=3e5 + x, start=f"{year}-08-01"),
            name=str(x // 50_000),
        )
        for x, year in places
    ]
    training, validation = splits.split_by_ground(fires, 0.25, seed)
    assert len(validation) == 6 and not {f.name for f in training} & {f.name for f in validation}


def test_a_fire_is_known_again_by_place_and_days_whatever_its_name(make_cube):
    def fire(name, **place):
        return LazyCube.from_cube(make_cube(np.zeros((5, 30, 30)), **place), name=name)

    others = [
        fire("renamed", west=603_000, start="2021-08-03"),
        fire("later", start="2022-08-01"),
        fire("far", west=7e5),
    ]
    assert splits.seen_before(others, [splits.footprint(fire("trained"))]) == ["renamed"]


def test_each_window_has_its_score_and_the_deviation_is_theirs(fires, results):
    ap = results.sel(model="default", kind="block", eta=0.8, subset="all", metric="ap")
    assert ap.window_fire.values[::2].tolist() == [f"2021/simulated_{seed}" for seed in range(3)]
    np.testing.assert_equal(ap.window_time.values[:2], fires[0].time.values[5:])
    each = ap.window_value.values
    assert (ap.value, ap["std"]) == pytest.approx((each.mean(), each.std()), abs=1e-6)


def test_a_one_day_model_has_no_score_for_day_two_and_the_baselines_do(results):
    scored = results.value.sel(kind="block", eta=0, subset="all", metric="ap_day2").dropna("model")
    assert scored.model.values.tolist() == ["default", "persistence", "blur"]


@pytest.mark.parametrize("size", [40, 64, 70])
def test_a_window_of_any_size_is_forecast_as_its_crop_is(fires, size):
    cube = fires[0].isel(time=slice(6))
    crop = cube.isel(time=slice(5)).fire.crop_centroid(size)
    scores = wfxr.evaluate(cube, "two-stage", conditions=[("pixel", 0)], size=size)
    expected = crop.fire.forecast("two-stage").fire_probability.sum()
    burned = cube.active_fire[5].sel(y=crop.y, x=crop.x).sum()
    ratio = scores.value.sel(model="two-stage, masked", subset="all", metric="expected_over_burned")
    assert ratio.item() == pytest.approx((expected / burned).item(), 1e-4)


def test_the_second_stage_is_also_given_binary_maps(fires):
    cube, model = (
        fires[0].isel(time=slice(6), y=slice(64), x=slice(64)),
        wfxr.load_model("two-stage"),
    )
    scores = wfxr.evaluate(cube, model, conditions=[("last_day", 1)])
    past = cube.isel(time=slice(5))
    filled = past.fire.hide(past.time == past.time[-1]).fire.reconstruct(model)
    half = model.reconstructor.calibrate(torch.zeros(1, 1, 1), model.reconstructor.gives).item()
    binary = filled.assign(active_fire=filled.active_fire > half)
    ratios = scores.value.sel(subset="all", metric="expected_over_burned").squeeze()
    for name, history in {"recovered": filled, "recovered, binary": binary}.items():
        ratio = history.fire.forecast(model).fire_probability.sum() / cube.active_fire[5].sum()
        assert ratios.sel(model=f"two-stage, {name}") == pytest.approx(ratio.item(), 1e-4)


@pytest.mark.parametrize("eta", [0.3, 0.8])
def test_blocks_on_the_fire_hide_that_share_of_it(fires, eta):
    windows = windows_for(wfxr.open_fires(fires), [], None, 0)
    batch = Batch([windows.read(n) for n in range(len(windows))], windows.history, (0, 0))
    hidden, burning = batch.mask("block_on_fire", eta), batch.burning[:, : batch.days]
    assert ((hidden & burning).sum((2, 3)) >= eta * burning.sum((2, 3))).all()
    assert hidden.mean() < eta / 2 and not hidden[~burning.any((2, 3))].any()


@pytest.mark.parametrize(
    "mistake",
    [
        {"folds": "years"},
        {"size": "large"},
        {"conditions": [("blocks", 0.3)]},
        {"conditions": [("pixel", 30)]},
    ],
    ids=str,
)
def test_a_mistyped_choice_is_refused_before_any_training(fires, tmp_path, mistake):
    with pytest.raises(wfxr.WfxrError, match=r"Choose from|from 0 to 1"):
        cross_validate(fires, ["utae"], tmp_path, **mistake)
