"""Score past forecasts or outlooks against what was then detected."""

from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import EXTENT, FORECAST, OUTLOOK, WHAT_IF, ResultKind, require_kind
from wfxr.cube.space.grid import north_up
from wfxr.errors import CubeError, NotYetError
from wfxr.evaluation.days import Days
from wfxr.evaluation.outlooks import Horizons
from wfxr.evaluation.truth import Pending, Truth, Unfit, doubts, truth_for

SCORERS: dict[ResultKind, type[Days | Horizons]] = {FORECAST: Days, OUTLOOK: Horizons}
NAMED = 4  # of the steps that were not scored for one reason


def verify(result: xr.Dataset, truth: Truth, *, allow_incomplete: bool = False) -> pd.DataFrame:
    """See `ds.fire.verify`."""
    kind = require_kind(result)
    archive, notes = _without_what_ifs(north_up(kind.as_archive(result)), kind.issued)
    cube = truth_for(archive, truth)
    issued, tables, notes = archive.indexes[kind.issued], [], notes + doubts(archive, cube)
    extents = np.broadcast_to(archive.coords.get(EXTENT, ""), len(issued))
    scorers = {
        extent: SCORERS[kind](_within(archive, extent), cube, allow_incomplete)
        for extent in set(extents)
    }
    skipped: dict[tuple[type, str], list[str]] = defaultdict(list)
    for number in np.argsort(issued.values)[: issued.notna().sum()]:
        scorer = scorers[extents[number]]
        for step, period in enumerate(archive.indexes[kind.period]):
            try:
                tables.append(scorer.scores(int(number), step, notes))
            except Unfit as reason:
                skipped[type(reason), str(reason)].append(scorer.label(issued[number], period))
    refusals = []
    for (_, why), labels in skipped.items():
        which = list(dict.fromkeys(labels))
        more = " and others" if which[NAMED:] else ""
        refusals.append(f"Not scored: {', '.join(which[-NAMED:])}{more}, as {why}.")
    if not tables:
        early = any(cause is Pending for cause, _ in skipped)
        raise (NotYetError if early else CubeError)(" ".join(refusals[-3:]))
    table = pd.concat(tables)
    table.attrs["notes"] = list(dict.fromkeys([*refusals, *notes]))
    return table


def _within(archive: xr.Dataset, extent: str) -> xr.Dataset:
    """An entry that was made for a box answers for that box alone."""
    if not extent:
        return archive
    west, south, east, north = map(float, extent.split())
    return archive.sel(x=slice(west, east), y=slice(north, south))


def _without_what_ifs(archive: xr.Dataset, dim: str) -> tuple[xr.Dataset, list[str]]:
    """They are scored only if there is nothing else."""
    assumed = np.atleast_1d(archive.coords.get(WHAT_IF, 0)) > 0
    if assumed.all():
        return archive, ["This is a WHAT-IF: it assumed a wind or barriers."]
    if assumed.any():
        return archive.isel({dim: ~assumed}), [f"Left out: {assumed.sum():,} what-if run(s)."]
    return archive, []
