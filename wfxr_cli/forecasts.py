"""The analyst's commands."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from wfxr_cli import options
from wfxr_cli.options import call, progress_bar

LostDays = Annotated[
    list[str] | None, Option("--lost-day", help="A day that was not seen. Repeatable.")
]
FireMasks = Annotated[
    list[str] | None,
    Option("--fire-mask", help="A VNP14A1 or MOD14A1 FireMask raster. Repeatable."),
]
Masks = Annotated[
    list[str] | None, Option("--mask", help="A raster or polygons of what was unseen. Repeatable.")
]
Out = Annotated[str, Option(help="Folder, or object-store URL, for the products.")]
Crs = Annotated[str | None, Option(help="A projected CRS for FIRMS detections.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler.")]


def demo(
    out: Annotated[Path, Option(help="Folder for the products.")] = Path("wfxr-demo"),
    overwrite: options.Overwrite = False,
) -> None:
    """Brief on a simulated fire under cloud, and forecast it. Needs no network."""
    import wfxr
    from wfxr.workflows.job import holds_only_simulation

    cube = wfxr.simulate(seed=0, days=9).fire.corrupt(0.4, kind="cloud", seed=3)
    overwrite = overwrite or holds_only_simulation(out)
    _show(wfxr.run_forecast(cube, out, overwrite=overwrite), out)
    wind = float(cube.wind_speed[-1].mean().round()), float(cube.wind_direction[-1, 0, 0].round())
    typer.echo()
    _show(wfxr.run_outlook(cube, out, wind=wind, notify=[], overwrite=overwrite), out)
    typer.echo(f"Open {out / 'briefing.html'} in a browser.")


def outlook(
    context: Context,
    out: Out,
    inputs: Annotated[
        list[str] | None,
        Argument(help="FIRMS files or URLs of any extent, a WSTS fire, or a cube."),
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Fetch FIRMS's feeds, GFS, imagery and GOES. No key needed.")
    ] = False,
    bbox: options.BBox = None,
    as_of: Annotated[
        str | None, Option(help="The issue time, such as 2026-08-14T06:00-07:00. UTC by default.")
    ] = None,
    weather: Annotated[
        str | None, Option(metavar="gfs|none|FILE", help="Wind: NetCDF, GRIB, Zarr or a table.")
    ] = None,
    wind: Annotated[
        tuple[float, float] | None,
        Option(metavar="SPEED DIRECTION", help="What if: m/s, and the bearing it blows from."),
    ] = None,
    ground: Annotated[
        str | None, Option(metavar="tiles|FOLDER|none", help="Imagery, which stands in for fuel.")
    ] = None,
    geostationary: Annotated[
        str | None, Option(metavar="goes|FILE|none", help="Detections of the last hours.")
    ] = None,
    perimeters: Annotated[
        str | None, Option(help="Mapped perimeters, with their fires' names: any vector file.")
    ] = None,
    barriers: Annotated[
        str | None, Option(help="What if these lines and polygons hold: any vector file.")
    ] = None,
    ignition: Annotated[
        list[float] | None,
        Option(metavar="LON LAT", help="What if a fire starts here. Repeatable."),
    ] = None,
    assets: Annotated[
        str | None, Option(help="Points, lines or polygons; or a table with lon and lat.")
    ] = None,
    archive: Annotated[str | None, Option(help="A Zarr store to add the outlook to.")] = None,
    notify: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Send events by Apprise. Repeatable. By default, WFXR_NOTIFY."),
    ] = None,
    crs: Crs = None,
    model: Annotated[str | None, Option(help="A model file or name.")] = None,
    masks: Masks = None,
    fire_masks: FireMasks = None,
    lost_days: LostDays = None,
    covariates: options.Covariates = None,
    terrain: options.Terrain = None,
    date_format: options.DateFormat = None,
    scheduler: Scheduler = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """The morning briefing: which fires will grow within 72 hours, and what lies in reach."""
    from wfxr.workflows.outlook import run_outlook

    _show(_run_job(run_outlook, context, "Outlook"), out, as_json)


def forecast(
    context: Context,
    inputs: Annotated[
        list[str], Argument(help="FIRMS files or URLs, a WSTS fire, or a Zarr cube.")
    ],
    out: Out,
    date: options.LastDay = None,
    bbox: options.BBox = None,
    crs: Crs = None,
    model: Annotated[
        list[str] | None, Option(help="A model file or name. Twice for two stages.")
    ] = None,
    days: Annotated[int, Option(min=1, help="Days ahead, up to 3.")] = 1,
    members: Annotated[int | None, Option(min=1, help="Forecast so many drawn histories.")] = None,
    masks: Masks = None,
    fire_masks: FireMasks = None,
    lost_days: LostDays = None,
    covariates: options.Covariates = None,
    terrain: options.Terrain = None,
    reflectance: Annotated[bool, Option(help="Find cloud in WSTS's reflectance bands.")] = True,
    date_format: options.DateFormat = None,
    scheduler: Scheduler = None,
    device: options.Device = None,
    archive: Annotated[str | None, Option(help="A Zarr store to add the forecast to.")] = None,
    since: Annotated[
        str | None, Option(help="Also hindcast each day from this one that the archive lacks.")
    ] = None,
    html: Annotated[bool, Option("--html", help="Also write an interactive map.")] = False,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Forecast tomorrow's fire, as Zarr, COG, contours and a picture."""
    from wfxr.workflows.forecast import run_forecast

    _show(_run_job(run_forecast, context, "Forecasting"), out, as_json)


