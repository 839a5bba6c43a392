"""The command for monthly records."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Context, Option

from wfxr_cli.options import Device, MaxSteps, Overwrite, Seed, Size, progress_bar


def impute(
    context: Context,
    tables: Annotated[list[str], Argument(help="Monthly records, as CSV, xlsx or RData.")],
    out: Annotated[Path, Option(help="The store to write. A picture and the model go beside it.")],
    model: Annotated[
        str, Option(help="neighbours or cmiwae, to train; a saved model; climatology or glm.")
    ] = "neighbours",
    size: Annotated[Size, Option(help="For cmiwae: the network's size.")] = Size.small,
    members: Annotated[int | None, Option(min=1, help="Networks in the ensemble.")] = None,
    covariates: Annotated[
        list[str] | None,
        Option("--covariate", help="A column to read, in place of all. Repeatable."),
    ] = None,
    max_steps: MaxSteps = None,
    seed: Seed = 0,
    device: Device = None,
    truth: Annotated[
        list[str] | None, Option(help="The table without gaps, to score against. Repeatable.")
    ] = None,
    table: Annotated[
        Path | None, Option(help="A CSV of your rows, with medians and intervals.")
    ] = None,
    submission: Annotated[
        Path | None, Option(help="An RData file for the EVA 2021 challenge's matrices.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fill the gaps in monthly fire counts and burnt areas. Run it again to resume."""
    from wfxr.imputation.job import run_imputation

    options: dict[str, Any] = context.params | {"size": size.value, "covariates": covariates}
    options.update(out=out, table=table, submission=submission)
    with progress_bar("Training") as progress:
        lines = run_imputation(**options, progress=progress)
    typer.echo("\n".join(lines))
