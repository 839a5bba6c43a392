"""The `wfxr` command: arguments in, one call, a summary out."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import rich.console
import rich.progress
import typer
from typer import Argument, Option

import wfxr
from wfxr.errors import InputError, WfxrError
from wfxr.io.fetch import WSTS_URL
from wfxr.io.sources import public_name, reading
from wfxr.io.wildfires import BRIEF_BURNS
from wfxr.scheduling import Progress
from wfxr.staging import check_free

app = typer.Typer(
    help=wfxr.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Data = Annotated[list[str], Argument(help="WSTS folders, converted stores, cubes or FIRMS files.")]
Gaps = Annotated[
    str | None, Option(help="A table of file and date: FIRMS days that are incomplete.")
]
DateFormat = Annotated[str | None, Option(help="How FIRMS files spell dates, as in %d/%m/%Y.")]
Years = Annotated[list[int] | None, Option("--year", help="Only this year's fires. Repeatable.")]
Plugins = Annotated[
    list[str] | None, Option("--import", help="A module that registers an architecture.")
]
MaxSteps = Annotated[int | None, Option(min=1, help="Optimiser steps, in place of the size's own.")]
Size = StrEnum("Size", ["small", "paper"])
Folds = StrEnum("Folds", ["year", "wsts"])
Dataset = StrEnum("Dataset", ["wsts"])


@app.command()
def demo(
    out: Annotated[Path, Option(help="Folder for the products.")] = Path("wfxr-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Forecast a simulated fire under cloud. Needs no network."""
    from wfxr.inference.job import holds_only_simulation, run_job

    cube = wfxr.simulate(seed=0, days=9).fire.corrupt(0.4, kind="cloud", seed=3)
    _show(
        run_job(cube, wfxr.load_model(), out, overwrite=overwrite or holds_only_simulation(out)),
        out,
    )


@app.command()
def forecast(
    inputs: Annotated[
        list[str], Argument(help="FIRMS files or URLs, a WSTS fire, or a Zarr cube.")
    ],
    out: Annotated[str, Option(help="Folder, or object-store URL, for the products.")],
    date: Annotated[str | None, Option(help="The last UTC day to use, as YYYY-MM-DD.")] = None,
    bbox: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="W S E N", help="The area, in degrees."),
    ] = None,
    crs: Annotated[str | None, Option(help="A projected CRS for FIRMS detections.")] = None,
    model: Annotated[
        list[str] | None, Option(help="A model file or name. Twice for two stages.")
    ] = None,
    days: Annotated[int, Option(min=1, help="Days ahead, up to 3.")] = 1,
    members: Annotated[int | None, Option(min=1, help="Forecast so many drawn histories.")] = None,
    mask: Annotated[
        list[str] | None, Option(help="A raster or polygons of what was unseen. Repeatable.")
    ] = None,
    fire_mask: Annotated[
        list[str] | None, Option(help="A VNP14A1 or MOD14A1 FireMask raster. Repeatable.")
    ] = None,
    lost_day: Annotated[
        list[str] | None, Option(help="A day that was not seen. Repeatable.")
    ] = None,
    reflectance: Annotated[bool, Option(help="Find cloud in WSTS's reflectance bands.")] = True,
    date_format: DateFormat = None,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
    archive: Annotated[str | None, Option(help="A Zarr store to add the forecast to.")] = None,
    since: Annotated[
        str | None, Option(help="Also archive the forecast of each day from this one.")
    ] = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Forecast tomorrow's fire, as Zarr, COG, contours and a picture."""
    from wfxr.inference.job import run_job
    from wfxr.io.inputs import Inputs

    given = Inputs(
        inputs,
        date,
        bbox,
        crs,
        date_format,
        mask or (),
        fire_mask or (),
        lost_day or (),
        reflectance,
    )
    _import(plugin)
    loaded = wfxr.load_model(model)
    options: Any = {
        "days": days,
        "members": members,
        "archive": archive,
        "since": since,
        "overwrite": overwrite,
    }
    with _cluster(scheduler), _progress("Forecasting") as progress:
        outcome = run_job(given, loaded, out, progress=progress, **options)
    _show(outcome, out)


@app.command()
def fetch(
    dataset: Annotated[Dataset, Argument(help="What to download.")],
    folder: Annotated[Path, Argument(help="Where to put it.")],
    year: Years = None,
    fire: Annotated[
        list[str] | None, Option(help="Only this fire, such as 25547912. Repeatable.")
    ] = None,
    url: Annotated[str, Option(help="A mirror of the zip.")] = WSTS_URL,
) -> None:
    """Download WildfireSpreadTS (48 GB, CC-BY-4.0), or part of it. Run it again to resume."""
    with _progress("Downloading") as progress:
        fires = wfxr.fetch_wsts(
            folder, years=year or (), fires=fire or (), url=url, progress=progress
        )
    typer.echo(
        f"{len(fires)} fire(s) in {folder}. Credit: Gerard, Zhao and Sullivan (2023), CC-BY-4.0."
    )


