"""One run of a daily job: its results, the files that are made of them, and their archive."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import dask
import pandas as pd
import xarray as xr

from wfxr.cube.clock import list_days
from wfxr.cube.results import require_kind
from wfxr.products import stac
from wfxr.products.archive import Archived, to_archive
from wfxr.products.zarr_store import Draft
from wfxr.scheduling import Progress
from wfxr.workflows.summary import framed

if TYPE_CHECKING:
    from wfxr.workflows.job import Job


@dataclass(frozen=True)
class Report:
    summary: list[str]
    notes: list[str]
    stale: bool = False


@dataclass(frozen=True, eq=False)
class Run(ABC):
    job: Job
    key: str
    results: Mapping[str, xr.Dataset]  # lazy, by region
    overwrite: bool
    progress: Progress | None

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of the files beside the store. The last is the STAC item, which lists the others."""

    @abstractmethod
    def make(self, files: Mapping[str, Path]) -> Report:
        """Fill the drafts, and write all files but the item."""

    @property
    def first(self) -> xr.Dataset:
        return next(iter(self.results.values()))

    def draft(self, region: str) -> Draft:
        """The first region's is the store's root, and each other's is a group."""
        draft = self.job.folder.draft(self.key)
        return draft if self.results[region] is self.first else draft.group(region)

    def check(self, *, is_repeat: bool) -> None:
        """A run may always replace its own products."""
        self.job.folder.check_free(self.names, overwrite=self.overwrite or is_repeat)

    def write(self, scratch: Path, *, stale: bool) -> dict[str, Path]:
        files, folder = {name: scratch / name for name in self.names}, self.job.folder
        report = self.make(files)
        *listed, item = self.names
        # The counts tell a later run that the files are still whole.
        assets = {folder.store: {"wfxr:files": folder.draft(self.key).count()}}
        assets |= {name: {"wfxr:bytes": files[name].stat().st_size} for name in listed}
        _, *others = self.results.values()
        described = [self.first.assign_attrs(notes="\n".join(report.notes)), *others]
        facts = {
            "wfxr:job": self.key,
            "wfxr:summary": framed(self.first, report.summary),
            "wfxr:stale": stale or report.stale,
        }
        stac.write_item(described, files[item], assets, facts)
        return files

    def archive(self, done: Sequence[Archived] = ()) -> list[str]:
        """Add what was written to the archive, if there is one. Returns notes, also on `done`."""
        if not (store := self.job.archive):
            return []
        stored = (self.draft(name).stored(result) for name, result in self.results.items())
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            done = [*done, *(to_archive(one, store, overwrite=self.overwrite) for one in stored)]
        added, kept = ([t for one in done for t in getattr(one, k)] for k in ("added", "kept"))
        lists = {
            f"Archived: the {require_kind(self.first).name}s from": added,
            "Already in the archive, and kept:": kept,
        }
        return [
            f"{text} {list_days(pd.DatetimeIndex(times).normalize().unique())}."
            for text, times in lists.items()
            if times
        ]
