"""Read what a briefing says of earlier outlooks from their archive."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import dask
import numpy as np
import pandas as pd
import xarray as xr

from wfxr.cube.results import ISSUE_TIME, OUTLOOK, WHAT_IF, kind_of
from wfxr.cube.space.grid import Grid
from wfxr.errors import CubeError, InputError
from wfxr.io.paths import Source, reading, scrub
from wfxr.products.parts import parts_of
from wfxr.products.reading import open_entry
from wfxr.sources.detections.regions import WHOLE

if TYPE_CHECKING:
    from wfxr.briefing.history import History

NONE_YET = "The archive has no outlook yet whose first horizon has passed."
ELSEWHERE = "The last outlook was made on another grid. wfxr verify scores it."
NO_ENTRIES = pd.DataFrame(columns=[ISSUE_TIME, "ripe", WHAT_IF, "part", "region"])
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class EarlierOutlooks:
    """No fault in the archive is raised from here, since it must not cost the briefing.

    Only the entries' dates are read, and then the few entries that are wanted.
    """

    archive: Source
    entries: pd.DataFrame  # as `_listed` gives them
    crs: str | None = None  # of the last outlook that was neither split nor a what-if
    fault: Exception | None = None

    @classmethod
    def in_archive(cls, archive: Source) -> EarlierOutlooks:
        try:
            with reading(archive):
                parts = [_listed(*part) for part in parts_of(archive).items()]
                entries = pd.concat(parts) if parts else NO_ENTRIES
                whole = _latest(entries[(entries["region"] == WHOLE) & (entries[WHAT_IF] == 0)])
            return cls(archive, entries, Grid.of(whole[0]).crs if whole else None)
        except Exception as error:
            return cls(archive, NO_ENTRIES, fault=error)

    def last_entries(self, issued: pd.Timestamp) -> list[xr.Dataset]:
        """The last outlook before a time that is no what-if, as a lazy dataset for each region.

        There is none if it cannot be read whole.
        """
        entries = self.entries
        try:
            last = _latest(entries[(entries[ISSUE_TIME] < issued) & (entries[WHAT_IF] == 0)])
            dask.compute([entry.max() for entry in last], scheduler="threads")
        except Exception as error:
            self._warn(error)
            return []
        return last

    def history(
        self, cubes: Mapping[str, xr.Dataset], issued: pd.Timestamp, *, what_if: bool
    ) -> tuple[History | None, list[str]]:
        """The scores of the last outlook whose first horizon has passed; or else a note.

        Only a what-if looks back on a what-if.
        """
        from wfxr.briefing.history import History  # which is slow to import

        entries = self.entries
        try:
            if self.fault:
                raise self.fault
            ripe = _latest(entries[(entries["ripe"] <= issued) & (entries[WHAT_IF] <= what_if)])
            each = [_score(one, cubes.get(one.attrs.get("region", WHOLE)), issued) for one in ripe]
        except Exception as error:
            return None, [self._warn(error)]
        scored = [scores for scores in each if isinstance(scores, pd.DataFrame)]
        return History(pd.concat(scored) if scored else next(iter(each), NONE_YET)), []

    def _warn(self, error: Exception) -> str:
        log.warning(note := scrub(f"DEGRADED: the archive cannot be read. {error}", self.archive))
        return note


def _listed(part: str, region: str) -> pd.DataFrame:
    """A row for each slot of a part. An entry is `ripe` once its first horizon has passed."""
    ds = xr.open_zarr(part, chunks=None, consolidated=True)
    if kind_of(ds) is not OUTLOOK or ISSUE_TIME not in ds.dims:
        raise InputError("it is not an archive of outlooks.")
    times = ds[ISSUE_TIME].values
    facts = times, times + ds["horizon"].values[0], ds.get(WHAT_IF, 0), part, region
    return pd.DataFrame(dict(zip(NO_ENTRIES, facts, strict=True)))


def _latest(entries: pd.DataFrame) -> list[xr.Dataset]:
    """The outlooks of the last issue time among some entries."""
    last = entries[entries[ISSUE_TIME] == entries[ISSUE_TIME].max()]
    return [open_entry(row.part, row.region, row.Index) for row in last.itertuples()]


def _score(last: xr.Dataset, cube: xr.Dataset | None, issued: pd.Timestamp) -> pd.DataFrame | str:
    """An outlook's scores at its longest horizon that has passed, or why it has none."""
    from wfxr.evaluation.verification import verify

    if cube is None or cube.rio.crs != last.rio.crs:
        return ELSEWHERE
    reason = NONE_YET
    for step in np.flatnonzero(last[ISSUE_TIME].values + last["horizon"].values <= issued)[::-1]:
        try:
            return verify(last, cube, step=step)
        except CubeError as error:
            reason = str(error)
    return reason
