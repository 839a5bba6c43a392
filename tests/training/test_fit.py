from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.special import expit

import wfxr
from wfxr.training import calibration
from wfxr.training.module import TrainingModule
from wfxr.training.splits import split_by_ground

TINY = wfxr.Recipe(
    learning_rate=1e-2, batch_size=2, epochs=3, max_steps=30, validation_windows=4, workers=0
)


@wfxr.register("mine", role="forecaster")
class Mine(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Flatten(1, 2),
            torch.nn.Dropout(0.1),
            torch.nn.Conv2d(5 * channels, 1, 5, padding=2),
        )

    def forward(self, x):
        return self.layers(x) - 4


@pytest.fixture(scope="module")
def fires():
    return [wfxr.simulate(seed, days=7, size=48) for seed in range(4)]


def train(fires, model="mine", **options):
    return wfxr.train(
        fires, model, **{"recipe": TINY, "progress": False, "variables": ["ndvi"], **options}
    )


def test_a_users_own_module_trains_saves_evaluates_and_runs(fires, tmp_path):
    train(fires, run_dir=tmp_path).save(tmp_path / "mine.safetensors")
    assert (tmp_path / "loss.png").exists() and (tmp_path / "history.csv").read_text().count(
        "\n"
    ) == 4
    model, unseen = (
        wfxr.load_model(tmp_path / "mine.safetensors"),
        wfxr.simulate(9, days=8, size=100),
    )
    scores = wfxr.evaluate(unseen, model, conditions=[("pixel", 0)])
    assert scores.value.sel(model="mine, masked", subset="all", metric="ap").notnull()
    assert unseen.chunk().fire.forecast(model).fire_probability.notnull().all()
    with pytest.raises(
        wfxr.WfxrError, match=r"trained or validated on 1 of these.*--allow-trained"
    ):
        wfxr.evaluate([unseen, fires[2]], model)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_killed_run_resumes_to_the_model_that_its_seed_gives(
    fires, tmp_path, monkeypatch, optimiser
):
    options = {"recipe": replace(TINY, optimiser=optimiser), "model": "mine"}
    if optimiser == "muon":
        options |= {"model": "joint", "settings": {"widths": [16] * 4}}
    undisturbed, step, steps = train(fires, **options), TrainingModule.training_step, []

    def mortal(task, batch):
        steps.append(task.global_step)
        if len(steps) == 15:
            raise MemoryError
        return step(task, batch)

    monkeypatch.setattr(TrainingModule, "training_step", mortal)
    with pytest.raises(MemoryError):
        train(fires, run_dir=tmp_path, **options)
    assert train(fires, run_dir=tmp_path, **options).digest == undisturbed.digest
    assert steps[15:] == list(range(10, 30))
    assert (
        train(fires, run_dir=tmp_path, **options).digest == undisturbed.digest and len(steps) == 35
    )
    assert (
        train(fires, run_dir=tmp_path, seed=1, **options).digest != undisturbed.digest
        and len(steps) == 65
    )


def test_statistics_come_from_the_training_fires_alone(fires):
    stage = train(
        fires[:2], validation=[fires[2].assign(ndvi=fires[2].ndvi + 1e6)], max_steps=1
    ).forecaster
    values = np.array([fire.ndvi for fire in fires[:2]], float)
    assert (stage.features[0].mean, stage.features[0].std) == pytest.approx(
        (values.mean(), values.std())
    )


def test_new_channels_start_from_the_bundled_forecast_and_then_learn(fires):
    options = {"start_from": "default", "variables": None, "max_steps": 2}
    frozen = train(fires, "joint", recipe=replace(TINY, learning_rate=0), **options).forecaster
    bundled = wfxr.load_model().forecaster
    same = wfxr.models.model.Model.of("same", replace(frozen, calibration=bundled.calibration))
    xr.testing.assert_allclose(fires[0].fire.forecast(same), fires[0].fire.forecast(), atol=1e-5)
    learned = train(fires, "joint", **options).forecaster
    assert learned.network.stem.weight[:, bundled.network.stem.in_channels :].any()
    assert len(learned.features) == len(bundled.features) + 22


def test_calibration_recovers_a_known_distortion():
    pixels = np.full(len(calibration.BINS), 1e4)
    fitted = calibration._fit(pixels, pixels * expit(2 * calibration.BINS - 1))
    np.testing.assert_allclose(fitted, [2, 2, -1], atol=0.01)


def test_a_single_fire_is_validated_on_its_last_days_and_says_so(fires):
    (early,), (late,) = split_by_ground(wfxr.open_fires(fires[:1]))
    assert early.whole_days.tolist() == (~late.whole_days).tolist() == [True] * 5 + [False] * 2
    assert "own last days" in repr(train(fires[:1], max_steps=1))


def test_two_processes_train_one_model(fires):
    recipe = replace(TINY, devices=2, max_steps=10)
    trained, fresh = (
        train(fires, "utae", recipe=r).digest
        for r in (recipe, replace(recipe, devices=1, learning_rate=0))
    )
    assert trained != fresh


def test_a_finished_run_is_not_reused_for_other_data(fires, tmp_path):
    mirrored = [
        fire.assign(active_fire=fire.active_fire.copy(data=fire.active_fire.values[..., ::-1]))
        for fire in fires
    ]
    for data in (fires, mirrored):
        train(data, run_dir=tmp_path, max_steps=1)
    assert len(list(tmp_path.glob("*/finished"))) == 2
