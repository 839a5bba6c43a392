import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from scipy.special import expit

import wfxr
from wfxr.training import calibration
from wfxr.training.fit import training_windows
from wfxr.training.loop import TrainingModule
from wfxr.training.optimisers import optimise
from wfxr.training.samples import Samples
from wfxr.training.splits import split_by_ground
from wfxr.training.task import TrainingTask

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


def test_two_processes_give_the_model_of_one_with_twice_the_batch(fires, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")  # under which both would take themselves for rank 0
    monkeypatch.setenv("SLURM_JOB_NAME", "train")
    recipe = replace(TINY, max_steps=4, learning_rate=1e-3)
    two, one, half = (
        train(fires, "utae", recipe=replace(recipe, **how), settings={"dropout": 0.0})
        for how in ({"devices": 2}, {"batch_size": 4}, {})
    )
    two, one, half = (model.forecaster.network.head.weight.detach() for model in (two, one, half))
    assert (two - one).abs().max() < 1e-5 < 1e-4 < (two - half).abs().max()


def test_mixed_precision_and_compiling_train_about_the_same_model(fires, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    recipe = replace(TINY, max_steps=3, learning_rate=1e-3)
    plain, mixed, compiled = (
        train(fires, recipe=replace(recipe, **how)).forecaster.network.layers[2].weight.detach()
        for how in ({}, {"precision": "bf16-mixed"}, {"compile": True})
    )
    assert 0 < (mixed - plain).abs().mean() < 3e-4 and (compiled - plain).abs().mean() < 3e-4


def test_a_run_that_compiles_can_be_sent_to_another_process():
    task = TrainingTask(torch.nn.Identity(), torch.sum, torch.sum, [], [], 1, 1, None)
    assert pickle.loads(pickle.dumps(TrainingModule(task, replace(TINY, compile=True)))).loss


def test_muon_leaves_a_frozen_layer_alone():
    network = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Linear(16, 16))
    before = [layer.weight.clone() for layer in network]
    network[0].requires_grad_(False)
    optimiser, _ = optimise(list(network.parameters()), replace(TINY, optimiser="muon"), 10)
    network(torch.ones(16)).sum().backward()
    optimiser.step()
    assert [torch.equal(a, b.weight) for a, b in zip(before, network, strict=True)] == [True, False]


def test_a_forecaster_learns_from_what_a_reconstructor_filled_in(fires):
    stage, first = (wfxr.load_model("two-stage").stages[n] for n in (1, 0))
    windows = training_windows(wfxr.open_fires(fires), stage, 64, first)
    plain, filled = (Samples(windows, stage, 0, True, one) for one in (None, first))
    soft = [sum(((s[n][0] > 0) & (s[n][0] < 1)).any() for n in range(6)) for s in (plain, filled)]
    assert soft[0] == 0 and soft[1] >= 3
    assert all(np.array_equal(plain[n][1], filled[n][1], equal_nan=True) for n in range(3))


def test_the_resnet_starts_from_imagenet_and_is_chosen_by_average_precision(fires, tmp_path):
    recipe = replace(TINY, max_steps=1, learning_rate=0, keep_best="ap", validation_windows=2)
    model = train(fires, "utae-resnet18", recipe=recipe, run_dir=tmp_path)
    published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    name = "layer4.1.conv2.weight"
    assert torch.equal(model.forecaster.network.encoder.get_parameter(name), published[name])
    assert 0 < pd.read_csv(tmp_path / "history.csv").validation_ap[0] < 1


def test_a_finished_run_is_not_reused_for_other_data(fires, tmp_path):
    mirrored = [
        fire.assign(active_fire=fire.active_fire.copy(data=fire.active_fire.values[..., ::-1]))
        for fire in fires
    ]
    for data in (fires, mirrored):
        train(data, run_dir=tmp_path, max_steps=1)
    assert len(list(tmp_path.glob("*/finished"))) == 2
