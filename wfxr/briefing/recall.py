"""The memory of a briefing, as far as its outlook in an archive can tell it."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import xarray as xr

from wfxr.briefing.content import Briefing
from wfxr.briefing.events import AREA, BLIND_HOURS, LATE_HOURS, STANDS_HOURS, places_in_reach
from wfxr.briefing.exposure import exposure
from wfxr.briefing.incidents import GOING_KM2
from wfxr.briefing.memory import Memory
from wfxr.cube.clock import hours_of, is_stale
from wfxr.cube.results import issue_time_of
from wfxr.fires.expected import ExpectedGrowth
from wfxr.fires.ids import spelled
from wfxr.fires.spread import Spread


def recalled(entries: Sequence[xr.Dataset], briefing: Briefing, box: list[float]) -> Memory:
    """`entries` are the regions of one outlook. The assets are those of today's briefing."""
    then, assets = hours_of(issue_time_of(entries[0])), briefing._assets
    memory, until = Memory(1, box, then, then - LATE_HOURS, assumed_until=then), then + STANDS_HOURS
    named = set(briefing.incidents["id"][briefing.incidents["name"] != ""])
    for entry in entries:
        if is_stale(hours_of(entry["last_viirs_look"].values), then):
            memory.begins(AREA, "unseen", then, then + BLIND_HOURS)
        growth = ExpectedGrowth.of(Spread.of(entry))
        burned, grid = growth.burned, growth.grid
        areas = (
            pd.Series(grid.pixel_km2(*burned.index(grid.box)), burned.fire).groupby(level=0).sum()
        )
        expected = growth.expected_km2[growth.leading][areas.index]
        for fire, area, more in zip(spelled(areas.index), areas, expected, strict=True):
            memory.areas[fire] = area
            if area >= GOING_KM2[0] or more >= GOING_KM2[1] or fire in named:
                memory.begins(fire, "new_fire", then, until)
        towns = replace(next(iter(briefing.regions.values())), growth=growth).towns
        exposed = (
            None if assets is None else exposure(entry, assets[["name", assets.geometry.name]])
        )
        for place in places_in_reach(towns, exposed).itertuples():
            # One that is at 5% may have been said when it was at 10%, but that is not known.
            for what in ["in_reach"] * place.is_likely + ["reached"] * place.is_reached:
                memory.begins(place.key, what, then, until)
    return memory
