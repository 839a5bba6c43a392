"""`ds.fire.incidents`: a cube's fires, with what an outlook expects of each."""

from dataclasses import replace

import dask
import geopandas as gpd
import xarray as xr

from wfxr.briefing.incidents import describe, with_growth
from wfxr.cube.blocks import mapped
from wfxr.cube.clock import end_of_data
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import issue_time_of, single_outlook
from wfxr.cube.schema import as_observed, has_box, without_margin
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import Grid, check_aligned
from wfxr.fires.expected import ExpectedGrowth, growth_by_block
from wfxr.fires.spread import Spread
from wfxr.fires.tracked import TrackedFires, tracked


def incidents(ds: xr.Dataset, outlook: xr.Dataset | None = None) -> gpd.GeoDataFrame:
    """See `ds.fire.incidents`."""
    Grid.of(cube := as_observed(ds)).require_crs()
    if outlook is None:
        fires = tracked(cube, end_of_data(cube)).compute()
        return with_growth(describe(fires, cube), fires, cube, None)
    check_aligned(outlook := single_outlook(outlook), cube)
    fires = tracked(cube, issue_time_of(outlook)).compute()
    spread = Spread.of(outlook, fires.active)
    tasks = growth_by_block(spread)
    if has_box(cube) and (margin := _margin(spread, cube, fires, outlook.attrs)):
        tasks += growth_by_block(margin)
    growth = ExpectedGrowth.join(spread, dask.compute(*tasks, optimize_graph=False))
    return with_growth(describe(fires, cube), fires, cube, growth)


def _margin(shown: Spread, cube: xr.Dataset, fires: TrackedFires, made: dict) -> Spread | None:
    """The part of an outlook that lies beyond its box, which its raster does not hold. It is worked
    out again, if the default model made it.
    """
    from wfxr.inference.spread import spread_of  # these import torch
    from wfxr.models.files import load_model

    model, box = load_model(None), Grid.of(without_margin(cube)).box
    if made.get("model_sha256") != model.digest:
        return None
    whole = spread_of(cube, model, fires.issued, dask.delayed(fires.active, traverse=False))
    if whole.hours != shown.hours:
        return None
    return replace(shown, blocks=mapped(_beyond, whole.blocks, box))


def _beyond(pixels: Pixels, _: Box, box: Box) -> Pixels:
    return pixels[~box.holds(pixels.row, pixels.col)]
