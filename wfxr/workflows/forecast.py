"""`wfxr forecast`: from a cube to the products of the next UTC days."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import xarray as xr

from wfxr.cube.clock import Day, end_of_data, now
from wfxr.cube.results import FORECAST
from wfxr.cube.schema import standardise
from wfxr.cube.space.grid import Grid
from wfxr.cube.space.projection import Bounds
from wfxr.errors import InputError
from wfxr.io.paths import Source, public_name, writing
from wfxr.products.folder import Folder
from wfxr.scheduling import Progress
from wfxr.workflows.job import Data, Job, Outcome, as_inputs, staleness
from wfxr.workflows.run import Run

if TYPE_CHECKING:
    from wfxr.models.files import ModelLike


def run_forecast(
    data: Data,
    out: Source,
    *,
    model: ModelLike | Sequence[ModelLike] | None = None,
    bbox: Bounds | None = None,
    days: int = 1,
    members: int | None = None,
    archive: Source | None = None,
    since: Day | None = None,
    html: bool = False,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Forecast, and publish all the products or none, as `wfxr forecast` does.

    Given files, a killed job resumes, and one that has been published already does nothing.

    Args:
        data: FIRMS files, a WSTS fire or a Zarr cube; or a cube that is open.
        out: A folder, or an object-store URL.
        model: A model, its file or its name; or two stages. By default, the bundled one.
        bbox: West, south, east, north in degrees.
        days: How many days ahead.
        members: Forecast so many drawn histories.
        archive: A Zarr store to add the forecast to.
        since: First hindcast into the archive each day from this one that has no issued forecast.
        html: Also write an interactive map.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default, a CUDA GPU if there is one.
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
    data = as_inputs(data, bbox=bbox)
    job = Job(Folder.at(out, FORECAST), data, archive, overwrite)
    cube = standardise(data if isinstance(data, xr.Dataset) else data.open())
    Grid.of(cube).require_crs()
    key = job.key(model, cube, days, members, html, since, archive and public_name(archive))

    def prepare() -> Run:
        from wfxr.inference.forecasting import forecast
        from wfxr.models.files import load_model
        from wfxr.workflows.forecast_files import ForecastRun, hindcasts

        if html:
            import wfxr.plot.web  # noqa: F401  (a missing extra should stop the job now)
        loaded = load_model(model).on(device)
        lazy = cube if cube.active_fire.chunks else cube.chunk()
        result = forecast(lazy, loaded, days=days, members=members)
        earlier = hindcasts(lazy, loaded, since, days) if since else None
        return ForecastRun(
            job.folder, key, {"": result}, progress, lazy, loaded, html, hindcasts=earlier
        )

    dated = job.inputs and job.inputs.date
    with writing(out):
        return job.run(key, prepare, [] if dated else staleness(end_of_data(cube), cube, now()))
