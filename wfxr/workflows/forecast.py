"""The daily job: from a cube to all its products, safe to kill and to run again."""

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
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import HOUR, Day, end_of_data, list_days, parse_day
from wfxr.cube.results import FORECAST
from wfxr.cube.schema import DAY, notes_of, standardise
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError, WfxrError
from wfxr.products.archive import check_archive, to_archive
from wfxr.products.folder import STORE, Folder, Item
from wfxr.products.lock import locked
from wfxr.scheduling import Progress
from wfxr.sources.inputs import Inputs
from wfxr.sources.paths import Source, locate, make_folder, public_name, writing
from wfxr.version import __version__

if TYPE_CHECKING:
    from wfxr.models.files import ModelLike
    from wfxr.models.model import Model
    from wfxr.workflows.forecast_files import Run

STALE = 24 * HOUR
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    summary: list[str]  # lines for an analyst
    notes: list[str]  # what was left out, assumed or archived
    files: list[str]  # in the folder
    unchanged: bool  # whether the same run had been published already
    stale: bool  # whether the data end over a day ago, although no date was asked for


def run_forecast(
    data: Source | Sequence[Source] | xr.Dataset | Inputs,
    out: Source,
    *,
    model: ModelLike | Sequence[ModelLike] | None = None,
    bbox: Bounds | None = None,
    days: int = 1,
    members: int | None = None,
    archive: Source | None = None,
    since: Day | None = None,
    html: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Forecast, and publish all the products or none, as `wfxr forecast` does.

    Given files, a killed job resumes, and one that has been published already does nothing.

    Args:
        data: FIRMS files, a WSTS fire or a Zarr cube; or a cube that is open.
        out: A folder, or an object-store URL.
        model: A model, its file or its name; or two stages. By default, the bundled one.
        bbox: For FIRMS files: west, south, east, north in degrees.
        days: How many days ahead.
        members: Forecast so many drawn histories.
        archive: A Zarr store to add the forecast to.
        since: First hindcast into the archive each day from this one that has no issued forecast.
        html: Also write an interactive map.
        overwrite: Replace the products of another run.
        progress: Is told the blocks done, and their total.

    Returns:
        The `summary`, `notes` and `files`; and whether the run was `unchanged` or `stale`.

    Examples:
        >>> wfxr.run_forecast("fires.csv", "out").files[:2]
        ['forecast.zarr', 'forecast_2021-08-19.tif']
        >>> wfxr.run_forecast("fires.csv", "out").unchanged
        True
    """
    if since and not archive:
        raise InputError("--since hindcasts into an archive, so it needs --archive.")
    if not isinstance(data, xr.Dataset | Inputs):
        sources: Any = [data] if isinstance(data, str | os.PathLike) else data
        data = Inputs(sources, bbox=bbox)
    inputs = data if isinstance(data, Inputs) else None
    state = inputs and inputs.stamp()
    cube = standardise(data.open() if isinstance(data, Inputs) else data)
    Grid.of(cube).require_crs()
    options = days, members, html, since, archive and public_name(archive)
    key = tokenize(state or uuid.uuid4().hex, cube, _stamp(model), options, __version__)[:16]
    notes = [] if inputs and inputs.date else _staleness(cube)
    stale = bool(notes)

    with writing(out), _turn_at(folder := Folder.at(out)) as check_lock:
        folder.finish_publishing()
        if (run := folder.finished_run(key)) and (not archive or _exists(archive)):
            return _outcome(*run, notes, unchanged=True, stale=stale)

        from wfxr.inference.forecasting import forecast
        from wfxr.models.files import load_model
        from wfxr.workflows.forecast_files import Run

        loaded, cube = load_model(model), cube if cube.active_fire.chunks else cube.chunk()
        result = forecast(cube, loaded, days=days, members=members)
        job = Run(result, cube, loaded, folder, key, html)
        job.check(overwrite=overwrite)
        if archive:
            with writing(archive):
                check_archive(FORECAST.as_archive(result), archive)
        earlier = _hindcasts(cube, loaded, since, days) if since else None
        log.info("Forecasting %s x %s pixels.", *Grid.of(result).shape)
        with _workplace(folder, key) as scratch:
            files = job.write(scratch, progress)
            if inputs and inputs.stamp() != state:
                raise InputError("The input changed while the job ran. Run it again.")
            if archive:
                notes += _add(archive, earlier, job, overwrite, progress)
            check_lock()
            item = json.loads(files[job.item_name].read_text())
            folder.publish(files, job.item_name, key)
        log.info("Published to %s.", folder.label)
    return _outcome(job.item_name, item, notes, unchanged=False, stale=stale)


def holds_only_simulation(out: Path) -> bool:
    """Whether the folder's forecast is a demo's, which nobody would miss."""
    attrs = out / STORE / ".zattrs"
    return attrs.is_file() and "simulated" in json.loads(attrs.read_text())


def _outcome(name: str, item: Item, notes: list[str], *, unchanged: bool, stale: bool) -> Outcome:
    facts = item["properties"]
    notes = [*notes_of(xr.Dataset(attrs={"notes": facts.get("wfxr:notes", "")})), *notes]
    return Outcome(facts["wfxr:summary"], notes, [*item["assets"], name], unchanged, stale)


def _stamp(model: ModelLike | Sequence[ModelLike] | None) -> object:
    """Tells one model from another without importing torch."""
    if isinstance(model, list | tuple):
        return [_stamp(one) for one in model]
    if model is not None and not isinstance(model, str | os.PathLike):
        return model.name, model.digest  # type: ignore[union-attr]
    bundled = Path(__file__).parents[1] / f"models/weights/{model or 'default'}.safetensors"
    files = (path for path in (bundled, Path(model or bundled)) if path.is_file())
    return model, [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]


def _staleness(cube: xr.Dataset) -> list[str]:
    end = end_of_data(cube)
    age = pd.Timestamp.now("UTC").tz_localize(None) - end
    if age < STALE or "simulated" in cube.attrs:
        return []
    log.warning(
        note := f"STALE: the data end at {end:%Y-%m-%d %H:%M} UTC, {age.days:,} day(s) ago."
    )
    return [note]


def _exists(archive: Source) -> bool:
    with writing(archive):
        filesystem, path = locate(archive)
        return filesystem.exists(f"{path}/.zmetadata")


def _hindcasts(cube: xr.Dataset, model: Model, since: Day, days: int) -> xr.Dataset | None:
    """Of the days before the last."""
    from wfxr.inference.forecasting import hindcast

    last = cube.indexes["time"][-1]
    return None if parse_day(since) == last else hindcast(cube, since, last - DAY, model, days=days)


def _add(
    archive: Source,
    earlier: xr.Dataset | None,
    job: Run,
    overwrite: bool,
    progress: Progress | None,
) -> list[str]:
    outcomes = []
    if earlier is not None:
        outcomes.append(to_archive(earlier, archive, overwrite=overwrite, progress=progress))
    with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
        outcomes.append(to_archive(job.stored(), archive, overwrite=overwrite))
    lists = {
        "Archived: the forecasts from": [day for one in outcomes for day in one.added],
        "Already in the archive, and kept:": [day for one in outcomes for day in one.kept],
    }
    return [f"{text} {list_days(pd.DatetimeIndex(days))}." for text, days in lists.items() if days]


@contextmanager
def _turn_at(folder: Folder) -> Iterator[Callable[[], None]]:
    """Hold the folder's lock. A folder that this made is removed if nothing comes of the job."""
    new = folder.is_local and not Path(folder.path).exists()
    make_folder(folder.filesystem, folder.path)
    try:
        with locked(folder.filesystem, f"{folder.path}/.forecast.lock", folder.label) as check:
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
