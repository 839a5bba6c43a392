"""The researcher's commands."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from wfxr_cli import options
from wfxr_cli.options import Size, call, progress_bar

Data = Annotated[list[str], Argument(help="WSTS folders, converted stores, cubes or FIRMS files.")]
Gaps = Annotated[
    str | None, Option(help="A table of file and date: FIRMS days that are incomplete.")
]
Years = Annotated[list[int] | None, Option("--year", help="Only this year's fires. Repeatable.")]
Folds = StrEnum("Folds", ["year", "wsts"])
Placement = StrEnum("Placement", ["front", "tiles", "centroid"])
Dataset = StrEnum("Dataset", ["wsts"])


def fetch(
    context: Context,
    dataset: Annotated[Dataset, Argument(help="What to download.")],
    folder: Annotated[Path, Argument(help="Where to put it.")],
    years: Years = None,
    fires: Annotated[
        list[str] | None, Option("--fire", help="Only this fire, such as 25547912. Repeatable.")
    ] = None,
    url: Annotated[str | None, Option(help="A mirror of the zip.")] = None,
) -> None:
    """Download WildfireSpreadTS (48 GB, CC-BY-4.0), or part of it. Run it again to resume."""
    from wfxr.sources.wsts.download import fetch_wsts

    with progress_bar("Downloading") as progress:
        found = call(fetch_wsts, context, folder=folder, progress=progress)
    credit = "Gerard, Zhao and Sullivan (2023), CC-BY-4.0"
    typer.echo(f"{len(found)} fire(s) in {folder}. Credit: {credit}.")


def convert(
    context: Context,
    inputs: Data,
    out: Annotated[Path, Option(help="The store to write.")],
    gaps: Gaps = None,
    terrain: options.Terrain = None,
    covariates: options.Covariates = None,
    date_format: options.DateFormat = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write fires to the Zarr store that training reads fastest."""
    import wfxr
    from wfxr.sources.detections.wildfires import BRIEF_BURNS

    with progress_bar("Converting") as progress:
        fires = call(wfxr.open_fires, context, data=inputs, brief_burns=BRIEF_BURNS)
        wfxr.convert(fires, out, overwrite=overwrite, progress=progress)
    typer.echo(f"Wrote {len(fires)} fire(s) to {out}.")


