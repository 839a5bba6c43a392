"""Read what a briefing says of earlier outlooks from their archive."""

from collections.abc import Mapping

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import ISSUE_TIME, WHAT_IF
from wfxr.cube.schema import FOLLOWED
from wfxr.errors import CubeError
from wfxr.evaluation.verification import verify
from wfxr.incidents.exposure import exposure
from wfxr.products.briefing.cards import PROBABILITIES
from wfxr.products.briefing.history import History
from wfxr.products.briefing.region import LIKELY
from wfxr.sources.paths import Source
from wfxr.workflows.archives import archive_of

NONE_YET = "The archive has no outlook yet whose first horizon has passed."


def history_of(
    archive: Source,
    cubes: Mapping[str, xr.Dataset],
    issued: pd.Timestamp,
    assets: gpd.GeoDataFrame | None,
    *,
    what_if: bool,
) -> History:
    """What a briefing needs of the earlier outlooks. `assets` are those that are now in reach.

    Only a what-if looks back on a what-if.
    """
    earlier, in_reach = {}, pd.Index([])
    for region in cubes:
        if (held := archive_of(archive, region)) is not None:
            own = held.isel(
                {ISSUE_TIME: ((held[ISSUE_TIME] < issued) & (held[WHAT_IF] <= what_if)).values}
            )
            # What lay off the archive's grid was never kept.
            earlier[region] = own.drop_vars(FOLLOWED, errors="ignore")
    last = max(
        (time for held in earlier.values() for time in held.indexes[ISSUE_TIME]), default=None
    )
    for held in earlier.values() if assets is not None and len(assets) else ():
        if last in held.indexes[ISSUE_TIME]:
            then = exposure(held.sel({ISSUE_TIME: last}), assets[[assets.geometry.name]])  # type: ignore[index, union-attr]
            in_reach = in_reach.union(then.index[then[PROBABILITIES[-1]] >= LIKELY])
    each = [_score_last(held, cubes[region], issued) for region, held in earlier.items()]
    scored = [scores for scores in each if isinstance(scores, pd.DataFrame)]
    return History(last, in_reach, pd.concat(scored) if scored else next(iter(each), NONE_YET))


def _score_last(held: xr.Dataset, cube: xr.Dataset, issued: pd.Timestamp) -> pd.DataFrame | str:
    """The latest outlook's scores at its longest horizon that has passed, or why it has none."""
    ripe, reason = held[ISSUE_TIME].values + held["horizon"].values[0] <= issued, NONE_YET
    for number in np.flatnonzero(ripe)[-1:]:
        last = held.isel({ISSUE_TIME: number})
        for step in np.flatnonzero(last[ISSUE_TIME].values + last["horizon"].values <= issued)[
            ::-1
        ]:
            try:
                return verify(last.isel(horizon=[step]), cube)
            except CubeError as error:
                reason = str(error)
    return reason
