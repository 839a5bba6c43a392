import runpy
from pathlib import Path

import pytest

from wfxr import synthesis
from wfxr.synthesis.folders import write_scene

RECIPE = Path(__file__).parents[2] / "pipelines/synthesis_experiments.py"


@pytest.fixture(scope="session")
def scenes():
    return synthesis.simulate_scenes(3)


@pytest.fixture
def folder(scenes, tmp_path):
    for scene in scenes:
        write_scene(scene, tmp_path / "scenes" / scene.attrs["name"])
    return tmp_path / "scenes"


@pytest.fixture(scope="session")
def burn(data):
    overlapping = ["1_cildikisik_kayi", "2_buyuk_ovacik"]
    return synthesis.open_scenes(data / "burn", same_ground=[overlapping])


@pytest.fixture(scope="session")
def diffusion(tmp_path_factory):
    runpy.run_path(str(RECIPE))["save_tiny_components"](tiny := tmp_path_factory.mktemp("tiny"))
    settings = synthesis.DiffusionSettings(str(tiny / "earthsynth"), str(tiny / "base"), 2, size=64)
    return synthesis.Diffusion.load(settings)
