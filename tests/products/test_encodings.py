"""What the writers put in their files, against hand-worked cases and obvious versions."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import tifffile
from rio_cogeo import cog_validate

from wfxr.briefing import svg
from wfxr.cube.sparse import is_uniform
from wfxr.io.sheets import write_csv
from wfxr.products import cog


@pytest.mark.parametrize("background", [0, 1, np.nan])
def test_a_single_odd_pixel_anywhere_makes_maps_not_uniform(background):
    maps = np.full((2, 35, 3), background, "float32")
    assert is_uniform(maps)
    for place in np.ndindex(maps.shape):
        for odd in (-0.0, 0.5, 2):
            maps[place] = odd
            assert not is_uniform(maps)
        maps[place] = background


@pytest.mark.parametrize("digits", [6, 12, None])
def test_a_csv_has_the_numbers_that_pandas_writes(digits, tmp_path):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=50) * 10.0 ** rng.integers(-9, 14, 50)
    table = pd.DataFrame({"double": [*numbers, np.nan, -np.inf, -0.0, 3], "empty": np.nan})
    table = table.assign(single=table.double.astype("f4"), masked=table.double.astype("Float64"))
    for part in (table, table[:0], table[["empty"]], table.set_axis([0] * len(table))):
        write_csv(part, tmp_path / "a.csv", overwrite=True, digits=digits)
        expected = part.to_csv(index=False, float_format=digits and f"%.{digits}g")
        assert (tmp_path / "a.csv").read_bytes().decode() == expected


def test_a_path_moves_to_each_line_that_shows_and_goes_on_by_steps():
    lines = [[(10, 10), (30.4, 5), (20, 40)], [(-9, -9), (-5, -5)], [(1, 2), (7, 2)]]
    assert svg.path(shapely.MultiLineString(lines), 100) == "M10 10l0 0 20 -5 -10 35M1 2l0 0 6 0"


@pytest.mark.parametrize("big", [False, True])
def test_a_cog_is_a_bigtiff_only_if_its_tiles_need_it(big, make_cube, tmp_path, monkeypatch):
    if big:
        monkeypatch.setattr(cog, "BIG_BYTES", 1000)
    fire = np.random.default_rng(0).random((1, 600, 700)) < 0.01
    make_cube(fire).fire.to_cog(path := tmp_path / "f.tif")
    assert cog_validate(path, strict=True)[0]
    with tifffile.TiffFile(path) as tiff, rasterio.open(path) as raster:
        assert tiff.is_bigtiff == big
        np.testing.assert_array_equal(raster.read(), fire)
