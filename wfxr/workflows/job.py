"""What the daily jobs share: each is safe to kill and rerun, and publishes all or nothing."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import dask
import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import hours_of, is_stale, list_days
from wfxr.cube.schema import standardise, with_box
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, OutputError, WfxrError
from wfxr.io.paths import Source, scrub, writing
from wfxr.products.archive import to_archive
from wfxr.products.folder import Folder, Item, file_of
from wfxr.products.parts import parts_of
from wfxr.sources.inputs import Inputs
from wfxr.version import __version__
from wfxr.workflows.run import Run

if TYPE_CHECKING:
    from wfxr.models.files import ModelLike

Data = Source | Sequence[Source] | xr.Dataset | Inputs
BUNDLED = Path(__file__).parents[1] / "models/weights"
ARCHIVED = "wfxr:archived"  # false in the STAC item of a run that its archive did not take
STALE_NOTES = "wfxr:stale_notes"  # what the item's run said of its data's age
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    summary: list[str]  # lines for an analyst
    notes: list[str]  # what was left out, assumed or archived
    files: list[str]  # in the folder
    unchanged: bool  # whether the same run had been published already
    stale: bool  # whether the data are too old to say what is burning


class Job:
    """A job's inputs and outputs, and the steps by which it publishes a `Run`."""

    def __init__(
        self, folder: Folder, data: Inputs | xr.Dataset, archive: Source | None, overwrite: bool
    ) -> None:
        """Make the job before its files are opened, so that it knows if they change."""
        self.folder, self.archive, self.overwrite = folder, archive, overwrite
        self.inputs = data if isinstance(data, Inputs) else None  # None for a cube that is open
        self.state = self.inputs.stamp() if self.inputs else None

    def key(self, model: ModelLike | Sequence[ModelLike] | None, *facts: object) -> str:
        """A name that is the same for two runs only if they give the same products."""
        return tokenize(self.state or uuid.uuid4().hex, _stamp(model), facts, __version__)[:16]

    def run(
        self,
        key: str,
        prepare: Callable[[], Run],
        stale: Sequence[str],
        tell: Callable[[], list[str]] = list,
    ) -> Outcome:
        """Publish the run that `prepare` makes, unless it is there and says how old it now is.

        `stale` holds the note that the data are too old, if they are. `tell` is called once the run
        stands published, while the folder is still held, and gives further notes.
        """
        with self.folder.turn() as check_lock:
            found = self.folder.finished_run(key)
            has_aged = found and found["properties"].get(STALE_NOTES, []) != list(stale)
            if found and self._is_archived(found) and not has_aged:
                return _outcome(found, [*stale, *tell()], unchanged=True)
            run = prepare()
            # A run may always replace its own products.
            self.folder.check_free(run.names + run.lasting, overwrite=self.overwrite or bool(found))
            with self.folder.drafting(key):
                item = run.write(stale=bool(stale))
                item["properties"][STALE_NOTES] = list(stale)
                if self.inputs and self.inputs.stamp() != self.state:
                    raise InputError("The input changed while the job ran. Run it again.")
                try:
                    notes, fault = self._add_to_archive(run), None
                except Exception as error:  # nothing that is wrong there may cost the products
                    notes, fault = [], error
                    item["properties"][ARCHIVED] = False
                check_lock()
                self.folder.publish(key, item, run.lasting)
            notes += tell()
        log.info("Published to %s.", self.folder.place.label)
        if fault:
            kind = type(fault) if isinstance(fault, WfxrError) else OutputError
            text = f"All is published to {self.folder.place.label}, but it is NOT ARCHIVED: {fault}"
            raise kind(scrub(text, self.archive or ""))
        return _outcome(item, [*stale, *notes], unchanged=False)

    def _add_to_archive(self, run: Run) -> list[str]:
        """Add a run's hindcasts and its drafts to the archive, if there is one. Returns notes."""
        if not self.archive:
            return []
        add = partial(to_archive, store=self.archive, overwrite=self.overwrite)
        done = [] if run.hindcasts is None else [add(run.hindcasts, progress=run.progress)]
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            done += [add(run.draft(name).stored(result)) for name, result in run.results.items()]
        added = pd.concat(done)
        days = pd.DatetimeIndex(added.index).normalize()
        notes = {
            f"Archived: the {self.folder.stem}s from": days[added].unique(),
            "Already in the archive, and kept:": days[~added].unique(),
        }
        return [f"{text} {list_days(which)}." for text, which in notes.items() if len(which)]

    def _is_archived(self, item: Item) -> bool:
        if not self.archive:
            return True
        with writing(self.archive):
            return item["properties"].get(ARCHIVED, True) and bool(parts_of(self.archive))


def as_inputs(data: Data, bbox: Bounds | None) -> Inputs | xr.Dataset:
    if isinstance(data, xr.Dataset):
        return data if bbox is None else with_box(standardise(data), bbox)
    if isinstance(data, Inputs):
        return data if bbox is None else replace(data, bbox=bbox)
    return Inputs([data] if isinstance(data, str | os.PathLike) else data, bbox=bbox)  # type: ignore[arg-type]


def staleness(end: pd.Timestamp, cube: xr.Dataset, present: pd.Timestamp) -> list[str]:
    """The note that data which end at a time are too old, if they are."""
    if not is_stale(hours_of(end), hours_of(present)) or "simulated" in cube.attrs:
        return []
    note = f"STALE: the data end at {end:%Y-%m-%d %H:%M} UTC, {(present - end).days:,} day(s) ago."
    log.warning(note)
    return [note]


def holds_only_simulation(out: Path) -> bool:
    """Whether the folder's products are a demo's, which nobody would miss."""
    found = [json.loads(attrs.read_text()) for attrs in out.glob("*.zarr/.zattrs")]
    return bool(found) and all("simulated" in attrs for attrs in found)


def _outcome(item: Item, notes: Sequence[str], *, unchanged: bool) -> Outcome:
    facts = item["properties"]
    notes = list(dict.fromkeys([*facts.get("wfxr:notes", "").splitlines(), *notes]))
    files = [*item["assets"], *facts.get("wfxr:lasting", []), file_of(item)]
    return Outcome(facts["wfxr:summary"], notes, files, unchanged, facts.get("wfxr:stale", False))


def _stamp(model: ModelLike | Sequence[ModelLike] | None) -> object:
    """What tells one model from another, found without importing torch."""
    if isinstance(model, list | tuple):
        return [_stamp(one) for one in model]
    if model is not None and not isinstance(model, str | os.PathLike):
        return model.name, model.digest  # type: ignore[union-attr]
    bundled = BUNDLED / f"{model or 'default'}.safetensors"
    files = (path for path in (bundled, Path(model or bundled)) if path.is_file())
    return model, [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
