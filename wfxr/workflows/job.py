"""What the daily jobs share: each is safe to kill and rerun, and publishes all or nothing."""

from __future__ import annotations

import errno
import hashlib
import json
import logging
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import now
from wfxr.cube.schema import standardise, with_box
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, OutputError, WfxrError
from wfxr.io.lock import locked
from wfxr.io.paths import Source, make_folder, scrub, writing
from wfxr.products.folder import Folder, Item
from wfxr.products.parts import parts_of
from wfxr.sources.inputs import Inputs
from wfxr.sources.outlook_cubes import STALE
from wfxr.version import __version__

if TYPE_CHECKING:
    from wfxr.models.files import ModelLike
    from wfxr.workflows.run import Run

Data = Source | Sequence[Source] | xr.Dataset | Inputs
BUNDLED = Path(__file__).parents[1] / "models/weights"
ARCHIVED = "wfxr:archived"  # false in the STAC item of a run that its archive did not take
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    summary: list[str]  # lines for an analyst
    notes: list[str]  # what was left out, assumed or archived
    files: list[str]  # in the folder
    unchanged: bool  # whether the same run had been published already
    stale: bool  # whether the data are too old to say what is burning


@dataclass(frozen=True)
class Job:
    folder: Folder
    inputs: Inputs | None  # None for a cube that was open already
    state: str | None  # of those files, before they were opened
    archive: Source | None

    @classmethod
    def of(cls, folder: Folder, data: Inputs | xr.Dataset, archive: Source | None) -> Job:
        inputs = data if isinstance(data, Inputs) else None
        return cls(folder, inputs, inputs.stamp() if inputs else None, archive)

    def key(self, model: ModelLike | Sequence[ModelLike] | None, *facts: object) -> str:
        """The same for two runs only if they give the same products."""
        return tokenize(self.state or uuid.uuid4().hex, _stamp(model), facts, __version__)[:16]

    def run(self, key: str, prepare: Callable[[], Run], stale: Sequence[str]) -> Outcome:
        """`prepare` is not called if this run is published, and has not since grown stale."""
        folder, notes = self.folder, list(stale)
        with _turn_at(folder) as check_lock:
            folder.finish_publishing()
            found = folder.finished_run(key)
            has_aged = found and stale and not found[1]["properties"].get("wfxr:stale")
            if found and self._is_archived(found[1]) and not has_aged:
                return _outcome(*found, notes, unchanged=True)
            (run := prepare()).check(is_repeat=bool(found))
            with _workplace(folder, key) as scratch:
                files = run.write(scratch, stale=bool(stale))
                for path in files.values():  # some disks report that they are full only now
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                if self.inputs and self.inputs.stamp() != self.state:
                    raise InputError("The input changed while the job ran. Run it again.")
                item, fault = json.loads(files[name := run.names[-1]].read_text()), None
                try:
                    notes += run.archive()
                except Exception as error:  # nothing that is wrong there may cost the products
                    fault, item["properties"][ARCHIVED] = error, False
                    files[name].write_text(json.dumps(item, indent=2))
                check_lock()
                folder.publish(files, name, key)
            log.info("Published to %s.", folder.label)
        if fault:
            kind = type(fault) if isinstance(fault, WfxrError) else OutputError
            text = f"All is published to {folder.label}, but it is NOT ARCHIVED: {fault}"
            raise kind(scrub(text, self.archive or ""))
        return _outcome(name, item, notes, unchanged=False)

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


def staleness(
    end: pd.Timestamp, cube: xr.Dataset, present: pd.Timestamp | None = None
) -> list[str]:
    if (age := (present or now()) - end) <= STALE or "simulated" in cube.attrs:
        return []
    note = f"STALE: the data end at {end:%Y-%m-%d %H:%M} UTC, {age.days:,} day(s) ago."
    log.warning(note)
    return [note]


def holds_only_simulation(out: Path) -> bool:
    """Whether the folder's products are a demo's, which nobody would miss."""
    found = [json.loads(attrs.read_text()) for attrs in out.glob("*.zarr/.zattrs")]
    return bool(found) and all("simulated" in attrs for attrs in found)


def _outcome(name: str, item: Item, notes: list[str], *, unchanged: bool) -> Outcome:
    facts = item["properties"]
    notes = list(dict.fromkeys([*facts.get("wfxr:notes", "").splitlines(), *notes]))
    files = [*item["assets"], name]
    return Outcome(facts["wfxr:summary"], notes, files, unchanged, facts.get("wfxr:stale", False))


def _stamp(model: ModelLike | Sequence[ModelLike] | None) -> object:
    """Tells one model from another without importing torch."""
    if isinstance(model, list | tuple):
        return [_stamp(one) for one in model]
    if model is not None and not isinstance(model, str | os.PathLike):
        return model.name, model.digest  # type: ignore[union-attr]
    bundled = BUNDLED / f"{model or 'default'}.safetensors"
    files = (path for path in (bundled, Path(model or bundled)) if path.is_file())
    return model, [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]


@contextmanager
def _turn_at(folder: Folder) -> Iterator[Callable[[], None]]:
    """Hold the folder's lock. A folder that this made is removed if nothing comes of the job."""
    new = folder.is_local and not Path(folder.path).exists()
    make_folder(folder.filesystem, folder.path)
    try:
        with locked(folder.filesystem, folder.lock, folder.label) as check:
            yield check
    finally:
        if new:
            with suppress(OSError):
                Path(folder.path).rmdir()


@contextmanager
def _workplace(folder: Folder, key: str) -> Iterator[Path]:
    """Bad input or a full disk leaves nothing behind. Any other end keeps the draft to resume."""
    draft = folder.draft(key)
    draft.discard_others()
    try:
        make_folder(folder.filesystem, folder.ready)
        if folder.is_local:
            yield Path(folder.ready)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch)
    except Exception as error:
        if not folder.filesystem.exists(f"{folder.ready}/plan.json"):
            folder.finish_publishing()
            if isinstance(error, WfxrError) or getattr(error, "errno", None) == errno.ENOSPC:
                draft.discard()
        raise