def info(
    context: Context,
    inputs: Annotated[list[str], Argument(help="Any file, folder or store that wfxr reads.")],
    date: options.LastDay = None,
    bbox: options.BBox = None,
    model: Annotated[list[str] | None, Option(help="A model of yours to try. Repeatable.")] = None,
    date_format: options.DateFormat = None,
    plugin: options.Plugins = None,
) -> None:
    """Say what an input holds, which days look incomplete, and which model fits it."""
    from wfxr.sources.inputs import Inputs
    from wfxr.workflows.describe import describe

    typer.echo("\n".join(describe(call(Inputs, context, sources=inputs), model or ())))


def verify(
    context: Context,
    forecast: Annotated[
        str, Argument(help="A forecast's or outlook's folder, Zarr store or COG; or an archive.")
    ],
    inputs: Annotated[list[str], Argument(help="Data of the days forecast and the five before.")],
    out: Annotated[Path | None, Option(help="A CSV file for the scores.")] = None,
    bbox: options.BBox = None,
    as_of: Annotated[
        str | None,
        Option(help="Up to when the FIRMS files are complete. By default, their last row."),
    ] = None,
    picture: Annotated[Path | None, Option(help="A PNG of the forecast and what burned.")] = None,
    masks: Masks = None,
    fire_masks: FireMasks = None,
    lost_days: LostDays = None,
    allow_incomplete: Annotated[
        bool, Option("--allow-incomplete", help="Also score days that look incomplete.")
    ] = False,
    date_format: options.DateFormat = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a past forecast or outlook against later detections, beside the blurred history."""
    from wfxr.sources.inputs import Inputs
    from wfxr.workflows.verify import as_record, run_verification, summarise

    later = call(Inputs, context, sources=inputs, bbox=None)  # the box cuts the forecast
    with progress_bar("Scoring"):
        scores = call(run_verification, context, later=later, table=out, picture=picture)
    typer.echo(json.dumps(as_record(scores, [out, picture])) if as_json else summarise(scores))


def _run_job(job: Callable[..., Any], context: Context, title: str) -> Any:
    from wfxr.scheduling import cluster
    from wfxr.sources.inputs import Inputs

    sources, scheduler = context.params["inputs"] or (), context.params["scheduler"]
    data = call(Inputs, context, sources=sources, as_of=None)  # the issue time is the job's
    with cluster(scheduler) if scheduler else nullcontext(), progress_bar(title) as progress:
        return call(job, context, data=data, progress=progress)


def _show(outcome: Any, out: str | Path, as_json: bool = False) -> None:
    from wfxr.io.paths import public_name

    if as_json:
        typer.echo(json.dumps(asdict(outcome) | {"folder": public_name(out)}))
        return
    *summary, caution = outcome.summary
    further = [note for note in outcome.notes if note not in summary]
    verb = "Nothing has changed since this was written to" if outcome.unchanged else "Wrote to"
    typer.echo("\n".join([*summary, *further, caution]))
    typer.echo(f"{verb} {public_name(out)}: {', '.join(outcome.files)}")
