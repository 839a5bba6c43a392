import numpy as np
import pytest
import xarray as xr
from PIL import Image

import wfxr
from wfxr import synthesis
from wfxr.synthesis.folders import write_scene


def test_tiles_of_geotiffs_keep_their_pixels_and_their_place(scenes, folder):
    tile = synthesis.open_scenes(folder).tiles()[3]
    assert tile.attrs["name"] == "simulated_0_112_112" and tile.rio.crs == "EPSG:32610"
    assert tile.rio.transform().c == 600_000 + 112 * 20
    xr.testing.assert_equal(tile.post.variable, scenes[0].post.sel(x=tile.x, y=tile.y).variable)


def test_any_layout_is_read_by_its_patterns(scenes, tmp_path):
    for number, tile in enumerate(scenes.tiles()[:6]):
        for role, kind in (("pre", "before"), ("mask", "labels")):
            (place := tmp_path / kind).mkdir(exist_ok=True)
            image = np.moveaxis(tile[role].values, 0, -1) if role == "pre" else tile[role].values
            Image.fromarray(image).save(place / f"{tile.attrs['fire']}-{number}.PNG")
    (tmp_path / "before/notes.txt").touch()
    patterns = {"pre": "before/{fire}-{tile}.png", "mask": "labels/{fire}-{tile}.png"}
    tiles = synthesis.open_scenes(tmp_path, patterns).tiles()
    assert (
        len(tiles) == 6 and tiles.fires == ["simulated_0", "simulated_1"] and not tiles.with_post()
    )
    assert np.array_equal(tiles[0]["mask"], scenes.tiles()[0]["mask"])


def test_fires_on_one_ground_are_never_split(scenes, folder):
    write_scene(scenes[0].assign_coords(x=scenes[0].x + 200), folder / "again")
    others, test = synthesis.open_scenes(folder).tiles().hold_out()
    assert sorted(others.fires + test.fires) == ["again+simulated_0", "simulated_1", "simulated_2"]


def test_the_filter_and_the_bins(scenes):
    tile = scenes.tiles()[0]
    shares = [0.005, 0.02, 0.1, 0.15, 0.5, 0.94, 0.96]
    masks = [np.arange(224**2).reshape(224, 224) < share * 224**2 for share in shares]
    kept = synthesis.Imagery(tile.assign(mask=(("y", "x"), mask)) for mask in masks).tiles()
    assert kept.table.burn_ratio.round(2).tolist() == shares[1:-1]
    chosen = kept.stratified(2)
    assert len(chosen) == 4 and "20 to 40% burned is short: 0 of 2" in chosen.notes[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s["mask"][1:], "336 x 335 pixels, but .* 336 x 336"),
        (lambda s: s["mask"].assign_coords(x=s.x + 100), "other ground"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(scenes, folder, damage, message):
    damage(scenes[1]).astype("uint8").rio.to_raster(
        folder / "simulated_1/mask.tif", recalc_transform=True
    )
    with pytest.raises(wfxr.WfxrError, match=message):
        synthesis.open_scenes(folder)


def test_reflectance_needs_its_white(scenes, tmp_path):
    (scenes[0].pre.astype("uint16") * 10).rio.to_raster(path := tmp_path / "pre.tif")
    with pytest.raises(wfxr.WfxrError, match="--white"):
        synthesis.open_image(path)
    with pytest.raises(wfxr.WfxrError, match="of it is white"):
        synthesis.open_image(path, white=255)
    assert np.array_equal(synthesis.open_image(path, white=2550).pre, scenes[0].pre)


def test_the_real_scenes_give_the_known_reference_rows(burn):
    tiles = burn.tiles()
    table = synthesis.score(tiles, [], synthesis.Palette.of(tiles))
    assert len(tiles) == 101 and "over 80% burned is short" in tiles.stratified().notes[-1]
    known = {
        "real post-fire": [0.11, 0, 3.7, 0],
        "pre-fire, unchanged": [0.14, 24.7, 10.1, 16.0],
        "painted black": [1.00, 98.0, 65.5, 54.7],
    }
    found = table.loc[list(known)].drop(columns="spectral_plausibility")
    np.testing.assert_allclose(found, list(known.values()), atol=0.06)
