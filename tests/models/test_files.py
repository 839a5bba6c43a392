import json
import os
import pickle
import subprocess
import sys

import pytest
import xarray as xr
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import wfxr
from wfxr.models.files import BUNDLED
from wfxr.models.model import Model
from wfxr.models.registry import architecture


def test_a_saved_model_is_the_same_model(scattered, tmp_path):
    model = wfxr.load_model("two-stage")
    model.save(tmp_path / "m.safetensors")
    again = wfxr.load_model(tmp_path / "m.safetensors")
    assert again.digest == model.digest != wfxr.load_model().digest and "utae" in repr(again)
    xr.testing.assert_equal(scattered.fire.forecast(again), scattered.fire.forecast(model))
    with pytest.raises(wfxr.WfxrError, match="exists"):
        model.save(tmp_path / "m.safetensors")


def test_the_bundled_weights_are_under_10_mb():
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) < 1e7


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda header: header.update(format_version=99), "newer wfxr"),
        (
            lambda header: header["stages"][0].update(architecture="this.s"),
            "no architecture 'this.s'",
        ),
        (
            lambda header: header["stages"][0]["settings"].update(widths=[10**6] * 4),
            "past the limit",
        ),
        (lambda header: header["stages"][0]["settings"].update(widths=[8] * 4), "damaged"),
        (lambda header: header.update(stages=[]), "damaged"),
    ],
)
def test_a_hostile_header_is_refused_and_imports_nothing(tmp_path, spoil, cause):
    with safe_open(BUNDLED / "default.safetensors", "pt") as file:
        header = json.loads(file.metadata()["wfxr"])
    spoil(header)
    save_file(
        load_file(BUNDLED / "default.safetensors"),
        tmp_path / "m.safetensors",
        {"wfxr": json.dumps(header)},
    )
    with pytest.raises(wfxr.WfxrError, match=f"m.safetensors: .*{cause}"):
        wfxr.load_model(tmp_path / "m.safetensors")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "content",
    [b"", pickle.dumps(print), (BUNDLED / "default.safetensors").read_bytes()[:-9]],
    ids=["empty", "pickle", "cut"],
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(wfxr.WfxrError, match="not a wfxr model file"):
        wfxr.load_model(tmp_path / "m.safetensors")


def test_a_file_with_its_second_half_zeroed_is_refused(tmp_path):
    content = (BUNDLED / "default.safetensors").read_bytes()
    half = len(content) // 2
    (tmp_path / "m.safetensors").write_bytes(content[:-half] + bytes(half))
    with pytest.raises(wfxr.WfxrError, match="checksum"):
        wfxr.load_model(tmp_path / "m.safetensors")


def test_a_file_holds_the_settings_that_were_left_at_their_defaults(
    simulated, tmp_path, monkeypatch
):
    spec = architecture("joint")
    Model.of("fresh", spec.build(spec.sizes["small"])).save(path := tmp_path / "m.safetensors")
    before = simulated.fire.forecast(path)
    monkeypatch.setitem(spec.network.__init__.__kwdefaults__, "support_from", (1, 1, 1))
    monkeypatch.setitem(spec.network.__init__.__kwdefaults__, "calm_share", 0.1)
    xr.testing.assert_identical(simulated.fire.forecast(path), before)


def test_importing_wfxr_sets_no_environment_variable():
    script = "import os, rasterio; before = dict(os.environ); import wfxr; "
    script += "assert dict(os.environ) == before, set(os.environ) - set(before)"
    subprocess.run([sys.executable, "-c", script], check=True, env={"PATH": os.environ["PATH"]})


def test_importing_wfxr_needs_no_torch():
    script = "import sys, wfxr;"
    script += "sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
