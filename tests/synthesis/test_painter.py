import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr

import wfxr
from wfxr import synthesis
from wfxr.synthesis import segmenter, unet
from wfxr.synthesis.job import Choice
from wfxr.synthesis.painting import by_blocks

QUICK = replace(unet.RECIPE, max_steps=60, window=48, batch_size=8)


def test_a_trained_painter_beats_the_unchanged_image_and_reads_back(scenes, tmp_path):
    others, test = scenes.tiles().hold_out()
    synthesis.train(others, recipe=QUICK).save(path := tmp_path / "painter.safetensors")
    errors = synthesis.score(test, [wfxr.load_model(path)], synthesis.Palette.of(others)).scar_mae
    assert errors["the small painter"] < 0.6 * errors["pre-fire, unchanged"]


def test_blocks_leave_no_seams(scenes):
    painter, pre, mask = synthesis.Painter.load(), scenes[0].pre.values, scenes[0]["mask"].values
    blocks = by_blocks(painter._paint_block, pre, mask, 96, unet.HALO_PIXELS)
    assert np.abs(blocks.astype(int) - painter.paint(pre, mask)).max() <= 1


def test_a_forecast_is_painted_where_it_lies_on_the_ground(scenes, make_cube, tmp_path, no_compute):
    probability = np.zeros((1, 20, 20))
    probability[0, 4:8, 10:14] = 0.8
    result = make_cube(probability).rename(active_fire="fire_probability")
    image = scenes[0][["pre"]].isel(y=slice(None, None, -1))
    with no_compute():
        painted = image.chunk().fire.paint_scar(result, threshold=0.4)
    changed = (painted.post != painted.pre).any("band").compute()
    assert not (changed & ~painted["mask"]).any()
    assert changed.sum() * 20**2 == pytest.approx(1500**2, rel=0.05)
    assert painted.x.weighted(changed).mean() == pytest.approx(600_000 + 12 * 375, abs=20)
    assert painted.y.weighted(changed).mean() == pytest.approx(4_500_000 - 6 * 375, abs=20)
    painted.fire.to_cog(path := tmp_path / "post.tif")
    with rasterio.open(path) as file:
        assert np.array_equal(file.read(), painted.post) and "painted" in file.tags()["synthetic"]
        assert file.transform == scenes[0].rio.transform() and file.colorinterp[0].name == "red"
    with pytest.raises(wfxr.WfxrError, match=r"reaches 0\.8"):
        image.fire.paint_scar(result, threshold=0.9)


def test_the_segmenter_is_scored_on_a_fire_that_nothing_has_seen(scenes, monkeypatch):
    seen, scored, iou = [], [], segmenter.iou

    def make(tiles):
        seen.append(tiles.fires)
        return synthesis.ColourTransfer(synthesis.Palette.of(tiles))

    monkeypatch.setattr(segmenter, "iou", lambda n, test: scored.append(test.fires) or iou(n, test))
    options = {"real": 2, "synthetic": 4, "seeds": [0], "recipe": QUICK}
    trials = synthesis.usefulness(scenes[:2], {"colour": make}, **options)
    assert seen == [["simulated_1"], ["simulated_0"]] and scored[::3] == seen[::-1]
    table = synthesis.summarise_trials(trials)
    assert len(table) == 3 and table.iou["real only"] > 0.6 and table.gain["real only"] == 0


def test_the_command_writes_georeferenced_tiles_and_keeps_names_as_text(run, folder, tmp_path):
    (folder / "simulated_0").rename(folder / "=1+1")
    out, options = tmp_path / "out", ("--max-steps", 2, "--moved", 2)
    status, text, _ = run("synthesize", folder, "--out", out, *options)
    assert status == 0 and "painted black" in text and (out / "held_out.png").exists()
    index = pd.read_csv(out / "synthetic.csv")
    assert len(index) == 14 and index.fire[0] == "'=1+1"
    tile = synthesis.open_scenes(out / "tiles/simulated_1_112_0")[0]
    source = synthesis.open_scenes(folder / "simulated_1")[0].sel(x=tile.x, y=tile.y)
    xr.testing.assert_equal(
        tile.post.where(~tile["mask"]).variable, source.pre.where(~source["mask"]).variable
    )
    assert "exists" in run("synthesize", folder, "--out", out)[2]
    (out / "notes.txt").touch()
    assert "notes.txt" in run("synthesize", folder, "--out", out, "--overwrite")[2]
    assert "not be replaced" in run("synthesize", folder, "--out", folder, "--overwrite")[2]


def test_the_core_never_imports_synthesis_nor_synthesis_its_extra():
    code = (
        "import sys, wfxr, wfxr_cli; wfxr.simulate(size=32).fire.forecast(); "
        "assert 'wfxr.synthesis' not in sys.modules; import wfxr.synthesis; "
        "assert 'diffusers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_study_holds_out_each_ground(run_recipe, folder, tmp_path):
    options = "--same-ground", "simulated_0,simulated_1", "--seeds", 1, "--max-steps", 2
    run_recipe("synthesis_study.py", folder, "--out", tmp_path, *options)
    for name, rows in (("held_out.csv", 5), ("segmenter.csv", 4)):
        counts = pd.read_csv(tmp_path / name).fire.value_counts().to_dict()
        assert counts == {"simulated_0+simulated_1": rows, "simulated_2": rows}


def test_a_mistyped_name_of_a_prompt_is_not_taken_for_its_text():
    with pytest.raises(wfxr.WfxrError, match="Unknown prompt: 'P4'"):
        Choice("inpaint", prompt="P4").maker()
