"""The daily job: from a cube to all its products, safe to kill and to rerun."""

from __future__ import annotations

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import dask
import dask.array as da
import pandas as pd
import xarray as xr
from dask.base import tokenize

from wfxr.cube.clock import Day, list_days
from wfxr.cube.grid import Grid
from wfxr.cube.results import FORECAST, validity
from wfxr.cube.schema import standardise, with_notes
from wfxr.errors import InputError, OutputError, WfxrError
from wfxr.incidents.ranking import Census, census, ranking
from wfxr.inference.forecasting import forecast, hindcast
from wfxr.inference.reconstruction import reconstruct
from wfxr.models.model import Model
from wfxr.products import qgis, stac
from wfxr.products.archive import check_archive, to_archive
from wfxr.products.cog import to_cog
from wfxr.products.contours import to_contours
from wfxr.products.sheets import write_csv
from wfxr.products.zarr_store import Draft
from wfxr.scheduling import Progress
from wfxr.sources.inputs import Inputs
from wfxr.sources.paths import Source, locate, public_name

PICTURE_DAYS = 4


@dataclass(frozen=True)
class Outcome:
    result: xr.Dataset  # lazy; the products hold its values
    census: Census  # of the first day
    files: list[str]


def run_forecast(
    inputs: Inputs | xr.Dataset,
    model: Model,
    out: Source,
    *,
    days: int = 1,
    members: int | None = None,
    archive: Source | None = None,
    since: Day | None = None,
    html: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Write `forecast.zarr` and the files for GIS into the folder `out`, all or none.

    Given `Inputs`, a killed job resumes if they and the model are unchanged. The `archive` gets
    the forecast, after those of the days from `since`.
    """
    if since and not archive:
        raise InputError("--since hindcasts into an archive, so it needs --archive.")
    if html:
        import wfxr.plot.web  # noqa: F401  (a missing extra should stop the job now)
    stamp = inputs.stamp if isinstance(inputs, Inputs) else lambda: None
    state = stamp()
    cube = standardise(inputs.open() if isinstance(inputs, Inputs) else inputs)
    cube = cube if cube.active_fire.chunks else cube.chunk()
    Grid.of(cube).require_crs()
    result = forecast(cube, model, days=days, members=members)
    stems = [f"forecast_{day:%Y-%m-%d}" for day in result.indexes["time"]]
    names = [f"{stem}{suffix}" for stem in stems for suffix in (".tif", ".qml")]
    names += [
        f"{stems[0]}{suffix}" for suffix in (".gpkg", ".csv", ".png", *[".html"] * html, ".json")
    ]
    key = tokenize(
        state or uuid.uuid4().hex, result.attrs, [layer.data.name for layer in result.values()]
    )[:16]
    earlier = (
        hindcast(cube, since, None, model, days=days).isel({FORECAST.issued: slice(-1)})
        if since
        else None
    )
    filesystem, folder = locate(out)
    draft = Draft.beside(f"{os.fspath(out).rstrip('/')}/forecast.zarr", key)
    draft.check_target(overwrite=overwrite)
    for name in () if overwrite else names:
        if filesystem.exists(f"{folder}/{name}"):
            raise OutputError(f"{public_name(out)}/{name} exists. To replace it, pass --overwrite.")
    if archive:
        check_archive(FORECAST.as_archive(result), archive)

    draft.discard_others()
    with _workplace(draft, folder) as scratch:
        draft.write(result, progress)
        if stamp() != state:
            raise InputError("The input changed while the job ran. Run it again.")
        kept = []
        if archive and earlier is not None:
            kept += to_archive(earlier, archive, overwrite=overwrite, progress=progress)
        stored = result.copy(data={name: _read_back(draft, str(name)) for name in result})
        with dask.config.set(scheduler="threads"):  # a cluster may not see the draft
            found = _write_files(stored, cube, model, scratch, stems, html)
            notes = _later_days(stored)
            stac.write_item(stored, scratch / names[-1], ["forecast.zarr", *names[:-1]])
            kept += to_archive(stored, archive, overwrite=overwrite) if archive else []
        for name in names:
            place = os.replace if draft.is_local else filesystem.put_file
            place(str(scratch / name), f"{folder}/{name}")
        stac.unlink_store(filesystem, folder, but=names[-1])
        draft.publish()
    if archive:
        offered = cube.indexes["time"][
            -1 - (0 if earlier is None else earlier.sizes[FORECAST.issued]) :
        ]
        added = offered.difference(old := pd.DatetimeIndex(kept))
        if len(added):
            notes.append(f"Archived: the forecasts from {list_days(added)}.")
        if len(old):
            notes.append(f"Already in the archive, and kept: {list_days(old)}.")
    return Outcome(with_notes(result, *notes), found, ["forecast.zarr", *names])


def holds_only_simulation(out: Path) -> bool:
    """Whether the folder's forecast is a demo's, which nobody would miss."""
    attrs = out / "forecast.zarr" / ".zattrs"
    return attrs.is_file() and "simulated" in json.loads(attrs.read_text())


def _later_days(result: xr.Dataset) -> list[str]:
    later = result.fire_probability[1:]
    if not len(later):
        return []
    days = zip(later.indexes["time"], later, strict=True)
    totals = ", ".join(f"{census(one).km2:,.1f} km² on {day:%m-%d}" for day, one in days)
    caution = "Those maps are fainter because they are less sure, not only because fires go out."
    return [f"Then expected: {totals}. {caution}"]


def _read_back(draft: Draft, name: str) -> da.Array:
    array = draft.array(name)
    return da.from_array(array, array.chunks, name=False, inline_array=True)


def _write_files(
    result: xr.Dataset, cube: xr.Dataset, model: Model, folder: Path, stems: list[str], html: bool
) -> Census:
    from wfxr.plot.canvas import save
    from wfxr.plot.maps import plot_days

    for step, stem in enumerate(stems):
        one = result.isel(time=[step])
        to_cog(one.assign_attrs(validity(one)), folder / f"{stem}.tif")
        qgis.write_style(folder / f"{stem}.qml")
    to_contours(result, folder / f"{stems[0]}.gpkg")
    found = census(result.fire_probability[0], result.get("static_source"))
    write_csv(
        ranking(found.incidents, Grid.of(result)), folder / f"{stems[0]}.csv", overwrite=False
    )
    history = reconstruct(cube, model, last_days=PICTURE_DAYS) if model.reconstructor else cube
    figure = plot_days(result, history, days=PICTURE_DAYS, incidents=found.incidents)
    save(figure, folder / f"{stems[0]}.png")
    if html:
        from wfxr.plot.web import explore

        explore(result, history).save(folder / f"{stems[0]}.html")
    return found


@contextmanager
def _workplace(draft: Draft, folder: str) -> Iterator[Path]:
    """A scratch folder. Bad input leaves nothing behind; any other end keeps the draft."""
    new = draft.is_local and not Path(folder).exists()
    try:
        if draft.is_local:
            Path(folder).mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(
            ".partial", ".forecast.zarr.files.", folder if draft.is_local else None
        )
    except OSError as error:
        raise OutputError(f"{folder} cannot be written: {error.strerror}.") from None
    try:
        with scratch:
            yield Path(scratch.name)
    except WfxrError:
        draft.discard()
        if new:
            with suppress(OSError):
                Path(folder).rmdir()
        raise
