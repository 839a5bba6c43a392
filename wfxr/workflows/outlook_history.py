"""Read what a briefing says of earlier outlooks from their archive."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import ISSUE_TIME, OUTLOOK, WHAT_IF, kind_of
from wfxr.cube.space.grid import Grid
from wfxr.errors import CubeError, InputError
from wfxr.io.paths import Source, public_name, scrub
from wfxr.products.parts import parts_of
from wfxr.products.reading import open_parts
from wfxr.sources.detections.regions import WHOLE

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

    from wfxr.briefing.history import History

NONE_YET = "The archive has no outlook yet whose first horizon has passed."
ELSEWHERE = "The last outlook was made on another grid. wfxr verify scores it."
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EarlierOutlooks:
    """No fault in the archive is raised from here, since it must not cost the briefing."""

    archive: Source
    parts: list[xr.Dataset]
    fault: Exception | None = None

    @classmethod
    def in_archive(cls, archive: Source) -> EarlierOutlooks:
        try:
            parts = open_parts(archive) if parts_of(archive) else []
            if any(kind_of(part) is not OUTLOOK or ISSUE_TIME not in part.dims for part in parts):
                raise InputError(f"{public_name(archive)} is not an archive of outlooks.")
        except Exception as error:
            return cls(archive, [], error)
        return cls(archive, [part for part in parts if part.sizes[ISSUE_TIME]])

    @property
    def crs(self) -> str | None:
        """That of the last outlook which was not split."""
        whole = [part for part in self.parts if "region" not in part.attrs]
        return Grid.of(max(whole, key=_last_issue)).crs if whole else None

    def history(
        self,
        cubes: Mapping[str, xr.Dataset],
        issued: pd.Timestamp,
        assets: GeoDataFrame | None,
        *,
        what_if: bool,
    ) -> tuple[History | None, list[str]]:
        """Or else a note. `assets` are those that are now in reach.

        Only a what-if looks back on a what-if.
        """
        try:
            if self.fault:
                raise self.fault
            chosen = [(p[ISSUE_TIME] < issued) & (p[WHAT_IF] <= what_if) for p in self.parts]
            earlier = [
                part.isel({ISSUE_TIME: own.values})
                for part, own in zip(self.parts, chosen, strict=True)
                if own.any()
            ]
            return _history(earlier, cubes, issued, assets), []
        except Exception as error:
            note = scrub(f"DEGRADED: the archive cannot be read. {error}", self.archive)
            log.warning(note)
            return None, [note]


def _history(
    earlier: list[xr.Dataset],
    cubes: Mapping[str, xr.Dataset],
    issued: pd.Timestamp,
    assets: GeoDataFrame | None,
) -> History:
    from wfxr.briefing.cards import PROBABILITIES
    from wfxr.briefing.exposure import LIKELY, exposure  # these are slow to import
    from wfxr.briefing.history import History

    last, in_reach = max(map(_last_issue, earlier), default=None), pd.Index([])
    for part in earlier if assets is not None and len(assets) else ():
        if _last_issue(part) == last:
            then = exposure(part.isel({ISSUE_TIME: -1}), assets[[assets.geometry.name]])  # type: ignore[index, union-attr]
            in_reach = in_reach.union(then.index[then[PROBABILITIES[-1]] >= LIKELY])

    times = (part.indexes[ISSUE_TIME] for part in earlier)
    ripe = [time for own in times for time in own[own + earlier[0].indexes["horizon"][0] <= issued]]
    latest = max(ripe, default=None)
    each = [
        _score(part.sel({ISSUE_TIME: latest}), cubes.get(part.attrs.get("region", WHOLE)), issued)
        for part in earlier
        if latest in part.indexes[ISSUE_TIME]
    ]
    scored = [scores for scores in each if isinstance(scores, pd.DataFrame)]
    return History(last, in_reach, pd.concat(scored) if scored else next(iter(each), NONE_YET))


def _last_issue(part: xr.Dataset) -> pd.Timestamp:
    return part.indexes[ISSUE_TIME].max()


def _score(last: xr.Dataset, cube: xr.Dataset | None, issued: pd.Timestamp) -> pd.DataFrame | str:
    """An outlook's scores at its longest horizon that has passed, or why it has none."""
    from wfxr.evaluation.verification import verify

    if cube is None or cube.rio.crs != last.rio.crs:
        return ELSEWHERE
    reason = NONE_YET
    for step in np.flatnonzero(last[ISSUE_TIME].values + last["horizon"].values <= issued)[::-1]:
        try:
            return verify(last.isel(horizon=[step]), cube)
        except CubeError as error:
            reason = str(error)
    return reason