def train(
    context: Context,
    data: Data,
    model: Annotated[
        str,
        Option(
            help="maskunet, maskcvae, maskvit, maskd3pm, utae, utae-resnet18, joint, outlook, "
            "or yours."
        ),
    ],
    out: Annotated[Path, Option(help="The model file to write.")],
    size: Annotated[Size, Option(help="The network's and the run's size.")] = Size.small,
    max_steps: options.MaxSteps = None,
    placement: Annotated[
        Placement, Option(help="Where windows lie; centroid is the paper's.")
    ] = Placement.front,
    augment: Annotated[bool, Option(help="Shift, flip and turn the windows.")] = True,
    years: Years = None,
    validation_year: Annotated[
        list[int] | None, Option(help="Validate on this year. Repeatable.")
    ] = None,
    variables: Annotated[
        list[str] | None,
        Option("--variable", help="A covariate to read; active_fire for none. Repeatable."),
    ] = None,
    start_from: Annotated[
        str | None, Option(help="A model to start from, such as default.")
    ] = None,
    weather: Annotated[str | None, Option(help="A file of u10, v10 and other fields.")] = None,
    ground: Annotated[
        str | None, Option(metavar="tiles|FOLDER", help="For outlook: imagery.")
    ] = None,
    geostationary: Annotated[
        list[str] | None, Option(help="For outlook: a table of geostationary rows. Repeatable.")
    ] = None,
    reconstructor: Annotated[
        str | None, Option(help="Train a forecaster on windows that this model has filled in.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that load windows.")] = None,
    gaps: Gaps = None,
    terrain: options.Terrain = None,
    covariates: options.Covariates = None,
    date_format: options.DateFormat = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Train and calibrate a model. After a kill, the same command resumes."""
    import wfxr
    from wfxr.io.staging import check_free
    from wfxr.models.registry import architecture
    from wfxr.sources.detections.wildfires import BRIEF_BURNS

    check_free(out, overwrite=overwrite)
    run_dir = out.with_suffix(".run")
    by_tile = architecture(model).stage.role == "outlook"
    everything = call(wfxr.open_fires, context, brief_burns=BRIEF_BURNS, by_tile=by_tile)
    held_out = validation_year or []
    fires = _of_years(everything, years).filter(lambda fire: fire.year not in held_out)
    validation = _of_years(everything, held_out) if held_out else None
    splits = {"data": fires, "validation": validation}
    choices = {"size": size.value, "placement": placement.value}
    trained = call(wfxr.train, context, run_dir=run_dir, **choices, **splits)
    trained.save(out, overwrite=overwrite)
    typer.echo(f"{trained}\nWrote {out}; logs and loss curves are in {run_dir}.")


def evaluate(
    context: Context,
    data: Data,
    out: Annotated[Path, Option(help="Folder for the results and the report.")],
    model: Annotated[
        list[str] | None,
        Option(
            help="Model files or names; by default, the bundled one. With --folds, architectures; "
            "by default, utae-resnet18 and joint."
        ),
    ] = None,
    years: Years = None,
    folds: Annotated[
        Folds | None, Option(help="Train on each fold: leave a year out, or WSTS's 12.")
    ] = None,
    size: Annotated[Size, Option(help="With --folds: the size to train.")] = Size.small,
    max_steps: options.MaxSteps = None,
    max_windows: Annotated[int | None, Option(min=1, help="Score only so many windows.")] = None,
    window: Annotated[int, Option(min=1, help="A window's side in pixels.")] = 64,
    mask: Annotated[
        list[str] | None,
        Option(help="pixel, block, block_on_fire, cloud or last_day. Repeatable."),
    ] = None,
    eta: Annotated[list[float] | None, Option(help="The share hidden. Repeatable.")] = None,
    outlook: Annotated[
        list[str] | None,
        Option(help="Score outlooks: a model, or a Zarr or NetCDF file of rasters. Repeatable."),
    ] = None,
    as_of: Annotated[
        list[str] | None, Option(help="With --outlook: an issue time. Repeatable.")
    ] = None,
    reference: Annotated[
        str | None, Option(help="With --outlook: the one that gains are taken over.")
    ] = None,
    weather: Annotated[str | None, Option(help="A file of u10, v10 and other fields.")] = None,
    allow_trained: Annotated[
        bool, Option("--allow-trained", help="Score a model on its own training fires.")
    ] = False,
    device: options.Device = None,
    gaps: Gaps = None,
    terrain: options.Terrain = None,
    covariates: options.Covariates = None,
    date_format: options.DateFormat = None,
    overwrite: options.Overwrite = False,
    plugin: options.Plugins = None,
) -> None:
    """Score models beside the baselines on equal terms, and write a report."""
    import wfxr
    from wfxr.errors import InputError
    from wfxr.evaluation import report
    from wfxr.evaluation.protocol import ETAS, PAPER_MASKS
    from wfxr.models.files import is_model

    report.check_report_free(out, overwrite=overwrite)
    # As in --model a.safetensors b.safetensors
    model = [*(model or ()), *(name for name in data if is_model(name))]
    sources = [name for name in data if name not in model]
    is_daily = model or folds or max_windows or mask or eta or window != 64
    if is_daily if outlook else as_of or reference:
        raise InputError(
            "--as-of and --reference go with --outlook. --model, --folds, --max-windows, --window, "
            "--mask and --eta are for daily forecasts, and do not."
        )
    conditions = [(kind, share) for kind in mask or PAPER_MASKS for share in eta or ETAS]
    fires = _of_years(call(wfxr.open_fires, context, data=sources), years)
    if outlook:
        with progress_bar("Scoring") as progress:
            given = {
                "data": fires,
                "outlooks": {each: each for each in outlook},
                "progress": progress,
            }
            results = call(wfxr.evaluate_outlooks, context, **given)
    elif folds:
        from wfxr.evaluation import experiment  # Lightning is slow to import

        training: Any = {"size": size.value, "max_steps": max_steps, "device": device}
        architectures, runs = model or experiment.WSTS_MODELS, out / "runs"
        scoring: Any = {"conditions": conditions, "window": window, "max_windows": max_windows}
        results = experiment.cross_validate(
            fires, architectures, runs, folds=folds.value, **scoring, **training
        )
    else:
        with progress_bar("Scoring") as progress:
            given = {"models": model or "default", "conditions": conditions, "size": window}
            results = call(wfxr.evaluate, context, data=fires, progress=progress, **given)
    report.write_report(results, out, overwrite=overwrite)
    typer.echo(f"{report.headline(results)}\nWrote {', '.join(report.FILES)} to {out}.")


def _of_years(fires: Any, years: list[int] | None) -> Any:
    from wfxr.errors import InputError

    if absent := sorted(set(years or ()) - set(fires.years)):
        raise InputError(f"There are no fires of {absent}, only of {fires.years}.")
    return fires.filter(years=years or None)
