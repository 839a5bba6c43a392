"""One run of a daily job: its results, and the files that are made of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import xarray as xr

from wfxr.products import stac
from wfxr.products.folder import Folder, Item
from wfxr.products.zarr_store import Draft
from wfxr.scheduling import Progress
from wfxr.workflows.summary import framed


@dataclass(frozen=True)
class Report:
    summary: list[str]
    notes: list[str]
    stale: bool = False


@dataclass(frozen=True, eq=False)
class Run(ABC):
    folder: Folder
    key: str
    results: Mapping[str, xr.Dataset]  # lazy, by region
    progress: Progress | None
    hindcasts: xr.Dataset | None = field(default=None, kw_only=True)  # for the archive alone

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The names of the files beside the store. The last is the STAC item's."""

    @property
    def lasting(self) -> list[str]:
        """The names of the files that are published with it, but belong to the folder."""
        return []

    @abstractmethod
    def make(self, files: Mapping[str, Path]) -> Report:
        """Fill the drafts, and write all files but the item."""

    @property
    def first(self) -> xr.Dataset:
        return next(iter(self.results.values()))

    def draft(self, region: str) -> Draft:
        """A region's draft. The first region's is the store's root, and each other's is a group."""
        draft = self.folder.draft(self.key)
        return draft if self.results[region] is self.first else draft.group(region)

    def write(self, *, stale: bool) -> Item:
        """Make the store and the files ready to be published. Returns the item that lists them."""
        *names, item_name = self.names
        with self.folder.transaction.staging.filling([*names, *self.lasting]) as files:
            report = self.make(files)
            # The counts tell a later run that the files are still whole.
            assets = {self.folder.store.name: {"wfxr:files": self.folder.draft(self.key).count()}}
            assets |= {name: {"wfxr:bytes": files[name].stat().st_size} for name in names}
        first, *others = self.results.values()
        described = [first.assign_attrs(notes="\n".join(report.notes)), *others]
        facts = {
            "wfxr:job": self.key,
            "wfxr:summary": framed(first, report.summary),
            "wfxr:stale": stale or report.stale,
            "wfxr:lasting": self.lasting,
        }
        return stac.item_of(described, item_name, assets, facts)