@app.command()
def convert(
    inputs: Data,
    out: Annotated[Path, Option(help="The store to write.")],
    gaps: Gaps = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
) -> None:
    """Write fires to the Zarr store that training reads fastest."""
    with _progress("Converting") as progress:
        fires = wfxr.open_fires(inputs, gaps=gaps, brief_burns=BRIEF_BURNS, date_format=date_format)
        wfxr.convert(fires, out, overwrite=overwrite, progress=progress)
    typer.echo(f"Wrote {len(fires)} fire(s) to {out}.")


@app.command()
def train(
    data: Data,
    model: Annotated[
        str, Option(help="maskunet, maskcvae, maskvit, maskd3pm, utae, joint, or your own.")
    ],
    out: Annotated[Path, Option(help="The model file to write.")],
    size: Annotated[Size, Option(help="The network's and the run's size.")] = Size.small,
    max_steps: MaxSteps = None,
    year: Years = None,
    validation_year: Annotated[
        list[int] | None, Option(help="Validate on this year. Repeatable.")
    ] = None,
    variable: Annotated[
        list[str] | None, Option(help="A covariate to read; active_fire for none. Repeatable.")
    ] = None,
    start_from: Annotated[
        str | None, Option(help="A model to start from, such as default.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="On a CPU, the same seed gives the same model.")] = 0,
    gaps: Gaps = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Train and calibrate a model. After a kill, the same command resumes."""
    _import(plugin)
    check_free(out, overwrite=overwrite)
    run_dir = out.with_suffix(".run")
    everything = wfxr.open_fires(data, gaps=gaps, brief_burns=BRIEF_BURNS, date_format=date_format)
    fires = _of_years(everything, year).filter(
        lambda fire: fire.year not in (validation_year or ())
    )
    validation = _of_years(everything, validation_year) if validation_year else None
    options: Any = {
        "variables": variable,
        "start_from": start_from,
        "max_steps": max_steps,
        "seed": seed,
    }
    trained = wfxr.train(
        fires, model, size=size.value, validation=validation, run_dir=run_dir, **options
    )
    trained.save(out, overwrite=overwrite)
    typer.echo(f"{trained}\nWrote {out}; logs and loss curves are in {run_dir}.")


@app.command()
def evaluate(
    data: Data,
    model: Annotated[list[str], Option(help="Model files or names; with --folds, architectures.")],
    out: Annotated[Path, Option(help="Folder for the results and the report.")],
    year: Years = None,
    folds: Annotated[
        Folds | None, Option(help="Train on each fold: leave a year out, or WSTS's 12.")
    ] = None,
    size: Annotated[Size, Option(help="With --folds: the size to train.")] = Size.small,
    max_steps: MaxSteps = None,
    max_windows: Annotated[int | None, Option(min=1, help="Score only so many windows.")] = None,
    allow_trained: Annotated[
        bool, Option("--allow-trained", help="Score a model on its own training fires.")
    ] = False,
    gaps: Gaps = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Score models and baselines on the same masks, and write a report."""
    from wfxr.evaluation import experiment, report
    from wfxr.models.files import is_model

    _import(plugin)
    report.check_report_free(out, overwrite=overwrite)
    model += [name for name in data if is_model(name)]  # as in --model a.safetensors b.safetensors
    fires = _of_years(
        wfxr.open_fires(
            [name for name in data if name not in model], gaps=gaps, date_format=date_format
        ),
        year,
    )
    options: Any = {"max_windows": max_windows}
    if folds:
        options |= {"folds": folds.value, "size": size.value, "max_steps": max_steps}
        results = experiment.cross_validate(fires, model, out / "runs", **options)
    else:
        with _progress("Scoring") as progress:
            results = wfxr.evaluate(
                fires, model, allow_trained=allow_trained, progress=progress, **options
            )
    report.write_report(results, out, overwrite=overwrite)
    typer.echo(f"{report.headline(results)}\nWrote {', '.join(report.FILES)} to {out}.")


def main() -> None:
    try:
        app()
    except (WfxrError, OSError) as error:
        typer.echo(f"wfxr: {error}", err=True)
        sys.exit(1)


def _show(outcome: Any, out: str | Path) -> None:
    from wfxr.inference.summary import summarise

    typer.echo("\n".join(summarise(outcome.result, outcome.survey)))
    typer.echo(f"Wrote to {public_name(out)}: {', '.join(outcome.files)}")


def _of_years(fires: Any, years: list[int] | None) -> Any:
    if absent := sorted(set(years or ()) - set(fires.years)):
        raise InputError(f"There are no fires of {absent}, only of {fires.years}.")
    return fires.filter(years=years or None)


def _import(modules: list[str] | None) -> None:
    for name in modules or ():
        sys.path.append(str(Path.cwd()))
        with reading(name):
            import_module(name.removesuffix(".py"))


def _cluster(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    from distributed import Client

    with reading(address):
        return Client(address)


@contextmanager
def _progress(title: str) -> Iterator[Progress]:
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
