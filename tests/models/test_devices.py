import pickle

import pytest
import torch

import wfxr
from wfxr.models import devices
from wfxr.training.fit import training_windows
from wfxr.training.samples import Samples


def test_the_model_stays_on_the_cpu_and_its_copy_follows_its_weights():
    network = torch.nn.Conv2d(1, 1, 1)
    placed = devices.ready(network, "meta")
    assert placed.weight.is_meta and devices.ready(network, "meta") is placed
    assert pickle.loads(pickle.dumps(network)).weight.is_cpu
    with torch.no_grad():
        network.weight += 1
    assert devices.ready(network, "meta") is not placed


def test_threads_that_overlap_keep_tf32_off_and_the_last_puts_it_back():
    convolutions = torch.backends.cudnn.conv
    convolutions.fp32_precision = "tf32"  # as a user may; it is also the default
    first, second = devices.full_precision(), devices.full_precision()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert convolutions.fp32_precision == "ieee"
    second.__exit__(None, None, None)
    assert convolutions.fp32_precision == "tf32"


@pytest.mark.parametrize(("device", "cause"), [("cuda:99", "no device"), ("gpu", "cuda:N or mps")])
def test_a_device_that_is_not_there_is_named(simulated, device, cause):
    with pytest.raises(wfxr.WfxrError, match=cause):
        simulated.fire.forecast(device=device)


def test_a_fault_in_a_users_network_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    @wfxr.register("faulty", role="reconstructor")
    class Faulty(torch.nn.Conv2d):
        sizes = (1, 1)

        def __init__(self, channels):
            super().__init__(channels, *self.sizes)

    stage = wfxr.models.registry.architecture("faulty").build({})
    wfxr.models.model.Model.of("mine", stage).save(tmp_path / "m.safetensors")
    monkeypatch.delattr(Faulty, "sizes")
    with pytest.raises(wfxr.WfxrError, match=r"test_devices.py:\d+: AttributeError"):
        wfxr.load_model(tmp_path / "m.safetensors")


def test_a_gpu_whose_driver_does_not_work_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.resolve(None) == "cpu"


def test_a_model_that_is_loaded_in_inference_mode_predicts(simulated, tmp_path):
    wfxr.load_model().save(tmp_path / "m.safetensors")
    with torch.inference_mode():
        assert simulated.fire.forecast(tmp_path / "m.safetensors").fire_probability.max() > 0.1


def test_a_3d_network_trains_on_samples_that_travel_without_it(simulated):
    @wfxr.register("cubic", role="forecaster")
    class Cubic(torch.nn.Conv3d):  # a local class does not pickle
        def __init__(self, channels):
            super().__init__(5, 1, (channels, 1, 1))

        def forward(self, x):
            return super().forward(x)[:, 0]

    cube = simulated[["active_fire"]].assign(
        modis=simulated.active_fire.assign_attrs(role="observed")
    )
    recipe = wfxr.Recipe(max_steps=1, batch_size=2, validation_windows=2, workers=0)
    stage = wfxr.train(cube, "cubic", recipe=recipe, progress=False).forecaster
    assert not stage.features  # what is observed with the fire is read only if it is named
    samples = Samples(training_windows(wfxr.open_fires(cube), stage, 32), stage, seed=0)
    assert (pickle.loads(pickle.dumps(samples))[0][0] == samples[0][0]).all()
