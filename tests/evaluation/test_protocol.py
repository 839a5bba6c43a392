from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import average_precision_score, brier_score_loss

import wfxr
from wfxr.cube.fire import LazyCube
from wfxr.evaluation.experiment import whole_image_ap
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
