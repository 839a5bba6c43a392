"""The researcher's commands."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from wfxr_cli.options import (
    Covariates,
    DateFormat,
    Device,
    MaxSteps,
    Overwrite,
    Plugins,
    Seed,
    Size,
    Terrain,
    import_plugins,
    progress_bar,
)

Data = Annotated[list[str], Argument(help="WSTS folders, converted stores, cubes or FIRMS files.")]
Gaps = Annotated[
    str | None, Option(help="A table of file and date: FIRMS days that are incomplete.")
]
Years = Annotated[list[int] | None, Option("--year", help="Only this year's fires. Repeatable.")]
Folds = StrEnum("Folds", ["year", "wsts"])
Dataset = StrEnum("Dataset", ["wsts"])


def fetch(
    dataset: Annotated[Dataset, Argument(help="What to download.")],
    folder: Annotated[Path, Argument(help="Where to put it.")],
    year: Years = None,
    fire: Annotated[
        list[str] | None, Option(help="Only this fire, such as 25547912. Repeatable.")
    ] = None,
    url: Annotated[str | None, Option(help="A mirror of the zip.")] = None,
) -> None:
    """Download WildfireSpreadTS (48 GB, CC-BY-4.0), or part of it. Run it again to resume."""
    from wfxr.sources.wsts.download import WSTS_URL, fetch_wsts

    with progress_bar("Downloading") as progress:
        fires = fetch_wsts(
            folder, years=year or (), fires=fire or (), url=url or WSTS_URL, progress=progress
        )
    typer.echo(
        f"{len(fires)} fire(s) in {folder}. Credit: Gerard, Zhao and Sullivan (2023), CC-BY-4.0."
    )


def convert(
    inputs: Data,
    out: Annotated[Path, Option(help="The store to write.")],
    gaps: Gaps = None,
    terrain: Terrain = None,
    covariate: Covariates = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
) -> None:
    """Write fires to the Zarr store that training reads fastest."""
    import wfxr
    from wfxr.sources.detections.wildfires import BRIEF_BURNS

    with progress_bar("Converting") as progress:
        fires = wfxr.open_fires(
            inputs,
            gaps=gaps,
            brief_burns=BRIEF_BURNS,
            date_format=date_format,
            terrain=terrain,
            covariates=covariate or (),
        )
        wfxr.convert(fires, out, overwrite=overwrite, progress=progress)
    typer.echo(f"Wrote {len(fires)} fire(s) to {out}.")


def train(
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
    seed: Seed = 0,
    device: Device = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that load windows.")] = None,
    gaps: Gaps = None,
    terrain: Terrain = None,
    covariate: Covariates = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Train and calibrate a model. After a kill, the same command resumes."""
    import wfxr
    from wfxr.io.staging import check_free
    from wfxr.sources.detections.wildfires import BRIEF_BURNS

    import_plugins(plugin)
    check_free(out, overwrite=overwrite)
    run_dir = out.with_suffix(".run")
    everything = wfxr.open_fires(
        data,
        gaps=gaps,
        brief_burns=BRIEF_BURNS,
        date_format=date_format,
        weather=weather,
        ground=ground,
        geostationary=geostationary or (),
        by_tile=model == "outlook",
        terrain=terrain,
        covariates=covariate or (),
    )
    fires = _of_years(everything, year).filter(
        lambda fire: fire.year not in (validation_year or ())
    )
    validation = _of_years(everything, validation_year) if validation_year else None
    trained = wfxr.train(
        fires,
        model,
        size=size.value,
        validation=validation,
        variables=variable,
        start_from=start_from,
        max_steps=max_steps,
        reconstructor=reconstructor,
        seed=seed,
        device=device,
        workers=workers,
        run_dir=run_dir,
    )
    trained.save(out, overwrite=overwrite)
    typer.echo(f"{trained}\nWrote {out}; logs and loss curves are in {run_dir}.")


def evaluate(
    data: Data,
    out: Annotated[Path, Option(help="Folder for the results and the report.")],
    model: Annotated[
        list[str] | None,
        Option(
            help="Model files or names; by default, the bundled one. With --folds, architectures; "
            "by default, utae-resnet18 and joint."
        ),
    ] = None,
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
    device: Device = None,
    gaps: Gaps = None,
    terrain: Terrain = None,
    covariate: Covariates = None,
    date_format: DateFormat = None,
    overwrite: Overwrite = False,
    plugin: Plugins = None,
) -> None:
    """Score models and baselines on the same masks, and write a report."""
    import wfxr
    from wfxr.evaluation import report
    from wfxr.models.files import is_model

    import_plugins(plugin)
    report.check_report_free(out, overwrite=overwrite)
    # As in --model a.safetensors b.safetensors
    model = [*(model or ()), *(name for name in data if is_model(name))]
    fires = wfxr.open_fires(
        [name for name in data if name not in model],
        gaps=gaps,
        date_format=date_format,
        terrain=terrain,
        covariates=covariate or (),
    )
    fires = _of_years(fires, year)
    if folds:
        from wfxr.evaluation import experiment  # Lightning is slow to import

        results = experiment.cross_validate(
            fires,
            model or experiment.WSTS_MODELS,
            out / "runs",
            device=device,
            folds=folds.value,
            size=size.value,
            max_steps=max_steps,
            max_windows=max_windows,
        )
    else:
        with progress_bar("Scoring") as progress:
            results = wfxr.evaluate(
                fires,
                model or "default",
                device=device,
                max_windows=max_windows,
                allow_trained=allow_trained,
                progress=progress,
            )
    report.write_report(results, out, overwrite=overwrite)
    typer.echo(f"{report.headline(results)}\nWrote {', '.join(report.FILES)} to {out}.")


def _of_years(fires: Any, years: list[int] | None) -> Any:
    from wfxr.errors import InputError

    if absent := sorted(set(years or ()) - set(fires.years)):
        raise InputError(f"There are no fires of {absent}, only of {fires.years}.")
    return fires.filter(years=years or None)
